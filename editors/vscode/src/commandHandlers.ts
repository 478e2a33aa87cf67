// Handlers for the commands that use native VS Code views instead of the server's plain text.

import { Uri, window, workspace } from "vscode";
import type { CommandHandler } from "./commands";
import type { ServerConnection } from "./connection";
import { escapeIcons, joinParts, toSingleLine } from "./formatting";
import type { BuildLogs } from "./logs";
import type { Arguments, BuildRef, ChangedFile } from "./protocol";
import type { ReportPanel } from "./report";
import type { ReviewManager } from "./reviews";
import type { Store } from "./store";
import type { TestExplorer } from "./testExplorer";
import { formatBuildStatus, getBuildIcon } from "./views/icons";
import type { RunsView } from "./views/runs";

interface Services {
  server: ServerConnection;
  store: Store;
  logs: BuildLogs;
  report: ReportPanel;
  reviews: ReviewManager;
  runs: RunsView;
  testExplorer: TestExplorer;
}

export function createCommandHandlers(services: Services): Record<string, CommandHandler> {
  const { server, store, logs, report, reviews, runs, testExplorer } = services;

  const withBuild = (id: string, show: (ref: BuildRef) => Promise<void>): CommandHandler => {
    return async (args) => {
      const ref = await pickBuild(store, id, args);
      if (ref) await show(ref);
    };
  };
  const review = withBuild("review", async (ref) => {
    await reviews.open(ref);
    await runs.revealBuild(ref);
  });
  const accept: CommandHandler = async (args) => {
    const files = reviews.getCached(args as BuildRef)?.files ?? [];
    if (await saveDirtyFiles(files)) await server.execute("specrail.accept", args);
  };
  const reviewActions: Record<string, CommandHandler> = {
    accept,
    "accept-branch": (args) => server.execute("specrail.accept-branch", args),
    "request-changes": (args) => server.execute("specrail.request-changes", args),
    "open-worktree": (args) => server.execute("specrail.open-worktree", args),
    "validate-edits": (args) => server.execute("specrail.validate-edits", args),
    try: (args) => server.execute("specrail.try", args),
    discard: (args) => server.execute("specrail.discard", args),
  };

  const handlers: Record<string, CommandHandler> = {
    "specrail.review": review,
    "specrail.log": withBuild("log", (ref) => logs.show(ref)),
    "specrail.sdlc.dashboard": ({ uri }) => report.show(uri),
    "specrail.vscode.showReport": ({ uri }) => report.show(uri),
  };
  for (const id of ["specrail.verify", "specrail.verify-changed", "specrail.verify-mutate"]) {
    handlers[id] = (args) => testExplorer.executeCommand(id, args);
  }
  for (const [id, action] of Object.entries(reviewActions)) {
    const handler: CommandHandler = (args) => {
      // If a review tab is active, the command applies to its build unless `args` names another.
      const { active } = reviews;
      const targetsActiveReview = active && (args.build ?? active.build) === active.build;
      if (!targetsActiveReview) return action(args);
      const { result, ...ref } = active;
      return action({ ...args, ...ref, ...(id.startsWith("accept") && { result }) });
    };
    handlers[`specrail.${id}`] = handler;
    handlers[`specrail.vscode.${id}`] = handler;
  }
  return handlers;
}

async function pickBuild(store: Store, id: string, args: Arguments) {
  const builds = store
    .listBuilds()
    .filter(([, build]) => (args.build ? build.id === args.build : build.commands.includes(id)));
  if (!builds.length) void window.showInformationMessage(`There is no build with a ${id} to show.`);
  if (builds.length < 2) return builds[0]?.[0];
  const items = builds.map(([ref, build]) => ({
    label: escapeIcons(toSingleLine(build.title)),
    description: joinParts(build.id, formatBuildStatus(build)),
    iconPath: getBuildIcon(build),
    ref,
  }));
  const options = { placeHolder: "Which build?", matchOnDescription: true };
  return (await window.showQuickPick(items, options))?.ref;
}

/**
 * Offer to save the unsaved documents among `files`, which the server would refuse to change.
 * Return false if the user cancels.
 */
async function saveDirtyFiles(files: ChangedFile[]): Promise<boolean> {
  const changedUris = new Set(files.map((file) => `${Uri.parse(file.uri)}`));
  const unsaved = workspace.textDocuments.filter(
    (document) => document.isDirty && changedUris.has(`${document.uri}`),
  );
  if (!unsaved.length) return true;
  const detail = unsaved.map(({ uri }) => workspace.asRelativePath(uri)).join("\n");
  const message = "The build changes files in which you have unsaved edits.";
  if (!(await window.showWarningMessage(message, { modal: true, detail }, "Save and Accept"))) {
    return false;
  }
  await Promise.all(unsaved.map((document) => document.save()));
  return true;
}
