// Read-only virtual documents for output that is too long for a notification.

import {
  languages,
  type Tab,
  TabInputText,
  type TextDocumentContentProvider,
  Uri,
  window,
  workspace,
} from "vscode";

const SCHEME = "specrail-text";
/** This language enables word wrap, so that the end of a long line stays visible. */
export const TEXT_LANGUAGE = "specrail-text";

export class VirtualDocumentProvider implements TextDocumentContentProvider {
  private readonly contents = new Map<string, string>();
  private nextId = 0;
  private readonly subscriptions = [
    workspace.registerTextDocumentContentProvider(SCHEME, this),
    workspace.onDidCloseTextDocument(({ uri }) => {
      if (uri.scheme === SCHEME) this.contents.delete(uri.query);
    }),
  ];

  provideTextDocumentContent(uri: Uri): string {
    return (
      this.contents.get(uri.query) ?? "This output is no longer available. Run its command again."
    );
  }

  async show(title: string, text: string): Promise<Uri> {
    const query = `${Date.now()}-${this.nextId++}`;
    this.contents.set(query, text);
    const uri = Uri.from({ scheme: SCHEME, path: title.replace(/[\\/]/g, " "), query });
    const document = await workspace.openTextDocument(uri);
    await languages.setTextDocumentLanguage(document, TEXT_LANGUAGE);
    await window.showTextDocument(document);
    return uri;
  }

  async close(uri: Uri): Promise<void> {
    const isDocumentTab = ({ input }: Tab) =>
      input instanceof TabInputText && `${input.uri}` === `${uri}`;
    await window.tabGroups.close(listTabs().filter(isDocumentTab));
  }

  dispose(): void {
    for (const subscription of this.subscriptions) subscription.dispose();
  }
}

export const listTabs = () => window.tabGroups.all.flatMap((group) => group.tabs);
