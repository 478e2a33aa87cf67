// Renders one requirement. Its body is rendered when it is first expanded.

const recordsByKey = new Map(data.records.map((record) => [record.key, record]));
const getPreviousKeys = ({ key, id, previous_ids = [] }) =>
  previous_ids.map((previousId) => key.slice(0, -id.length) + previousId);
const findRecord = (key) =>
  recordsByKey.get(key) ?? data.records.find((record) => getPreviousKeys(record).includes(key));
const getFailedTests = (record) => (record.tests ?? []).filter((test) => test.outcome === "failed");
const getEvidenceEntries = (record) => record.evidence_entries ?? [];
const renderTag = (text, kind = "") => createElement("span", { className: `tag ${kind}` }, text);
const renderBadge = (state) => createElement("span", { className: `badge ${state}` }, state);
const renderWeakKind = (record) => record.weak_kind && renderTag(`${record.weak_kind} evidence`);
const renderLink = (text, href) => (href ? createElement("a", { href }, text) : text);

function renderRecord(record, open) {
  const className = getFailedTests(record).length ? "record failing" : "record";
  const view = createElement("details", { className, open }, renderRecordSummary(record));
  const ensureBody = () => {
    const hasBody = view.childElementCount > 1;
    if (!hasBody) view.append(renderRecordBody(record));
  };
  view.addEventListener("toggle", ensureBody);
  if (open) ensureBody();
  return view;
}

function renderRecordSummary(record) {
  const branchLabel = record.branch_weak_kind ? ` (${record.branch_weak_kind} evidence)` : "";
  const summaryClass = getFailedTests(record).length ? "bad" : "";
  const annotations = [
    renderWeakKind(record),
    record.exempt && renderTag("optional"),
    record.branch_state !== record.state &&
      renderTag(`${record.branch_state}${branchLabel} on this branch`, "strong"),
    createElement("small", { className: summaryClass }, record.evidence_summary?.join(" · ")),
  ];
  // Omit an ID that is a heading's slug, because it repeats the title.
  const id = record.id.length > 24 && record.id === record.id.toLowerCase() ? "" : record.id;
  return createElement(
    "summary",
    {},
    renderBadge(record.state),
    createElement("code", {}, id, record.key !== id && createElement("small", {}, record.spec)),
    createElement("span", { className: record.parent ? "child" : "" }, record.title),
    createElement("span", { className: "remarks" }, annotations),
  );
}

function renderRecordBody(record) {
  const children = data.records.filter((other) => other.parent === record.key);
  const fields = {
    Defined: [renderLocation(record)],
    "Renamed from": record.previous_ids ?? [],
    Verification: record.verification ? [renderProse(record.verification)] : [],
    Parent: record.parent ? [renderRelatedRequirement(record.parent)] : [],
    Children: children.map((child) => renderRelatedRequirement(child.key)),
    "Depends on": (record.depends ?? []).map(renderRelatedRequirement),
    Commits: renderEvidence(record, "commit"),
    Citations: renderEvidence(record, "citation"),
    Tests: renderEvidence(record, "test"),
    Tasks: renderEvidence(record, "task"),
    Feature: renderEvidence(record, "feature"),
    Note: record.next_step ? [renderInlineCode(record.next_step)] : [],
    "Open work": data.work
      .filter((item) => item.requirements.includes(record.key))
      .map((item) => renderLink(`#${item.number} ${item.title}`, item.url)),
    Link: [renderRequirementLink(record.key)],
  };
  const rows = Object.entries(fields)
    .filter(([, items]) => items.length)
    .flatMap(([name, items]) => [
      createElement("dt", {}, name),
      createElement(
        "dd",
        {},
        items.map((item) => createElement("div", {}, item)),
      ),
    ]);
  return createElement(
    "div",
    { className: "record-body" },
    renderProse(record.text ?? []),
    createElement("dl", {}, rows),
  );
}

const renderEvidence = (record, kind) =>
  getEvidenceEntries(record)
    .filter((entry) => entry.kind === kind)
    .map(renderEvidenceEntry);

function renderEvidenceEntry(entry) {
  const { description, path, commit, outcome, remark } = entry;
  const tags = [outcome, remark]
    .filter(Boolean)
    .flatMap((text) => [" ", renderTag(text, text === outcome && outcome === "failed" ? "bad" : "")]);
  if (!path) return [...renderCommit(commit), ...tags];
  if (!description) return [renderLocation(entry), ...tags];
  const sources = [[renderLocation(entry)], commit && renderCommit(commit)].filter(Boolean);
  return [description, ...tags, ...sources.map((source) => createElement("div", {}, source))];
}

/** Render the parts of `text` that are between backticks as code. */
const renderInlineCode = (text) =>
  text.split("`").map((part, index) => (index % 2 ? createElement("code", {}, part) : part));

function renderProse(nodes) {
  const renderNode = (node) =>
    typeof node === "string" ? node : createElement(node[0], {}, node.slice(1).map(renderNode));
  return createElement("div", { className: "prose" }, nodes.map(renderNode));
}

const renderRequirementLink = (key) => renderLink(key, `#requirement=${encodeURIComponent(key)}`);

function renderRelatedRequirement(key) {
  const record = findRecord(key);
  if (!record) return key;
  return [renderRequirementLink(key), " ", renderBadge(record.state), " ", renderWeakKind(record)];
}

function renderLocation({ path, line }) {
  const { origin } = data;
  const urlPath =
    path.split("/").map(encodeURIComponent).join("/") + (path.endsWith(".md") ? "?plain=1" : "");
  return createElement(
    "code",
    {},
    renderLink(
      `${path}:${line}`,
      origin && origin.file_prefix + urlPath + origin.line_prefix + line,
    ),
  );
}

function renderCommit(sha) {
  const { subject, authored_at } = data.commits[sha];
  const id = createElement(
    "code",
    {},
    renderLink(sha.slice(0, 7), data.origin && data.origin.commit_prefix + sha),
  );
  return [id, ` ${subject} `, createElement("small", {}, authored_at.slice(0, 10))];
}
