-- Simulates user input and inspects the UI. A failed assertion makes Neovim exit with status 1.
local M = { messages = {}, selections = {}, inputs = {}, select_labels = {} }

vim.notify = function(message)
  table.insert(M.messages, message)
  M.failure = M.failure or message:find('traceback') and message
end

--- Select the item whose label contains the next entry of `M.selections`, or cancel if none does.
vim.ui.select = function(items, options, callback)
  local expected_label = table.remove(M.selections, 1)
  M.select_labels = vim.tbl_map(options.format_item, items)
  for index, label in ipairs(M.select_labels) do
    if expected_label and label:find(expected_label, 1, true) then
      return callback(items[index], index)
    end
  end
  callback()
end

vim.ui.input = function(_, callback)
  callback(table.remove(M.inputs, 1))
end

function M.get_text(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer or 0, 0, -1, false), '\n')
end

function M.wait_until(description, condition)
  local result
  local is_met = vim.wait(90000, function()
    result = condition()
    return (M.failure or result) and true or false
  end, 20)
  assert(not M.failure, M.failure)
  local state = { messages = M.messages, select_labels = M.select_labels, buffer = M.get_text() }
  assert(is_met, ('timed out waiting for %s: %s'):format(description, vim.inspect(state)))
  return result
end

function M.assert_equal(actual, expected)
  if not vim.deep_equal(actual, expected) then
    error(('expected %s, got %s'):format(vim.inspect(expected), vim.inspect(actual)), 2)
  end
end

function M.contains(text, substring)
  return text:find(substring, 1, true) ~= nil
end

--- Wait for a message that contains `substring`, and remove it from `M.messages`.
function M.wait_for_message(substring)
  return M.wait_until('the message ' .. substring, function()
    for index, message in ipairs(M.messages) do
      if M.contains(message, substring) then
        return table.remove(M.messages, index)
      end
    end
  end)
end

function M.wait_for_text(substring, buffer)
  M.wait_until('the text ' .. substring, function()
    return M.contains(M.get_text(buffer), substring)
  end)
end

function M.feed_keys(keys)
  vim.api.nvim_feedkeys(vim.keycode(keys), 'mtx', false)
end

function M.move_cursor_to(substring)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search('\\V' .. substring, 'cW') > 0, substring .. ' is not in ' .. M.get_text())
end

function M.wait_for_client(name)
  return M.wait_until('the server', function()
    local client = vim.lsp.get_clients({ bufnr = 0, name = name or 'specrail' })[1]
    return client and not client:is_stopped() and client
  end)
end

function M.open_file(path)
  vim.cmd.edit(path)
  M.wait_for_client()
  return vim.api.nvim_get_current_buf()
end

function M.get_diagnostics(buffer, code)
  return vim.tbl_filter(function(item)
    return item.code == code
  end, vim.diagnostic.get(buffer))
end

function M.wait_for_diagnostic(buffer, code)
  return M.wait_until(code, function()
    return M.get_diagnostics(buffer, code)[1]
  end)
end

function M.apply_code_action(title)
  vim.lsp.buf.code_action({
    apply = true,
    filter = function(action)
      return vim.startswith(action.title, title)
    end,
  })
end

--- Return the virtual text after or above the lines that contain `substring`.
function M.get_virtual_text(buffer, substring)
  local texts = {}
  for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(buffer, -1, 0, -1, { details = true })) do
    local line = vim.api.nvim_buf_get_lines(buffer, mark[2], mark[2] + 1, false)[1] or ''
    local chunks = mark[4].virt_text or vim.tbl_get(mark[4], 'virt_lines', 1)
    for _, chunk in ipairs(M.contains(line, substring) and chunks or {}) do
      table.insert(texts, chunk[1])
    end
  end
  return table.concat(texts)
end

function M.get_winbar(window)
  window = window or vim.api.nvim_get_current_win()
  local options = { winid = window, use_winbar = true }
  return vim.api.nvim_eval_statusline(vim.wo[window].winbar, options).str
end

--- Replace the text in the comment editor that `keys` open, and save it.
function M.write_comment(keys, text)
  local diff_buffer = vim.api.nvim_get_current_buf()
  M.feed_keys(keys)
  M.wait_until('the comment editor', function()
    return vim.bo.buftype == 'acwrite'
  end)
  vim.cmd.stopinsert()
  vim.api.nvim_buf_set_lines(0, 0, -1, false, vim.split(text, '\n'))
  vim.cmd.write()
  M.wait_until('the comment ' .. text, function()
    return vim.api.nvim_get_current_buf() == diff_buffer
      and M.contains(M.get_virtual_text(diff_buffer, ''), text:match('^[^\n]*'))
  end)
end

--- Comment on the line that contains `substring`, in the current window of a review's diff.
function M.add_comment(substring, text)
  M.move_cursor_to(substring)
  M.write_comment('\\c', text)
end

--- Request changes in the open review, with its comments and no note.
function M.send_comments()
  M.selections = { 'Send ' }
  M.feed_keys('\\r')
end

function M.get_completions(line)
  return vim.fn.getcompletion('Specrail ' .. line, 'cmdline')
end

function M.finish()
  assert(not M.failure, M.failure)
  M.assert_equal(vim.v.errmsg, '')
  io.stdout:write('done')
end

return M
