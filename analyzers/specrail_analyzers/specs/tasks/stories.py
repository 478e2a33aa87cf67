"""Parses BMAD stories as tasks. A story's status takes the role of a checkbox.

An epics file lists every story, as an open task. The story's own file, once written, replaces it.
An entry of `sprint-status.yaml` overrides the status of both.
"""

import re
from collections.abc import Iterator

from specrail_analyzers.languages.markdown import MarkdownBlock, MarkdownDocument
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.bmad_paths import get_artifact_kind, is_sprint_status
from specrail_analyzers.specs.dialects.document import compute_section_ends
from specrail_analyzers.specs.tasks import wording
from specrail_analyzers.specs.tasks.model import Checkbox, Position, Task, TaskList, TaskState
from specrail_analyzers.specs.tasks.parser import find_file_names
from specrail_analyzers.text import ByteRange, LineIndex, RangeSet, decode

_STORY_NUMBER = r"\d{1,3}\.\d{1,3}[a-z]?\b"
_STORY_TITLE = compile_lazily(rf"\W*Story ({_STORY_NUMBER})\W*(.*)", re.IGNORECASE)
_EPIC_TITLE = compile_lazily(r"\W*Epic (\d{1,3})\b", re.IGNORECASE)
# `Status: done`, `**Status:** Done`, or a "Status" heading with the value below it.
_STATUS = compile_lazily(
    rb"^(?:#+ +status *\r?\n\s*|(?:#+ +)?[*_]*status[*_]*:)[^a-z\n]*([^\n]*)",
    re.IGNORECASE | re.MULTILINE,
)
_STATES: dict[TaskState, bytes] = {
    "done": rb"done|completed?",
    "cancelled": rb"cancell?ed|superseded|obsolete|dropped",
    "deferred": rb"deferred|postponed",
}
# In any other section of a story, such as "Dev Notes", a citation is only context.
_ASSIGNING_HEADING = compile_lazily(
    r"story$|acceptance criteria|tasks\b|(?:N?FRs?|requirements)\b.*\b(?:cover|address|implement)",
    re.IGNORECASE,
)
_COVERAGE_LABEL = compile_lazily(
    rb"[*_]*(?:(?:N?FRs?|Requirements)(?: (?:covered|coverage|addressed|implemented))?"
    rb"|Covers|Implements)[*_]*:",
    re.IGNORECASE,
)
_COVERAGE_HEADING = compile_lazily(r"coverage map", re.IGNORECASE)
# An entry such as `1-2-create-account: done`. The keys of epics and retrospectives are not numbers.
_SPRINT_ENTRY = compile_lazily(
    rb"""[ \t]++["']?(\d{1,3})[-.](\d{1,3}[a-z]?)-([^\s:"']++)["']?:[ \t]++["']?(.*)"""
)


def parse_stories(path: str, source: bytes) -> TaskList:
    """Parse the story file, the epics file or the sprint status file at `path`."""
    if is_sprint_status(path):
        return TaskList(tuple(_iter_sprint_tasks(source)), {}, ())
    parser = _StoryParser(MarkdownDocument(source))
    return parser.parse_story() if get_artifact_kind(path) == "story" else parser.parse_epics()


def _iter_sprint_tasks(source: bytes) -> Iterator[Task]:
    is_in_status_mapping = False
    for number, line in enumerate(source.split(b"\n"), 1):
        if line[:1].isalpha():
            is_in_status_mapping = line.startswith(b"development_status:")
        elif is_in_status_mapping and (entry := _SPRINT_ENTRY.match(line)):
            epic, story, slug = map(decode, entry.groups()[:3])
            checkbox = Checkbox(f"{epic}.{story}", slug.replace("-", " "), _parse_state(entry[4]))
            yield Task(
                checkbox, number, is_optional=False, changes_files=True, story=None, file_names=()
            )


class _StoryParser:
    def __init__(self, markdown: MarkdownDocument) -> None:
        self._markdown = markdown
        self._source = markdown.source
        self._line_index = LineIndex(markdown.source)
        # The title and the byte range of each section, in the order of the file.
        self._sections = [
            (markdown.get_title(heading), (heading.start, end))
            for heading, end in sorted(
                compute_section_ends(markdown).items(), key=lambda entry: entry[0].start
            )
        ]

    def parse_story(self) -> TaskList:
        title = self._sections[0][0] if self._sections else ""
        match = _STORY_TITLE.match(title)
        statuses = _STATUS.finditer(self._source)
        is_excluded = self._markdown.excluded_ranges.find_enclosing
        status = next((s for s in statuses if not is_excluded(s.start())), None)
        if status is None:
            return TaskList((), {}, ())
        number, title = match.groups() if match else ("", title)
        file_names = [
            name
            for heading, byte_range in self._sections
            if heading.lower() == "file list"
            for name in find_file_names(self._source[slice(*byte_range)])
        ]
        checkbox = Checkbox(number, title, _parse_state(status[1]))
        task = self._make_task(checkbox, status.start(1), tuple(file_names))
        ranges = [r for heading, r in self._sections[1:] if _ASSIGNING_HEADING.match(heading)]
        ranges += ((b.start, b.end) for b in self._markdown.blocks if self._is_coverage_label(b))
        return self._make_task_list([task], [(byte_range, (0,)) for byte_range in ranges])

    def parse_epics(self) -> TaskList:
        tasks: list[Task] = []
        story_entries: list[tuple[ByteRange, tuple[int, ...]]] = []
        for title, byte_range in self._sections:
            if match := _STORY_TITLE.match(title):
                story_entries.append((byte_range, (len(tasks),)))
                tasks.append(self._make_task(Checkbox(match[1], match[2], "open"), byte_range[0]))
        return self._make_task_list(tasks, [*self._iter_coverage_entries(tasks), *story_entries])

    def _iter_coverage_entries(
        self, tasks: list[Task]
    ) -> Iterator[tuple[ByteRange, tuple[int, ...]]]:
        """Yield each line that assigns requirements to epics or stories, with the stories."""
        for title, (start, end) in self._sections:
            epic = _EPIC_TITLE.match(title)
            if not epic and not _COVERAGE_HEADING.search(title):
                continue
            for block in (b for b in self._markdown.blocks if start <= b.start < end):
                line_range = self._markdown.get_first_line(block)
                if epic and self._is_coverage_label(block):
                    yield line_range, _select_stories(tasks, f"Epic {epic[1]}")
                elif not epic:
                    yield line_range, _select_stories(tasks, self._get_assignment(block))

    def _get_assignment(self, block: MarkdownBlock) -> str:
        """Return the text of a coverage map's entry that names its epics and stories."""
        if block.kind != "row":
            return decode(self._source[slice(*self._markdown.get_first_line(block))])
        cells = zip(block.header, self._markdown.split_cells(block.start), strict=False)
        return " | ".join(
            f"{column.partition(' ')[0]} {decode(self._source[slice(*cell)])}"
            for column, cell in cells
            if column.startswith(("epic", "stor"))
        )

    def _is_coverage_label(self, block: MarkdownBlock) -> bool:
        return block.kind != "heading" and bool(_COVERAGE_LABEL.match(self._source, block.start))

    def _make_task(self, checkbox: Checkbox, offset: int, file_names: tuple[str, ...] = ()) -> Task:
        line = self._line_index.get_line_number(offset)
        return Task(
            checkbox, line, is_optional=False, changes_files=True, story=None, file_names=file_names
        )

    def _make_task_list(
        self, tasks: list[Task], entries: list[tuple[ByteRange, tuple[int, ...]]]
    ) -> TaskList:
        """Apply the citations in each range of `entries` to the tasks at its indexes."""
        get_line = self._line_index.get_line_number
        task_indexes_by_line = {
            line: indexes
            for (start, end), indexes in entries
            if indexes
            for line in range(get_line(start), get_line(max(start, end - 1)) + 1)
        }
        deferred_ranges = RangeSet(
            (block.start + start, block.start + end)
            for block in self._markdown.blocks
            if get_line(block.start) in task_indexes_by_line
            for start, end in wording.find_deferred_clauses(self._source[block.start : block.end])
        ).find_within((0, len(self._source)))
        positions = tuple(
            (self._get_position(start), self._get_position(end)) for start, end in deferred_ranges
        )
        return TaskList(tuple(tasks), task_indexes_by_line, positions)

    def _get_position(self, offset: int) -> Position:
        return self._line_index.get_span(offset, offset)[:2]


def _parse_state(status: bytes) -> TaskState:
    for state, pattern in _STATES.items():
        if re.match(rb"(?:%s)\b" % pattern, status, re.IGNORECASE):
            return state
    return "open"


def _select_stories(tasks: list[Task], assignment: str) -> tuple[int, ...]:
    """Return the indexes of the stories that `assignment` names, or else of its epics' stories."""
    story_lists = re.findall(
        r"(?i)\bstor(?:y|ies)\b((?:[\d\s.,&+/]|(?<=\d)[a-z]\b|and)+)", assignment
    )
    numbers = set(re.findall(_STORY_NUMBER, " ".join(story_lists)))
    is_range = re.search(rf"{_STORY_NUMBER} ?(?:-|–|to) ?\d", assignment)
    if numbers and not is_range:
        return tuple(index for index, task in enumerate(tasks) if task.checkbox.id in numbers)
    epic_lists = re.findall(r"(?i)\bepics?\b((?:[\d\s,&+/]|and)+)", assignment)
    epics = set(re.findall(r"\d+", " ".join(epic_lists)))
    return tuple(i for i, task in enumerate(tasks) if task.checkbox.id.partition(".")[0] in epics)
