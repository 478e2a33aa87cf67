--- Adapts Neovim's own navigation to requirement IDs.
local M = {}

local REFERENCES_METHOD = 'textDocument/references'

--- Sort the quickfix list of references by the order of the files in `locations`.
local function sort_quickfix_list(locations, previous_list_id)
  local list = vim.fn.getqflist({ id = 0, context = true, items = true })
  local is_new = list.id ~= previous_list_id and type(list.context) == 'table'
  if not (is_new and list.context.method == REFERENCES_METHOD) then
    return
  end
  local ranks = {}
  for index, location in ipairs(locations) do
    local buffer = vim.uri_to_bufnr(location.uri)
    ranks[buffer] = ranks[buffer] or index
  end
  local function get_rank(item)
    return ranks[item.bufnr] or #locations + 1
  end
  table.sort(list.items, function(left, right)
    for _, difference in ipairs({
      get_rank(left) - get_rank(right),
      left.bufnr - right.bufnr,
      left.lnum - right.lnum,
    }) do
      if difference ~= 0 then
        return difference < 0
      end
    end
    return left.col < right.col
  end)
  vim.fn.setqflist({}, 'r', { id = list.id, items = list.items })
end

--- Restore the server's order of references, code and tests first. Neovim sorts them by path.
function M.preserve_reference_order(client)
  local original_request = client.request
  client.request = function(self, method, params, handler, ...)
    if method ~= REFERENCES_METHOD or not handler then
      return original_request(self, method, params, handler, ...)
    end
    return original_request(self, method, params, function(err, locations, ...)
      if locations and #locations > 0 then
        local previous_list_id = vim.fn.getqflist({ id = 0 }).id
        local sort = vim.schedule_wrap(function()
          sort_quickfix_list(locations, previous_list_id)
        end)
        -- The list opens once every server has answered, which may be after this one.
        local autocmd = vim.api.nvim_create_autocmd('FileType', {
          pattern = 'qf',
          once = true,
          callback = function()
            sort()
          end,
        })
        vim.defer_fn(function()
          pcall(vim.api.nvim_del_autocmd, autocmd)
        end, 10000)
      end
      return handler(err, locations, ...)
    end, ...)
  end
end

local function is_cursor_on_ambiguous_id()
  local line, column = unpack(vim.api.nvim_win_get_cursor(0))
  return vim.iter(vim.diagnostic.get(0, { lnum = line - 1 })):any(function(diagnostic)
    return diagnostic.code == 'ambiguous-requirement'
      and diagnostic.col <= column
      and column < diagnostic.end_col
  end)
end

--- Make CTRL-] list the candidates of an ambiguous ID, unless the user has mapped that key.
function M.map_tag_jump(buffer)
  vim.api.nvim_buf_call(buffer, function()
    if vim.fn.maparg('<C-]>', 'n') == '' then
      vim.keymap.set(
        'n',
        '<C-]>',
        function()
          return is_cursor_on_ambiguous_id() and '<Cmd>lua vim.lsp.buf.definition()<CR>' or '<C-]>'
        end,
        { buffer = buffer, expr = true, desc = 'Jump to the definition, or list the candidates' }
      )
    end
  end)
end

return M
