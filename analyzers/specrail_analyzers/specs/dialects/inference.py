"""Decides whether an ID defines a requirement when its form or section could also be a citation."""

import re
from collections import Counter

from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import DefinitionPriority, RawDefinition
from specrail_analyzers.specs.ids import LOCALLY_NUMBERED_PREFIXES, get_id_prefix

MAX_STATEMENT_LENGTH = 500
_OBLIGATION = compile_lazily(
    r"(?i:\b(?:must|shall|should|muss|müssen|doit|doivent|debe|deben|deve|devem)\b)"
    r"|должн|должен|必须|必須|应当|なければ|해야".encode()
)
_PARAGRAPH_END = compile_lazily(rb"\n[ \t]*+(?:\n|[^\s\w]{0,4}[A-Z][A-Z-]*+\d)")
_CHECKBOX = compile_lazily(r"\[[ xX~-]\]|☐|☑|☒|✅|⬜".encode())
_LOCAL_LINK = compile_lazily(rb"[`*_~]*+\](?:\[|\((?!\w++://))")
_TRACKER_LINK = compile_lazily(rb"[`*_~]*+\]\([^()\s]*?/(?:browse|issues?)/")
# The rest of a link to another site, with nothing after it on the line.
_EXTERNAL_LINK = compile_lazily(rb"[^][\n]*+\]\(https?://[^\s()]++\)[ \t.]*+$", re.MULTILINE)
# A pull request or a severity level. A product requirement is zero-padded, as in PR-001.
_PROCESS_LABEL = compile_lazily(r"(?:PR|SEV)-[1-9]\d*[a-z]?|SEV-0")
# A range of short labels, such as M1-M11 or T002-T006, has the shape of one ID.
_LABEL_RANGE = compile_lazily(r"([A-Z]{1,2})\d+-\1\d+")
_MAIN_FILE = compile_lazily(r"(?:spec|requirements|srs|prd)\.md$", re.IGNORECASE)
# In these files, a line or a heading with an ID is a step of the work on that requirement.
_WORK_PLAN_FILE = compile_lazily(
    r"(?:^|[/_-])(?:plan|tasks|todo|design|roadmap)\.md$", re.IGNORECASE
)
_COVERAGE_COLUMN = compile_lazily(
    r"test|task|cover|implement|status|evidence|file|code|design|verif"
)
_REQUIREMENT_PREFIXES = LOCALLY_NUMBERED_PREFIXES | {"REQ", "REQ-"}


def is_statement(source: bytes, raw_definition: RawDefinition) -> bool:
    """Return whether the title or the first paragraph has a word such as "must"."""
    start, end = raw_definition.body
    body = source[start : min(end, start + MAX_STATEMENT_LENGTH)].lstrip()
    paragraph = _PARAGRAPH_END.split(body, 1)[0]
    return bool(_OBLIGATION.search(raw_definition.title_source.encode() + b" " + paragraph))


def is_label(source: bytes, candidate: RawDefinition) -> bool:
    """Return whether `candidate` has the form of a definition, but names no requirement."""
    if _LABEL_RANGE.fullmatch(candidate.id):
        return True
    start, end = candidate.id_range
    is_reference = (
        candidate.block.kind == "item"
        and source.endswith(b"[", 0, start)
        and _EXTERNAL_LINK.match(source, end)
    )
    return bool(is_reference or _PROCESS_LABEL.fullmatch(candidate.id)) and not is_statement(
        source, candidate
    )


def get_inference_inputs(source: bytes, candidate: RawDefinition) -> tuple[bool, ...]:
    """Return all that the functions of this module read from the text of `candidate`."""
    return (
        is_label(source, candidate),
        is_statement(source, candidate),
        has_checkbox(source, candidate),
        bool(_TRACKER_LINK.match(source, candidate.id_range[1])),
        bool(_LOCAL_LINK.match(source, candidate.id_range[1])),
    )


def select_inferred(
    path: str, source: bytes, candidates: list[RawDefinition], explicit: list[RawDefinition]
) -> list[RawDefinition]:
    """Return the `candidates` that are definitions, given the `explicit` ones of the same file.

    Tickets and tasks have the same forms, so the prefix must be known to number requirements.
    """
    if not candidates or _WORK_PLAN_FILE.search(path):
        return []
    candidates = [
        d
        for d in candidates
        if not _TRACKER_LINK.match(source, d.id_range[1]) or is_statement(source, d)
    ]
    statement_prefixes = find_statement_prefixes(source, candidates)
    prefixes = statement_prefixes | {get_id_prefix(d.id) for d in explicit}
    # Outside a main spec file, a heading that ends with an ID is nearly always a citation.
    heading_prefixes = prefixes | (_REQUIREMENT_PREFIXES if _MAIN_FILE.search(path) else set())
    prefixes |= _REQUIREMENT_PREFIXES
    if not explicit:
        series = Counter(get_id_prefix(d.id) for d in candidates if d.block.kind != "heading")
        prefixes.update(prefix for prefix, entry_count in series.items() if entry_count > 1)
    heading_counts = Counter(d.id for d in candidates if d.block.kind == "heading")
    statement_ids = {d.id for d in candidates if is_statement(source, d)}
    selected = []
    for candidate in candidates:
        prefix, has_obligation = get_id_prefix(candidate.id), is_statement(source, candidate)
        priority = DefinitionPriority.PROPOSED
        if candidate.block.kind == "heading":
            # Several headings with one ID are topics that cite it.
            is_definition = prefix in heading_prefixes and heading_counts[candidate.id] == 1
        elif has_obligation:
            is_definition = prefix in prefixes
            if not _LOCAL_LINK.match(source, candidate.id_range[1]):
                priority = DefinitionPriority.DEFINED
        else:
            is_task = has_checkbox(source, candidate) and prefix not in statement_prefixes
            is_definition = prefix in prefixes and not (is_task or candidate.id in statement_ids)
        if is_definition:
            selected.append(candidate._replace(priority=priority, is_inferred=True))
    return selected


def has_checkbox(source: bytes, candidate: RawDefinition) -> bool:
    id_start = candidate.id_range[0]
    return bool(_CHECKBOX.search(source, source.rfind(b"\n", 0, id_start) + 1, id_start))


def select_summary_definitions(
    source: bytes, candidates: list[RawDefinition]
) -> list[RawDefinition]:
    """Return the `candidates` in a section such as "Traceability" that specify that feature."""
    candidates = [
        candidate
        for candidate in candidates
        if not any(map(_COVERAGE_COLUMN.search, candidate.block.header))
    ]
    prefixes = find_statement_prefixes(source, candidates)
    return [
        candidate._replace(priority=DefinitionPriority.PROPOSED, is_inferred=True)
        for candidate in candidates
        if get_id_prefix(candidate.id) in prefixes
    ]


def find_statement_prefixes(source: bytes, candidates: list[RawDefinition]) -> set[str]:
    """Return the prefixes for which at least half of the `candidates` state an obligation."""
    votes: Counter[str] = Counter()
    for candidate in candidates:
        votes[get_id_prefix(candidate.id)] += 1 if is_statement(source, candidate) else -1
    return {prefix for prefix, vote_count in votes.items() if vote_count >= 0}
