"""Finds and indexes the targets that a link's fragment can name: headings, lines and tests."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import NamedTuple

from specrail_analyzers.formatting import SpellingIndex
from specrail_analyzers.languages.bindings import TestIndex
from specrail_analyzers.languages.file_types import is_markdown
from specrail_analyzers.languages.markdown import MarkdownDocument, parse_markdown
from specrail_analyzers.languages.markdown_excerpts import ExcerptEdit, scan_incrementally
from specrail_analyzers.languages.markdown_text import to_anchor, to_plain_text
from specrail_analyzers.languages.registry import create_syntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.text import ByteRange, LineIndex, decode
from specrail_analyzers.workspace.file_source import Scanner

_DEFINITION = compile_lazily(
    rb"^[ \t]*+(?:(?:pub|export|async|public|private|protected|static|default) ++)*+"
    rb"(?:def|class|fn|mod|func(?: \([^()\n]*+\))?|function|fun|void) ++(\w++)",
    re.MULTILINE,
)
_TASK = compile_lazily(r"(?:task[ -]?|T(?=\d))?(\d+(?:\.\d+)*)\b", re.IGNORECASE)


class Anchors(NamedTuple):
    # The line of each normalized anchor, or of each function, class and test title.
    lines: dict[str, int]
    # The heading anchors as GitHub generates them, for suggestions.
    headings: tuple[str, ...] = ()


class _Target(NamedTuple):
    """A heading, a task or an HTML element that a fragment can name."""

    line: int
    aliases: tuple[str, ...]
    heading_anchor: str | None = None


class AnchorIndex:
    """The lookups in one version of a file, each built on first use and shared by all its links."""

    def __init__(self, anchors: Anchors, requirements: Sequence[Requirement]) -> None:
        self.anchors = anchors
        self.requirements = requirements

    def has_same_targets(self, other: AnchorIndex) -> bool:
        return self.anchors == other.anchors and all(
            first is second or (first and second and _get_extent(first) == _get_extent(second))
            for first, second in zip_longest(self.requirements, other.requirements)
        )

    @cached_property
    def requirement_by_line(self) -> dict[int, Requirement]:
        return {
            line: requirement
            for requirement in reversed(self.requirements)
            for line in range(
                requirement.definition.first_line, requirement.definition.last_line + 1
            )
        }

    @cached_property
    def requirement_by_id(self) -> dict[str, Requirement]:
        """The keys are normalized anchors."""
        return {normalize_anchor(r.id): r for r in reversed(self.requirements)}

    @cached_property
    def requirement_by_previous_heading(self) -> dict[str, Requirement]:
        """The keys are normalized anchors, with and without the label "Requirement"."""
        return {
            key: requirement
            for requirement in reversed(self.requirements)
            if requirement.is_heading
            for anchor in map(normalize_anchor, requirement.definition.get_ids()[1:])
            for key in (anchor, anchor.removeprefix("requirement"))
        }

    @cached_property
    def heading_spellings(self) -> SpellingIndex:
        return SpellingIndex(self.anchors.headings)

    @cached_property
    def name_spellings(self) -> SpellingIndex:
        return SpellingIndex(self.anchors.lines)

    @cached_property
    def heading_words(self) -> set[str]:
        return {word for heading in self.anchors.headings for word in heading.split("-")}

    @cached_property
    def _heading_phrases(self) -> str:
        """One line for each heading, with a single hyphen around each word."""
        return re.sub(r"[-_]+", "-", "\n".join(f"-{h}-" for h in self.anchors.headings))

    def find_heading_line(self, words: Sequence[str]) -> int | None:
        """Return the line of the first heading that has the consecutive `words`."""
        if (offset := self._heading_phrases.find(f"-{'-'.join(words)}-")) < 0:
            return None
        heading = self.anchors.headings[self._heading_phrases.count("\n", 0, offset)]
        return self.anchors.lines[normalize_anchor(heading)]


def _get_extent(requirement: Requirement) -> tuple[object, ...]:
    """Return the attributes of `requirement` that can affect how a fragment resolves."""
    definition = requirement.definition
    lines = (definition.first_line, definition.span.line, definition.last_line)
    return requirement.key, definition.get_ids(), requirement.is_heading, lines


# Cached, because an edit changes few of a file's anchors.
@lru_cache(maxsize=10_000)
def normalize_anchor(anchor: str) -> str:
    """Drop case and punctuation, in which site generators and authors differ from GitHub."""
    return re.sub(r"[\W_]+", "", anchor.lower())


def _scan(path: str, source: bytes) -> Anchors:
    if not is_markdown(path):
        get_line = LineIndex(source).get_line_number
        names = {
            decode(match[1]): get_line(match.start(1)) for match in _DEFINITION.finditer(source)
        }
        test_index = TestIndex(create_syntax(path, source))
        return Anchors(
            names | {test_index.get_name(b): get_line(b.name[0]) for b in test_index.blocks},
        )
    if path.lower().endswith("tasks.md"):
        # The number of a task depends on the whole list, so an excerpt would be wrong.
        return _index_targets(_scan_targets(source, is_task_list=True))
    return _index_targets(
        scan_incrementally(
            source, "anchors", _scan_targets, _update_targets, _find_indivisible_ranges
        )
    )


def _scan_targets(source: bytes, *, is_task_list: bool = False) -> tuple[_Target, ...]:
    markdown = parse_markdown(source)
    get_line = LineIndex(markdown.source).get_line_number
    targets = []
    for block in markdown.blocks:
        if block.kind == "heading":
            heading = markdown.source[slice(*markdown.get_first_line(block))]
            aliases = tuple(_iter_anchor_aliases(heading))
            targets.append(_Target(get_line(block.start), aliases, to_anchor(heading)))
        if is_task_list and block.kind in ("heading", "item"):
            task = _TASK.match(markdown.get_title(block))
            if number := (task and task[1]) or block.number:
                targets.append(_Target(get_line(block.start), (f"task-{number}",)))
    targets += (
        _Target(get_line(max(0, markdown.source.find(name.encode()))), (name,))
        for name in markdown.html_anchors
    )
    return tuple(targets)


def _update_targets(targets: tuple[_Target, ...], edit: ExcerptEdit) -> tuple[_Target, ...] | None:
    return edit.replace_items(
        targets,
        (_scan_targets(edit.old), _scan_targets(edit.new)),
        lambda target: target.line,
        lambda target, line_count: target._replace(line=target.line + line_count),
    )


def _find_indivisible_ranges(markdown: MarkdownDocument) -> list[ByteRange]:
    # An HTML anchor's line is that of the first occurrence of its name, which any edit can change.
    return [(-1, len(markdown.source))] if markdown.html_anchors else []


def _index_targets(targets: Iterable[_Target]) -> Anchors:
    heading_anchors: dict[str, int] = {}
    alias_anchors: dict[str, int] = {}
    anchor_counts: Counter[str] = Counter()
    for line, aliases, anchor in targets:
        if anchor is not None:
            count = anchor_counts[anchor]
            heading_anchors[f"{anchor}-{count}" if count else anchor] = line
            anchor_counts[anchor] += 1
        for alias in aliases:
            alias_anchors.setdefault(alias, line)
    lines = {
        normalize_anchor(anchor): number
        for anchor, number in (alias_anchors | heading_anchors).items()
    }
    return Anchors(lines, tuple(heading_anchors))


def _iter_anchor_aliases(heading: bytes) -> Iterator[str]:
    """Yield the other anchors of `heading`: an explicit `{#id}`, and its title without
    label or ID.
    """
    yield from map(decode, re.findall(rb"\{ ?:? ?#([\w-]+)", heading))
    title = to_plain_text(heading)
    for text in (title, re.sub(r"\s*\([^()]*\)$", "", title)):
        yield text
        yield re.sub(r"^(?:Requirement|Scenario):", "", text)


def _count_lines(path: str, source: bytes) -> int:
    return source.count(b"\n") + (not source.endswith(b"\n"))


ANCHOR_SCANNER = Scanner("anchors", _scan)
# A link to a line needs no parse of its target.
LINE_COUNT_SCANNER = Scanner("line-counts", _count_lines)
