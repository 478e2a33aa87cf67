--- Lists requirements in the quickfix list or in a picker.
local async = require('specrail.async')
local scratch_buffer = require('specrail.scratch_buffer')
local server = require('specrail.server')

local M = {}

M.STATES = { 'SPECIFIED', 'LANDED', 'VERIFIED', 'RETIRED', 'UNKNOWN' }

local MAX_NAME_WIDTH = 32
local EVIDENCE_INDENT = (' '):rep(13)

--- The most recent quickfix list, which `on_changed` keeps up to date.
local active_list ---@type {id: integer, scope: specrail.Scope, query: string}?

--- Return the label of the weak evidence of `node`, or nil. The field is JSON null if there is none.
local function get_weak_label(node)
  return type(node.branch_weak_kind) == 'string' and node.branch_weak_kind .. ' evidence' or nil
end

--- Return the state of `node`, with the label of its weak evidence.
local function format_state(node)
  local label = get_weak_label(node)
  return label and ('%s (%s)'):format(node.branch_state, label) or node.branch_state
end

--- Return the phrases that describe a requirement's evidence, or a spec's task progress.
local function list_remarks(node)
  local remarks = vim.list_extend({ get_weak_label(node) }, node.evidence_summary or {})
  if node.tasks and node.tasks.total > 0 then
    local noun = node.tasks.total == 1 and 'task' or 'tasks'
    table.insert(remarks, ('%d/%d %s'):format(node.tasks.done, node.tasks.total, noun))
  end
  if node.state ~= node.branch_state then
    table.insert(remarks, 'on this branch')
  end
  return remarks
end

local function matches_query(spec, node, query)
  local fields = { spec.id, spec.title, node.key or node.id, node.title, format_state(node) }
  local text = vim.fn.tolower(table.concat(fields, ' '))
  return vim.iter(vim.fn.tolower(query):gmatch('%S+')):all(function(term)
    return text:find(term, 1, true)
  end)
end

--- Return the specs and requirements that match every term of `query`, each with a `depth`.
local function fetch_nodes(scope, query)
  local matches = {}
  local function visit(nodes, depth, spec)
    for _, node in ipairs(nodes) do
      node.title = node.title:gsub('^' .. vim.pesc(node.id) .. ':? +', ''):gsub('^— ', '')
      node.depth = query == '' and depth or 0
      if (query == '' or node.key) and matches_query(spec or node, node, query) then
        table.insert(matches, node)
      end
      visit(node.children, depth + 1, spec or node)
    end
  end
  for _, project in ipairs(server.request(scope, 'specrail/requirements')) do
    visit(project.specs, 0)
  end
  return matches
end

local function require_nodes(scope, query)
  local nodes = fetch_nodes(scope, query)
  if #nodes == 0 then
    async.abort(query == '' and 'this project has no requirements.' or 'no requirement matches.')
  end
  return nodes
end

local function make_item(uri, line, text)
  return { filename = vim.fn.fnamemodify(vim.uri_to_fname(uri), ':.'), lnum = line, text = text }
end

--- Return the quickfix items of `nodes`. With a `query`, each is followed by its evidence in files.
local function to_items(nodes, query)
  local width = 0
  for _, node in ipairs(nodes) do
    node.name = ('  '):rep(node.depth) .. (node.key or node.id)
    width = math.max(width, math.min(vim.api.nvim_strwidth(node.name), MAX_NAME_WIDTH))
  end
  local items = {}
  for _, node in ipairs(nodes) do
    local columns =
      { scratch_buffer.pad(node.branch_state, 9), scratch_buffer.pad(node.name, width), node.title }
    local remarks = list_remarks(node)
    if #remarks > 0 then
      table.insert(columns, ('(%s)'):format(table.concat(remarks, ', ')))
    end
    local line = node.location.range.start.line + 1
    table.insert(items, make_item(node.location.uri, line, table.concat(columns, '  ')))
    for _, evidence in ipairs(query ~= '' and node.evidence or {}) do
      if type(evidence.uri) == 'string' and type(evidence.line) == 'number' then
        local text = EVIDENCE_INDENT .. scratch_buffer.pad(evidence.kind, 10) .. evidence.text
        table.insert(items, make_item(evidence.uri, evidence.line, text))
      end
    end
  end
  return items
end

--- Highlight the quickfix buffer. Neovim resets its syntax for each list, so others are unaffected.
local function apply_syntax(buffer)
  vim.api.nvim_buf_call(buffer, function()
    vim.cmd('syntax clear')
    vim.cmd([[syntax match SpecrailName /\s\+\S\+/ contained]])
    vim.cmd([[syntax match SpecrailQuiet /^\s\+\S\+/]])
    for _, state in ipairs(M.STATES) do
      vim.cmd(
        ('syntax match %s /^%s/ nextgroup=SpecrailName'):format(
          scratch_buffer.get_highlight_group(state),
          state
        )
      )
    end
  end)
end

--- The 'quickfixtextfunc' that shows only each entry's text, without its file name and line.
local function format_entries(range)
  local list = vim.fn.getqflist({ id = range.id, items = true, qfbufnr = true })
  vim.schedule(function()
    if vim.api.nvim_buf_is_loaded(list.qfbufnr) and vim.fn.getqflist({ id = 0 }).id == range.id then
      apply_syntax(list.qfbufnr)
    end
  end)
  return vim.tbl_map(function(item)
    return item.text
  end, vim.list_slice(list.items, range.start_idx, range.end_idx))
end

function M.list(scope, query)
  vim.fn.setqflist({}, ' ', {
    title = vim.trim('Specrail requirements ' .. query),
    items = to_items(require_nodes(scope, query), query),
    quickfixtextfunc = format_entries,
  })
  active_list = { id = vim.fn.getqflist({ id = 0 }).id, scope = scope, query = query }
  vim.cmd('botright copen')
end

function M.on_changed(client)
  local list = active_list
  if list and list.scope.root == client.root_dir and vim.fn.getqflist({ id = list.id }).id ~= 0 then
    async.run(function()
      local items = to_items(fetch_nodes(list.scope, list.query), list.query)
      vim.fn.setqflist({}, 'u', { id = list.id, items = items })
    end)
  end
end

function M.find(scope, query)
  local nodes = require_nodes(scope, query)
  local node = async.select_or_abort('Go to', nodes, function(candidate)
    return candidate.key or candidate.id, candidate.title .. ' · ' .. format_state(candidate)
  end)
  scratch_buffer.focus_file_window()
  vim.lsp.util.show_document(node.location, server.connect(scope).offset_encoding, { focus = true })
end

return M
