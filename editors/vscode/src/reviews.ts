// Shows a build's changes in the diff editor. The server provides both sides, read-only.

import {
  commands,
  EventEmitter,
  languages,
  type Tab,
  TabInputText,
  TabInputTextDiff,
  type TextDocument,
  type TextDocumentContentProvider,
  Uri,
  window,
  workspace,
} from "vscode";
import type { ServerConnection } from "./connection";
import { joinParts } from "./formatting";
import type { BuildRef, Review } from "./protocol";
import type { Store } from "./store";
import { listTabs, TEXT_LANGUAGE } from "./virtualDocuments";

const SCHEME = "specrail-review";
const SHORT_RESULT_LENGTH = 7;

/** A build with the `result` that its diff showed. Accept commits only that result. */
export type ReviewedResult = BuildRef & { result: string | null };
type ReviewDocument = ReviewedResult & { side: "before" | "after" | "report" };

/** The URI has everything that the content depends on, so VS Code can restore its tab. */
export function makeReviewUri({ uri, build, result, side }: ReviewDocument, path: string): Uri {
  const query = JSON.stringify({ uri, build, result, side });
  return Uri.from({ scheme: SCHEME, path: `/${path}`, query });
}

export const parseReviewUri = ({ scheme, query }: Uri): ReviewDocument | undefined =>
  scheme === SCHEME && query ? JSON.parse(query) : undefined;

export class ReviewManager implements TextDocumentContentProvider {
  private readonly reviews = new Map<string, Review>();
  private readonly requestedKeys = new Set<string>();
  private readonly loadEmitter = new EventEmitter<void>();
  readonly onLoad = this.loadEmitter.event;
  private readonly subscriptions = [
    workspace.registerTextDocumentContentProvider(SCHEME, this),
    workspace.onDidOpenTextDocument(setReportLanguage),
    window.tabGroups.onDidChangeTabs(() => this.updateReviewContext()),
    window.tabGroups.onDidChangeTabGroups(() => this.updateReviewContext()),
  ];

  constructor(
    private readonly server: ServerConnection,
    private readonly store: Store,
  ) {
    store.onChange((collection) => {
      if (collection === "builds" && store.loadedCollections.has(collection)) this.syncWithBuilds();
    });
  }

  /** The result shown in the active tab, if that tab is a review. */
  get active(): ReviewedResult | undefined {
    return this.getReviewedResult(window.tabGroups.activeTabGroup.activeTab);
  }

  getCached(ref: BuildRef): Review | undefined {
    return this.reviews.get(this.getCacheKey(ref));
  }

  /**
   * Open the diff of `path`, or of every changed file in one tab if `path` is omitted. A build that
   * changed no file opens as its report.
   */
  async open(ref: BuildRef, path?: string): Promise<void> {
    const review = await this.load(ref);
    const reviewed: ReviewedResult = { uri: ref.uri, build: ref.build, result: review.result };
    const makeUri = (path: string, side: ReviewDocument["side"]) =>
      makeReviewUri({ ...reviewed, side }, path);
    const title = formatTabTitle(reviewed);
    if (path) {
      const label = `${path.replace(/.*\//, "")} (${title})`;
      await commands.executeCommand(
        "vscode.diff",
        makeUri(path, "before"),
        makeUri(path, "after"),
        label,
      );
    } else if (review.files.length) {
      const files = review.files.map(({ path, kind }) => [
        makeUri(path, "after"),
        kind === "added" ? undefined : makeUri(path, "before"),
        kind === "deleted" ? undefined : makeUri(path, "after"),
      ]);
      await window.tabGroups.close(listTabs().filter((tab) => parseTabTitle(tab) === title));
      await commands.executeCommand("vscode.changes", title, files);
      await commands.executeCommand("workbench.action.keepEditor");
    } else {
      await window.showTextDocument(makeUri(title, "report"), { preview: false });
    }
  }

  async provideTextDocumentContent(documentUri: Uri): Promise<string> {
    const { uri, build, side }: ReviewDocument = JSON.parse(documentUri.query);
    if (side === "report") return (await this.load({ uri, build })).report;
    const path = documentUri.path.slice(1);
    return (await this.server.request("specrail/buildFile", { uri, build, path }))[side] ?? "";
  }

  dispose(): void {
    for (const subscription of this.subscriptions) subscription.dispose();
  }

  private getCacheKey(ref: BuildRef): string {
    const build = this.store.getBuild(ref);
    const { phase, attempt, result, comments } = build ?? {};
    return JSON.stringify([ref.uri, ref.build, phase, attempt, result, comments]);
  }

  private async load(ref: BuildRef): Promise<Review> {
    const key = this.getCacheKey(ref);
    const review = await this.server.request("specrail/buildReview", ref);
    this.reviews.set(key, review);
    this.loadEmitter.fire();
    return review;
  }

  /** Load the reviews of builds in the review phase, and close the tabs of outdated reviews. */
  private syncWithBuilds(): void {
    for (const [ref, build] of this.store.listBuilds()) {
      if (build.phase === "review" && !this.requestedKeys.has(this.getCacheKey(ref))) {
        this.requestedKeys.add(this.getCacheKey(ref));
        this.load(ref).catch((error) => this.server.log.error(`${ref.build}: ${error}`));
      }
    }
    const outdated = listTabs().filter((tab) => {
      const reviewed = this.getReviewedResult(tab);
      const build = reviewed && this.store.getBuild(reviewed);
      return reviewed && (build?.result !== reviewed.result || !build.commands.includes("review"));
    });
    if (outdated.length) void window.tabGroups.close(outdated);
    this.updateReviewContext();
  }

  private updateReviewContext(): void {
    const build = this.active && this.store.getBuild(this.active);
    const commandIds = build ? [...build.commands, ...build.diff_commands] : [];
    void commands.executeCommand(
      "setContext",
      "specrail.reviewOffers",
      ` ${commandIds.join(" ")} `,
    );
  }

  private getReviewedResult(tab: Tab | undefined): ReviewedResult | undefined {
    const input = tab?.input;
    if (input instanceof TabInputTextDiff || input instanceof TabInputText) {
      const document = parseReviewUri(input instanceof TabInputText ? input.uri : input.modified);
      return document && { uri: document.uri, build: document.build, result: document.result };
    }
    const title = tab && parseTabTitle(tab);
    for (const [ref, { result }] of this.store.listBuilds()) {
      if (title === formatTabTitle({ ...ref, result })) return { ...ref, result };
      // The tab shows an earlier result.
      if (title?.startsWith(`${formatTabTitle({ ...ref, result: null })} `))
        return { ...ref, result: null };
    }
    return undefined;
  }
}

function setReportLanguage(document: TextDocument): void {
  if (parseReviewUri(document.uri)?.side === "report" && document.languageId !== TEXT_LANGUAGE)
    void languages.setTextDocumentLanguage(document, TEXT_LANGUAGE);
}

/** The title names the result, because nothing else about a restored multi-diff tab is known. */
const formatTabTitle = ({ build, result }: ReviewedResult) =>
  joinParts(`Review ${build}`, result?.slice(0, SHORT_RESULT_LENGTH));
// The API exposes only the label of a multi-diff tab, such as "Title (2 files)".
const parseTabTitle = (tab: Tab) =>
  tab.input instanceof TabInputText ? "" : tab.label.split(" (")[0];
