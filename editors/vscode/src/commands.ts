// Registers the server's commands. The server prompts for their parameters and shows the results.

import { commands, type Disposable, Uri, window, workspace } from "vscode";
import { contributes } from "../package.json";
import type { ServerConnection } from "./connection";
import { showServerError, showTrustRequired } from "./notifications";
import type { Arguments } from "./protocol";
import type { Row } from "./views/tree";

/** Runs a command with a native VS Code view instead of the server's plain-text output. */
export type CommandHandler = (args: Arguments) => Promise<unknown>;

const EXTENSION_PREFIX = "specrail.vscode.";
const ROW_COMMANDS = new Set(contributes.menus["view/item/context"].map(({ command }) => command));
const UNTRUSTED_COMMANDS = [
  "specrail.goTo",
  "specrail.qualifyCitations",
  "specrail.sdlc.dashboard",
  "specrail.vscode.showReport",
];

export class CommandRegistry {
  private readonly registrations = new Map<string, Disposable>();

  constructor(
    private readonly server: ServerConnection,
    private readonly handlers: Record<string, CommandHandler>,
  ) {
    const contributedIds = contributes.commands.map(({ command }) => command);
    this.register([
      ...contributedIds.filter((id) => !id.startsWith(EXTENSION_PREFIX)),
      ...Object.keys(handlers),
    ]);
    // Code lenses and code actions can use commands that package.json does not contribute.
    server.onStateChange(() => this.register(server.commands));
  }

  dispose(): void {
    for (const registration of this.registrations.values()) registration.dispose();
  }

  private register(ids: string[]): void {
    for (const id of ids) {
      if (this.registrations.has(id)) continue;
      const run = (...args: unknown[]) => this.run(id, args);
      this.registrations.set(id, commands.registerCommand(id, run));
    }
  }

  private async run(id: string, args: unknown[]): Promise<unknown> {
    if (!workspace.isTrusted && !UNTRUSTED_COMMANDS.includes(id)) return showTrustRequired();
    if (!(await this.server.isReady())) return showServerError(this.server);
    const values = resolveArguments(id, args);
    const handler = this.handlers[id];
    return handler ? handler(mergeArguments(values)) : this.server.execute(id, ...values);
  }
}

/**
 * Convert VS Code's `args` to command arguments. A menu passes its row or the URI of its tab, and
 * the command palette passes nothing.
 */
function resolveArguments(id: string, args: unknown[]): unknown[] {
  const [first] = args;
  // A button in a view's title also receives the focused row, which only row commands may use.
  if (ROW_COMMANDS.has(id) && args.length) {
    if (isRow(first)) return [first.argumentsByCommand?.[id] ?? first.arguments ?? {}];
    if (!first) throw new Error("The view was refreshed during the click. Try again.");
  }
  if (first && !isRow(first) && !(first instanceof Uri)) return args;
  const file = window.activeTextEditor?.document.uri;
  const isWorkspaceFile = file?.scheme === "file" && workspace.getWorkspaceFolder(file);
  return isWorkspaceFile ? [{ uri: file.toString() }] : [];
}

const isObject = (value: unknown) => typeof value === "object" && value !== null;
const isRow = (value: unknown): value is Row => isObject(value) && "label" in value;
const mergeArguments = (values: unknown[]): Arguments =>
  Object.assign({}, ...values.filter(isObject));
