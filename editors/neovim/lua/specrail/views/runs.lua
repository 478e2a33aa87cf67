--- A live view of builds and runs. <CR> prompts for a command that applies to the cursor line.
local async = require('specrail.async')
local builds = require('specrail.builds')
local scratch_buffer = require('specrail.scratch_buffer')
local server = require('specrail.server')

local M = {}

local PHASE_WIDTH = 13
local INDENT = (' '):rep(PHASE_WIDTH)
local FINISHED_STATES = { accepted = true, discarded = true, answered = true, DONE = true }
local BUILDER_LABELS = { user = 'yours', agent = 'agent', build = 'has a build' }

--- Keyed by buffer. A row's `commands_for_line` holds subcommand names and their arguments, and
--- the server's `actions`, which are offered first.
local views = {} ---@type table<integer, {scope: specrail.Scope, project: table?, rows: table[]}>

local function attach_commands(rows, start_index, names, args, actions)
  for index = start_index, #rows do
    rows[index].commands_for_line = rows[index].commands_for_line
      or { names = names, args = args, actions = actions or {} }
  end
end

local function make_status_prefix(status, group)
  group = group or scratch_buffer.get_highlight_group(status)
  return { { scratch_buffer.pad(status, PHASE_WIDTH), group } }
end

local function add_build(rows, build)
  local first_index = #rows + 1
  local has_failed = build.phase == 'review' and build.state ~= 'PASS'
  scratch_buffer.append_rows(
    rows,
    builds.format_title(build),
    nil,
    make_status_prefix(build.phase, has_failed and 'SpecrailBad' or nil)
  )
  if not FINISHED_STATES[build.phase] then
    local detail = build.reason ~= '' and build.reason or build.activity
    if detail and detail ~= '' then
      scratch_buffer.append_rows(rows, detail, nil, { { INDENT } })
    end
    scratch_buffer.append_rows(rows, builds.format_usage(build), 'SpecrailQuiet', { { INDENT } })
  end
  for _, approval in ipairs(build.approvals) do
    local start_index = #rows + 1
    scratch_buffer.append_rows(
      rows,
      approval.question,
      nil,
      make_status_prefix('  needs you', 'SpecrailWaiting')
    )
    scratch_buffer.append_rows(rows, approval.action, 'SpecrailKey', { { INDENT } })
    attach_commands(rows, start_index, { 'answer' }, {})
  end
  local names = vim.list_extend(vim.list_slice(build.commands), build.diff_commands)
  attach_commands(rows, first_index, names, { build = build.id })
end

local function add_run(rows, run)
  local first_index = #rows + 1
  scratch_buffer.append_rows(
    rows,
    run.goal .. (run.current and '  (current)' or ''),
    nil,
    make_status_prefix(run.state)
  )
  if not FINISHED_STATES[run.state] then
    scratch_buffer.append_rows(rows, run.next, 'SpecrailQuiet', { { INDENT } })
  end
  for _, approval in ipairs(run.waiting) do
    local start_index = #rows + 1
    scratch_buffer.append_rows(
      rows,
      approval.artifact .. ': ' .. approval.why,
      nil,
      make_status_prefix('  needs you', 'SpecrailWaiting')
    )
    attach_commands(
      rows,
      start_index,
      { 'approve', 'reject' },
      { run_id = run.id, artifact = approval.artifact }
    )
  end
  for _, decision in ipairs(run.decisions) do
    if decision.status == 'pending' then
      local start_index = #rows + 1
      scratch_buffer.append_rows(
        rows,
        decision.id .. ': ' .. decision.question,
        nil,
        make_status_prefix('  needs you', 'SpecrailWaiting')
      )
      attach_commands(
        rows,
        start_index,
        { 'decide', 'waive' },
        { run_id = run.id, decision_id = decision.id }
      )
    end
  end
  local is_open = not vim.list_contains({ 'DONE', 'CLOSED', 'DAMAGED' }, run.state)
  for _, task in ipairs((run.current or is_open) and run.tasks or {}) do
    local start_index = #rows + 1
    local group = scratch_buffer.get_highlight_group(task.status)
    local label = BUILDER_LABELS[task.builder] or task.status
    local status = { { INDENT }, make_status_prefix(label, group)[1] }
    scratch_buffer.append_rows(rows, task.id .. '  ' .. task.title, nil, status)
    local args = { run_id = run.id, task_id = task.id }
    attach_commands(rows, start_index, { 'open', 'trace' }, args, task.actions)
  end
  for _, action in ipairs(run.current and run.actions or {}) do
    local start_index = #rows + 1
    scratch_buffer.append_rows(rows, '[' .. action.title .. ']', 'SpecrailKey', { { INDENT } })
    attach_commands(rows, start_index, {}, {}, { action })
  end
  local names = { 'open', 'status', 'spec', 'dashboard' }
  vim.list_extend(names, is_open and { 'build-rest', 'close' } or {})
  attach_commands(rows, first_index, names, { run_id = run.id }, run.actions)
end

local function render(buffer)
  local view, rows = views[buffer], { { { 'Builds', 'SpecrailTitle' } } }
  local project_builds = builds.list_for_project(view.scope, view.project.uri)
  for _, build in ipairs(project_builds) do
    add_build(rows, build)
  end
  if #project_builds == 0 then
    scratch_buffer.append_rows(rows, 'None yet. Start one with :Specrail build', 'SpecrailQuiet')
  end
  local runs = view.project.runs
  if #runs + #view.project.damaged > 0 then
    vim.list_extend(rows, { {}, { { 'Runs', 'SpecrailTitle' } } })
  end
  for _, run in ipairs(runs) do
    add_run(rows, run)
  end
  for _, file in ipairs(view.project.damaged) do
    scratch_buffer.append_rows(
      rows,
      file.path .. ': ' .. file.problem,
      nil,
      make_status_prefix('DAMAGED')
    )
  end
  view.rows = rows
  scratch_buffer.write_rows(buffer, rows)
  scratch_buffer.set_winbar(
    buffer,
    { { view.project.name } },
    { { '<CR>', 'act on this line' }, { 'q', 'close' } }
  )
end

local function run_line_command(view)
  local commands_for_line = view.rows[vim.fn.line('.')].commands_for_line or async.abort()
  local commands = require('specrail.commands')
  local all_commands = commands.fetch(view.scope)
  local applicable, action_commands = {}, {}
  for _, action in ipairs(commands_for_line.actions) do
    table.insert(applicable, { id = action.title, action = action })
    action_commands[action.command] = true
  end
  for _, name in ipairs(commands_for_line.names) do
    local command = commands.find(all_commands, name)
    if not action_commands[command.command] then
      table.insert(applicable, command)
    end
  end
  local is_button = #commands_for_line.names == 0 or commands_for_line.names[1] == 'answer'
  local command = is_button and applicable[1] or commands.select_command(applicable)
  if command.action then
    require('specrail.next_steps').run_action(view.scope, command.action)
  else
    commands.run_command(view.scope, command.id, '', commands_for_line.args)
  end
end

local function fetch_project(scope)
  return server.request(scope, 'specrail/runs')[1] or async.abort('no project is open here.')
end

function M.open(scope)
  local project = fetch_project(scope)
  scope = { root = scope.root, uri = project.uri }
  local buffer, is_new =
    scratch_buffer.get_or_create(vim.uri_to_fname(project.uri):gsub('^/', '') .. '/runs', scope)
  views[buffer] = { scope = scope, project = project }
  vim.wo[scratch_buffer.open_panel(buffer, 'work')][0].cursorline = true
  render(buffer)
  if is_new then
    scratch_buffer.map_key(buffer, '<CR>', 'Act on this line', function()
      async.run(run_line_command, views[buffer])
    end)
    scratch_buffer.subscribe(buffer, function()
      render(buffer)
    end)
  end
end

function M.on_changed(client)
  for buffer, view in pairs(views) do
    if not vim.api.nvim_buf_is_loaded(buffer) then
      views[buffer] = nil
    elseif view.scope.root == client.root_dir then
      async.run(function()
        view.project = fetch_project(view.scope)
        if vim.api.nvim_buf_is_loaded(buffer) then
          render(buffer)
        end
      end)
    end
  end
end

return M
