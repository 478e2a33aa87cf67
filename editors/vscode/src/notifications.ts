// Shows notifications, with buttons for the follow-up actions.

import { commands, window } from "vscode";
import { MessageType, type ShowMessageParams } from "vscode-languageclient/node";
import type { ServerConnection } from "./connection";
import { escapeLinks, truncate } from "./formatting";
import { type Build, type BuildRef, getBuildLabel, type Notice } from "./protocol";
import type { Store } from "./store";

/** Maps a button's title to its command and arguments. */
type Buttons = Record<string, [string, ...unknown[]]>;

const MAX_SINGLE_LINE_LENGTH = 50;
const SHOW_BY_SEVERITY = {
  info: window.showInformationMessage,
  warning: window.showWarningMessage,
  error: window.showErrorMessage,
};

async function notify(
  severity: keyof typeof SHOW_BY_SEVERITY,
  text: string,
  buttons: Buttons = {},
) {
  const titles = Object.keys(buttons);
  // VS Code truncates a notification to one line unless it has a button.
  if (!titles.length && text.length > MAX_SINGLE_LINE_LENGTH) titles.push("OK");
  const selectedTitle = await SHOW_BY_SEVERITY[severity](escapeLinks(text), ...titles);
  const command = selectedTitle && buttons[selectedTitle];
  if (command) await commands.executeCommand(...command);
}

export function showMessage({ type, message }: ShowMessageParams): void {
  const severities = { [MessageType.Error]: "error", [MessageType.Warning]: "warning" } as const;
  void notify(severities[type as keyof typeof severities] ?? "info", message);
}

export function showNotice({ text, failed, actions }: Notice): void {
  const buttons: Buttons = {};
  for (const action of actions) buttons[action.title] = [action.command, action.arguments];
  void notify(failed ? "warning" : "info", text, buttons);
}

export function showServerError({ state, errorMessage }: ServerConnection): void {
  const help: Buttons =
    state === "missing"
      ? { "How to Install": ["specrail.vscode.getStarted"] }
      : { "Show Log": ["specrail.vscode.showServerLog"] };
  void notify("warning", errorMessage, { ...help, "Try Again": ["specrail.vscode.restart"] });
}

export function showTrustRequired(): void {
  const text =
    "Specrail only checks an untrusted workspace. It runs no command and no worker in it.";
  void notify("warning", text, { "Manage Workspace Trust": ["workbench.trust.manage"] });
}

/** Notify the user when an attempt ends in a review. The server announces a stopped build. */
export function notifyBuildChanges(store: Store): void {
  const previousBuilds = new Map<string, Build>();
  store.onChange(() => {
    for (const [ref, build] of store.listBuilds()) {
      const previous = previousBuilds.get(build.id) ?? build;
      previousBuilds.set(build.id, build);
      const hasChanged = previous.phase !== build.phase || previous.attempt !== build.attempt;
      if (hasChanged && build.phase === "review" && previous.phase !== "discarded")
        notifyReview(ref, build);
    }
  });
}

function notifyReview(ref: BuildRef, build: Build): void {
  const title = truncate(getBuildLabel(build), 60);
  const review: Buttons = { Review: ["specrail.review", ref] };
  if (build.state === "PASS") {
    void notify("info", `${title} is ready for review.`, review);
  } else if (build.state === "NEEDS_CONTEXT") {
    const answer: Buttons = { "Answer…": ["specrail.request-changes", ref] };
    void notify("warning", `${title} has a question. ${build.reason}`, { ...answer, ...review });
  } else {
    const log: Buttons = { "Show Log": ["specrail.log", ref] };
    void notify("warning", `${title} failed. ${build.reason}`, { ...review, ...log });
  }
}
