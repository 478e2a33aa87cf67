-- Sets up a model, restores a review from a session, and edits and runs the result by hand.
local t = require('support')

local function answer_dialog(label)
  t.wait_for_text(label)
  t.wait_until('the dialog', function()
    return t.contains(vim.fn.bufname(), 'specrail://question')
  end)
  t.move_cursor_to(label)
  t.feed_keys('<CR>')
end

local function continue_with(label)
  t.selections = { label }
  vim.cmd('Specrail continue')
end

local function wait_for_diff(text)
  t.wait_until('the diff with ' .. text, function()
    return vim.wo.diff and t.contains(t.get_text(), text)
  end)
end

local function open_review(text)
  t.wait_for_message(':Specrail review')
  vim.cmd('Specrail review')
  wait_for_diff(text)
end

vim.lsp.enable('specrail')
t.open_file('app/core.py')
t.wait_for_message('It was interrupted')
continue_with('Resume')

t.wait_for_message('has no model')
continue_with('Set up the worker')
answer_dialog('Open the settings file')
t.wait_for_text('# program =')
vim.api.nvim_buf_set_lines(0, -1, -1, false, { vim.env.WORKER_SETTING })
vim.cmd('silent write')
t.wait_for_message('Save the settings')
vim.cmd.edit('app/core.py')
continue_with('Resume')

open_review('replace')
t.add_comment('replace', 'Unsent')
local session = vim.fn.tempname()
vim.cmd('mksession ' .. session .. ' | silent %bwipeout!')
vim.wait(100)
vim.cmd.source(session)
wait_for_diff('replace')
t.wait_until('the restored comment', function()
  return t.contains(t.get_virtual_text(0, ''), 'Unsent')
end)

t.selections = { 'app/core.py' }
t.feed_keys('\\w')
answer_dialog('Edit a changed file')
t.wait_for_message('Edit the worktree')
assert(t.contains(vim.api.nvim_buf_get_name(0), '/worktrees/'))
t.feed_keys('ggI# Mine.<CR><Esc>')
t.selections = { 'Without network' }
vim.cmd('Specrail try command="head -n 1 app/core.py"')
t.wait_for_text('Exit status 0')
assert(vim.bo.buftype == 'terminal' and t.contains(t.get_text(), '# Mine.'))
vim.fn.chansend(vim.bo.channel, '\n')
t.wait_until('the terminal to close', function()
  return vim.bo.buftype == ''
end)

vim.cmd('stopinsert | Specrail accept')
answer_dialog('1  Validate my edits')
open_review('# Mine.')
t.feed_keys('\\a')
t.wait_for_message('Committed')
t.finish()
