-- Steers, cancels, resumes, requests changes to, discards and restores a build.
local t = require('support')
local specrail = require('specrail')

local function feed_keys_in_log(keys)
  vim.cmd('Specrail log')
  t.wait_until('the log', function()
    return vim.endswith(vim.fn.bufname(), '/log')
  end)
  t.feed_keys(keys)
end

local function open_review()
  t.wait_for_message(':Specrail review')
  vim.cmd('Specrail review')
  t.wait_until('the diff', function()
    return vim.wo.diff and t.contains(t.get_winbar(), 'after  app/core.py')
  end)
end

vim.lsp.enable('specrail')
local core = t.open_file('app/core.py')
t.wait_for_diagnostic(core, 'boundary-violation')
t.move_cursor_to('import app.web')
vim.cmd('Specrail fix')
t.wait_for_message(':Specrail answer')

t.inputs = { 'Keep it short' }
feed_keys_in_log('\\s')
t.wait_for_message('gets your note')
vim.cmd('Specrail answer')
t.wait_for_text('1  Approve')
local dialog = vim.api.nvim_get_current_buf()
vim.cmd('Specrail cancel ' .. t.get_completions('cancel ')[1])
t.wait_until('the question to be withdrawn', function()
  return specrail.status() == 'Specrail: 1 stopped' and not vim.api.nvim_buf_is_valid(dialog)
end)

-- The log and the status line reconnect after a restart.
local log = vim.fn.bufnr('specrail://*/log')
vim.cmd('Specrail restart')
t.wait_for_message('restarted')
t.wait_until('the bar', function()
  return t.contains(t.get_winbar(vim.fn.bufwinid(log)), 'resume')
end)
feed_keys_in_log('\\r')

-- A build that asks a question has no changed file to show.
t.wait_for_message('Has a question')
vim.cmd('Specrail review')
t.wait_until('the question', function()
  return vim.endswith(vim.fn.bufname(), '/review')
    and t.contains(t.get_text(), 'May the import go?')
end)
t.inputs = { 'Yes' }
t.feed_keys('<Tab>\\r')
open_review()
assert(t.contains(t.get_winbar(), '[dos]') and not t.contains(t.get_text(), '\r'))
t.add_comment('def slug', 'A draft')
t.write_comment('\\c', 'Name the argument.\n%{1} stays text')
t.move_cursor_to('NAME')
t.write_comment('Vj\\c', 'Obsolete')
t.feed_keys('\\d')
t.wait_until('the comment to be deleted', function()
  return not t.contains(t.get_virtual_text(0, ''), 'Obsolete')
end)
t.selections, t.inputs = { 'Type an answer' }, { 'Say why, 100% of it' }
t.feed_keys('\\r')
t.wait_for_text('Say why, 100% of it', log)
t.assert_equal(select(2, t.get_text(log):gsub('Keep it short', '')), 1)
open_review()
t.assert_equal(#vim.api.nvim_list_tabpages(), 2)
t.wait_for_text('# The core stays apart.')
t.feed_keys('<C-w>j')
t.move_cursor_to(vim.env.UNUSUAL_PATH)
t.feed_keys('<CR>')
t.wait_until('a file with an odd name', function()
  return t.contains(t.get_winbar(), vim.env.UNUSUAL_PATH .. '  [noeol]')
end)
assert(vim.wo.diff and vim.bo.filetype ~= 'sh')
vim.cmd('tabclose | Specrail review')
t.wait_until('the review again', function()
  return vim.wo.diff
end)
t.feed_keys('\\x')
t.wait_for_message('Discarded')
t.wait_until('the review to close', function()
  return #vim.api.nvim_list_tabpages() == 1
end)

vim.cmd('Specrail runs')
t.wait_for_text('discarded')
t.move_cursor_to('discarded')
t.selections = { 'restore' }
t.feed_keys('<CR>')
t.wait_until('the build to be back', function()
  return specrail.status() == 'Specrail: 1 to review'
end)
t.finish()
