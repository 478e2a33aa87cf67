--- Shows the server's messages, command output and documents.
local async = require('specrail.async')
local scratch_buffer = require('specrail.scratch_buffer')
local server = require('specrail.server')

local M = {}

local LEVELS = { vim.log.levels.ERROR, vim.log.levels.WARN }

function M.on_message(_, params)
  async.notify(params.message, LEVELS[params.type])
end

function M.on_show(client, params)
  local scope, original_window = server.get_current_scope(), vim.api.nvim_get_current_win()
  if client.root_dir and scope.root ~= client.root_dir then
    scope = { root = client.root_dir, uri = vim.uri_from_fname(client.root_dir) }
  end
  local buffer = scratch_buffer.get_or_create('output', scope)
  local rows = scratch_buffer.append_rows({}, params.text)
  scratch_buffer.write_rows(buffer, rows)
  -- A slow command can finish while the user is typing, so keep the focus outside Normal mode.
  local is_busy = vim.api.nvim_get_mode().mode ~= 'n'
  local window = scratch_buffer.open_panel(buffer, 'output')
  scratch_buffer.set_winbar(
    buffer,
    { { params.title, params.failed and 'SpecrailBad' or nil } },
    { { 'q', 'close' } }
  )
  local height = vim.api.nvim_win_text_height(window, {}).all + 1
  vim.api.nvim_win_set_height(window, math.min(height, math.floor(vim.o.lines / 2)))
  vim.api.nvim_win_set_cursor(window, { 1, 0 })
  if is_busy then
    vim.api.nvim_set_current_win(original_window)
  end
end

--- Open the directory in a new tab page, whose working directory it becomes.
function M.on_directory(_, params)
  local directory = vim.fn.fnameescape(vim.uri_to_fname(params.uri))
  vim.cmd('tabedit ' .. directory)
  vim.cmd('tcd ' .. directory)
end

function M.on_document(client, params)
  if not params.external then
    scratch_buffer.focus_file_window()
  end
  local reply = vim.lsp.handlers['window/showDocument'](nil, params, { client_id = client.id })
  return { success = reply.success }
end

return M
