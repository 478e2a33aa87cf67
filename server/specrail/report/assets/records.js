// Searches, filters and paginates the requirements. The URL hash stores the filters for sharing.

const PAGE_SIZE = 50;
const isDelivered = (record) => ["LANDED", "VERIFIED"].includes(record.state) && !record.exempt;
// Any other value of the `show` filter is the name of a task gap.
const RECORD_FILTERS = {
  delivered: isDelivered,
  strong: (record) => isDelivered(record) && !record.weak_kind,
  weak: (record) => isDelivered(record) && record.weak_kind,
  failing: (record) => getFailedTests(record).length,
  untested: (record) => !record.tests && record.state !== "VERIFIED" && record.state !== "RETIRED",
  branch: (record) => record.branch_state !== record.state,
  optional: (record) => record.exempt,
};
const filters = getElement("filters");
let matches = data.records;
let pageStartIndex = 0;

const normalizeText = (text) => text.normalize("NFKC").toLowerCase();
const extractText = (node) =>
  typeof node === "string" ? node : `${node.slice(1).map(extractText).join("")} `;

function getSearchText(record) {
  return (record.searchText ??= normalizeText(
    [
      record.key,
      ...getPreviousKeys(record),
      record.spec,
      record.title,
      record.path,
      ...[record.text, record.verification].flatMap((nodes = []) => nodes.map(extractText)),
      ...getEvidenceEntries(record).map(({ path, description }) => `${path ?? ""} ${description}`),
    ].join(" "),
  ));
}

/** Match `term` against commit hashes. Fewer than 7 characters would match by chance. */
const hasCommit = (record, term) =>
  term.length >= 7 && getEvidenceEntries(record).some(({ commit }) => commit?.startsWith(term));
const matchesTerm = (record, term) =>
  getSearchText(record).includes(term) || hasCommit(record, term);

function applyFilters() {
  const { q, state, spec, show } = Object.fromEntries(new FormData(filters));
  const terms = normalizeText(q).split(/\s+/).filter(Boolean);
  matches = data.records.filter(
    (record) =>
      (!state || record.state === state) &&
      (!spec || record.path === spec) &&
      (!show || (RECORD_FILTERS[show]?.(record) ?? record.task_gaps?.includes(show))) &&
      terms.every((term) => matchesTerm(record, term)),
  );
  getElement("clear").hidden = !(q || state || spec || show);
}

function showPage(start, openRecords = [], size = PAGE_SIZE) {
  pageStartIndex = start;
  const page = matches.slice(pageStartIndex, pageStartIndex + size);
  getElement("records").replaceChildren();
  for (const record of page)
    getElement("records").append(renderRecord(record, openRecords.includes(record)));
  const isPaged = matches.length > size;
  const range = isPaged
    ? `${formatNumber(pageStartIndex + 1)}–${formatNumber(pageStartIndex + page.length)} of `
    : "";
  getElement("matches").textContent = matches.length
    ? range + formatCount(matches.length, "requirement")
    : "No requirement matches.";
  getElement("pager").hidden = !isPaged;
  getElement("previous").disabled = pageStartIndex === 0;
  getElement("next").disabled = pageStartIndex + PAGE_SIZE >= matches.length;
}

/** Disable pagination until printing ends, so that every match is printed. */
function showAllWhilePrinting() {
  const start = pageStartIndex;
  const openRecords = [...getElement("records").children].flatMap((view, index) =>
    view.open ? [matches[start + index]] : [],
  );
  showPage(0, openRecords, Infinity);
  addEventListener("afterprint", () => showPage(start, openRecords), { once: true });
}

function focusRecord(index) {
  getElement("records").children[index]?.firstChild.focus({ preventScroll: true });
}

function changePage(step) {
  showPage(pageStartIndex + step * PAGE_SIZE);
  getElement("requirements").scrollIntoView();
  focusRecord(0);
}

/** Apply the filters in `hash`. Return false, and do nothing, if it is a section anchor. */
function applyUrlHash(hash) {
  if (!/^#\w+=/.test(hash)) return false;
  const params = new URLSearchParams(hash.slice(1));
  const record = findRecord(params.get("requirement"));
  if (record) params.set("spec", record.path);
  else if (params.has("requirement")) params.set("q", params.get("requirement"));
  for (const field of filters.elements) field.value = params.get(field.name) ?? "";
  applyFilters();
  const index = Math.max(0, matches.indexOf(record));
  showPage(index - (index % PAGE_SIZE), [record]);
  (record
    ? getElement("records").children[index % PAGE_SIZE]
    : getElement("requirements")
  ).scrollIntoView();
  focusRecord(index % PAGE_SIZE);
  return true;
}

/** Make the filters agree with the URL, in which a section anchor or no hash means no filter. */
function applyLocation() {
  if (applyUrlHash(location.hash) || getElement("clear").hidden) return;
  filters.reset();
  applyFilters();
  showPage(0);
  // The list's new length has moved the sections below it.
  getElement(location.hash.slice(1))?.scrollIntoView();
}

/** Handle filter links here: browsers ignore a link to the current hash, and webviews any hash. */
function followLink(event) {
  const hash = event.target.closest("a")?.getAttribute("href");
  if (event.ctrlKey || event.metaKey || event.shiftKey || !applyUrlHash(hash)) return;
  event.preventDefault();
  setUrlHash(hash === location.hash ? "replaceState" : "pushState", hash);
}

function setUrlHash(method, hash) {
  try {
    history[method](null, "", hash);
  } catch {
    // The History API is unavailable when the page is embedded in another.
  }
}

if (filters) {
  if (!applyUrlHash(location.hash)) showPage(0);
  addEventListener("hashchange", applyLocation);
  addEventListener("beforeprint", showAllWhilePrinting);
  document.addEventListener("click", followLink);
  filters.addEventListener("submit", (event) => event.preventDefault());
  filters.addEventListener("input", () => {
    applyFilters();
    showPage(0);
    const params = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
    setUrlHash("replaceState", `#${String(params) || "q="}`);
  });
  getElement("previous").addEventListener("click", () => changePage(-1));
  getElement("next").addEventListener("click", () => changePage(1));
  addEventListener("keydown", (event) => {
    if (
      event.key !== "/" ||
      event.ctrlKey ||
      event.metaKey ||
      event.target.closest("input, select")
    )
      return;
    event.preventDefault();
    filters.elements.q.focus();
  });
}
