--- Caches the builds that each running server last reported.
local async = require('specrail.async')
local server = require('specrail.server')

local M = {}

--- Keyed by client ID, and then by project URI.
local builds_by_client = {} ---@type table<integer, table<string, table[]>>

local ACTIVE_PHASES = { queued = true, building = true, validating = true }

--- Announce a review. The server announces a stopped build.
local function notify_outcome(build)
  local name = build.requirement or build.title
  if build.phase == 'review' and build.state == 'PASS' then
    async.notify_one_line('Passed: ' .. name, ':Specrail review')
  elseif build.phase == 'review' and build.state == 'NEEDS_CONTEXT' then
    async.notify_one_line('Has a question: ' .. name, ':Specrail review', vim.log.levels.WARN)
  elseif build.phase == 'review' then
    async.notify_one_line('Did not pass: ' .. name, ':Specrail review', vim.log.levels.WARN)
  end
end

function M.on_changed(client, project)
  project = server.strip_nulls(project)
  builds_by_client[client.id] = builds_by_client[client.id] or {}
  local previous_builds, has_new_commit = {}, false
  for _, build in ipairs(builds_by_client[client.id][project.uri] or {}) do
    previous_builds[build.id] = build
  end
  builds_by_client[client.id][project.uri] = project.builds
  for _, build in ipairs(project.builds) do
    local previous = previous_builds[build.id] or build
    build.project = project.uri
    has_new_commit = has_new_commit or build.commit ~= previous.commit
    if ACTIVE_PHASES[previous.phase] or build.attempt ~= previous.attempt then
      notify_outcome(build)
    end
  end
  if has_new_commit then
    require('specrail.buffers').reload_unmodified(client)
  end
  async.emit_changed()
end

--- Request the builds once, which also subscribes `client` to `specrail/buildsChanged`.
function M.subscribe(client)
  client:request('specrail/builds', vim.empty_dict(), function(_, projects)
    for _, project in ipairs(projects or {}) do
      M.on_changed(client, project)
    end
  end)
end

function M.clear(client)
  builds_by_client[client.id] = nil
  async.emit_changed()
end

function M.find(scope, id)
  local client = server.find_client(scope.root)
  for _, builds in pairs(client and builds_by_client[client.id] or {}) do
    for _, build in ipairs(builds) do
      if build.id == id then
        return build
      end
    end
  end
end

--- Return the scope of the build whose worktree contains the file at `path`, or nil.
function M.find_worktree_scope(path)
  for client_id, projects in pairs(builds_by_client) do
    local client = vim.lsp.get_client_by_id(client_id)
    for uri, builds in pairs(client and projects or {}) do
      for _, build in ipairs(builds) do
        if build.worktree and vim.fs.relpath(build.worktree, path) then
          return { root = client.root_dir, uri = uri, build = build.id }
        end
      end
    end
  end
end

function M.list_for_project(scope, uri)
  local client = server.find_client(scope.root)
  return client and vim.tbl_get(builds_by_client, client.id, uri) or {}
end

function M.format_title(build)
  return build.requirement and build.requirement .. ' ' .. build.title or build.title
end

--- Return the scope of the build whose ID or requirement is `name`, or of any build that supports
--- `command`. Prompt the user if several match.
---@async
function M.select_build(scope, name, command)
  local project = server.request(scope, 'specrail/builds')[1] or { builds = {} }
  local candidates = vim.tbl_filter(function(build)
    local matches_name = not name or build.id == name or build.requirement == name
    return matches_name and (build.id == name or vim.list_contains(build.commands, command))
  end, project.builds)
  if #candidates == 0 then
    async.abort(('there is no %s of %s.'):format(command or 'build', name or 'any build'))
  end
  local build = async.select_or_abort('Which build?', candidates, function(candidate)
    return candidate.phase, M.format_title(candidate)
  end)
  return { root = scope.root, uri = project.uri, build = build.id }
end

function M.count_phases()
  local counts = vim.defaulttable(function()
    return 0
  end)
  for _, projects in pairs(builds_by_client) do
    for _, builds in pairs(projects) do
      for _, build in ipairs(builds) do
        counts[build.phase] = counts[build.phase] + 1
      end
    end
  end
  return counts
end

--- Return one line with the build's attempt, tool calls, cost, model, guard and sandbox.
function M.format_usage(build)
  local parts = { 'attempt ' .. build.attempt }
  table.insert(parts, build.tool_calls .. (build.tool_calls == 1 and ' tool call' or ' tool calls'))
  if build.cost_usd > 0 then
    table.insert(parts, build.cost_usd < 0.01 and 'under $0.01' or ('$%.2f'):format(build.cost_usd))
  end
  if build.model and build.model ~= '' then
    table.insert(parts, build.model)
  end
  table.insert(parts, 'guard: ' .. (build.posture.governance or 'not observed'))
  table.insert(parts, 'sandbox: ' .. (build.posture.confinement or 'not observed'))
  return table.concat(parts, ' · ')
end

return M
