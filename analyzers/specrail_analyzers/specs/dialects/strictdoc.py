"""StrictDoc: `.sdoc` documents, their Markdown form, and `@relation` markers in code."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote
lazy import ast
lazy import tomllib

from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.languages.file_types import is_markdown, is_test_file
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import Definition, DefinitionPriority
from specrail_analyzers.specs.dialects.notation import (
    Backlink,
    Item,
    Notation,
    ParsedSpec,
    Tag,
    TagRole,
)
from specrail_analyzers.text import ByteRange, RangeSet, decode, get_line_range
from specrail_analyzers.workspace.discovery import (
    compile_globs,
    get_parent_path,
    iter_ancestor_paths,
)

_LINE = compile_lazily(rb"^[^\n]*+", re.MULTILINE)
_SDOC_HEADER = compile_lazily(rb"\[\[?(/?[A-Z][A-Z0-9_]*+)\]\]?\s*+")
_SDOC_FIELD = compile_lazily(rb"([A-Z][\w-]*+):(?: ++|$)")
_SDOC_MULTILINE_END = compile_lazily(rb"^<<<", re.MULTILINE)
_MARKDOWN_START = compile_lazily(rb"(?:---\n.*?\n---[ \t]*+\n)?\s*+# ", re.DOTALL)
_MARKDOWN_HEADING = compile_lazily(rb" {0,3}(#++)(?:[ \t]++|$)")
_MARKDOWN_FIELD = compile_lazily(rb"\*\*([A-Za-z0-9][\w -]*+)\*\*:[ \t]*+")
_MARKDOWN_FENCE = compile_lazily(
    rb"^ {0,3}(?:(`{3,}+)[^`\n]*+$|(~{3,}+)).*?(?:^ {0,3}(?:\1`*+|\2~*+)[ \t]*+$|\Z)"
    rb"|^<!--.*?(?:-->|\Z)",
    re.MULTILINE | re.DOTALL,
)
_NOTE = compile_lazily(r" ?<!-- specrail:[^<>]*+>")
_RELATION_FIELD = compile_lazily(
    rb"^[ \t]*+(-[ \t]++)?(?:\*\*)?(\w++)(?:\*\*)?:([^\n]*+)", re.MULTILINE
)
_UID = rb"[\w\x80-\xff][\w\x80-\xff()/.: -]*+"
_LINK_OR_ANCHOR = compile_lazily(
    rb"(?:\[LINK: |^\[(ANCHOR): )(%b)(?:, ([^]\n]{1,200}+))?\]" % _UID, re.MULTILINE
)
# The markers in a block comment can span lines, each with a comment prefix.
_GAP = rb"(?:[ \t]*+\n[ \t]*+(?:[*#]++|//[/!]?)?)?[ \t]*+"
_MARKER_ID = compile_lazily(rb"[A-Za-z][\w/.-]++(?<!\.)(?!=)")
_MARKER = compile_lazily(
    rb"@relation[({]%(gap)b(?P<ids>%(id)b(?:,%(gap)b%(id)b)*+)(?:,%(gap)bscope=(?P<scope>\w++))?"
    rb"(?:,%(gap)brole=(?P<role>\w++))?%(gap)b[)}]" % {b"gap": _GAP, b"id": _MARKER_ID.pattern}
)
_COMMENT_PREFIX_ENDINGS = tuple(bytes([byte]) for byte in b"#/*;%!-\"')}")
_MACHINE_ID = compile_lazily(r"[0-9a-f]{32}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MACHINE_ID_BINDING = compile_lazily(rb"spec: (%b)(?![\w-])" % _MACHINE_ID.pattern.encode())
# A grammar can also declare node types such as HAZARD and TEST_CASE, which are not deliverable.
_REQUIREMENT_TYPE = compile_lazily(
    r"REQUIREMENT|REQS?(?:_|$)|(?:^|_)(?:HLR|LLR|SRS|FEATURE|STORY)$|^SPEC(?:IFICATION)?$"
)
_RETIRED_STATUSES = frozenset(("deleted", "deprecated", "obsolete", "rejected", "retired"))
_STATEMENT_FIELDS = ("STATEMENT", "DESCRIPTION", "CONTENT")


@dataclass
class _Node:
    type: str
    end: int
    # The range of the first value of each field, by the field's name in upper case.
    fields: dict[str, ByteRange] = field(default_factory=dict)
    note_offset: int | None = None


class _Relation(NamedTuple):
    type: str
    # The range of the UID, or of a File relation's path.
    target: ByteRange
    # The unqualified name of a File relation's function or class, if it has one.
    symbol: str
    has_line_range: bool


class _ParsedNodes(NamedTuple):
    nodes: list[_Node]
    # The ranges in which `[LINK: ...]` and `[ANCHOR: ...]` are markup.
    text_ranges: list[ByteRange]
    errors: list[tuple[int, str]]


class _ProjectConfig:
    """The path settings in one `strictdoc.toml` or `strictdoc_config.py`."""

    def __init__(self, path: str, source: bytes) -> None:
        self._directory = get_parent_path(path)
        settings = _read_settings(path, source)
        source_root = settings.get("source_root_path", "")
        # None if the config computes it.
        self.source_root = (
            posixpath.join(self._directory, source_root) if isinstance(source_root, str) else None
        )
        self._matchers = {
            name: compile_globs([_convert_mask(str(mask), name) for mask in masks])
            for name, masks in settings.items()
            if name.endswith("_paths") and isinstance(masks, list) and masks
        }

    def includes(self, kind: str, path: str) -> bool:
        """Return whether `path` passes the filters of `kind`, which is "doc" or "source"."""
        is_included = self._matchers.get(f"include_{kind}_paths")
        is_excluded = self._matchers.get(f"exclude_{kind}_paths")
        if is_excluded and is_excluded(path.removeprefix(f"{self._directory}/")):
            return False
        return is_included is None or is_included(path)


class StrictDoc(Notation):
    name = "strictdoc"
    backlink_pattern = re.compile(rb": `?File\b")
    id_pattern = re.compile(r"[A-Za-z][A-Za-z0-9_/.-]+")
    completion_pattern = re.compile(
        r"(?:@relation[({] *(?:[\w/.-]+, *)*|\[LINK: |^  VALUE: |\*\*ID\*\*: `?"
        r"|\bspec: (?=[0-9a-f]))([\w/.-]*)\Z"
    )

    def __init__(self, config_files: Mapping[str, bytes]) -> None:
        super().__init__(config_files)
        self._configs = {
            get_parent_path(path): _ProjectConfig(path, source)
            for path, source in sorted(config_files.items())
        }

    def claims(self, path: str, source: bytes) -> bool:
        is_document = path.endswith(".sdoc") or (
            is_markdown(path)
            and not path.endswith(".gra.md")
            and (b"\n**UID**: " in source or b"\n**MID**: " in source)
            and _MARKDOWN_START.match(source) is not None
        )
        return is_document and self._find_config(path).includes("doc", path)

    def read_spec(self, path: str, source: bytes) -> ParsedSpec | None:
        nodes, text_ranges, errors = (_parse_markdown if is_markdown(path) else _parse_sdoc)(source)
        source_root = self._find_config(path).source_root
        items, tags, file_references, backlinks = [], [], [], []
        for node in nodes:
            relations = list(_iter_relations(source, node))
            node_tags = [
                _make_tag(source, r.target, "parent" if r.type == "Parent" else "child")
                for r in relations
                if r.type != "File"
            ]
            if item := _make_item(source, node, node_tags):
                items.append(item)
            else:
                tags += node_tags
            for relation in relations:
                if relation.type != "File" or source_root is None:
                    continue
                target = _get_text(source, relation.target).replace("\\", "/")
                target = posixpath.join(source_root, target)
                file_references.append((relation.target, quote(target)))
                # A range of lines must not bind all the tests of its file.
                is_partial = relation.has_line_range and is_test_file(target)
                if item and not (item.is_retired or is_partial):
                    backlinks.append(Backlink(self.name, item.id, target, relation.symbol))
        for text_range in text_ranges:
            for match in _LINK_OR_ANCHOR.finditer(source, *text_range):
                tag = _make_tag(source, match.span(2), "refers")
                if match[1]:
                    title, priority = decode(match[3] or match[2]), DefinitionPriority.MENTIONED
                    items.append(
                        Item(tag.id, tag.id_range, match.end(), title, "", priority=priority)
                    )
                elif not (is_markdown(path) and source.endswith(b"`", 0, match.start())):
                    tags.append(tag)
        if is_markdown(path) and not items:
            return None
        title = _get_field(source, nodes[0], "TITLE") if nodes else ""
        return ParsedSpec(
            title,
            items,
            tags=tags,
            file_references=file_references,
            backlinks=backlinks,
            errors=errors,
        )

    def iter_tags(self, path: str, source: bytes) -> Iterator[Tag]:
        for binding in _MACHINE_ID_BINDING.finditer(source):
            yield _make_tag(source, binding.span(1), "traces")
        for marker in _MARKER.finditer(source):
            # StrictDoc ignores a marker that follows other text of its comment line.
            prefix = source[max(0, marker.start() - 200) : marker.start()].rpartition(b"\n")[2]
            if prefix.strip() and not prefix.rstrip().endswith(_COMMENT_PREFIX_ENDINGS):
                continue
            is_scanned = self._find_config(path).includes("source", path)
            role: TagRole = "traces"
            if marker["scope"] == b"range_end":
                role = "refers"
            elif (marker["role"] or b"").lower().startswith(b"impl"):
                role = "implements"
            for match in _MARKER_ID.finditer(source, *marker.span("ids")):
                if match[0] != b"skip":
                    tag = _make_tag(source, match.span(), role)
                    yield tag._replace(
                        is_certain=tag.is_certain and is_scanned,
                        has_file_scope=marker["scope"] == b"file",
                    )

    def format_binding(self, definition: Definition, path: str) -> str:
        return self.format_citation(definition)

    def format_citation(self, definition: Definition) -> str:
        if _MACHINE_ID.fullmatch(definition.id):
            # StrictDoc rejects a marker that names no UID.
            return f"spec: {definition.id}"
        # StrictDoc accepts this scope in every language, and in any comment.
        return f"@relation({definition.id}, scope=line)"

    def validate_rename(self, old_id: str, new_id: str) -> None:
        if _MACHINE_ID.fullmatch(old_id):
            raise SpecrailError(f"{old_id} is a MID, which must not change. Add a UID to the node.")

    def format_note(self, path: str, note: str) -> str | None:
        return super().format_note(path, note) or f"\nCOMMENT: specrail: {note}"

    def _find_config(self, path: str) -> _ProjectConfig:
        """Return the outermost config above `path`. StrictDoc does not read nested ones."""
        for directory in reversed(list(iter_ancestor_paths(path))):
            if directory in self._configs:
                return self._configs[directory]
        return _DEFAULT_CONFIG


def _read_settings(path: str, source: bytes) -> dict[str, object]:
    """Return a config's settings. A Python config is never executed, so only literals are read."""
    try:
        if path.endswith(".toml"):
            project = tomllib.loads(decode(source)).get("project")
            return project if isinstance(project, dict) else {}
        tree = ast.parse(source)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return {}
    settings: dict[str, object] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg:
            try:
                settings[node.arg] = ast.literal_eval(node.value)
            except ValueError, TypeError:
                settings[node.arg] = None
    return settings


_DEFAULT_CONFIG = _ProjectConfig("strictdoc.toml", b"")


def _convert_mask(mask: str, setting_name: str) -> str:
    """Convert a StrictDoc path mask, in which `**.py` is recursive, to .gitignore syntax."""
    glob = re.sub(r"\*\*(?=[^/])", "**/*", mask.replace("\\", "/"))
    # Masks are relative to an input directory that only the command line names, so an include
    # mask is matched at any depth.
    is_anchored = glob.startswith("/") and setting_name.startswith("exclude")
    return glob if is_anchored else f"**/{glob.lstrip('/')}"


def _parse_sdoc(source: bytes) -> _ParsedNodes:
    parsed = nodes, text_ranges, errors = _ParsedNodes([], [], [])
    resume_offset, field_name, has_grammar = 0, "", False
    for line in _LINE.finditer(source):
        start, end = line.span()
        if start < resume_offset or not line[0].strip():
            continue
        if header := _SDOC_HEADER.fullmatch(line[0]):
            nodes.append(_Node(header[1].decode(), end))
            field_name, has_grammar = "", has_grammar or header[1] == b"GRAMMAR"
        elif nodes and (match := _SDOC_FIELD.match(source, start, end)):
            field_name, value = match[1].decode().upper(), (match.end(), end)
            if source[match.end() : end].rstrip() == b">>>":
                if not (closing := _SDOC_MULTILINE_END.search(source, end)):
                    errors.append((match.end(), f"The {field_name} field has no closing `<<<`."))
                    break
                value, end = (end, closing.start()), closing.end()
                resume_offset = end
                text_ranges.append(value)
            elif source.startswith(b"[LINK: ", match.end()):
                text_ranges.append(value)
            nodes[-1].fields.setdefault(field_name, value)
            nodes[-1].end = end
            # COMMENT is the last field of the default grammar, and a custom one may not have it.
            if field_name != "RELATIONS" and not has_grammar:
                nodes[-1].note_offset = end
        elif field_name and line[0].startswith((b"- ", b"  ")):
            if field_name == "RELATIONS":
                nodes[-1].fields[field_name] = nodes[-1].fields[field_name][0], end
            nodes[-1].end = end
        elif not errors:
            errors.append((start, "Expected a `[NODE]` header or a `FIELD: value` line."))
    return parsed


def _parse_markdown(source: bytes) -> _ParsedNodes:
    fences = [fence.span() for fence in _MARKDOWN_FENCE.finditer(source)]
    fenced_ranges = RangeSet(fences)
    nodes: list[_Node] = []
    # `open_field` is the field that a line of prose continues.
    open_field, follows_blank_line, is_in_metadata, has_body = "", False, False, False
    first_heading = _MARKDOWN_START.match(source)
    for line in _LINE.finditer(source, first_heading.end() - 2 if first_heading else 0):
        start, end = line.span()
        if not line[0].strip():
            follows_blank_line = True
            if is_in_metadata and open_field not in _STATEMENT_FIELDS:
                open_field = ""
            is_in_metadata = False
            continue
        is_fenced = fenced_ranges.find_enclosing(start) is not None
        if not is_fenced and (heading := _MARKDOWN_HEADING.match(source, start, end)):
            nodes.append(_Node("" if nodes else "DOCUMENT", end, {"TITLE": (heading.end(), end)}))
            open_field, is_in_metadata, has_body = "", False, False
            continue
        if not nodes:
            continue
        node = nodes[-1]
        if not is_fenced and (match := _MARKDOWN_FIELD.match(source, start, end)):
            open_field = match[1].decode().upper()
            value = _trim_value(source, match.end(), end)
            if open_field == "TYPE" and has_body and follows_blank_line and node.type:
                # A section can hold several nodes that have no headings.
                nodes.append(node := _Node("", end))
                has_body = False
            is_in_metadata = is_in_metadata or not has_body
            if open_field == "TYPE" and not node.type:
                node.type = _get_text(source, value)
            if open_field in node.fields:
                open_field = ""
            else:
                is_statement = open_field in _STATEMENT_FIELDS
                node.fields[open_field] = (match.end(), end) if is_statement else value
        elif open_field not in ("", "UID", "MID"):
            node.fields[open_field] = node.fields[open_field][0], end
        elif "STATEMENT" not in node.fields:
            open_field = "STATEMENT"
            node.fields[open_field] = start, end
        node.end, follows_blank_line, has_body = end, False, True
    for node in nodes:
        statement = node.fields.get("STATEMENT")
        node.type = node.type or ("REQUIREMENT" if statement else "SECTION")
        if statement and not fenced_ranges.find_enclosing(get_line_range(source, statement[1])[0]):
            node.note_offset = statement[1]
    boundaries = [0, *(offset for fence in fences for offset in fence), len(source)]
    return _ParsedNodes(nodes, list(zip(boundaries[::2], boundaries[1::2], strict=True)), [])


def _iter_relations(source: bytes, node: _Node) -> Iterator[_Relation]:
    relations: list[dict[bytes, ByteRange]] = []
    for match in _RELATION_FIELD.finditer(source, *node.fields.get("RELATIONS", (0, 0))):
        if match[1] or not relations:
            relations.append({})
        relations[-1][match[2].upper()] = _trim_value(source, *match.span(3))
    for relation in relations:
        kind = _get_text(source, relation.get(b"TYPE", (0, 0)))
        target = relation.get(b"VALUE") or relation.get(b"PATH" if kind == "File" else b"ID")
        if kind in ("Parent", "Child", "File") and target and target[0] < target[1]:
            symbol = relation.get(b"ID") or relation.get(b"FUNCTION") or relation.get(b"CLASS")
            names = re.findall(r"\w+", _get_text(source, symbol or (0, 0)).partition("(")[0])
            has_line_range = any(key.startswith(b"LINE") for key in relation)
            yield _Relation(kind, target, names[-1] if names else "", has_line_range)


def _make_item(source: bytes, node: _Node, tags: list[Tag]) -> Item | None:
    is_deliverable = _REQUIREMENT_TYPE.search(node.type)
    # With `ENABLE_MID`, every section and paragraph has a MID, and nothing cites those.
    id_field = "MID" if is_deliverable and "UID" not in node.fields else "UID"
    id_range = _trim_value(source, *node.fields.get(id_field, (0, 0)))
    if not re.fullmatch(_UID, source[slice(*id_range)]):
        return None
    statements = (_get_field(source, node, name) for name in _STATEMENT_FIELDS)
    return Item(
        _get_text(source, id_range),
        id_range,
        node.end,
        _get_field(source, node, "TITLE"),
        _NOTE.sub("", next(filter(None, statements), "")),
        tags,
        priority=DefinitionPriority.DEFINED if is_deliverable else DefinitionPriority.MENTIONED,
        is_retired=_get_field(source, node, "STATUS").lower() in _RETIRED_STATUSES,
        note_offset=node.note_offset if (node.note_offset or 0) >= id_range[1] else None,
        verification=_get_field(source, node, "VERIFICATION"),
    )


def _make_tag(source: bytes, id_range: ByteRange, role: TagRole) -> Tag:
    identifier = _get_text(source, id_range)
    # A relation can name a node's MID, which is indexed only if the node has no UID.
    return Tag(identifier, id_range, role, is_certain=not _MACHINE_ID.fullmatch(identifier))


def _trim_value(source: bytes, start: int, end: int) -> ByteRange:
    """Return the range without padding, backticks and a trailing line continuation."""
    value = source[start:end].lstrip(b" \t`")
    start = end - len(value)
    return start, start + len(value.rstrip(b" \t`\\"))


def _get_field(source: bytes, node: _Node, name: str) -> str:
    return _get_text(source, node.fields.get(name, (0, 0)))


def _get_text(source: bytes, byte_range: ByteRange) -> str:
    return decode(source[slice(*byte_range)]).strip()
