"""tracey: rules such as `r[cart.sum+2]` in specs, and tags such as `r[impl cart.sum+2]` in code."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from specrail_analyzers.languages.file_types import is_markdown, is_prose
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import Definition
from specrail_analyzers.specs.dialects.notation import Item, Notation, ParsedSpec, Tag, TagRole
from specrail_analyzers.specs.dialects.source_lines import SourceLine, split_lines
from specrail_analyzers.specs.path_classifier import get_path_classifier
from specrail_analyzers.text import ByteRange, RangeSet, decode, get_line_range
from specrail_analyzers.workspace.discovery import compile_globs

_CONFIG_PATH = ".config/tracey/config.styx"
_FIRST_VERSION = "1"
_ROLES: dict[bytes | None, TagRole] = {
    None: "implements",
    b"impl": "implements",
    b"verify": "verifies",
    b"depends": "depends",
    b"related": "refers",
}

_ID = rb"(?P<id>[\w-]++(?:\.[\w-]++)*+)(?P<suffix>(?:\+(?P<version>[1-9]\d{0,8}+))?)"
_MARKER = compile_lazily(
    rb"^(?P<quote>> ?)?(?P<prefix>[a-z0-9]++)\[%b(?P<attributes>(?: ++\w++=[^\s\]]++)*+)\]"
    rb"(?![(\[:])" % _ID,
    re.MULTILINE,
)
# The prefix is matched separately, because a pattern that starts with a literal is much faster.
_TAG = compile_lazily(rb"\[(?<=[a-z0-9]\[)(?:(?P<verb>impl|verify|depends|related) )?%b\]" % _ID)
_PREFIX = compile_lazily(rb"(?<!\w)[a-z0-9]++\Z")
_MAX_PREFIX_LENGTH = 40
_IGNORED_TEXT = compile_lazily(
    rb"@tracey:ignore-(?:next-line[^\n]*+\n?[^\n]*+|start.*?(?:@tracey:ignore-end[^\n]*+|\Z))",
    re.DOTALL,
)
# A fenced code block in a comment. Each of its lines has a comment prefix.
_COMMENT_FENCE = compile_lazily(
    rb"^[ \t]*+[/!*#]++ *+```[^`\n]*+\n(?:[ \t]*+[/*#][^\n]*+\n)*?[ \t]*+[/!*#]++ *+```",
    re.MULTILINE,
)
_HEADING = compile_lazily(rb"(?:#{1,6}|={1,6}) ++(.*)")
_QUOTE_MARK = compile_lazily(r"^> ?", re.MULTILINE)
_HTML_COMMENT = compile_lazily(r"<!--.*?-->", re.DOTALL)
_STYX_TOKEN = compile_lazily(r'//[^\n]*+|"(?:\\.|[^"\\])*+"|[(){}]|[^\s(){},]++')
_MAX_STYX_DEPTH = 20

type _StyxValue = str | list[_StyxValue]


class _SpecConfig(NamedTuple):
    name: str
    # The directory that the globs are relative to, with a trailing slash, or "".
    root: str
    is_spec: Callable[[str], bool]
    # The (include, exclude) matchers of each implementation.
    implementations: list[tuple[Callable[[str], bool], Callable[[str], bool]]]

    def includes_spec(self, path: str) -> bool:
        return path.startswith(self.root) and self.is_spec(path.removeprefix(self.root))

    def includes_code(self, path: str) -> bool:
        relative_path = path.removeprefix(self.root)
        return path.startswith(self.root) and any(
            is_included(relative_path) and not is_excluded(relative_path)
            for is_included, is_excluded in self.implementations
        )


class Tracey(Notation):
    name = "tracey"
    id_pattern = re.compile(r"[\w-]+(?:\.[\w-]+)*", re.ASCII)
    completion_pattern = re.compile(
        r"(?<!\w)(?P<namespace>[a-z0-9]+)\[(?:impl|verify|depends|related) ([\w.-]*)\Z"
    )

    def __init__(self, config_files: Mapping[str, bytes]) -> None:
        super().__init__(config_files)
        self._specs = [
            spec for path, source in config_files.items() for spec in _read_config(path, source)
        ]

    def claims(self, path: str, source: bytes) -> bool:
        if not (is_markdown(path) or path.endswith(".adoc")):
            return False
        if self._specs:
            return any(spec.includes_spec(path) for spec in self._specs)
        # Without tracey's config, only the usual locations and a dotted ID identify a spec.
        return get_path_classifier(()).is_spec(path) and any(
            b"." in marker["id"] for marker in _MARKER.finditer(source)
        )

    def read_spec(self, path: str, source: bytes) -> ParsedSpec | None:
        lines = split_lines(path, source)
        items = list(_iter_rules(source, lines))
        if not items:
            return None
        headings = (_HEADING.match(line.text) for line in lines if not line.is_code)
        title = next((decode(heading[1]) for heading in headings if heading), "")
        id_ranges = {item.id_range for item in items}
        tags = [
            tag
            for line in lines
            if not line.is_code
            for tag in _iter_mentions(source, line.start, line.end)
            if tag.id_range not in id_ranges
        ]
        # An ID is unique only within one of the config's specs.
        names = [spec.name for spec in self._specs if spec.includes_spec(path)]
        scope = names[0] if len(self._specs) > 1 else None
        return ParsedSpec(title, items, tags=tags, scope=scope)

    def iter_tags(self, path: str, source: bytes) -> Iterator[Tag]:
        if is_prose(path):
            yield from _iter_mentions(source, 0, len(source))
            return
        is_checked = not self._specs or any(spec.includes_code(path) for spec in self._specs)
        ignored_ranges = RangeSet(_iter_ignored_ranges(source))
        for tag in _iter_tags(source, 0, len(source)):
            offset = tag.id_range[0]
            is_in_code_span = source.count(b"`", get_line_range(source, offset)[0], offset) % 2
            if not is_in_code_span and not ignored_ranges.find_enclosing(offset):
                yield tag._replace(is_certain=tag.is_certain and is_checked)

    def format_binding(self, definition: Definition, path: str) -> str:
        return f"{definition.namespace}[verify {self.format_completion(definition)}]"

    def format_citation(self, definition: Definition) -> str:
        return f"{definition.namespace}[impl {self.format_completion(definition)}]"

    def format_revision(self, revision: str) -> str:
        return "" if revision == _FIRST_VERSION else f"+{revision}"


def _iter_rules(source: bytes, lines: list[SourceLine]) -> Iterator[Item]:
    """Yield a rule for each marker at the start of a paragraph or a block quote."""
    for index, line in enumerate(lines):
        marker = None if line.is_code else _MARKER.match(source, line.start, line.end)
        if marker is None or not (index == 0 or _ends_block(lines[index - 1], marker)):
            continue
        end = _find_rule_end(lines, index, is_quoted=bool(marker["quote"]))
        text = decode(source[marker.end() : end])
        text = _HTML_COMMENT.sub("", _QUOTE_MARK.sub("", text) if marker["quote"] else text)
        yield Item(
            decode(marker["id"]),
            marker.span("id"),
            end,
            title="",
            text=text,
            revision=decode(marker["version"] or b"") or _FIRST_VERSION,
            namespace=decode(marker["prefix"]),
            is_retired=b"status=removed" in marker["attributes"].split(),
            note_offset=line.end,
        )


def _ends_block(line: SourceLine, next_marker: re.Match[bytes]) -> bool:
    """Return whether a new paragraph or block quote starts at `next_marker`, after `line`."""
    if next_marker["quote"]:
        return not line.text.startswith(b">")
    return line.is_code or not line.text.strip(b" \t-=+") or bool(_HEADING.match(line.text))


def _find_rule_end(lines: list[SourceLine], first_index: int, *, is_quoted: bool) -> int:
    last_line = lines[first_index]
    introduces_block = False
    for index in range(first_index + 1, len(lines)):
        line = lines[index]
        if not line.text.strip() and not line.is_code:
            # The list or the code block after a colon is needed to understand the rule.
            introduces_block = not is_quoted and last_line.text.rstrip().endswith(b":")
            if not introduces_block:
                break
        elif not line.is_code and (
            _HEADING.match(line.text) or (introduces_block and _MARKER.match(line.text))
        ):
            break
        else:
            last_line = line
    return last_line.end


def _iter_tags(source: bytes, start: int, end: int) -> Iterator[Tag]:
    for match in _TAG.finditer(source, start, end):
        prefix_start = max(start, match.start() - _MAX_PREFIX_LENGTH)
        prefix = _PREFIX.search(source, prefix_start, match.start())
        # Without a verb or a dot, it is probably a subscript such as `r[i]`.
        is_certain = bool(match["verb"]) or b"." in match["id"]
        if prefix and (is_certain or prefix[0] == b"r"):
            yield Tag(
                decode(match["id"]),
                match.span("id"),
                _ROLES[match["verb"]],
                decode(match["version"] or b"") or _FIRST_VERSION,
                match.span("suffix"),
                decode(prefix[0]),
                is_certain,
            )


def _iter_mentions(source: bytes, start: int, end: int) -> Iterator[Tag]:
    """Yield the tags in prose. tracey does not read them, so they are never reported."""
    for tag in _iter_tags(source, start, end):
        yield tag._replace(role="refers", revision=None, is_certain=False)


def _iter_ignored_ranges(source: bytes) -> Iterator[ByteRange]:
    for match in _IGNORED_TEXT.finditer(source):
        yield get_line_range(source, match.start())[0], match.end()
    if b"```" in source:
        yield from (fence.span() for fence in _COMMENT_FENCE.finditer(source))


def _read_config(path: str, source: bytes) -> Iterator[_SpecConfig]:
    tokens = (token for token in _STYX_TOKEN.findall(decode(source)) if not token.startswith("//"))
    for spec in _get_list(_parse_styx(tokens), "specs"):
        implementations = [
            (
                _compile_field_globs(implementation, "include", "test_include")
                if _get_list(implementation, "include")
                else lambda _: True,
                _compile_field_globs(implementation, "exclude"),
            )
            for implementation in _get_list(spec, "impls")
        ]
        name = "".join(value for value in _get_list(spec, "name") if isinstance(value, str))
        root = path.removesuffix(_CONFIG_PATH)
        yield _SpecConfig(name, root, _compile_field_globs(spec, "include"), implementations)


def _parse_styx(tokens: Iterator[str], depth: int = 0) -> list[_StyxValue]:
    """Parse up to the closing bracket. An object is a list of alternating keys and values."""
    values: list[_StyxValue] = []
    for token in tokens:
        if token in ")}" or depth > _MAX_STYX_DEPTH:
            break
        values.append(_parse_styx(tokens, depth + 1) if token in "({" else token.strip('"'))
    return values


def _get_list(styx_object: _StyxValue, key: str) -> list[_StyxValue]:
    """Return the value of `key`, with a scalar as a list of one element."""
    if isinstance(styx_object, str) or key not in styx_object[:-1]:
        return []
    value = styx_object[styx_object.index(key) + 1]
    return [value] if isinstance(value, str) else value


def _compile_field_globs(styx_object: _StyxValue, *keys: str) -> Callable[[str], bool]:
    values = (value for key in keys for value in _get_list(styx_object, key))
    return compile_globs(tuple(v.removeprefix("./") for v in values if isinstance(v, str)))
