// The Requirements view: each spec, with its requirements and their states.

import { commands, window } from "vscode";
import { formatCount, formatLandedCount, joinParts } from "../formatting";
import {
  type Build,
  type Evidence,
  isFinished,
  type ProjectSpecs,
  type Requirement,
  type Spec,
  type SpecTreeNode,
} from "../protocol";
import { countStates, getDescendants, type Store } from "../store";
import { EVIDENCE_ICONS, formatBuildStatus, getBuildIcon, getStateIcon } from "./icons";
import { groupByProject, makeOpenCommand, type Row, RowTree } from "./tree";

const MAX_EXPANDED_SPECS = 3;
const MAX_EXPANDED_MATCHES = 20;

export class RequirementsView extends RowTree {
  private filter = "";
  private buildStatusKey = "";

  constructor(private readonly store: Store) {
    super("specrail.requirements");
    store.onChange((collection) => {
      // A running build updates five times per second, so render only if its status changed.
      const previous = this.buildStatusKey;
      this.buildStatusKey = store
        .listBuilds()
        .map(([, build]) => build.id + formatBuildStatus(build))
        .join();
      if (collection === "requirements" || this.buildStatusKey !== previous) this.render();
    });
  }

  promptForFilter(): void {
    const previous = this.filter;
    const inputBox = Object.assign(window.createInputBox(), {
      title: "Filter Requirements",
      prompt:
        "Words of an ID, a title or a spec's title, or a state such as landed or task evidence",
      value: previous,
    });
    let isAccepted = false;
    inputBox.onDidChangeValue((text) => this.setFilter(text));
    inputBox.onDidAccept(() => {
      isAccepted = true;
      inputBox.hide();
    });
    inputBox.onDidHide(() => {
      this.setFilter(isAccepted ? inputBox.value : previous);
      inputBox.dispose();
    });
    inputBox.show();
  }

  setFilter(text: string): void {
    this.filter = text.trim();
    void commands.executeCommand("setContext", "specrail.isFiltered", Boolean(this.filter));
    this.render();
  }

  private render(): void {
    this.view.description = this.filter && `“${this.filter}”`;
    this.show(groupByProject(this.store.requirements, (project) => this.makeSpecRows(project)));
  }

  private makeSpecRows({ uri, specs, commit_url_prefix }: ProjectSpecs): Row[] {
    const terms = this.filter.toLowerCase().split(/\s+/);
    const builds = this.store.builds.find((project) => project.uri === uri)?.builds ?? [];
    const unfinished = new Map(
      builds.filter((build) => !isFinished(build)).map((build) => [build.requirement, build]),
    );
    // Row IDs include the filter, so that filtering preserves the unfiltered rows' expansion state.
    const scope = `${uri} ${this.filter}`;

    const makeRows = (spec: Spec, parent: SpecTreeNode): Row[] =>
      parent.children.flatMap((requirement) => {
        const { key, title } = requirement;
        const children = makeRows(spec, requirement);
        const text = [spec.id, spec.title, key, title, formatState(requirement)]
          .join(" ")
          .toLowerCase();
        if (!children.length && !terms.every((term) => text.includes(term))) return [];
        const row = makeRequirementRow(uri, requirement, unfinished.get(key));
        const id = `${scope} ${key}`;
        const evidenceRows = requirement.evidence.map((evidence, index) => ({
          ...makeEvidenceRow(evidence, commit_url_prefix),
          id: `${id} evidence ${index}`,
        }));
        const isExpanded = Boolean(this.filter && children.length);
        return { ...row, id, children: [...children, ...evidenceRows], isExpanded };
      });

    const rows = specs
      .map((spec) => ({
        ...makeSpecRow(uri, spec),
        id: `${scope} ${spec.id} ${spec.location.uri}`,
        children: makeRows(spec, spec),
      }))
      .filter((row) => row.children.length);
    const isExpanded = rows.length <= (this.filter ? MAX_EXPANDED_MATCHES : MAX_EXPANDED_SPECS);
    return rows.map((row) => ({ ...row, isExpanded }));
  }
}

function makeSpecRow(uri: string, spec: Spec): Omit<Row, "id"> {
  const counts = countStates(getDescendants(spec));
  const { done, total } = spec.tasks;
  const progress = joinParts(
    formatLandedCount(counts),
    counts.verified > 0 && `${counts.verified} verified`,
    total > 0 && `${done}/${formatCount(total, "task")}`,
  );
  return {
    label: spec.id,
    description: progress,
    tooltip: `${joinParts(spec.id, formatState(spec), progress)}\n${spec.title}`,
    icon: getStateIcon(spec),
    menuKeys: [
      ...(isDone(spec) ? [] : ["build"]),
      ...(getDescendants(spec).some(isUnbound) ? ["bind-tests"] : []),
      ...listTestMenuKeys(getDescendants(spec)),
    ],
    arguments: { uri, requirement: spec.id },
    argumentsByCommand: { "specrail.bind-tests": { uri, spec: spec.id } },
    command: makeOpenCommand(spec.location.uri),
  };
}

function makeRequirementRow(uri: string, requirement: Requirement, build?: Build): Omit<Row, "id"> {
  const { id, key, title, state, branch_state, location } = requirement;
  const statusText = build && formatBuildStatus(build);
  const menuKeys = build?.commands ?? (isDone(requirement) ? [] : ["build"]);
  return {
    label: title || id,
    description: joinParts(
      statusText,
      Boolean(title) && title !== id && id,
      state !== branch_state && "on this branch",
      requirement.optional && "optional",
      formatWeakKind(requirement),
      ...requirement.evidence_summary,
    ),
    tooltip: `${joinParts(key, requirement.summary, statusText)}\n${title}`,
    icon: build ? getBuildIcon(build) : getStateIcon(requirement),
    menuKeys: [
      ...menuKeys,
      ...(isUnbound(requirement) ? ["suggest"] : []),
      ...listTestMenuKeys([requirement, ...getDescendants(requirement)]),
    ],
    arguments: build ? { uri, build: build.id } : { uri, requirement: key },
    argumentsByCommand: {
      "specrail.verify": { uri, requirement: key },
      "specrail.suggest": { uri, requirement: key },
    },
    command: makeOpenCommand(location.uri, location.range),
  };
}

function makeEvidenceRow(evidence: Evidence, commitUrlPrefix: string | null): Omit<Row, "id"> {
  const { kind, text, uri, line, commit } = evidence;
  const row = { label: text, tooltip: `${kind}: ${text}`, icon: EVIDENCE_ICONS[kind] };
  if (uri && line) {
    const start = { line: line - 1, character: 0 };
    return { ...row, command: makeOpenCommand(uri, { start, end: start }) };
  }
  return commitUrlPrefix ? { ...row, command: makeOpenCommand(commitUrlPrefix + commit) } : row;
}

const listTestMenuKeys = (requirements: Requirement[]) =>
  requirements.some(({ tests }) => tests.length) ? ["verify"] : [];
const formatWeakKind = ({ branch_weak_kind }: SpecTreeNode) =>
  branch_weak_kind && `${branch_weak_kind} evidence`;
const formatState = (node: SpecTreeNode) => joinParts(node.branch_state, formatWeakKind(node));
const isUnbound = (requirement: Requirement) =>
  !(isDone(requirement) || requirement.tests.length || requirement.children.length);
const isDone = ({ branch_state }: SpecTreeNode) => ["VERIFIED", "RETIRED"].includes(branch_state);
