--- Shows and edits the unsent comments on lines of a review's diff. The server stores them.
local async = require('specrail.async')
local builds = require('specrail.builds')
local scratch_buffer = require('specrail.scratch_buffer')

local M = {}

local namespace = vim.api.nvim_create_namespace('specrail.comments')

--- Return the comments on the file and side that the buffer of `scope` shows.
local function list_comments(scope)
  local build = builds.find(scope, scope.build)
  return vim.tbl_filter(function(comment)
    return comment.path == scope.path and comment.side == scope.side
  end, build and build.comments or {})
end

--- Return the first and last line of `comment`. An outdated comment is shown on the first line.
local function get_range(comment)
  if comment.is_outdated then
    return 1, 1
  end
  return comment.line, comment.end_line
end

local function list_comments_at(scope, line)
  return vim.tbl_filter(function(comment)
    local first_line, last_line = get_range(comment)
    return first_line <= line and line <= last_line
  end, list_comments(scope))
end

--- Split `text` into rows of at most `width` cells, because a virtual line does not wrap.
local function wrap_text(text, width)
  local rows = {}
  for line in vim.gsplit(text, '\n') do
    line = vim.fn.strtrans((line:gsub('\t', '  ')))
    while vim.api.nvim_strwidth(line) > width do
      local row = vim.fn.printf('%.' .. width .. 'S', line)
      row = row:match('^.*%S%s') or row
      table.insert(rows, row)
      line = line:sub(#row + 1)
    end
    table.insert(rows, line)
  end
  return rows
end

--- Draw the comments of `buffer`, which shows one side of a diff, below their lines.
function M.render(buffer)
  local window = vim.fn.win_findbuf(buffer)[1]
  if not window then
    return
  end
  local width = math.max(vim.api.nvim_win_get_width(window) - 12, 20)
  vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  for _, comment in ipairs(list_comments(vim.b[buffer].specrail)) do
    local text = (comment.is_outdated and '(Its lines have changed.) ' or '') .. comment.text
    local virtual_lines = vim.tbl_map(function(row)
      return { { '┃ ' .. row, 'SpecrailWaiting' } }
    end, wrap_text(text, width))
    local first_line, last_line = get_range(comment)
    local options = { virt_lines = virtual_lines, strict = false }
    vim.api.nvim_buf_set_extmark(buffer, namespace, last_line - 1, 0, options)
    options = { end_row = last_line - 1, number_hl_group = 'SpecrailWaiting', strict = false }
    vim.api.nvim_buf_set_extmark(buffer, namespace, first_line - 1, 0, options)
    -- Diff mode folds unchanged lines, and a closed fold hides its virtual lines.
    vim.api.nvim_win_call(window, function()
      if vim.fn.foldclosed(last_line) > 0 then
        vim.cmd.foldopen({ range = { last_line }, bang = true })
      end
    end)
  end
end

--- Open a window in which the user writes `text`. Saving it runs the server's `command`.
local function open_editor(scope, title, text, command, args)
  local original_window = vim.api.nvim_get_current_win()
  local buffer = scratch_buffer.get_or_create('comment/' .. vim.uv.hrtime(), scope, 'text')
  vim.keymap.del('n', 'q', { buffer = buffer })
  scratch_buffer.set_lines(buffer, vim.split(text, '\n'))
  local options = vim.bo[buffer]
  options.buftype, options.modifiable, options.undolevels = 'acwrite', true, vim.go.undolevels
  options.modified = false
  local window = vim.api.nvim_open_win(buffer, true, { split = 'below', height = 6 })
  scratch_buffer.set_window_options(window)
  scratch_buffer.set_winbar(buffer, { { title } }, { { ':w', 'save' }, { ':q!', 'cancel' } })
  vim.api.nvim_create_autocmd('BufWriteCmd', {
    buffer = buffer,
    callback = function()
      args.text = table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, false), '\n')
      local is_done, outcome = false, nil
      async.run(function()
        outcome = require('specrail.commands').execute(scope, command, args)
        is_done = true
      end)
      -- Wait here, so that `:wq` keeps the window and its text if the server refuses it.
      vim.wait(10000, function()
        return is_done
      end, 10)
      if outcome and not outcome.failed then
        options.modified = false
        vim.schedule(function()
          scratch_buffer.close(buffer)
          vim.fn.win_gotoid(original_window)
        end)
      end
    end,
  })
  if text == '' then
    vim.cmd.startinsert()
  end
end

--- Return the comment at the cursor, and ask which if there are several.
---@async
local function select_comment(scope)
  local comments = list_comments_at(scope, vim.fn.line('.'))
  if #comments == 0 then
    async.abort('there is no comment on this line.')
  end
  return async.select_or_abort('Which comment?', comments, function(comment)
    return tostring(comment.id), (comment.text:gsub('%s+', ' '))
  end)
end

--- Comment on the selected lines or the cursor line, or edit the comment that is on that line.
---@async
function M.write(scope)
  local first_line, last_line = vim.fn.line('v'), vim.fn.line('.')
  local is_selection = vim.fn.mode() ~= 'n'
  if is_selection then
    vim.cmd.normal({ vim.keycode('<Esc>'), bang = true })
  elseif #list_comments_at(scope, last_line) > 0 then
    local comment = select_comment(scope)
    local args = { build = scope.build, comment = tostring(comment.id) }
    return open_editor(scope, 'Edit the comment', comment.text, 'specrail.edit-comment', args)
  end
  local range = first_line == last_line and first_line
    or math.min(first_line, last_line) .. '-' .. math.max(first_line, last_line)
  local location = scope.path .. ':' .. range
  local args = { build = scope.build, result = scope.result, side = scope.side }
  args.location = location
  open_editor(scope, 'Comment on ' .. location, '', 'specrail.comment', args)
end

--- Delete the comment at the cursor.
---@async
function M.delete(scope)
  local args = { build = scope.build, comment = tostring(select_comment(scope).id) }
  require('specrail.commands').execute(scope, 'specrail.delete-comment', args)
end

return M
