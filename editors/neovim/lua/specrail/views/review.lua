--- Shows a build's review in a tab page: one file in diff mode, above a panel of files and checks.
local async = require('specrail.async')
local builds = require('specrail.builds')
local comments = require('specrail.views.comments')
local scratch_buffer = require('specrail.scratch_buffer')
local server = require('specrail.server')

local M = {}

local namespace = vim.api.nvim_create_namespace('specrail.review')

local ACTION_KEYS = {
  { '<LocalLeader>a', 'accept' },
  { '<LocalLeader>b', 'accept-branch' },
  { '<LocalLeader>r', 'request-changes' },
  { '<LocalLeader>x', 'discard' },
}

local DIFF_KEYS = {
  { '<LocalLeader>c', 'comment on a line' },
  { '<LocalLeader>d', 'delete it' },
  { '<LocalLeader>w', 'open the worktree' },
}

local Review = {}
Review.__index = Review

local function add_checks(rows, checks, status)
  for _, check in ipairs(checks) do
    if check.status == status then
      local prefix = {
        { '  ' .. status .. '  ', scratch_buffer.get_highlight_group(status) },
        { scratch_buffer.pad(check.name, 26) .. ' ' },
      }
      scratch_buffer.append_rows(
        rows,
        check.evidence,
        status == 'PASS' and 'SpecrailQuiet' or nil,
        prefix
      )
    end
  end
end

local function make_panel_rows(review)
  local rows = {}
  if review.reason ~= '' then
    scratch_buffer.append_rows(rows, review.reason, review.state ~= 'PASS' and 'SpecrailBad' or nil)
  end
  local width = 0
  for _, file in ipairs(review.files) do
    width = math.max(width, vim.api.nvim_strwidth(file.path))
  end
  for index, file in ipairs(review.files) do
    table.insert(rows, {
      file = index,
      { '  ' .. scratch_buffer.pad(file.kind, 10), 'SpecrailQuiet' },
      { scratch_buffer.pad(file.path, width + 2) },
      { scratch_buffer.pad(file.binary and 'binary' or '+' .. file.added, 5), 'SpecrailGood' },
      { scratch_buffer.pad(file.binary and '' or '-' .. file.removed, 5), 'SpecrailBad' },
      { file.stands_out and '! ' .. file.stands_out or '', 'SpecrailWaiting' },
    })
  end
  table.insert(rows, #review.files > 0 and scratch_buffer.make_key_row(DIFF_KEYS) or {})
  add_checks(rows, review.checks, 'FAIL')
  add_checks(rows, review.checks, 'WARN')
  if review.summary and review.summary ~= '' then
    scratch_buffer.append_rows(
      rows,
      'The builder says: ' .. review.summary,
      nil,
      { { '  Note  ', 'SpecrailQuiet' } }
    )
  end
  for _, risk in ipairs(review.risks) do
    scratch_buffer.append_rows(rows, risk, nil, { { '  Risk  ', 'SpecrailWaiting' } })
  end
  scratch_buffer.append_rows(
    rows,
    builds.format_usage(review),
    'SpecrailQuiet',
    { { '  Took  ', 'SpecrailQuiet' } }
  )
  add_checks(rows, review.checks, 'PASS')
  return rows
end

--- Return the lines of `text`, and a label for a missing file, CRLF endings or no final newline.
local function split_lines(text)
  if not text then
    return {}, '  (no such file)'
  end
  local is_dos = text:find('\r\n') and not text:gsub('\r\n', ''):find('\n')
  local lines = vim.split(text, is_dos and '\r\n' or '\n', { plain = true })
  local has_final_newline = lines[#lines] == ''
  if has_final_newline then
    table.remove(lines)
  end
  return lines, (is_dos and '  [dos]' or '') .. (has_final_newline and '' or '  [noeol]')
end

function Review:map_keys(buffer)
  for _, action in ipairs(ACTION_KEYS) do
    scratch_buffer.map_key(
      buffer,
      action[1],
      'Specrail ' .. action[2],
      '<Cmd>Specrail ' .. action[2] .. '<CR>'
    )
  end
  scratch_buffer.map_key(
    buffer,
    '<LocalLeader>w',
    'Specrail open-worktree',
    '<Cmd>Specrail open-worktree<CR>'
  )
  for keys, step in pairs({ ['<Tab>'] = 1, ['<S-Tab>'] = -1 }) do
    scratch_buffer.map_key(buffer, keys, step == 1 and 'Next file' or 'Previous file', function()
      if #self.files > 0 then
        async.run(self.show_file, self, (self.file_index - 1 + step) % #self.files + 1)
      end
    end)
  end
  scratch_buffer.map_key(buffer, 'q', 'Close the review', function()
    self:close()
  end)
end

--- Close only the review's buffers, because the user may have opened other windows in the tab page.
function Review:close()
  local was_current = vim.api.nvim_get_current_tabpage() == self.tab
  for _, buffer in ipairs({ self.panel, self.sides.before, self.sides.after }) do
    scratch_buffer.close(buffer)
  end
  if was_current and not vim.api.nvim_tabpage_is_valid(self.tab) then
    vim.fn.win_gotoid(self.original_window)
  end
end

--- Return the window for `side`, which is 'before' or 'after', and recreate it if it was closed.
function Review:get_window(side)
  local window = self.sides[side] and vim.fn.win_findbuf(self.sides[side])[1]
  local after_window = side == 'before' and vim.fn.win_findbuf(self.sides.after)[1]
  return window
    or vim.api.nvim_open_win(self.panel, false, {
      win = after_window or vim.fn.win_findbuf(self.panel)[1],
      split = after_window and 'left' or 'above',
    })
end

function Review:show_side(side, file, text)
  local window, filetype = self:get_window(side), vim.filetype.match({ filename = file.path })
  local name = ('%s/%s/%s'):format(self.scope.build, side, file.path)
  local scope = vim.tbl_extend('force', self.scope, { path = file.path, side = side })
  local buffer = scratch_buffer.get_or_create(name, scope, file.binary and '' or filetype or '')
  local lines, note = split_lines(text)
  scratch_buffer.set_lines(buffer, lines)
  self:map_keys(buffer)
  vim.keymap.set({ 'n', 'x' }, '<LocalLeader>c', function()
    async.run(comments.write, scope)
  end, { buffer = buffer, desc = 'Comment on these lines', nowait = true })
  scratch_buffer.map_key(buffer, '<LocalLeader>d', 'Delete the comment on this line', function()
    async.run(comments.delete, scope)
  end)
  self.sides[side] = buffer
  vim.api.nvim_win_set_buf(window, buffer)
  local options = vim.wo[window][0]
  options.conceallevel, options.winfixheight, options.number = 0, false, true
  -- Mark lines that extend beyond the window.
  options.list, options.listchars = true, 'tab:  ,extends:›,precedes:‹,nbsp:+'
  -- By default, diff mode highlights a removed line like an added one.
  options.winhighlight = 'DiffDelete:NonText'
    .. (side == 'before' and ',DiffAdd:SpecrailRemoved' or '')
  scratch_buffer.set_winbar(
    buffer,
    { { side .. '  ', 'SpecrailQuiet' }, { file.path }, { note, 'SpecrailQuiet' } }
  )
  return window
end

function Review:render_comments()
  for _, buffer in pairs(self.sides) do
    comments.render(buffer)
  end
end

--- Show the diff of the file at `index`, and return the window of its 'after' side.
---@async
function Review:show_file(index)
  local file = self.files[index]
  self.file_index = index
  local params = { uri = self.scope.uri, build = self.scope.build, path = file.path }
  local texts = server.request(self.scope, 'specrail/buildFile', params)
  if self.file_index ~= index or not vim.api.nvim_buf_is_loaded(self.panel) then
    return
  end
  local after = self:show_side('after', file, texts.after)
  local before = self:show_side('before', file, texts.before)
  for _, window in ipairs({ before, after }) do
    vim.api.nvim_win_call(window, vim.cmd.diffthis)
  end
  self:render_comments()
  vim.api.nvim_win_call(after, function()
    vim.cmd('silent! normal! gg]c[c')
  end)
  vim.api.nvim_buf_clear_namespace(self.panel, namespace, 0, -1)
  for line, row in ipairs(self.rows) do
    if row.file == index then
      local mark = { virt_text = { { '›', 'SpecrailKey' } }, virt_text_pos = 'overlay' }
      vim.api.nvim_buf_set_extmark(self.panel, namespace, line - 1, 0, mark)
      vim.api.nvim_win_set_cursor(vim.fn.win_findbuf(self.panel)[1], { line, 2 })
    end
  end
  return after
end

function Review:create_layout(review)
  vim.cmd('tab sbuffer ' .. self.panel)
  self.tab = vim.api.nvim_get_current_tabpage()
  local window = vim.api.nvim_get_current_win()
  scratch_buffer.set_window_options(window)
  vim.wo[window][0].breakindentopt = 'shift:6'
  scratch_buffer.write_rows(self.panel, self.rows)
  local verdict = { review.state, review.state == 'PASS' and 'SpecrailGood' or 'SpecrailBad' }
  local keys = vim.list_extend({ { '<Tab>', 'next file' } }, ACTION_KEYS)
  scratch_buffer.set_winbar(self.panel, { verdict, { '  ' .. builds.format_title(review) } }, keys)
  local after = #self.files > 0 and self:show_file(1)
  if after then
    local height = vim.api.nvim_win_text_height(window, {}).all + 1
    vim.api.nvim_win_set_height(window, math.min(height, math.floor(vim.o.lines * 0.4)))
    vim.wo[window][0].winfixheight = true
    if vim.api.nvim_get_current_win() == window then
      vim.api.nvim_set_current_win(after)
    end
  end
end

local open_reviews = {} ---@type table<string, table> Keyed by build ID.

function M.open(scope)
  local params = { uri = scope.uri, build = scope.build }
  local review = server.request(scope, 'specrail/buildReview', params)
  if open_reviews[scope.build] then
    open_reviews[scope.build]:close()
  end
  scope.result = review.result
  local self = setmetatable({
    scope = scope,
    files = review.files,
    rows = make_panel_rows(review),
    sides = {},
    original_window = vim.api.nvim_get_current_win(),
    panel = scratch_buffer.get_or_create(scope.build .. '/review', scope),
  }, Review)
  open_reviews[scope.build] = self
  self:map_keys(self.panel)
  scratch_buffer.map_key(self.panel, '<CR>', 'Show this file', function()
    async.run(function()
      local after = self:show_file(self.rows[vim.fn.line('.')].file or async.abort())
      vim.fn.win_gotoid(after or 0)
    end)
  end)
  vim.api.nvim_create_autocmd('BufWipeout', {
    buffer = self.panel,
    callback = vim.schedule_wrap(function()
      self:close()
    end),
  })
  -- Close the review when its build's phase or result changes, whichever client changed it.
  scratch_buffer.subscribe(self.panel, function()
    local build = builds.find(scope, scope.build)
    if build and (build.phase ~= review.phase or build.result ~= review.result) then
      self:close()
    elseif build and not vim.deep_equal(build.comments, review.comments) then
      review.comments = build.comments
      self:render_comments()
    end
  end)
  self:create_layout(review)
end

--- Replace the empty buffers that a restored session has for the review of `build_id`.
---@async
function M.restore(build_id)
  local prefix = 'specrail://' .. build_id .. '/'
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if vim.startswith(vim.api.nvim_buf_get_name(buffer), prefix) and not vim.b[buffer].specrail then
      scratch_buffer.close(buffer)
    end
  end
  M.open(builds.select_build(server.get_current_scope(), build_id))
end

return M
