-- The action that qualifies the ambiguous citations of a directory, including unopened files.
local t = require('support')

vim.lsp.enable('specrail')
local buffer = t.open_file('src/a.py')
t.wait_for_diagnostic(buffer, 'ambiguous-requirement')
t.move_cursor_to('FR-001')
t.feed_keys('<C-]>')
t.wait_until('the candidates', function()
  return #vim.fn.getqflist() == 3
end)
vim.cmd.cclose()
t.assert_equal(vim.api.nvim_get_current_buf(), buffer)
t.selections = { 'ambiguous citations in src/', '002-mail' }
vim.lsp.buf.code_action()
t.wait_for_text('# 002-mail/FR-001, FR-002', buffer)
assert(t.contains(t.select_labels[1], 'history suggests it for 3'))
t.wait_for_text('# 002-mail/FR-001', vim.fn.bufadd('src/b/c.py'))
t.finish()
