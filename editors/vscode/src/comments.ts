// Shows the unsent comments on lines of each build's diff. The server stores them.

import {
  type Comment,
  CommentMode,
  type CommentReply,
  type CommentThread,
  CommentThreadCollapsibleState,
  commands,
  comments,
  Range,
} from "vscode";
import type { ServerConnection } from "./connection";
import type { BuildRef, LineComment } from "./protocol";
import { makeReviewUri, parseReviewUri } from "./reviews";
import type { Store } from "./store";

/** A comment in a thread. VS Code passes this object to the commands of the comment's menus. */
interface ThreadComment extends Comment {
  thread: CommentThread;
  ref: BuildRef;
  stored: LineComment;
}

export class ReviewComments {
  private readonly controller = comments.createCommentController("specrail", "Specrail");
  /** Each thread has one comment. The key identifies its document and its ID. */
  private readonly shownComments = new Map<string, ThreadComment>();
  private readonly subscriptions = Object.entries({
    addComment: (reply: CommentReply) => this.add(reply),
    cancelComment: ({ thread }: CommentReply) => thread.dispose(),
    editComment: (comment: ThreadComment) => render(comment, CommentMode.Editing),
    saveComment: (comment: ThreadComment) => this.save(comment),
    cancelCommentEdit: (comment: ThreadComment) => render(comment),
    deleteComment: ({ ref, stored }: ThreadComment) =>
      this.server.execute("specrail.delete-comment", { ...ref, comment: `${stored.id}` }),
  }).map(([id, run]) => commands.registerCommand(`specrail.vscode.${id}`, run));

  constructor(
    private readonly server: ServerConnection,
    private readonly store: Store,
  ) {
    this.controller.options = {
      prompt: "Comment for the builder",
      placeHolder: "What should change here? Request Changes sends your comments.",
    };
    store.onChange((collection) => {
      if (collection === "builds" && store.loadedCollections.has(collection)) this.syncWithBuilds();
    });
    this.controller.commentingRangeProvider = {
      provideCommentingRanges: (document) => {
        const side = parseReviewUri(document.uri)?.side;
        if (!side || side === "report") return [];
        // The editor shows an empty line after the final newline, which is not a line of the file.
        const lineCount = document.lineCount - Number(document.getText().endsWith("\n"));
        return [new Range(0, 0, lineCount - 1, 0)];
      },
    };
  }

  dispose(): void {
    for (const disposable of [this.controller, ...this.subscriptions]) disposable.dispose();
  }

  private async add({ thread, text }: CommentReply): Promise<void> {
    const { start, end } = thread.range ?? new Range(0, 0, 0, 0);
    const location = `${thread.uri.path.slice(1)}:${start.line + 1}-${end.line + 1}`;
    const args = { ...parseReviewUri(thread.uri), location, text };
    const outcome = await this.server.execute("specrail.comment", args);
    // Throwing keeps the text in the input box.
    if (!outcome || outcome.failed) throw new Error("The comment was not saved.");
    thread.dispose();
  }

  private async save(comment: ThreadComment): Promise<void> {
    const text = typeof comment.body === "string" ? comment.body : comment.body.value;
    const args = { ...comment.ref, comment: `${comment.stored.id}`, text };
    const outcome = await this.server.execute("specrail.edit-comment", args);
    if (outcome && !outcome.failed) render(comment);
  }

  private syncWithBuilds(): void {
    const obsoleteKeys = new Set(this.shownComments.keys());
    for (const [ref, build] of this.store.listBuilds()) {
      for (const stored of build.diff_commands.includes("comment") ? build.comments : []) {
        const uri = makeReviewUri({ ...ref, result: build.result, side: stored.side }, stored.path);
        const key = `${uri} ${stored.id}`;
        obsoleteKeys.delete(key);
        let comment = this.shownComments.get(key);
        if (comment?.stored.text === stored.text) continue;
        if (!comment) {
          const range = stored.is_outdated
            ? new Range(0, 0, 0, 0)
            : new Range(stored.line - 1, 0, stored.end_line - 1, 0);
          const thread = Object.assign(this.controller.createCommentThread(uri, range, []), {
            canReply: false,
            collapsibleState: CommentThreadCollapsibleState.Expanded,
            label: "Request Changes sends this to the builder",
          });
          const author = { name: "You" };
          comment = { thread, ref, stored, author, body: "", mode: CommentMode.Preview };
          this.shownComments.set(key, comment);
        }
        comment.stored = stored;
        render(comment);
      }
    }
    for (const key of obsoleteKeys) {
      this.shownComments.get(key)?.thread.dispose();
      this.shownComments.delete(key);
    }
  }
}

/** Show the stored text of `comment`. VS Code renders a string body as plain text. */
function render(comment: ThreadComment, mode = CommentMode.Preview): void {
  const { text, is_outdated } = comment.stored;
  Object.assign(comment, { body: text, mode, label: is_outdated ? "its lines have changed" : "" });
  comment.contextValue = mode === CommentMode.Editing ? "editing" : "saved";
  comment.thread.comments = [comment];
}
