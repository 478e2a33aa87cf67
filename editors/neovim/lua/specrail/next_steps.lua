--- Offers the next steps that the server attaches to notices, runs and tasks.
local async = require('specrail.async')
local server = require('specrail.server')

local M = {}

local HINT = ':Specrail continue'

local last_notices = {} ---@type table<string, table> Keyed by the client's root directory.

--- Run `action`, which is a server command with its arguments.
---@async
function M.run_action(scope, action)
  local name = action.command:match('[^.]*$')
  require('specrail.commands').run_command(scope, name, '', action.arguments)
end

--- Show the notice without taking the focus, because it can arrive while the user is typing.
function M.on_notice(client, notice)
  last_notices[client.root_dir or ''] = server.strip_nulls(notice)
  if notice.failed then
    async.notify(notice.text .. '  ' .. HINT, vim.log.levels.WARN)
  else
    async.notify_one_line(notice.text, HINT)
  end
end

local function get_run_id(notice)
  for _, action in ipairs(notice and notice.actions or {}) do
    if type(action.arguments.run_id) == 'string' then
      return action.arguments.run_id
    end
  end
end

--- Prompt for an action of the last notice, or else of the current run.
---@async
function M.select_next_step(scope)
  local notice = last_notices[scope.root]
  local run_id, step = get_run_id(notice), notice
  -- The run may have advanced since its notice, so its current step is requested.
  if run_id or not notice then
    local params = { uri = notice and notice.uri or scope.uri }
    local project = server.request(scope, 'specrail/runs', params)[1] or { runs = {} }
    local runs = vim.tbl_filter(function(run)
      return #run.actions > 0 and (run.id == run_id or run.current)
    end, project.runs)
    local run = vim.iter(runs):find(function(candidate)
      return candidate.id == run_id
    end) or runs[1]
    step = run and { text = run.next, actions = run.actions }
      or async.abort('no run has a next step. Start one with :Specrail plan')
  end
  local action = async.select(step.text, step.actions, function(candidate)
    return candidate.title
  end) or async.abort()
  last_notices[scope.root] = nil
  M.run_action(scope, action)
end

return M
