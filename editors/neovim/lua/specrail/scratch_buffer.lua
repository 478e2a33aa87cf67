--- Read-only scratch buffers for the plugin's views. Their content is untrusted agent output, so it
--- is never interpreted as a modeline or a status line expression.
local M = {}

---@alias specrail.Chunk {[1]: string, [2]: string?} Text, and its highlight group.
---@alias specrail.Row specrail.Chunk[]

local namespace = vim.api.nvim_create_namespace('specrail.scratch_buffer')

local HIGHLIGHT_GROUPS = {}
for group, statuses in pairs({
  SpecrailGood = 'VERIFIED PASS DONE accepted answered',
  SpecrailActive = 'LANDED IN_PROGRESS building validating',
  SpecrailWaiting = 'SPECIFIED WARN BLOCKED review stopped',
  SpecrailBad = 'FAIL FAILED DAMAGED',
}) do
  for status in statuses:gmatch('%S+') do
    HIGHLIGHT_GROUPS[status] = group
  end
end

--- Return the highlight group for a requirement state, a build phase or a task status.
function M.get_highlight_group(status)
  return HIGHLIGHT_GROUPS[status] or 'SpecrailQuiet'
end

function M.pad(text, width)
  return text .. (' '):rep(width - vim.api.nvim_strwidth(text))
end

--- Return the buffer `specrail://{name}`, and whether it was just created.
function M.get_or_create(name, scope, filetype)
  name = 'specrail://' .. name
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_get_name(buffer) == name then
      if vim.b[buffer].specrail then
        vim.b[buffer].specrail = scope
        return buffer, false
      end
      vim.api.nvim_buf_delete(buffer, { force = true }) -- An empty buffer from a restored session.
    end
  end
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_name(buffer, name)
  vim.b[buffer].specrail = scope
  vim.bo[buffer].bufhidden = 'wipe'
  vim.bo[buffer].modeline = false
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].undolevels = -1
  M.map_key(buffer, 'q', 'Close', function()
    M.close(buffer)
  end)
  vim.bo[buffer].filetype = filetype or 'specrail'
  return buffer, true
end

function M.close(buffer)
  if vim.api.nvim_buf_is_valid(buffer) then
    vim.api.nvim_buf_delete(buffer, { force = true })
  end
end

function M.map_key(buffer, keys, description, action)
  vim.keymap.set('n', keys, action, { buffer = buffer, desc = description, nowait = true })
end

--- Append one row for each line of `text`. `prefix` starts the first row and indents the others.
function M.append_rows(rows, text, group, prefix)
  prefix = prefix or {}
  local width = 0
  for _, chunk in ipairs(prefix) do
    width = width + vim.api.nvim_strwidth(chunk[1])
  end
  for line in vim.gsplit(text, '\n') do
    table.insert(rows, vim.list_extend(vim.list_slice(prefix), { { line, group } }))
    prefix = { { (' '):rep(width) } }
  end
  return rows
end

function M.set_lines(buffer, lines, start_line)
  vim.bo[buffer].modifiable = true
  vim.api.nvim_buf_set_lines(buffer, start_line or 0, -1, false, lines)
  vim.bo[buffer].modifiable = false
end

--- Replace the lines from the zero-based `start_line` to the end with `rows`.
---@param rows specrail.Row[]
function M.write_rows(buffer, rows, start_line)
  start_line = start_line or 0
  local lines = vim.tbl_map(function(row)
    local texts = {}
    for index, chunk in ipairs(row) do
      texts[index] = chunk[1]
    end
    return (table.concat(texts):gsub('\n', ' '))
  end, rows)
  vim.api.nvim_buf_clear_namespace(buffer, namespace, start_line, -1)
  M.set_lines(buffer, lines, start_line)
  for index, row in ipairs(rows) do
    local column = 0
    for _, chunk in ipairs(row) do
      if chunk[2] then
        local mark = { end_col = column + #chunk[1], hl_group = chunk[2] }
        vim.api.nvim_buf_set_extmark(buffer, namespace, start_line + index - 1, column, mark)
      end
      column = column + #chunk[1]
    end
  end
end

--- Set the options of `window` so that no text is folded, concealed or truncated.
function M.set_window_options(window)
  for name, value in pairs({
    wrap = true,
    linebreak = true,
    breakindent = true,
    conceallevel = 0,
    foldenable = false,
    foldcolumn = '0',
    number = false,
    relativenumber = false,
    signcolumn = 'no',
    colorcolumn = '',
    list = false,
    diff = false,
    scrollbind = false,
    cursorbind = false,
    winhighlight = '',
    spell = false,
  }) do
    vim.wo[window][0][name] = value
  end
end

--- Focus `buffer` in the window that has the same `slot`, or else in a new split at the bottom.
function M.open_panel(buffer, slot)
  vim.b[buffer].specrail_slot = slot
  local window = vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(function(candidate)
    return vim.b[vim.api.nvim_win_get_buf(candidate)].specrail_slot == slot
  end)
  if window then
    vim.api.nvim_win_set_buf(window, buffer)
  else
    local height = math.floor(vim.o.lines / 3)
    window = vim.api.nvim_open_win(buffer, false, { split = 'below', win = -1, height = height })
  end
  M.set_window_options(window)
  vim.wo[window][0].winfixheight = true
  vim.api.nvim_set_current_win(window)
  return window
end

--- Focus a window that shows a normal buffer, so that opening a file does not replace a view.
function M.focus_file_window()
  local previous = vim.fn.win_getid(vim.fn.winnr('#'))
  for _, window in ipairs({ vim.fn.win_getid(), previous, unpack(vim.api.nvim_list_wins()) }) do
    if vim.bo[vim.api.nvim_win_get_buf(window)].buftype == '' then
      return vim.api.nvim_set_current_win(window)
    end
  end
end

--- Return a row that explains `keys`, which is a list of `{ key, description }` pairs.
function M.make_key_row(keys)
  local row, leader = {}, vim.fn.keytrans(vim.g.maplocalleader or '\\')
  for _, key in ipairs(keys) do
    local key_label = key[1]:gsub('<LocalLeader>', { ['<LocalLeader>'] = leader })
    vim.list_extend(
      row,
      { { '  ' .. key_label, 'SpecrailKey' }, { ' ' .. key[2], 'SpecrailQuiet' } }
    )
  end
  return row
end

--- Set 'winbar' in the windows of `buffer` to `row`, with `keys` at its right.
function M.set_winbar(buffer, row, keys)
  local function format_item(text, group)
    return ('%%#%s#%s%%*'):format(group or 'WinBar', vim.fn.strtrans(text):gsub('%%', '%%%%'))
  end
  local parts = { ' ' }
  for index, chunk in ipairs(row) do
    table.insert(parts, format_item(chunk[1], chunk[2]) .. (index == 1 and '%<' or ''))
  end
  table.insert(parts, '%=')
  for _, chunk in ipairs(M.make_key_row(keys or {})) do
    table.insert(parts, format_item(chunk[1], chunk[2]))
  end
  for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
    vim.wo[window][0].winbar = table.concat(parts) .. ' '
  end
end

--- Call `redraw` on each SpecrailChanged event until `buffer` is unloaded.
function M.subscribe(buffer, redraw)
  vim.api.nvim_create_autocmd('User', {
    pattern = 'SpecrailChanged',
    callback = function()
      if not vim.api.nvim_buf_is_loaded(buffer) then
        return true
      end
      redraw()
    end,
  })
end

return M
