-- Diagnostics, quick fixes, navigation, the requirements list and highlight groups.
local t = require('support')

local function get_diagnostic_text(item)
  return vim.api.nvim_buf_get_text(item.bufnr, item.lnum, item.col, item.lnum, item.end_col, {})[1]
end

local is_attached = false
vim.lsp.config('*', {
  on_attach = function()
    is_attached = true
  end,
})
vim.lsp.enable('specrail')
local money = t.open_file('src/shop/domain/money.py')
assert(is_attached, "the user's own on_attach was lost")

vim.api.nvim_buf_set_lines(money, 0, 0, false, { 'import shop.web.receipt  # 🛒 SHOP-CART-R040' })
t.assert_equal(
  get_diagnostic_text(t.wait_for_diagnostic(money, 'boundary-violation')),
  'import shop.web.receipt'
)
t.assert_equal(
  get_diagnostic_text(t.wait_for_diagnostic(money, 'unknown-requirement')),
  'SHOP-CART-R040'
)

t.move_cursor_to('SHOP-CART')
t.apply_code_action('Change to SHOP-CART-R004')
t.wait_for_text('🛒 SHOP-CART-R004')
t.wait_until('the state beside the citation', function()
  return t.get_virtual_text(money, 'R004') == '  Removal · LANDED'
end)
t.assert_equal(t.get_diagnostics(money, 'unknown-requirement'), {})

t.move_cursor_to('SHOP-CART')
local position = vim.lsp.util.make_position_params(0, t.wait_for_client().offset_encoding)
local _, hover = next(vim.lsp.buf_request_sync(0, 'textDocument/hover', position, 60000))
assert(t.contains(hover.result.contents.value, 'take an item out of the cart'))

vim.lsp.buf.definition()
t.wait_until('the jump to the spec', function()
  return t.contains(vim.api.nvim_get_current_line(), '**Removal.**')
end)
t.wait_for_diagnostic(0, 'requirement-state')
local spec = vim.api.nvim_get_current_buf()

local function list_quickfix_texts()
  return vim.tbl_map(function(item)
    return item.text
  end, vim.fn.getqflist())
end

t.move_cursor_to('SHOP-CART-R002')
vim.lsp.buf.references()
t.wait_until('the references, with code and tests first', function()
  local paths = vim.tbl_map(function(item)
    return vim.fn.fnamemodify(vim.fn.bufname(item.bufnr), ':.'):match('^%w+')
  end, vim.fn.getqflist())
  return table.concat(paths, ' '):find('^src tests specs')
end)
vim.cmd.cclose()

vim.cmd('Specrail requirements landed shop-cart')
t.wait_for_text('LANDED     SHOP-CART-R004  Removal')
t.assert_equal(list_quickfix_texts()[1], 'LANDED     SHOP-CART-R004  Removal  (1 citation)')
t.assert_equal(#list_quickfix_texts(), 2)
local previous_buffer = vim.api.nvim_win_get_buf(vim.fn.win_getid(vim.fn.winnr('#')))
t.feed_keys('G<CR>')
t.assert_equal(vim.fn.expand('%:e'), 'py')
assert(t.contains(vim.api.nvim_get_current_line(), 'SHOP-CART-R004'))
local evidence_buffer = vim.api.nvim_get_current_buf()
vim.api.nvim_set_current_buf(previous_buffer)
vim.cmd.bunload(evidence_buffer)
vim.cmd('Specrail requirements task evidence')
t.wait_for_text('(task evidence, 1/1 task)')
t.assert_equal(
  list_quickfix_texts()[1],
  'LANDED     001-cart/FR-001  Reply in <5 s | retry >2 times * 3  (task evidence, 1/1 task)'
)
vim.cmd('Specrail requirements shopping removal')
t.wait_for_text('SHOP-CART-R004  Removal')
vim.cmd('Specrail requirements')
t.wait_for_text('VERIFIED       SHOP-CART-R001.1  Line price')
t.wait_for_text('(2/3 tasks)')
t.move_cursor_to('Merging')
t.feed_keys('<CR>')
assert(t.contains(vim.api.nvim_get_current_line(), '**Merging.**'))
vim.cmd('Specrail find discount')
t.wait_until('the only match', function()
  return t.contains(vim.api.nvim_get_current_line(), '**Discount codes.**')
end)
t.selections = { 'Removal' }
vim.cmd('Specrail find')
t.wait_until('the picked requirement', function()
  return t.contains(vim.api.nvim_get_current_line(), '**Removal.**')
end)
vim.cmd('Specrail requirements no such words')
t.wait_for_message('no requirement matches')

vim.cmd.delete()
local cart = vim.fn.bufadd('src/shop/domain/cart.py')
t.wait_for_diagnostic(cart, 'unknown-requirement')
assert(not vim.api.nvim_buf_is_loaded(cart))
t.wait_until('the list to follow the unsaved spec', function()
  return #list_quickfix_texts() > 5
    and not t.contains(table.concat(list_quickfix_texts()), 'Removal')
end)

assert(t.contains(t.get_virtual_text(spec, 'Merging'), 'VERIFIED · 1 citation · 1 test'))
local feature_spec = t.open_file('specs/001-cart/spec.md')
t.wait_until('the label of task evidence', function()
  return t.contains(t.get_virtual_text(feature_spec, 'Reply'), 'LANDED (task evidence) · 1/1 task')
end)
vim.api.nvim_set_current_buf(spec)
vim.g.specrail_states = false
vim.cmd.undo()
t.wait_until('the states to go', function()
  return t.get_virtual_text(spec, 'SHOP') == ''
end)

-- Vim's light color schemes have low-contrast diagnostic colors. A user's override is preserved.
local function get_foreground(name)
  return vim.api.nvim_get_hl(0, { name = name, link = false }).fg
end
vim.cmd.colorscheme('morning')
t.assert_equal(get_foreground('SpecrailGood'), vim.api.nvim_get_color_by_name('NvimDarkGreen'))
vim.api.nvim_set_hl(0, 'SpecrailActive', { fg = 1 })
vim.api.nvim_exec_autocmds('ColorScheme', {})
t.assert_equal(get_foreground('SpecrailActive'), 1)
vim.cmd.colorscheme('habamax')
t.assert_equal(get_foreground('SpecrailGood'), get_foreground('DiagnosticOk'))
t.finish()
