// The extension's entry point: creates the services and connects them.

import { commands, type ExtensionContext, Uri, workspace } from "vscode";
import { createCommandHandlers } from "./commandHandlers";
import { CommandRegistry } from "./commands";
import { ReviewComments } from "./comments";
import { ServerConnection } from "./connection";
import { BuildLogs } from "./logs";
import { notifyBuildChanges, showMessage, showNotice, showServerError } from "./notifications";
import { Prompter } from "./prompts";
import type { BuildRef, ServerRequests } from "./protocol";
import { pickReference } from "./references";
import { ReportPanel } from "./report";
import { ReviewManager } from "./reviews";
import { createStatusBarItem } from "./status";
import { Store } from "./store";
import { runInTerminal } from "./terminals";
import { TestExplorer } from "./testExplorer";
import { RequirementsView } from "./views/requirements";
import { RunsView } from "./views/runs";
import { VirtualDocumentProvider } from "./virtualDocuments";

let activeServer: ServerConnection | undefined;

export function activate(context: ExtensionContext): void {
  const server = new ServerConnection();
  const store = new Store(server);
  const documents = new VirtualDocumentProvider();
  const logs = new BuildLogs(server, store);
  const report = new ReportPanel(server);
  const reviews = new ReviewManager(server, store);
  const prompter = new Prompter(store, documents);
  const requirements = new RequirementsView(store);
  const runs = new RunsView(store, reviews);
  const testExplorer = new TestExplorer(server, store);
  const services = { server, store, logs, report, reviews, runs, testExplorer };

  server.onQuestion((question, cancellationToken) => prompter.prompt(question, cancellationToken));
  server.onRequest("specrail/save", saveFiles);
  server.onRequest("specrail/terminal", runInTerminal);
  server.on("specrail/openDirectory", ({ uri }) =>
    commands.executeCommand("vscode.openFolder", Uri.parse(uri), { forceNewWindow: true }),
  );
  server.on("specrail/show", ({ title, text }) => documents.show(title, text));
  server.on("specrail/notice", showNotice);
  server.on("window/showMessage", showMessage);
  server.onStateChange(() => {
    if (server.errorMessage) showServerError(server);
  });
  notifyBuildChanges(store);

  const walkthroughId = `${context.extension.id}#start`;
  const extensionCommands: Record<string, (...args: never[]) => unknown> = {
    restart: () => server.restart(),
    showServerLog: () => server.log.show(),
    getStarted: async () => {
      // The first call in a window only loads the extensions' walkthroughs, without opening one.
      await commands.executeCommand("workbench.action.openWalkthrough", walkthroughId);
      await commands.executeCommand("workbench.action.openWalkthrough", walkthroughId);
    },
    filter: () => requirements.promptForFilter(),
    clearFilter: () => requirements.setFilter(""),
    references: () => pickReference(server),
    refreshReport: () => report.refresh(),
    showText: (title: string, text: string) => documents.show(title, text),
    showChange: (ref: BuildRef, path: string) => reviews.open(ref, path),
  };

  context.subscriptions.push(
    ...[server.log, documents, logs, report, reviews, requirements, runs, testExplorer],
    createStatusBarItem(server, store),
    new ReviewComments(server, store),
    new CommandRegistry(server, createCommandHandlers(services)),
    ...Object.entries(extensionCommands).map(([id, run]) =>
      commands.registerCommand(`specrail.vscode.${id}`, run),
    ),
    workspace.onDidGrantWorkspaceTrust(() => server.restart()),
    workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("specrail.server.path")) void server.restart();
    }),
  );
  activeServer = server;
  void server.restart();
}

async function saveFiles({ uri, paths, all }: ServerRequests["specrail/save"]): Promise<null> {
  const directory = Uri.parse(uri);
  const files = all
    ? workspace.textDocuments
        .filter((document) => document.isDirty && `${document.uri}`.startsWith(`${directory}/`))
        .map((document) => document.uri)
    : paths.map((path) => Uri.joinPath(directory, path));
  await Promise.all(files.map((file) => workspace.save(file)));
  return null;
}

export async function deactivate(): Promise<void> {
  await activeServer?.stop();
}
