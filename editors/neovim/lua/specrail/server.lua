--- Starts, finds and restarts the language server. There is one client per root directory.
local async = require('specrail.async')
local executable = require('specrail.executable')

local M = {}

local START_TIMEOUT_MS = 30000
local MAX_CRASH_COUNT, CRASH_WINDOW_MS = 3, 180000

---@class specrail.Scope The target of a command. Views store it because it survives restarts.
---@field root string
---@field uri string A file or directory in the project.
---@field build? string The build that a view shows.
---@field result? string The diff that a review shows.
---@field path? string The file that one side of a review's diff shows.
---@field side? 'before'|'after'

local crash_times = {} ---@type table<string, integer[]>
local configured_clients = {} ---@type table<integer, true>

---@return vim.lsp.Client[]
function M.get_clients(buffer)
  return vim.tbl_filter(function(client)
    return not client:is_stopped()
  end, vim.lsp.get_clients({ name = 'specrail', bufnr = buffer }))
end

---@return vim.lsp.Client?
function M.find_client(root)
  return vim.iter(M.get_clients()):find(function(client)
    return client.root_dir == root
  end)
end

local function find_root(path)
  local marker_root = vim.fs.root(path, vim.lsp.config.specrail.root_markers)
  local enclosing_client = vim.iter(M.get_clients()):find(function(client)
    return client.root_dir and vim.fs.relpath(client.root_dir, path)
  end)
  return marker_root or enclosing_client and enclosing_client.root_dir
end

local function get_file_path(buffer)
  local name = vim.api.nvim_buf_get_name(buffer)
  return vim.bo[buffer].buftype == ''
    and vim.fn.isabsolutepath(name) == 1
    and not name:find('://')
    and name
end

--- Call `on_dir` with the project root of `buffer`. A file outside any project starts no server.
function M.resolve_root(buffer, on_dir)
  local file = get_file_path(buffer)
  -- A build's worktree is not a project of its own. Its commands go to the build's project.
  local root = file and not require('specrail.builds').find_worktree_scope(file) and find_root(file)
  local error_message = root and executable.get_error(vim.lsp.config.specrail)
  if error_message then
    vim.notify_once('Specrail: ' .. error_message, vim.log.levels.WARN)
  elseif root then
    on_dir(root)
  end
end

--- Return the scope of the current view or file, or else of the working directory.
---@return specrail.Scope
function M.get_current_scope()
  if vim.b.specrail then
    return vim.b.specrail
  end
  local file, directory, client = get_file_path(0), vim.fn.getcwd(), M.get_clients(0)[1]
  local worktree_scope = require('specrail.builds').find_worktree_scope(file or directory)
  if worktree_scope then
    return worktree_scope
  end
  local root = file and (client and client.root_dir or find_root(file))
  if root then
    return { root = root, uri = vim.uri_from_fname(file) }
  end
  return { root = find_root(directory) or directory, uri = vim.uri_from_fname(directory) }
end

--- Start a client for `root`, and attach the loaded buffers that belong to it.
local function start_client(root)
  local config = vim.tbl_extend('force', vim.deepcopy(vim.lsp.config.specrail), { root_dir = root })
  local id = vim.lsp.start(config, { attach = false })
  for _, buffer in ipairs(id and vim.api.nvim_list_bufs() or {}) do
    local file = vim.api.nvim_buf_is_loaded(buffer) and get_file_path(buffer)
    local has_supported_filetype = not config.filetypes
      or vim.list_contains(config.filetypes, vim.bo[buffer].filetype)
    if
      file
      and has_supported_filetype
      and vim.fs.relpath(root, file)
      and (find_root(file) or root) == root
    then
      vim.lsp.buf_attach_client(buffer, id)
    end
  end
  return id and vim.lsp.get_client_by_id(id)
end

--- Return the client for `scope`, possibly still initializing, or nil and an error message.
function M.get_or_start_client(scope)
  local client = M.find_client(scope.root)
  local error_message = not client and executable.get_error(vim.lsp.config.specrail)
  if error_message then
    return nil, error_message
  end
  return client or start_client(scope.root)
end

--- Return `client` once it is initialized, or nil if it stops or exceeds START_TIMEOUT_MS.
---@async
local function wait_until_ready(client)
  local deadline = vim.uv.now() + START_TIMEOUT_MS
  while client and not (client.initialized or client:is_stopped()) and vim.uv.now() < deadline do
    async.sleep(20)
  end
  if client and client.initialized then
    M.set_up_client(client)
    return client
  end
end

--- Return the initialized client for `scope`, or abort the task.
---@async
function M.connect(scope)
  local client, error_message = M.get_or_start_client(scope)
  return wait_until_ready(client)
    or async.abort(error_message or 'the server did not start. See :checkhealth specrail')
end

--- Replace `vim.NIL` with nil recursively. Some Neovim versions decode JSON null as `vim.NIL`,
--- which is truthy.
function M.strip_nulls(value)
  if type(value) == 'table' then
    for key, item in pairs(value) do
      value[key] = M.strip_nulls(item)
    end
  end
  if value ~= vim.NIL then
    return value
  end
end

--- Send a request and return its result. An error response aborts the task with its message.
---@async
function M.request(scope, method, params)
  local client = M.connect(scope)
  local request_error, result = async.await(function(callback)
    if not client:request(method, params or { uri = scope.uri }, callback) then
      callback({ message = 'the server has stopped.' })
    end
  end)
  if request_error then
    async.abort(request_error.message)
  end
  return M.strip_nulls(result)
end

--- Install the plugin's hooks on `client`. Repeated calls do nothing.
function M.set_up_client(client)
  if not configured_clients[client.id] then
    configured_clients[client.id] = true
    require('specrail.coexistence').defer_to_other_clients(client)
    require('specrail.navigation').preserve_reference_order(client)
    require('specrail.buffers').reload_after_commands(client)
    require('specrail.builds').subscribe(client)
  end
end

---@async
function M.restart(scope)
  crash_times[scope.root] = nil
  local client = M.find_client(scope.root)
  if client then
    client:stop(2000)
    while vim.lsp.get_client_by_id(client.id) do
      async.sleep(20)
    end
  end
  M.connect(scope)
  async.notify('restarted.')
end

local function recover_from_crash(root)
  local now = vim.uv.now()
  local recent = vim.tbl_filter(function(time)
    return now - time < CRASH_WINDOW_MS
  end, crash_times[root] or {})
  crash_times[root] = vim.list_extend(recent, { now })
  if #recent > MAX_CRASH_COUNT then
    async.abort('the server keeps failing. See :checkhealth specrail, then :Specrail restart')
  end
  async.sleep(200 * #recent)
  -- Set the client up here, because LspAttach does not fire if no buffer attaches.
  wait_until_ready((M.get_or_start_client({ root = root })))
end

function M.on_exit(code, signal, client_id)
  local client = vim.lsp.get_client_by_id(client_id)
  vim.schedule(function()
    if not client or vim.v.exiting ~= vim.NIL then
      return
    end
    -- Neovim 0.12 keeps a stopped client's diagnostics for files that are not open.
    vim.diagnostic.reset(vim.lsp.diagnostic.get_namespace(client_id))
    require('specrail.lenses').clear(client)
    require('specrail.prompts').clear(client)
    require('specrail.builds').clear(client)
    -- Signal 15 (SIGTERM) is a deliberate stop by Neovim or the user, not a crash.
    if client.root_dir and (code ~= 0 or (signal ~= 0 and signal ~= 15)) then
      async.run(recover_from_crash, client.root_dir)
    end
  end)
end

return M
