--- The subcommands of `:Specrail`: those that the server lists, and the plugin's own.
local arguments = require('specrail.arguments')
local async = require('specrail.async')
local builds = require('specrail.builds')
local server = require('specrail.server')

local M = {}

local function make_lazy_call(module, name)
  return function(...)
    require('specrail.' .. module)[name](...)
  end
end

local PLUGIN_COMMANDS = {
  {
    id = 'requirements',
    description = 'List the requirements and their states',
    run = make_lazy_call('views.requirements', 'list'),
  },
  {
    id = 'find',
    description = 'Go to a requirement',
    run = make_lazy_call('views.requirements', 'find'),
  },
  {
    id = 'runs',
    description = 'Show builds, runs, and what waits for you',
    run = make_lazy_call('views.runs', 'open'),
  },
  {
    id = 'answer',
    description = 'Answer the question that a worker waits on',
    run = make_lazy_call('prompts', 'answer_next'),
  },
  {
    id = 'continue',
    description = 'Choose the next step of the last notice, or of the current run',
    run = make_lazy_call('next_steps', 'select_next_step'),
  },
  { id = 'restart', description = 'Restart the server', run = server.restart },
}

--- Execute the server's `command`. The server prompts for parameters that `args` lacks.
---@async
function M.execute(scope, command, args)
  local command_arguments = vim.tbl_extend('keep', args, { uri = scope.uri })
  return server.request(
    scope,
    'workspace/executeCommand',
    { command = command, arguments = { command_arguments } }
  )
end

local function accept_build(scope, args, command)
  if args.build == scope.build then
    args.result = args.result or scope.result
  end
  local details = (M.execute(scope, command, args) or async.abort()).details
  if details.error == 'unsaved' then
    local answer = require('specrail.prompts').prompt_user({
      title = 'Accept',
      prompt = 'The change touches files with unsaved edits.',
      detail = table.concat(details.paths, '\n'),
      choices = {
        { label = 'Save them and accept', description = '' },
        { label = 'Cancel', description = '' },
      },
    })
    if answer and answer.choice == 0 then
      args.build = args.build or details.builds[1]
      require('specrail.buffers').save_modified(
        builds.select_build(scope, args.build).uri,
        details.paths
      )
      M.execute(scope, command, args)
    end
  end
end

--- Execute a `command` that starts builds, and open their log or list without moving the focus.
local function start_build(scope, args, command)
  local ids = (M.execute(scope, command, args) or async.abort()).details.builds or {}
  local original_window = vim.api.nvim_get_current_win()
  if #ids == 1 then
    require('specrail.views.log').open(builds.select_build(scope, ids[1]))
  elseif #ids > 1 then
    require('specrail.views.runs').open(scope)
  end
  vim.fn.win_gotoid(original_window)
end

--- Return the arguments of the code action at the cursor that runs `command`, or nil.
---@async
local function find_action_arguments(scope, command)
  if server.get_clients(0)[1] then
    local params = vim.lsp.util.make_range_params(0, server.get_clients(0)[1].offset_encoding)
    params.context = { diagnostics = {} }
    for _, action in ipairs(server.request(scope, 'textDocument/codeAction', params) or {}) do
      if action.command and action.command.command == command then
        return action.command.arguments[1]
      end
    end
  end
end

--- Fix the diagnostic on the cursor line, unless `args` names one.
local function fix_diagnostic(scope, args, command)
  start_build(scope, not args.finding and find_action_arguments(scope, command) or args, command)
end

--- Bind a test to the requirement at the cursor, unless `args` names one.
local function bind_test(scope, args, command)
  M.execute(scope, command, not args.requirement and find_action_arguments(scope, command) or args)
end

--- Execute a `command` that runs tests, and list its failures.
local function run_tests(scope, args, command)
  local details = (M.execute(scope, command, args) or async.abort()).details
  if details.requirements then
    require('specrail.views.failures').show(details)
  end
end

--- Like `run_tests`, but default to the requirements at the cursor.
local function run_requirement_tests(scope, args, command)
  local cursor_args = not args.requirement and find_action_arguments(scope, 'specrail.verify')
  run_tests(scope, cursor_args or args, command)
end

--- Handlers for the server commands that need Neovim-specific behavior.
local COMMAND_OVERRIDES = {
  ['specrail.accept'] = accept_build,
  ['specrail.accept-branch'] = accept_build,
  ['specrail.bind-tests'] = start_build,
  ['specrail.build'] = start_build,
  ['specrail.task'] = start_build,
  ['specrail.fix'] = fix_diagnostic,
  ['specrail.preflight'] = function(scope, args, command)
    -- Neovim shows no progress by default, and the tests may take minutes.
    async.notify('starting the preflight. `:Specrail verify-cancel` stops it.')
    M.execute(scope, command, args)
  end,
  ['specrail.suggest'] = bind_test,
  ['specrail.verify'] = run_requirement_tests,
  ['specrail.verify-mutate'] = run_requirement_tests,
  ['specrail.verify-changed'] = run_tests,
  ['specrail.log'] = function(scope, args)
    require('specrail.views.log').open(builds.select_build(scope, args.build, 'log'))
  end,
  ['specrail.review'] = function(scope, args)
    require('specrail.views.review').open(builds.select_build(scope, args.build, 'review'))
  end,
}

--- Merge the plugin's commands into the result of `specrail/commands`, with build commands first.
function M.merge_commands(server_commands)
  local build_commands, run_commands = {}, {}
  for _, command in ipairs(server_commands) do
    table.insert(
      vim.startswith(command.command, 'specrail.sdlc.') and run_commands or build_commands,
      command
    )
  end
  return vim.iter({ build_commands, PLUGIN_COMMANDS, run_commands }):flatten():totable()
end

local commands_by_client = {} ---@type table<integer, table[]> Keyed by client ID.

--- Return all subcommands, requesting the server's once per client.
---@async
function M.fetch(scope)
  local id = server.connect(scope).id
  commands_by_client[id] = commands_by_client[id] or server.request(scope, 'specrail/commands')
  return M.merge_commands(commands_by_client[id])
end

--- Prompt the user for one of `commands`, and abort the task if they cancel.
---@async
function M.select_command(commands)
  return async.select('Specrail', commands, function(candidate)
    return candidate.id, candidate.description
  end) or async.abort()
end

function M.find(commands, name)
  return vim.iter(commands):find(function(command)
    return command.id == name or vim.list_contains(command.aliases or {}, name)
  end)
end

--- Return the build of the current view as an argument, unless `text` starts with a build ID.
function M.get_implied_arguments(scope, command, text)
  local has_build_parameter = command.schema.properties.build
  if has_build_parameter and not builds.find(scope, text:match('^%S*')) then
    return { build = scope.build }
  end
  return {}
end

--- Run the subcommand `name`, or prompt for one if `name` is empty.
---@async
function M.run_command(scope, name, text, args)
  local command = M.find(PLUGIN_COMMANDS, name)
  if not command then
    local commands = M.fetch(scope)
    if name == '' then
      command = M.select_command(commands)
    else
      command = M.find(commands, name) or async.abort(('there is no command `%s`.'):format(name))
    end
  end
  if command.run then
    return command.run(scope, text)
  end
  args = vim.tbl_extend('force', M.get_implied_arguments(scope, command, text), args or {})
  local command_arguments, unparsed_text = arguments.parse(command, text, args)
  if unparsed_text ~= '' then
    async.abort(('`%s` does not accept the argument "%s".'):format(command.id, unparsed_text))
  elseif COMMAND_OVERRIDES[command.command] then
    COMMAND_OVERRIDES[command.command](scope, command_arguments, command.command)
  else
    M.execute(scope, command.command, command_arguments)
  end
end

function M.run(name, text, args)
  async.run(M.run_command, server.get_current_scope(), name, text, args)
end

return M
