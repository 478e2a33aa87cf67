--- Return an LSP handler that requires `module` on first use and calls its function `name`.
local function make_lazy_handler(module, name)
  return function(_, params, context)
    local client = vim.lsp.get_client_by_id(context.client_id)
    return client and require('specrail.' .. module)[name](client, params) or vim.NIL
  end
end

--- Return a handler that runs a code action's or lens's command as `:Specrail {name}`.
local function make_subcommand_handler(name)
  return function(command)
    require('specrail.commands').run(name, '', command.arguments[1])
  end
end

---@type vim.lsp.Config
return {
  cmd = function(dispatchers, config)
    return require('specrail.executable').start_server(dispatchers, config or {})
  end,
  -- Any text file can cite a requirement. Files of other types are checked as they are saved.
  -- stylua: ignore
  filetypes = {
    'markdown', 'text', 'rst', 'toml', 'dosini', 'cfg', 'yaml', 'json',
    'python', 'javascript', 'javascriptreact', 'typescript', 'typescriptreact', 'vue', 'svelte',
    'go', 'rust', 'java', 'kotlin', 'swift', 'c', 'cpp', 'cs', 'php', 'ruby', 'lua', 'sh', 'sql',
  },
  root_markers = { 'specrail.toml', '.git', 'pyproject.toml' },
  root_dir = function(buffer, on_dir)
    require('specrail.server').resolve_root(buffer, on_dir)
  end,
  on_exit = function(code, signal, client_id)
    require('specrail.server').on_exit(code, signal, client_id)
  end,
  init_options = { commandPrefix = ':Specrail ' },
  capabilities = {
    -- Match most other servers: many plugins assume one encoding for all clients of a buffer.
    general = { positionEncodings = { 'utf-16' } },
    workspace = { codeLens = { refreshSupport = true } },
    experimental = {
      ['specrail/ask'] = true,
      ['specrail/show'] = true,
      ['specrail/notice'] = true,
      ['specrail/save'] = true,
      ['specrail/terminal'] = true,
      ['specrail/openDirectory'] = true,
      ['specrail/requirementsChanged'] = true,
      ['specrail/runsChanged'] = true,
      ['specrail/buildsChanged'] = true,
      ['specrail/buildLogged'] = true,
    },
  },
  handlers = {
    ['specrail/ask'] = make_lazy_handler('prompts', 'on_ask'),
    ['$/cancelRequest'] = make_lazy_handler('prompts', 'on_cancel_request'),
    ['specrail/show'] = make_lazy_handler('views.output', 'on_show'),
    ['specrail/notice'] = make_lazy_handler('next_steps', 'on_notice'),
    ['specrail/terminal'] = make_lazy_handler('views.terminal', 'on_terminal'),
    ['specrail/openDirectory'] = make_lazy_handler('views.output', 'on_directory'),
    ['specrail/save'] = make_lazy_handler('buffers', 'on_save'),
    ['specrail/requirementsChanged'] = make_lazy_handler('views.requirements', 'on_changed'),
    ['specrail/runsChanged'] = make_lazy_handler('views.runs', 'on_changed'),
    ['specrail/buildsChanged'] = make_lazy_handler('builds', 'on_changed'),
    ['specrail/buildLogged'] = make_lazy_handler('views.log', 'on_logged'),
    ['window/showDocument'] = make_lazy_handler('views.output', 'on_document'),
    ['window/showMessage'] = make_lazy_handler('views.output', 'on_message'),
    ['workspace/codeLens/refresh'] = make_lazy_handler('lenses', 'on_refresh'),
  },
  commands = {
    ['specrail.accept'] = make_subcommand_handler('accept'),
    ['specrail.accept-branch'] = make_subcommand_handler('accept-branch'),
    ['specrail.bind-tests'] = make_subcommand_handler('bind-tests'),
    ['specrail.build'] = make_subcommand_handler('build'),
    ['specrail.fix'] = make_subcommand_handler('fix'),
    ['specrail.task'] = make_subcommand_handler('task'),
    ['specrail.log'] = make_subcommand_handler('log'),
    ['specrail.review'] = make_subcommand_handler('review'),
    ['specrail.verify'] = make_subcommand_handler('verify'),
  },
}
