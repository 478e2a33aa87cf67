"""Parses the task lists that spec-kit, Kiro and OpenSpec write, without resolving citations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from specrail_analyzers.languages.markdown import MarkdownBlock, MarkdownDocument, parse_markdown
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.tasks import wording
from specrail_analyzers.specs.tasks.identifiers import find_identifiers
from specrail_analyzers.specs.tasks.model import Checkbox, Position, Task, TaskList, TaskState
from specrail_analyzers.text import ByteRange, LineIndex, RangeSet, decode, get_line_range

_MAX_TITLE_LENGTH = 120
# Kiro appends `*` to an optional task's checkbox. Marks such as `-` and `~` mean "in progress".
_CHECKBOX = compile_lazily(
    r"[ \t>]*+(?:[-*+]|\d++[.)])[ \t]++\[(?:(?P<checked> ?(?:x|X|✓|✔|✅) ?)|[ ~/>!?-]?)\]"
    r"(?P<optional>\\?\*(?=\s))?(?![(\[:])[ \t]*+".encode()
)
_TASK_ID = r"T-?\d{1,4}+[a-z]?(?:\.\d++)*+"
_PREFIX = compile_lazily(
    rf"[*`]*+(?:(?:Task )?\[?(?P<id>{_TASK_ID}|\d{{1,3}}+(?:\.\d++[a-z]?)*+)\]?(?!\w)[.:)]?)?"
    r"[*`:]*+\s*+(?P<labels>(?:\**\[[^\]\n]{1,40}\](?!\()\**\s*+)*+)".encode()
)
_NESTED_BULLET = compile_lazily(rb"\n[ \t]*+[-*+] ")
_STORY = compile_lazily(rb"\b(?:US-?|User Story )(\d{1,3})\b")
_TASK_RANGE = compile_lazily(rf"\b({_TASK_ID})(?: ?(?:-|–|\.\.\.?|…|to) ?({_TASK_ID}))?".encode())
_TASK_NUMBER_RANGE = compile_lazily(r"(\d+(?:\.\d+)*)(?: ?(?:-|–|\.\.) ?(\d+(?:\.\d+)*))?".encode())
_SECTION_SUMMARY = compile_lazily(rb"[*_]*(?:Goal|Purpose|Covers|Implements|Requirements?)[*_]*:")
_CHECKLIST_HEADING = compile_lazily(rb"checklist|definition of done|criteria", re.IGNORECASE)
_FILE_NAME = compile_lazily(
    rb"(?<![\w./@*{}<>\[\]$-])[\w./@\[\]-]*\w\.[A-Za-z]\w{0,9}+(?![\w(/*]|[.-]\w)"
)


@dataclass
class _Section:
    """The blocks below one heading."""

    level: int = 0
    is_optional: bool = False
    is_deferred: bool = False
    is_checklist: bool = False
    story: int | None = None
    # The heading and any "Goal:" paragraph, whose citations apply to all of `task_indexes`.
    summary_ranges: list[ByteRange] = field(default_factory=list)
    task_indexes: list[int] = field(default_factory=list)


@dataclass
class _Item:
    """A list item with a checkbox."""

    id: str
    marker: re.Match[bytes]
    prefix: re.Match[bytes]
    end: int
    sections: tuple[_Section, ...]
    parent_index: int | None = None
    # The offset of its first nested task.
    text_end: int = 0


def parse_task_list(source: bytes) -> TaskList:
    return _TaskListParser(parse_markdown(source)).parse()


def parse_checkboxes(source: bytes) -> list[Checkbox]:
    """Return the checkbox of each task of `parse_task_list`, at a fraction of its cost."""
    return _TaskListParser(parse_markdown(source)).parse_checkboxes()


def find_file_names(text: bytes) -> tuple[str, ...]:
    return tuple(dict.fromkeys(decode(name).lstrip("[") for name in _FILE_NAME.findall(text)))


class _TaskListParser:
    def __init__(self, markdown: MarkdownDocument) -> None:
        self._markdown = markdown
        self._source = markdown.source
        self._line_index = LineIndex(markdown.source)
        self._sections: list[_Section] = []
        self._items: list[_Item] = []
        self._tasks: list[Task] = []
        # The blocks outside any task.
        self._other_blocks: list[MarkdownBlock] = []
        self._deferred_ranges: list[ByteRange] = []

    def parse_checkboxes(self) -> list[Checkbox]:
        self._read_blocks()
        if any(item.id for item in self._items):
            self._items = [i for i in self._items if i.id or not i.sections[-1].is_checklist]
        self._link_items()
        return list(map(self._build_checkbox, self._items))

    def parse(self) -> TaskList:
        checkboxes = self.parse_checkboxes()
        parent_indexes = {item.parent_index for item in self._items}
        for index, item in enumerate(self._items):
            has_subtasks = index in parent_indexes
            self._tasks.append(self._build_task(item, checkboxes[index], has_subtasks=has_subtasks))
            for section in item.sections:
                section.task_indexes.append(index)
        return TaskList(tuple(self._tasks), self._map_lines(), self._find_deferred_ranges())

    def _read_blocks(self) -> None:
        open_sections = [_Section()]
        task_end = 0
        for block in self._markdown.blocks:
            if block.kind == "heading":
                while open_sections[-1].level >= block.level:
                    open_sections.pop()
                open_sections.append(self._read_heading(block, open_sections[-1]))
            elif block.kind == "item" and (item := self._read_item(block, tuple(open_sections))):
                self._items.append(item)
                task_end = max(task_end, block.end)
            elif block.start >= task_end:
                self._other_blocks.append(block)
                section = open_sections[-1]
                if section.is_deferred:
                    self._deferred_ranges.append((block.start, block.end))
                elif section.level > 1 and _SECTION_SUMMARY.match(self._source, block.start):
                    section.summary_ranges.append(self._markdown.get_first_line(block))

    def _read_heading(self, block: MarkdownBlock, parent: _Section) -> _Section:
        # The document's title describes the feature, not a group of tasks.
        if block.level == 1 and not self._sections:
            self._sections.append(_Section(block.level))
            return self._sections[-1]
        title_range = self._markdown.get_first_line(block)
        title = self._source[slice(*title_range)]
        story = _STORY.search(title)
        section = _Section(
            block.level,
            parent.is_optional or wording.is_optional(title),
            parent.is_deferred or wording.is_deferred_heading(title),
            parent.is_checklist or bool(_CHECKLIST_HEADING.search(title)),
            int(story[1]) if story else parent.story,
            [title_range],
        )
        self._sections.append(section)
        return section

    def _read_item(self, block: MarkdownBlock, sections: tuple[_Section, ...]) -> _Item | None:
        marker = _CHECKBOX.match(self._source, get_line_range(self._source, block.start)[0])
        if not marker or self._source.startswith((b"CHK", b"**CHK"), marker.end()):
            return None
        prefix = _PREFIX.match(self._source, marker.end(), max(block.end, marker.end()))
        assert prefix is not None
        return _Item(decode(prefix["id"] or b""), marker, prefix, block.end, sections)

    def _link_items(self) -> None:
        """Set each item's parent: the item that encloses it, or item `2` for item `2.1`."""
        enclosing_indexes: list[int] = []
        index_by_id: dict[str, int] = {}
        for index, item in enumerate(self._items):
            start, item.text_end = item.marker.start(), item.end
            while enclosing_indexes and self._items[enclosing_indexes[-1]].end <= item.marker.end():
                enclosing_indexes.pop()
            if enclosing_indexes:
                item.parent_index = enclosing_indexes[-1]
                parent = self._items[item.parent_index]
                parent.text_end = min(parent.text_end, start)
            elif "." in item.id:
                item.parent_index = index_by_id.get(item.id.rpartition(".")[0])
            enclosing_indexes.append(index)
            index_by_id[item.id] = index

    def _get_summary(self, item: _Item) -> bytes:
        """Return the item's text on one line, without the details in its nested bullets."""
        bullet = _NESTED_BULLET.search(self._source, item.prefix.end(), item.text_end)
        end = bullet.start() if bullet else item.text_end
        return b" ".join(self._source[item.prefix.end() : end].split())

    def _build_checkbox(self, item: _Item) -> Checkbox:
        summary, labels = self._get_summary(item), item.prefix["labels"]
        state: TaskState = "done" if item.marker["checked"] else "open"
        if wording.is_cancelled(summary) or wording.is_cancelled(labels):
            state = "cancelled"
        elif wording.is_deferred(summary) or wording.is_deferred(labels):
            state = "deferred"
        return Checkbox(item.id, decode(summary).replace("**", "")[:_MAX_TITLE_LENGTH], state)

    def _build_task(self, item: _Item, checkbox: Checkbox, *, has_subtasks: bool) -> Task:
        section, labels = item.sections[-1], item.prefix["labels"]
        is_optional = (
            bool(item.marker["optional"])
            or (item.parent_index is not None and not self._tasks[item.parent_index].is_required)
            or section.is_optional
            or section.is_deferred
            or wording.is_optional(labels)
            or wording.is_optional(self._get_summary(item))
        )
        story = _STORY.search(labels)
        text = self._source[item.prefix.end() : item.text_end]
        return Task(
            checkbox,
            self._line_index.get_line_number(item.marker.end()),
            is_optional,
            not (has_subtasks or wording.is_verification(checkbox.title)),
            int(story[1]) if story else section.story,
            find_file_names(text),
            find_identifiers(decode(text)),
            self._line_index.get_line_number(item.prefix.end() + max(len(text.rstrip()) - 1, -1)),
            item.parent_index,
        )

    def _map_lines(self) -> dict[int, tuple[int, ...]]:
        subtrees = [[index] for index in range(len(self._items))]
        for index, item in reversed(list(enumerate(self._items))):
            if item.parent_index is not None:
                subtrees[item.parent_index] += subtrees[index]
        # A later entry overrides an earlier one, so a nested task owns its lines.
        entries = [
            *(
                (r, section.task_indexes)
                for section in self._sections
                for r in section.summary_ranges
            ),
            *(((i.marker.end(), i.end), s) for i, s in zip(self._items, subtrees, strict=True)),
            *self._iter_coverage_rows(subtrees),
        ]
        task_indexes_by_line: dict[int, tuple[int, ...]] = {}
        for (start, end), indexes in entries:
            first_line = self._line_index.get_line_number(start)
            line_count = self._source[start:end].rstrip().count(b"\n") + 1
            lines = range(first_line, first_line + line_count)
            task_indexes_by_line |= dict.fromkeys(lines, tuple(sorted(set(indexes))))
        return task_indexes_by_line

    def _iter_coverage_rows(
        self, subtrees: list[list[int]]
    ) -> Iterator[tuple[ByteRange, list[int]]]:
        """Yield each table row that maps requirements to tasks, with those tasks' indexes."""
        index_by_id = {item.id.encode(): index for index, item in enumerate(self._items)}
        for block in self._other_blocks:
            if block.kind != "row":
                continue
            row = self._source[block.start : block.end]
            id_ranges = _TASK_RANGE.findall(row)
            cells = self._markdown.split_cells(block.start)
            for column, (start, end) in zip(block.header, cells, strict=False):
                if column in ("task", "tasks", "task(s)") and not id_ranges:
                    id_ranges = _TASK_NUMBER_RANGE.findall(self._source, start, end)
            indexes = [
                index
                for first, last in id_ranges
                if first in index_by_id
                for root in range(index_by_id[first], index_by_id.get(last or first, -1) + 1)
                for index in subtrees[root]
            ]
            if not indexes and (stories := set(map(int, _STORY.findall(row)))):
                indexes = [i for i, task in enumerate(self._tasks) if task.story in stories]
            yield (block.start, block.end), indexes

    def _find_deferred_ranges(self) -> tuple[tuple[Position, Position], ...]:
        text_ranges = [
            *((item.marker.end(), item.text_end) for item in self._items),
            *((b.start, b.end) for b in self._other_blocks if b.kind != "line"),
            *(r for section in self._sections for r in section.summary_ranges[:1]),
        ]
        byte_ranges = self._deferred_ranges + [
            (start + clause_start, start + clause_end)
            for start, end in text_ranges
            for clause_start, clause_end in wording.find_deferred_clauses(self._source[start:end])
        ]
        merged = RangeSet(byte_ranges).find_within((0, len(self._source)))
        return tuple((self._get_position(start), self._get_position(end)) for start, end in merged)

    def _get_position(self, offset: int) -> Position:
        line, column, _ = self._line_index.get_span(offset, offset)
        return line, column
