// Creates the rows of one build in the Runs view.

import { ThemeIcon, Uri } from "vscode";
import { formatCost, formatCount, joinParts } from "../formatting";
import { type Build, type BuildRef, isFinished, isRunning, type Review } from "../protocol";
import {
  ACTION_REQUIRED_ICON,
  ERROR_ICON,
  formatBuildStatus,
  getBuildIcon,
  makeIcon,
  PASS_ICON,
  WARNING_ICON,
} from "./icons";
import type { Row } from "./tree";

type DetailRow = Omit<Row, "id"> & { id?: string };

const CHECK_ICONS = { PASS: PASS_ICON, WARN: WARNING_ICON, FAIL: ERROR_ICON };

export const getBuildRowId = (ref: BuildRef, build: Build) =>
  `${ref.uri} ${isFinished(build) ? "past" : "live"} build ${ref.build}`;

export function makeBuildRow(ref: BuildRef, build: Build, review?: Review): Row {
  const id = getBuildRowId(ref, build);
  const statusText = formatBuildStatus(build);
  const details = [
    ...makeProgressRows(ref, build, review),
    ...(review ? makeReviewRows(ref, review) : []),
    ...makeSummaryRows(build),
  ];
  return {
    id,
    label: build.title,
    description: joinParts(statusText, build.requirement),
    tooltip: `${joinParts(build.requirement, build.title, statusText)}\n${build.reason}`.trim(),
    icon: getBuildIcon(build),
    menuKeys: [...build.commands, ...build.diff_commands],
    arguments: ref,
    children: details.map((row, index) => ({ ...row, id: `${id} ${row.id ?? index}` })),
    isExpanded: !isFinished(build),
  };
}

function* makeProgressRows(ref: BuildRef, build: Build, review?: Review): Generator<DetailRow> {
  for (const { artifact, question, action } of build.approvals) {
    const approval = { uri: ref.uri, run_id: build.run_id, artifact };
    yield {
      id: artifact,
      label: action,
      tooltip: `${question}\n\n${action}`,
      icon: ACTION_REQUIRED_ICON,
      menuKeys: ["approval"],
      arguments: approval,
      command: { command: "specrail.sdlc.approve", arguments: [approval] },
    };
  }
  const command = { command: "specrail.log", arguments: [ref] };
  const hasFailedCheck =
    build.phase === "review" && review?.checks.some(({ status }) => status === "FAIL");
  if (isRunning(build) && build.activity && !build.approvals.length) {
    yield { label: build.activity, icon: makeIcon("pulse"), command };
  } else if (!isRunning(build) && build.reason && !hasFailedCheck) {
    yield { label: build.reason, icon: makeIcon("info"), command };
  }
}

function* makeReviewRows(ref: BuildRef, review: Review): Generator<DetailRow> {
  const text = review.report;
  const command = {
    command: "specrail.vscode.showText",
    arguments: [`Review of ${review.id}`, text],
  };
  if (review.summary) yield { label: review.summary, icon: makeIcon("comment"), command };
  for (const risk of review.risks)
    yield { label: risk, description: "risk", icon: WARNING_ICON, command };

  const makeCheckRow = ({ name, status, evidence }: Review["checks"][number], index: number) => ({
    id: `check ${index}`,
    // A check's name states the passing condition, so a failed check shows its evidence instead.
    label: status === "PASS" ? name.replaceAll("_", " ") : evidence || name,
    description: status === "PASS" ? evidence : "",
    tooltip: `${joinParts(name, status)}\n${evidence}`,
    icon: CHECK_ICONS[status],
    command,
  });
  const checks = review.checks.map(makeCheckRow);
  yield* checks.filter((row) => row.icon !== PASS_ICON);
  const passed = checks.filter((row) => row.icon === PASS_ICON);
  if (passed.length) {
    const children = passed.map((row) => ({ ...row, id: `${ref.uri} ${ref.build} ${row.id}` }));
    yield {
      id: "passed",
      label: `${formatCount(passed.length, "check")} passed`,
      icon: PASS_ICON,
      children,
    };
  }

  for (const { id, path, line, text } of review.comments) {
    yield {
      id: `comment ${id}`,
      label: text,
      description: `${path.replace(/.*\//, "")}:${line}`,
      icon: makeIcon("comment-discussion"),
      command: { command: "specrail.vscode.showChange", arguments: [ref, path] },
    };
  }

  for (const file of review.files) {
    const size = file.binary ? "binary" : `+${file.added} −${file.removed}`;
    const change = joinParts(file.stands_out, file.kind !== "modified" && file.kind, size);
    yield {
      id: `file ${file.path}`,
      label: file.path.replace(/.*\//, ""),
      description: change,
      tooltip: joinParts(file.path, change),
      // The real file's URI would show the decorations of the user's working copy.
      file: Uri.from({ scheme: "specrail-review", path: `/${file.path}` }),
      icon: file.stands_out ? WARNING_ICON : ThemeIcon.File,
      command: { command: "specrail.vscode.showChange", arguments: [ref, file.path] },
    };
  }
}

function* makeSummaryRows(build: Build): Generator<DetailRow> {
  if (build.commit)
    yield { label: `Commit ${build.commit.slice(0, 7)}`, icon: makeIcon("git-commit") };
  if (["waiting", "queued"].includes(build.phase)) return;
  yield {
    id: "cost",
    label: joinParts(formatCost(build.cost_usd), formatCount(build.tool_calls, "tool call")),
    description: joinParts(build.attempt > 1 && `attempt ${build.attempt}`, build.model),
    icon: makeIcon("dashboard"),
  };
  const { governance, confinement } = build.posture;
  const isWeaklyEnforced = governance === "tolerated" || confinement === "none";
  yield {
    id: "posture",
    label: `Guard ${governance ?? "not observed"}`,
    description:
      confinement === "none" ? "not confined" : (confinement ?? "confinement not observed"),
    icon: isWeaklyEnforced
      ? WARNING_ICON
      : makeIcon(governance && confinement ? "shield" : "question"),
  };
}
