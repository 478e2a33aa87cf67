// The Runs view: builds, followed by lifecycle runs.

import type { ThemeIcon } from "vscode";
import { formatCost, joinParts } from "../formatting";
import {
  type Action,
  type BuildRef,
  isFinished,
  type ProjectRuns,
  type Run,
  type Task,
} from "../protocol";
import type { ReviewManager } from "../reviews";
import type { Store } from "../store";
import { getBuildRowId, makeBuildRow } from "./builds";
import {
  ACTION_REQUIRED_ICON,
  ERROR_ICON,
  IN_PROGRESS_ICON,
  makeIcon,
  PASS_ICON,
  PENDING_ICON,
  WARNING_ICON,
} from "./icons";
import { groupByProject, makeOpenCommand, type Row, RowTree } from "./tree";

const STATUS_ICONS: Record<string, ThemeIcon> = {
  PASS: PASS_ICON,
  DONE: PASS_ICON,
  IN_PROGRESS: IN_PROGRESS_ICON,
  BLOCKED: WARNING_ICON,
  FAIL: ERROR_ICON,
  DAMAGED: ERROR_ICON,
  CLOSED: makeIcon("circle-slash"),
};
const ACTION_ICONS: Record<string, string> = {
  "specrail.sdlc.build-task": "play",
  "specrail.sdlc.build-rest": "run-all",
  "specrail.sdlc.take": "person",
  "specrail.sdlc.validate": "beaker",
};
const BUILDER_LABELS = { user: "yours", agent: "claimed by an agent", build: "has a build" };

export class RunsView extends RowTree {
  constructor(
    private readonly store: Store,
    private readonly reviews: ReviewManager,
  ) {
    super("specrail.runs");
    store.onChange((collection) => {
      if (collection !== "requirements") this.render();
    });
    reviews.onLoad(() => this.render());
  }

  async revealBuild(ref: BuildRef): Promise<void> {
    const build = this.store.getBuild(ref);
    if (build) await this.reveal(getBuildRowId(ref, build));
  }

  private render(): void {
    const value = this.store.countPendingActions();
    this.view.badge = value ? { value, tooltip: `${value} waiting for you` } : undefined;
    this.show(groupByProject(this.store.runs, (project) => this.makeRows(project)));
  }

  private makeRows(project: ProjectRuns): Row[] {
    const { uri, runs } = project;
    const builds = this.store.listBuilds().filter(([ref]) => ref.uri === uri);
    const makeSection = (inHistory: boolean): Row[] => [
      ...builds
        .filter(([, build]) => isFinished(build) === inHistory)
        .map(([ref, build]) => makeBuildRow(ref, build, this.reviews.getCached(ref))),
      ...runs.filter((run) => isInHistory(run) === inHistory).map((run) => makeRunRow(uri, run)),
    ];
    const damaged = project.damaged.map((file) => ({
      id: file.uri,
      label: file.path,
      description: file.problem,
      icon: ERROR_ICON,
      command: makeOpenCommand(file.uri),
    }));
    const children = makeSection(true);
    const history = { id: `${uri} history`, label: "History", icon: makeIcon("history"), children };
    const historyRows = children.length ? [{ ...history, description: `${children.length}` }] : [];
    return [...damaged, ...makeSection(false), ...historyRows];
  }
}

function makeRunRow(uri: string, run: Run): Row {
  const id = `${uri} run ${run.id}`;
  const runArguments = { uri, run_id: run.id };
  const approvals = run.waiting.map(
    (approval): Row => ({
      id: `${id} approval ${approval.artifact}`,
      label: approval.artifact,
      description: joinParts("needs your approval", approval.why),
      icon: ACTION_REQUIRED_ICON,
      menuKeys: ["approval"],
      arguments: { ...runArguments, artifact: approval.artifact },
      command: approval.uri ? makeOpenCommand(approval.uri) : undefined,
    }),
  );
  const decisions = run.decisions
    .filter((decision) => decision.status === "pending")
    .map(
      (decision): Row => ({
        id: `${id} decision ${decision.id}`,
        label: decision.question,
        description: decision.id,
        icon: makeIcon("question", "problemsWarningIcon.foreground"),
        menuKeys: ["decision"],
        arguments: { ...runArguments, decision_id: decision.id },
      }),
    );
  const tasks = run.tasks.map((task) => ({
    ...makeTaskRow(`${id} task ${task.id}`, task),
    command: { command: "specrail.sdlc.open", arguments: [{ ...runArguments, task_id: task.id }] },
    arguments: { ...runArguments, task_id: task.id },
    argumentsByCommand: { "specrail.sdlc.rollback": { ...runArguments, stage_id: task.id } },
  }));
  return {
    id,
    label: run.goal,
    description: formatState(run.state),
    tooltip: `${joinParts(run.goal, run.state)}\n${run.next}\n${run.id}`,
    icon: STATUS_ICONS[run.state] ?? makeIcon("list-ordered"),
    menuKeys: ["DONE", "CLOSED", "DAMAGED"].includes(run.state) ? ["run"] : ["run", "open-run"],
    arguments: runArguments,
    children: [...makeNextStepRows(id, run), ...approvals, ...decisions, ...tasks],
    isExpanded: !isInHistory(run),
  };
}

/** Return a row with the next step of `run`, whose children run its actions when clicked. */
function makeNextStepRows(runRowId: string, run: Run): Row[] {
  if (!run.actions.length) return [];
  const makeActionRow = (action: Action): Row => ({
    id: `${runRowId} action ${action.title}`,
    label: action.title,
    icon: makeIcon(ACTION_ICONS[action.command] ?? "arrow-small-right"),
    command: { command: action.command, arguments: [action.arguments] },
  });
  const children = run.actions.map(makeActionRow);
  const icon = makeIcon("arrow-right");
  const id = `${runRowId} next`;
  return [{ id, label: "Next", description: run.next, icon, children, isExpanded: true }];
}

function makeTaskRow(id: string, task: Task): Row {
  const menuKeys = ["task"];
  const commands = task.actions.map((action) => action.command);
  if (commands.includes("specrail.sdlc.validate")) menuKeys.push("claimed");
  if (commands.includes("specrail.sdlc.take")) menuKeys.push("claimable");
  const status = task.builder ? BUILDER_LABELS[task.builder] : formatState(task.status);
  if (task.status !== "PENDING") menuKeys.push("started");
  return {
    id,
    label: task.title || task.id,
    description: joinParts(task.id, status),
    tooltip: `${joinParts(task.title, task.id, status)}\n${task.next}`.trim(),
    icon: STATUS_ICONS[task.status] ?? PENDING_ICON,
    menuKeys,
    children: task.attempts.map((attempt) => ({
      id: `${id} ${attempt.number}`,
      label: `Attempt ${attempt.number}`,
      description: joinParts(
        formatState(attempt.state),
        formatCost(attempt.cost_usd),
        attempt.reason,
      ),
      icon: STATUS_ICONS[attempt.state] ?? PENDING_ICON,
    })),
  };
}

const isInHistory = (run: Run) => !run.current || run.state === "CLOSED";
const formatState = (state: string) => state.toLowerCase().replaceAll("_", " ");
