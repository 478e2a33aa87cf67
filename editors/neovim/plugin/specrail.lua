if vim.g.loaded_specrail then
  return
end
if vim.fn.has('nvim-0.11') == 0 then
  vim.notify_once('Specrail needs Neovim 0.11 or later.', vim.log.levels.WARN)
  return
end
vim.g.loaded_specrail = true

vim.api.nvim_create_user_command('Specrail', function(invocation)
  require('specrail').run(invocation.args)
end, {
  nargs = '*',
  desc = 'Requirements, builds and runs',
  complete = function(lead, line, column)
    return require('specrail.completion').complete(lead, line:sub(1, column))
  end,
})

local group = vim.api.nvim_create_augroup('specrail', {})

-- Use LspAttach, because an `on_attach` in the config would replace the user's.
vim.api.nvim_create_autocmd('LspAttach', {
  group = group,
  callback = function(event)
    local client = vim.lsp.get_client_by_id(event.data.client_id)
    if client and client.name == 'specrail' then
      require('specrail.server').set_up_client(client)
      require('specrail.navigation').map_tag_jump(event.buf)
      require('specrail.lenses').refresh(client, event.buf)
    end
  end,
})

-- A session stores only the names of a review's buffers. The event fires once for each buffer.
vim.api.nvim_create_autocmd('SessionLoadPost', {
  group = group,
  pattern = 'specrail://*/review',
  callback = vim.schedule_wrap(function(event)
    local build_id = event.match:match('^specrail://([^/]+)/review$')
    if build_id and vim.api.nvim_buf_is_valid(event.buf) and not vim.b[event.buf].specrail then
      require('specrail.async').run(require('specrail.views.review').restore, build_id)
    end
  end),
})

local define_highlights = require('specrail.highlights').define
define_highlights()
-- VimEnter is needed because the terminal reports its background at startup, without OptionSet.
vim.api.nvim_create_autocmd(
  { 'ColorScheme', 'VimEnter' },
  { group = group, callback = define_highlights }
)
vim.api.nvim_create_autocmd(
  'OptionSet',
  { group = group, pattern = 'background', callback = define_highlights }
)
