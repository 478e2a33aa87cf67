// Lists references in the server's order, code and tests first. VS Code's own list sorts by path.

import { commands, Uri, window, workspace } from "vscode";
import type { ServerConnection } from "./connection";
import { escapeIcons, toSingleLine } from "./formatting";
import { makeOpenCommand } from "./views/tree";

export async function pickReference(server: ServerConnection): Promise<void> {
  const editor = window.activeTextEditor;
  const locations =
    editor &&
    (await server.request("textDocument/references", {
      textDocument: { uri: `${editor.document.uri}` },
      position: {
        line: editor.selection.active.line,
        character: editor.selection.active.character,
      },
      context: { includeDeclaration: true },
    }));
  if (!locations?.length) {
    void window.showInformationMessage("Put the cursor on a requirement's ID first.");
    return;
  }
  const items = locations.map(async ({ uri, range }) => {
    const file = Uri.parse(uri);
    const { text } = (await workspace.openTextDocument(file)).lineAt(range.start.line);
    return {
      label: escapeIcons(`${workspace.asRelativePath(file)}:${range.start.line + 1}`),
      description: escapeIcons(toSingleLine(text.trim())),
      open: makeOpenCommand(uri, range),
    };
  });
  const options = {
    placeHolder: "References, with code and tests first",
    matchOnDescription: true,
  };
  const open = (await window.showQuickPick(Promise.all(items), options))?.open;
  if (open) await commands.executeCommand(open.command, ...(open.arguments ?? []));
}
