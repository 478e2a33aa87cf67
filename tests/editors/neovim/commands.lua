-- Completion, argument parsing and the lifecycle subcommands of `:Specrail`.
local t = require('support')

local function wait_for_output()
  return t.wait_until('the output', function()
    return vim.fn.bufname() == 'specrail://output' and t.get_text()
  end)
end

-- No file is open and the config is not enabled, so completion must start the server.
local names = t.get_completions('')
for name in vim.gsplit(vim.env.COMMANDS, ' ') do
  assert(vim.list_contains(names, name), name .. ' is not offered')
end
local seen_names = {}
for _, name in ipairs(names) do
  assert(not seen_names[name], name .. ' is offered twice')
  seen_names[name] = true
end
t.assert_equal(t.get_completions('dor'), { 'dor-check' })
t.assert_equal(t.get_completions('plan r005'), { 'SHOP-CART-R005' })
t.assert_equal(t.get_completions('start Add a cart mo'), { 'mode=' })
t.assert_equal(t.get_completions('start mode=e'), { 'mode=express' })

vim.cmd('Specrail nonsense')
t.wait_for_message('there is no command `nonsense`')
vim.cmd('Specrail status of things')
t.wait_for_message('`status` does not accept the argument "of things"')

-- Select a command, answer a prompt that allows free text, and then one that has only choices.
t.selections, t.inputs =
  { 'Start a run', 'Type an answer', 'Interactive' }, { 'Gift wrap, 100% "free"' }
vim.cmd('Specrail')
t.wait_until('the run', function()
  return vim.fn.glob('.rstack/runs/*/manifest.json') ~= ''
end)
vim.cmd('Specrail status')
t.wait_for_text('Gift wrap, 100% "free"')
assert(not vim.bo.modifiable and wait_for_output())
t.feed_keys('q')
t.assert_equal(#vim.api.nvim_list_wins(), 1)

vim.cmd('Specrail runs')
t.wait_for_text('Gift wrap, 100% "free"  (current)')
t.wait_for_text('[Plan]')
local runs = vim.api.nvim_get_current_buf()
vim.cmd([[Specrail raise Paper  or | cloth, if a=b? recommendation="Paper, recycled"]])
t.wait_for_text('needs you  DEC-001: Paper  or | cloth, if a=b?', runs)

vim.fn.win_gotoid(vim.fn.bufwinid(runs))
t.move_cursor_to('DEC-001')
t.selections = { 'Resolve a decision' }
t.feed_keys('<CR>')
t.wait_for_text('1  Paper, recycled  Recommended')
assert(t.contains(t.get_text(), 'Paper  or | cloth'))
t.feed_keys('1<CR>')
t.wait_until('the decision to go', function()
  return not t.contains(t.get_text(runs), 'needs you  DEC-001')
end)
t.wait_for_message('DEC-001')

-- Cancelling a prompt leaves the decision pending.
vim.cmd('Specrail raise Which of these?')
t.wait_for_text('DEC-002', runs)
local input, text_during_input = vim.ui.input, nil
vim.ui.input = function(...)
  text_during_input = t.get_text()
  input(...)
end
vim.cmd('Specrail waive DEC-002')
t.wait_until('the dialog to close', function()
  return text_during_input and vim.api.nvim_win_get_config(0).relative == ''
end)
assert(t.contains(text_during_input, 'Which of these?'))
assert(t.contains(t.get_text(runs), 'needs you  DEC-002'))

-- `nvim -l` sets 'verbose', with which a document cannot be shown from an empty buffer.
vim.o.verbose = 0
t.selections = { 'SHOP-CART-R005' }
vim.cmd('Specrail plan')
t.wait_for_text('needs you  plan.md', runs)
vim.cmd('Specrail approve plan.md')
t.wait_for_text('1  Approve')
t.feed_keys('G1<CR>')
t.wait_until('the approval', function()
  return not t.contains(t.get_text(runs), 'needs you  plan.md')
end)

vim.fn.win_execute(vim.fn.win_getid(1), 'edit README.md')
vim.cmd('Specrail spec product-brief.md action=update content="# Discount codes"')
t.wait_until('the document to be written', function()
  return vim.fn.glob('.rstack/runs/*/specs/product-brief.md') ~= ''
end)
vim.fn.win_gotoid(vim.fn.bufwinid(runs))
vim.cmd('Specrail spec product-brief.md')
t.wait_until('the document', function()
  return vim.endswith(vim.fn.bufname(), 'product-brief.md')
end)
assert(vim.fn.bufwinid(runs) > 0, 'the document took the window of the runs')

vim.ui.open = function()
  return nil, 'no browser'
end
vim.cmd('Specrail dashboard')
t.wait_for_message('.html')

vim.cmd('checkhealth specrail')
t.wait_for_text('is running in')
t.wait_for_text('boundaries: 1 rule')
vim.cmd('help specrail')
t.assert_equal(vim.fs.basename(vim.fn.bufname()), 'specrail.txt')
t.finish()
