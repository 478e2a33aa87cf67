// Runs the server's interactive programs, such as a worker's login, in a terminal.

import { window } from "vscode";
import type { TerminalRequest } from "./protocol";

/** Open a terminal that runs `argv` without the user's shell, and resolve when it closes. */
export function runInTerminal({ title, argv, directory }: TerminalRequest): Promise<null> {
  const [shellPath, ...shellArgs] = argv;
  const options = { name: title, shellPath, shellArgs, cwd: directory, isTransient: true };
  const terminal = window.createTerminal(options);
  terminal.show();
  return new Promise((resolve) => {
    const subscription = window.onDidCloseTerminal((closedTerminal) => {
      if (closedTerminal !== terminal) return;
      subscription.dispose();
      resolve(null);
    });
  });
}
