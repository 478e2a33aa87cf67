-- The command that binds a suggested test, in a file that is not open.
local t = require('support')

vim.lsp.enable('specrail')
t.open_file('specs/cart/requirements.md')
local client = t.wait_until('the server', function()
  return vim.lsp.get_clients({ bufnr = 0 })[1]
end)
-- The server answers this request only after it has indexed the project.
local params = { textDocument = vim.lsp.util.make_text_document_params() }
assert(client:request_sync('textDocument/codeLens', params, 90000))
t.move_cursor_to('CART-R002')
t.selections = { 'test_coupon_halves_totals' }
vim.cmd('Specrail suggest')
t.wait_for_message('Bound to CART-R002')
t.assert_equal(vim.api.nvim_get_current_line(), '    # spec: CART-R002')
t.finish()
