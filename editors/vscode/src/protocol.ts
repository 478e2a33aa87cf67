// Types of the server's custom messages, specified in docs/protocol.md and docs/protocol-builds.md.

import type { Location, ShowMessageParams } from "vscode-languageclient";

export type State = "SPECIFIED" | "UNKNOWN" | "LANDED" | "VERIFIED" | "RETIRED";
export type Arguments = Record<string, unknown>;

export interface Project {
  name: string;
  uri: string;
}

export type WeakKind = "task" | "feature";

export interface SpecTreeNode {
  id: string;
  title: string;
  state: State;
  branch_state: State;
  weak_kind: WeakKind | null;
  branch_weak_kind: WeakKind | null;
  location: Location;
  children: Requirement[];
}

export interface Spec extends SpecTreeNode {
  tasks: { done: number; total: number };
}

export interface Requirement extends SpecTreeNode {
  key: string;
  summary: string;
  evidence_summary: string[];
  evidence: Evidence[];
  tests: BoundTest[];
  optional: boolean;
}

export type TestOutcome = "passed" | "failed" | "skipped";

export interface BoundTest {
  name: string;
  uri: string;
  line: number;
  outcome: TestOutcome | null;
  outdated_outcome: TestOutcome | null;
  message: string;
}

export interface Evidence {
  kind: "commit" | "citation" | "test" | WeakKind;
  text: string;
  uri: string | null;
  line: number | null;
  commit: string | null;
}

/** A next step that the server offers as a button. */
export interface Action {
  title: string;
  command: string;
  arguments: Arguments;
}

export interface Notice {
  text: string;
  failed: boolean;
  actions: Action[];
}

export interface Run {
  id: string;
  goal: string;
  state: string;
  next: string;
  actions: Action[];
  current: boolean;
  tasks: Task[];
  waiting: { artifact: string; why: string; uri: string | null }[];
  decisions: { id: string; question: string; status: string }[];
}

export interface Task {
  id: string;
  title: string;
  status: string;
  builder: "user" | "agent" | "build" | null;
  next: string;
  actions: Action[];
  attempts: { number: number; state: string; reason: string; cost_usd: number | null }[];
}

export type Phase =
  | "waiting"
  | "queued"
  | "building"
  | "validating"
  | "stopped"
  | "review"
  | "accepted"
  | "discarded"
  | "answered";

export interface Build {
  id: string;
  requirement: string | null;
  title: string;
  phase: Phase;
  state: string;
  reason: string;
  stop_code: "cancelled" | "interrupted" | "error" | null;
  activity: string;
  attempt: number;
  cost_usd: number | null;
  tool_calls: number;
  model: string | null;
  posture: { governance: string | null; confinement: string | null };
  approvals: { artifact: string; question: string; action: string }[];
  commands: string[];
  diff_commands: string[];
  comments: LineComment[];
  run_id: string | null;
  result: string | null;
  commit: string | null;
}

export interface LineComment {
  id: number;
  path: string;
  side: "before" | "after";
  line: number;
  end_line: number;
  text: string;
  is_outdated: boolean;
}

export interface TerminalRequest {
  title: string;
  argv: string[];
  directory: string;
}

export interface ChangedFile {
  path: string;
  uri: string;
  kind: "added" | "modified" | "deleted";
  added: number;
  removed: number;
  binary: boolean;
  stands_out: string | null;
}

export interface Review extends Build {
  summary: string;
  risks: string[];
  checks: { name: string; status: "PASS" | "WARN" | "FAIL"; evidence: string }[];
  files: ChangedFile[];
  report: string;
}

export interface Log {
  entries: { at: string; kind: string; text: string }[];
  offset: number;
}

export interface Question {
  title: string;
  prompt: string;
  detail: string;
  takes_text: boolean;
  unprompted?: boolean;
  choices: { value: string | null; label: string; description: string }[];
}

export type Answer = { choice: number } | { text: string } | null;

export interface Outcome {
  text: string;
  failed: boolean;
  /** Only a command that has run tests sets these. */
  details: { uri?: string; requirements?: { key: string; tests: BoundTest[] }[] };
}

export type ProjectSpecs = Project & { specs: Spec[]; commit_url_prefix: string | null };
export type ProjectBuilds = Project & { builds: Build[] };
export type ProjectRuns = Project & {
  runs: Run[];
  damaged: { path: string; uri: string; problem: string }[];
};

/** The result type of each request method. */
export interface Requests {
  "workspace/executeCommand": Outcome | null;
  "textDocument/references": Location[] | null;
  "specrail/requirements": ProjectSpecs[];
  "specrail/runs": ProjectRuns[];
  "specrail/report": (Project & { html: string }) | null;
  "specrail/builds": ProjectBuilds[];
  "specrail/buildLog": Log;
  "specrail/buildReview": Review;
  "specrail/buildFile": { before: string | null; after: string | null };
}

/** The parameter type of each notification method. */
export interface Notifications {
  "window/showMessage": ShowMessageParams;
  "specrail/show": { title: string; text: string };
  "specrail/notice": Notice;
  "specrail/openDirectory": { uri: string };
  "specrail/requirementsChanged": unknown;
  "specrail/runsChanged": unknown;
  "specrail/buildsChanged": { uri: string; builds: Build[] };
  "specrail/buildLogged": Log & { build: string };
}

/** The parameter type of each request from the server that has a null result. */
export interface ServerRequests {
  /** `paths` are relative to `uri`. With `all`, every file under `uri` is saved. */
  "specrail/save": { uri: string; paths: string[]; all?: boolean };
  "specrail/terminal": TerminalRequest;
}

/** Identifies a build in a request or a command. */
export type BuildRef = { uri: string; build: string };

export const isRunning = (build: Build) => ["building", "validating"].includes(build.phase);
export const isFinished = (build: Build) =>
  ["accepted", "discarded", "answered"].includes(build.phase);
export const getBuildLabel = (build: Build) => build.requirement ?? build.title;
