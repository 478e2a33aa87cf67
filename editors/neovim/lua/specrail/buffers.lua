--- Synchronizes buffers with the files that Accept or a rollback changes.
local M = {}

--- Reload the project's unmodified buffers. A plain `:checktime` skips hidden buffers, which would
--- leave the server with their stale text.
function M.reload_unmodified(client)
  for _, info in ipairs(vim.fn.getbufinfo({ bufloaded = 1 })) do
    local is_in_project = client.root_dir
      and info.name ~= ''
      and vim.fs.relpath(client.root_dir, info.name)
    if is_in_project and info.changed == 0 and vim.fn.getcmdwintype() == '' then
      vim.cmd.checktime(tostring(info.bufnr))
    end
  end
end

--- Reload buffers after each server command, whether `:Specrail`, a code action or a lens ran it.
function M.reload_after_commands(client)
  vim.api.nvim_create_autocmd('LspRequest', {
    group = vim.api.nvim_create_augroup('specrail.files.' .. (client.root_dir or ''), {}),
    callback = function(event)
      local request = event.data.request
      local is_command_complete = request.type == 'complete'
        and request.method == 'workspace/executeCommand'
      if is_command_complete and event.data.client_id == client.id then
        vim.schedule(function()
          M.reload_unmodified(client)
        end)
      end
    end,
  })
end

--- Save the modified buffers among `paths`, which are relative to the directory `uri`.
function M.save_modified(uri, paths)
  local requested_paths = {}
  for _, path in ipairs(paths) do
    requested_paths[vim.fn.resolve(vim.fs.joinpath(vim.uri_to_fname(uri), path))] = true
  end
  for _, info in ipairs(vim.fn.getbufinfo({ bufmodified = 1 })) do
    if requested_paths[vim.fn.resolve(info.name)] then
      vim.api.nvim_buf_call(info.bufnr, vim.cmd.update)
    end
  end
end

function M.on_save(_, params)
  local paths, directory = params.paths, vim.uri_to_fname(params.uri)
  for _, info in ipairs(params.all and vim.fn.getbufinfo({ bufmodified = 1 }) or {}) do
    paths[#paths + 1] = info.name ~= '' and vim.fs.relpath(directory, info.name) or nil
  end
  M.save_modified(params.uri, paths)
end

return M
