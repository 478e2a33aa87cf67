"""OpenFastTrace: items such as `req~cart.sum~1`, and tags such as `[impl->req~cart.sum~1]`.

An item's ID is its artifact type and its name. Its revision is kept separately.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from specrail_analyzers.languages.file_types import get_suffix, is_code, is_markdown
from specrail_analyzers.languages.markdown_text import to_plain_text
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import Definition
from specrail_analyzers.specs.dialects.notation import Item, Notation, ParsedSpec, Tag, TagRole
from specrail_analyzers.specs.dialects.openfasttrace_gradle import (
    ShortTagConfig,
    iter_short_tag_configs,
)
from specrail_analyzers.specs.dialects.source_lines import SourceLine, split_lines
from specrail_analyzers.text import RangeSet, decode

_DOCUMENT_TYPES = frozenset(("feat", "req", "arch", "dsn", "constr", "doc", "uman", "oman"))
# OpenFastTrace reads tags in source code, and in files with these suffixes.
_OTHER_TAGGED_SUFFIXES = frozenset(
    """
    adb ads bat cfg conf ejs fxml htm html inc ini json plantuml pls pu puml robot tfvars toml
    xhtml xml yaml yml
    """.split()
)
_LINK_ROLES: dict[bytes, TagRole] = {b"Covers": "parent", b"Depends": "depends"}

_NAME = rb"[A-Za-z\x80-\xff][\w\x80-\xff-]*+(?:\.[\w\x80-\xff-]++)*+"
_ID = rb"(?P<id>[A-Za-z]++~(?P<name>%b))~(?P<revision>\d{1,9}+)" % _NAME
_REFERENCE = compile_lazily(rb"(?<![\w~])%b(?!\w)" % _ID)
_DEFINITION = compile_lazily(rb"^`{0,2}%b`{0,2}(?P<rest>[^\n]*+)" % _ID, re.MULTILINE)
_FORWARD = compile_lazily(
    rb"(?<![A-Za-z])(?P<type>[A-Za-z]++) *+--> *+(?P<needs>[A-Za-z]++(?:, *+[A-Za-z]++)*+) *+: *+%b"
    % _ID
)
_TAG = compile_lazily(
    rb"\[ *+(?P<type>[A-Za-z]++)(?:~(?:%b)?~\d++)? *+-> *+(?P<ids>[^][>\n]{1,2000}+)"
    rb"(?:>>[A-Za-z, ]++)?\]" % _NAME
)
_SHORT_TAG = compile_lazily(rb"\[\[(?P<id>%b):(?P<revision>\d{1,9}+)\]\]" % _NAME)
_COMMENT_TAG_START = compile_lazily(rb"(?m)^ *+(?:<!--|\.\.) *+\[ *+([A-Za-z]++) *+-> *+\Z")
_KEYWORD = compile_lazily(
    rb"(Covers|Depends|Description|Rationale|Comment):\s*+$|(Needs|Tags):([\w\s,]*+)$"
    rb"|(Status):\s*+(approved|proposed|draft|rejected)\s*+$"
)
_ASCIIDOC_ITEM = compile_lazily(rb'\[\.specitem\b[^]]*?\boft-sid="%b"[^]]*+\]' % _ID)
_ASCIIDOC_LIST = compile_lazily(rb'\boft-(needs|covers|depends)="([^"]*+)"')
_ASCIIDOC_HEADING = compile_lazily(rb"[=#]++ ++(.*)")
_WORD = compile_lazily(rb"[A-Za-z]")
_BULLET = compile_lazily(rb"\s{0,3}[+*-]")
_HEADING = compile_lazily(rb"#++\s*+(.*)")
_MARKDOWN_UNDERLINE = compile_lazily(rb"[=-]{3,}+\s*+$")
_RST_UNDERLINE = compile_lazily(rb"""[-=`:.'"~^_*+#<>]{3,}+\s*+$""")
_DISABLED_TEXT = compile_lazily(rb"oft:off\b(?<!\woft:off).*?(?:\boft:on\b|\Z)", re.DOTALL)
# Maven and Gradle projects keep the sample specs of their tests here.
_TEST_RESOURCE_PATH = compile_lazily(r"(?:^|/)src/\w*[tT]est/resources/")


@dataclass
class _ItemBuilder:
    """Collects the lines of one item."""

    definition: re.Match[bytes]
    title: str
    end: int
    # The keyword of the section that the next line belongs to.
    section: bytes = b"Description"
    description: list[bytes] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)
    tags: list[Tag] = field(default_factory=list)
    is_rejected: bool = False

    def add_line(self, source: bytes, line: SourceLine) -> None:
        if line.text.strip():
            self.end = line.end
        if not line.is_code and (keyword := _KEYWORD.match(line.text)):
            self.section = keyword[1] or keyword[2] or b"Description"
            self.is_rejected |= keyword[5] == b"rejected"
            if keyword[2] == b"Needs":
                self.needs += re.findall(r"\w+", decode(keyword[3]))
            if keyword[3] and keyword[3].strip():
                self.section = b"Description"
        elif self.section == b"Description":
            self.description.append(line.text)
        elif not line.is_code and _BULLET.match(line.text):
            if self.section == b"Needs":
                self.needs += re.findall(r"[A-Za-z]+", decode(line.text))[-1:]
            elif role := _LINK_ROLES.get(self.section):
                # Of several IDs in a list item, only the last is a link.
                references = list(_REFERENCE.finditer(source, line.start, line.end))
                self.add_links(references[-1:], role)

    def add_links(self, references: Iterable[re.Match[bytes]], role: TagRole) -> None:
        item_type = decode(self.definition["id"]).partition("~")[0]
        self.tags += (_make_tag(r, role, item_type if role == "parent" else "") for r in references)

    def build(self) -> Item:
        return Item(
            decode(self.definition["id"]),
            self.definition.span("id"),
            self.end,
            self.title,
            decode(b"\n".join(self.description)),
            self.tags,
            _get_revision(self.definition),
            is_retired=self.is_rejected,
            # An item that needs no coverage ends a chain, and is complete as it is.
            is_optional=not self.needs,
            note_offset=self.definition.end(),
            verification=_describe_needs(self.needs),
            needed_types=self.needs,
        )


class OpenFastTrace(Notation):
    name = "openfasttrace"
    id_pattern = re.compile(r"[A-Za-z]+~[^\W\d_][\w-]*(?:\.[\w-]+)*")
    completion_pattern = re.compile(
        r"(?:\[ *[A-Za-z]+ *-> *|^ {0,3}[+*-] +\[?`?(?=[A-Za-z]+~))([\w.~-]*)\Z"
    )

    def __init__(self, config_files: Mapping[str, bytes]) -> None:
        super().__init__(config_files)
        self._short_tag_configs = list(iter_short_tag_configs(config_files))

    def claims(self, path: str, source: bytes) -> bool:
        if path.endswith(".adoc"):
            return b"oft-sid=" in source and not _TEST_RESOURCE_PATH.search(path)
        return (
            (is_markdown(path) or path.endswith(".rst"))
            and b"~" in source
            and not _TEST_RESOURCE_PATH.search(path)
            and bool(_DEFINITION.search(source) or (b"-->" in source and _FORWARD.search(source)))
        )

    def read_spec(self, path: str, source: bytes) -> ParsedSpec | None:
        disabled_ranges = _find_disabled_ranges(source)
        lines = [
            line
            for line in split_lines(path, source)
            if not disabled_ranges.find_enclosing(line.start)
        ]
        underline = _MARKDOWN_UNDERLINE if is_markdown(path) else _RST_UNDERLINE
        titles = dict(_iter_titles(lines, underline, has_atx_headings=is_markdown(path)))
        is_asciidoc = path.endswith(".adoc")
        items = list(
            _iter_asciidoc_items(source, lines)
            if is_asciidoc
            else _iter_items(source, lines, titles)
        )
        if not items:
            return None
        used_ranges = {item.id_range for item in items}
        used_ranges.update(tag.id_range for item in items for tag in item.tags)
        mentions = [
            mention
            for line in lines
            if not line.is_code
            for mention in _iter_mentions(source, line.start, line.end)
            if mention.id_range not in used_ranges
        ]
        return ParsedSpec(next(iter(titles.values()), ""), items, tags=mentions)

    def iter_tags(self, path: str, source: bytes) -> Iterator[Tag]:
        for config in self._short_tag_configs:
            if b"[[" in source and config.matches(path):
                yield from _iter_short_tags(source, config)
        if b"~" not in source or _TEST_RESOURCE_PATH.search(path):
            return
        disabled_ranges = _find_disabled_ranges(source)
        has_tags = is_code(path) or get_suffix(path) in _OTHER_TAGGED_SUFFIXES
        tags = _iter_tags(source) if has_tags else _iter_mentions(source, 0, len(source))
        yield from (tag for tag in tags if not disabled_ranges.find_enclosing(tag.id_range[0]))

    def format_binding(self, definition: Definition, path: str) -> str:
        test_type = _select_type(definition, "verifies", "utest")
        return f"[{test_type}->{self.format_completion(definition)}]"

    def format_citation(self, definition: Definition) -> str:
        code_type = _select_type(definition, "traces", "impl")
        return f"[{code_type}->{self.format_completion(definition)}]"

    def format_completion(self, definition: Definition) -> str:
        return f"{definition.id}~{definition.revision}"


def _select_type(definition: Definition, role: TagRole, default_type: str) -> str:
    """Return the type for a new tag: `default_type`, unless `definition` needs only others."""
    types = [
        name for name in definition.needed_types if name == default_type or _get_role(name) == role
    ]
    return default_type if default_type in types or not types else types[0]


def _describe_needs(needed_types: list[str]) -> str:
    return f"Needs: {', '.join(needed_types)}" if needed_types else ""


def _iter_titles(
    lines: list[SourceLine], underline: re.Pattern[bytes], *, has_atx_headings: bool
) -> Iterator[tuple[int, str]]:
    """Yield the index and the title of each line of a heading, including its underline."""
    for index, line in enumerate(lines):
        if line.is_code or not line.text.strip() or _DEFINITION.match(line.text):
            continue
        is_underlined = index + 1 < len(lines) and underline.match(lines[index + 1].text)
        if has_atx_headings and (heading := _HEADING.match(line.text)):
            yield index, to_plain_text(heading[1].rstrip(b"# "))
        elif is_underlined and not (_KEYWORD.match(line.text) or _BULLET.match(line.text)):
            yield from ((i, to_plain_text(line.text)) for i in (index, index + 1))


def _iter_items(source: bytes, lines: list[SourceLine], titles: dict[int, str]) -> Iterator[Item]:
    builder: _ItemBuilder | None = None
    title = ""
    has_items = False
    for index, line in enumerate(lines):
        definition = forward = None
        if not line.is_code and index not in titles:
            definition = _DEFINITION.match(source, line.start, line.end)
            forward = _FORWARD.search(source, line.start, line.end) if b"-->" in line.text else None
        # A wrapped sentence can also start with an ID.
        if definition and not title and definition["rest"].strip()[:1] not in (b"", b"<"):
            definition = None
        # Before the first item, a forward inside a sentence is only an example.
        if forward and not has_items and _WORD.search(line.text.replace(forward[0], b"")):
            forward = None
        has_items |= bool(definition)
        if builder and (definition or forward or index in titles):
            yield builder.build()
            builder = None
        if definition:
            builder = _ItemBuilder(definition, title, line.end)
        elif forward:
            yield _make_forwarding_item(forward)
        elif builder:
            builder.add_line(source, line)
        if line.text.strip():
            title = titles.get(index, "")
    if builder:
        yield builder.build()


def _iter_asciidoc_items(source: bytes, lines: list[SourceLine]) -> Iterator[Item]:
    """Yield the `.specitem` blocks, which OpenFastTrace reads with its AsciiDoc plugin."""
    for index, line in enumerate(lines):
        if line.is_code or not (block := _ASCIIDOC_ITEM.match(source, line.start, line.end)):
            continue
        builder = _ItemBuilder(block, "", line.end)
        for attribute in _ASCIIDOC_LIST.finditer(source, line.start, line.end):
            if role := _LINK_ROLES.get(attribute[1].title()):
                builder.add_links(_REFERENCE.finditer(source, *attribute.span(2)), role)
            else:
                builder.needs += re.findall(r"\w+", decode(attribute[2]))
        for next_index in range(index + 1, len(lines)):
            next_line = lines[next_index]
            heading = None if next_line.is_code else _ASCIIDOC_HEADING.match(next_line.text)
            if heading and next_index == index + 1:
                builder.title = decode(heading[1]).strip()
            elif heading or next_line.text.startswith(b"[.specitem"):
                break
            elif next_line.text.strip():
                builder.description.append(next_line.text)
                builder.end = next_line.end
        yield builder.build()._replace(note_offset=None)


def _make_forwarding_item(forward: re.Match[bytes]) -> Item:
    """Return the item that `dsn-->impl:req~a~1` implies: `dsn~a~1`, which covers `req~a~1`."""
    needed_types = re.findall(r"\w+", decode(forward["needs"]))
    return Item(
        decode(forward["type"] + b"~" + forward["name"]),
        (forward.start(), forward.start()),
        forward.end(),
        title="",
        text=f"Forwards `{decode(forward['id'])}` to {decode(forward['needs'])}.",
        tags=[_make_tag(forward, "parent", decode(forward["type"]))],
        revision=_get_revision(forward),
        verification=_describe_needs(needed_types),
        needed_types=needed_types,
    )


def _iter_tags(source: bytes) -> Iterator[Tag]:
    for match in _TAG.finditer(source):
        role = _get_role(decode(match["type"]))
        for reference in _REFERENCE.finditer(source, *match.span("ids")):
            tag = _make_tag(reference, role, decode(match["type"]))
            # A tag with `>>` is an item too, which has a code type or revision 0. No spec has it.
            may_cover_tag = tag.revision == "0" or _get_role(tag.id.partition("~")[0]) in (
                "implements",
                "verifies",
            )
            yield tag._replace(is_certain=not may_cover_tag)


def _iter_short_tags(source: bytes, config: ShortTagConfig) -> Iterator[Tag]:
    for match in _SHORT_TAG.finditer(source):
        tag = _make_tag(match, _get_role(config.tag_type), config.tag_type)
        yield tag._replace(id=config.id_prefix + tag.id)


def _iter_mentions(source: bytes, start: int, end: int) -> Iterator[Tag]:
    """Yield the IDs in prose. They are never reported, and only a tag in a comment covers."""
    for reference in _REFERENCE.finditer(source, start, end):
        comment = _COMMENT_TAG_START.search(
            source, max(0, reference.start() - 80), reference.start()
        )
        tag = _make_tag(reference, "refers", decode(comment[1]) if comment else "")
        yield tag._replace(revision=tag.revision if comment else None, is_certain=False)


def _make_tag(reference: re.Match[bytes], role: TagRole, coverage_type: str = "") -> Tag:
    identifier, revision = decode(reference["id"]), _get_revision(reference)
    return Tag(
        identifier,
        reference.span("id"),
        role,
        revision,
        reference.span("revision"),
        coverage_type=coverage_type,
    )


def _get_revision(reference: re.Match[bytes]) -> str:
    return str(int(reference["revision"]))


def _get_role(artifact_type: str) -> TagRole:
    """Return the role of a tag with `artifact_type`. Projects can choose their own types."""
    if artifact_type == "impl":
        return "implements"
    if artifact_type.lower().endswith("test"):
        return "verifies"
    return "refers" if artifact_type in _DOCUMENT_TYPES else "traces"


def _find_disabled_ranges(source: bytes) -> RangeSet:
    return RangeSet(match.span() for match in _DISABLED_TEXT.finditer(source))
