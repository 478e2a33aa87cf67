-- Takes a run from Plan to DONE: the worker builds one requirement, and the user writes the other.
local t = require('support')

local function choose_next_step(title)
  t.selections = { title }
  vim.cmd('Specrail continue')
end

local function open_review()
  t.wait_for_message('Passed: SLUG-R001')
  choose_next_step('Review')
  t.wait_until('the diff', function()
    return vim.wo.diff and t.contains(t.get_winbar(), 'after  app/core.py')
  end)
end

local function write_file(path, text)
  vim.cmd.edit(path)
  vim.api.nvim_buf_set_lines(0, 0, -1, false, vim.split(text, '\n'))
  vim.cmd('silent write')
end

vim.lsp.enable('specrail')
t.open_file('app/core.py')
vim.cmd('Specrail plan slug')
t.wait_for_text('`SLUG-R003` Plain')
assert(t.contains(t.wait_for_message('Planned 2 tasks'), ':Specrail continue'))
choose_next_step('Approve')
t.wait_for_text('1  Approve')
assert(t.contains(t.get_text(), '`SLUG-R001` Hyphens'))
t.feed_keys('1<CR>')
t.wait_for_message('approved plan.md')

vim.cmd('Specrail runs')
t.wait_for_text('[Build the rest with Tau]')
t.move_cursor_to('SLUG-R001  Hyphens')
t.selections = { 'Build with Tau' }
t.feed_keys('<CR>')
open_review()
t.add_comment('replace', vim.env.LINE_COMMENT)
t.send_comments()
open_review()
t.wait_for_text('Return a slug.')
t.feed_keys('\\a')
t.wait_for_message('SLUG-R001 is done.')
t.wait_until('the review to close', function()
  return #vim.api.nvim_list_tabpages() == 1
end)

choose_next_step("I'll do it")
t.wait_for_text('Accents are dropped.')
assert(not t.contains(t.get_text(), 'json'))
vim.cmd('wincmd t')
for path, text in pairs(vim.json.decode(vim.env.USER_FILES)) do
  write_file(path, text)
end
choose_next_step('Validate')
t.wait_for_message('SLUG-R003 passed. The run is DONE.')
vim.cmd('Specrail runs')
t.wait_for_text('DONE         slug')
t.finish()
