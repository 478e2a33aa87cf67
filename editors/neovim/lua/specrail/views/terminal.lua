--- Runs the server's interactive programs, such as a worker's login, in a terminal buffer.
local scratch_buffer = require('specrail.scratch_buffer')

local M = {}

--- Handle `specrail/terminal`. Neovim runs this in a coroutine, and responds when it returns.
function M.on_terminal(_, params)
  local request_thread, original_window = coroutine.running(), vim.api.nvim_get_current_win()
  vim.cmd.tabnew()
  local buffer = vim.api.nvim_get_current_buf()
  vim.fn.jobstart(params.argv, {
    term = true,
    cwd = params.directory,
    on_exit = vim.schedule_wrap(function()
      local was_current = vim.api.nvim_get_current_buf() == buffer
      scratch_buffer.close(buffer)
      if was_current then
        vim.fn.win_gotoid(original_window)
      end
      coroutine.resume(request_thread)
    end),
  })
  scratch_buffer.set_winbar(buffer, { { params.title } })
  vim.cmd.startinsert()
  coroutine.yield()
end

return M
