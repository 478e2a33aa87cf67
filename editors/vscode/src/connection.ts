// The connection to the language server. Handlers registered on it survive server restarts.

import type { CancellationToken } from "vscode";
import { CancellationTokenSource, EventEmitter, window, workspace } from "vscode";
import {
  State as ClientState,
  CloseAction,
  type DynamicFeature,
  ErrorAction,
  type Executable,
  ExecuteCommandRequest,
  type InitializeParams,
  LanguageClient,
  type StaticFeature,
} from "vscode-languageclient/node";
import { findServerExecutable, ServerNotFoundError } from "./executable";
import type {
  Answer,
  Notifications,
  Outcome,
  Question,
  Requests,
  ServerRequests,
} from "./protocol";

export type ServerState = "starting" | "running" | "missing" | "stopped";

const MAX_CRASH_COUNT = 4;
const CRASH_WINDOW_MS = 180_000;
const SUPPORTED_METHODS = [
  "specrail/ask",
  "specrail/show",
  "specrail/notice",
  "specrail/save",
  "specrail/terminal",
  "specrail/openDirectory",
  "specrail/requirementsChanged",
  "specrail/runsChanged",
  "specrail/buildsChanged",
  "specrail/buildLogged",
];

class Client extends LanguageClient {
  // The extension registers the commands itself, so that they can report a stopped server.
  override registerFeature(feature: StaticFeature | DynamicFeature<unknown>): void {
    const method = "registrationType" in feature && feature.registrationType.method;
    if (method !== ExecuteCommandRequest.method) super.registerFeature(feature);
  }

  protected override fillInitializeParams(params: InitializeParams): void {
    super.fillInitializeParams(params);
    params.capabilities.experimental = Object.fromEntries(
      SUPPORTED_METHODS.map((name) => [name, true]),
    );
  }

  // Only log the error. `showServerError` shows one notification with the recovery actions.
  override error(message: string, data?: unknown): void {
    super.error(message, data, false);
  }
}

export class ServerConnection {
  readonly log = window.createOutputChannel("Specrail", { log: true });
  state: ServerState = "starting";
  /** The reason why the server is missing or stopped. It is empty in the other states. */
  errorMessage = "";
  private readonly changeEmitter = new EventEmitter<ServerState>();
  readonly onStateChange = this.changeEmitter.event;
  private readonly registrations: ((client: Client) => void)[] = [];
  private client: Client | undefined;
  private startQueue: Promise<void> = Promise.resolve();
  private crashTimes: number[] = [];
  private abortStart = () => {};

  get commands(): string[] {
    return this.client?.initializeResult?.capabilities.executeCommandProvider?.commands ?? [];
  }

  restart(): Promise<void> {
    this.crashTimes = [];
    this.abortStart();
    return this.enqueueStart();
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    // `dispose` rejects if the server hangs, and the client library then kills the process.
    await client?.dispose().catch((error) => this.log.warn(String(error)));
  }

  /** Wait for all queued starts, and return whether the server is running. */
  async isReady(): Promise<boolean> {
    let pendingStart: Promise<void>;
    do {
      pendingStart = this.startQueue;
      await pendingStart;
    } while (pendingStart !== this.startQueue);
    return this.state === "running";
  }

  async request<Method extends keyof Requests>(
    method: Method,
    params: object = {},
  ): Promise<Requests[Method]> {
    if (!(await this.isReady()) || !this.client) throw new Error(this.errorMessage);
    return this.client.sendRequest(method, params);
  }

  execute(command: string, ...args: unknown[]): Promise<Outcome | null> {
    return this.request("workspace/executeCommand", { command, arguments: args });
  }

  on<Method extends keyof Notifications>(
    method: Method,
    listener: (params: Notifications[Method]) => void,
  ): void {
    this.registrations.push((client) => client.onNotification(method, listener));
  }

  /**
   * Handle `specrail/ask`. `token` is cancelled if the server cancels the request or changes state.
   */
  onQuestion(prompt: (question: Question, token: CancellationToken) => Promise<Answer>): void {
    const handle = async (question: Question, token: CancellationToken) => {
      const tokenSource = new CancellationTokenSource();
      const cancel = () => tokenSource.cancel();
      const subscriptions = [token.onCancellationRequested(cancel), this.onStateChange(cancel)];
      try {
        return await prompt(question, tokenSource.token);
      } finally {
        for (const subscription of subscriptions) subscription.dispose();
      }
    };
    this.registrations.push((client) => client.onRequest<Answer, void>("specrail/ask", handle));
  }

  onRequest<Method extends keyof ServerRequests>(
    method: Method,
    handle: (params: ServerRequests[Method]) => Promise<null>,
  ): void {
    this.registrations.push((client) => client.onRequest<null, void>(method, handle));
  }

  private enqueueStart(): Promise<void> {
    this.startQueue = this.startQueue.then(() => this.start());
    return this.startQueue;
  }

  private async start(): Promise<void> {
    this.setState("starting");
    await this.stop();
    try {
      const executable = await findServerExecutable();
      this.log.info(`Starting ${executable.command}`);
      this.client = this.createClient(executable);
      // A server that never responds to `initialize` must not block the next start.
      const aborted = new Promise<void>((resolve) => {
        this.abortStart = resolve;
      });
      const started = this.client.start().then(() => true);
      if (await Promise.race([started, aborted])) this.setState("running");
    } catch (error) {
      this.log.error(String(error));
      if (error instanceof ServerNotFoundError) this.setState("missing", error.message);
      else this.setState("stopped", "The Specrail server could not start.");
    }
  }

  private createClient(executable: Executable): Client {
    const client = new Client("specrail", "Specrail", executable, {
      // Any text file can cite a requirement.
      documentSelector: [{ scheme: "file" }],
      outputChannel: this.log,
      synchronize: { configurationSection: "specrail" },
      initializationOptions: {
        inlayHints: workspace.getConfiguration("specrail").get("inlayHints"),
        trusted: workspace.isTrusted,
      },
      initializationFailedHandler: () => false,
      errorHandler: {
        error: () => ({ action: ErrorAction.Continue }),
        closed: () => ({ action: CloseAction.DoNotRestart }),
      },
    });
    for (const register of this.registrations) register(client);
    client.onDidChangeState(({ newState }) => {
      const wasInUse = client === this.client && this.state === "running";
      if (wasInUse && newState === ClientState.Stopped) this.recoverFromCrash();
    });
    return client;
  }

  private recoverFromCrash(): void {
    const now = Date.now();
    this.crashTimes = [...this.crashTimes.filter((time) => now - time < CRASH_WINDOW_MS), now];
    if (this.crashTimes.length <= MAX_CRASH_COUNT) void this.enqueueStart();
    else
      this.setState("stopped", "The Specrail server crashed repeatedly, so diagnostics are off.");
  }

  private setState(state: ServerState, errorMessage = ""): void {
    this.state = state;
    this.errorMessage = errorMessage;
    this.changeEmitter.fire(state);
  }
}
