"""The format of sphinx-needs: directives in reStructuredText and MyST, and tags in code."""

import hashlib
import posixpath
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import override

from specrail_analyzers.languages.file_types import is_markdown, is_prose, is_test_file
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import Definition, DefinitionPriority
from specrail_analyzers.specs.dialects.notation import (
    Item,
    Notation,
    ParsedSpec,
    Tag,
    TagRole,
    compute_checksums,
)
from specrail_analyzers.specs.dialects.sphinx_config import (
    NeedsConfig,
    OneLineStyle,
    make_config,
    read_configs,
)
from specrail_analyzers.specs.dialects.sphinx_markup import (
    Directive,
    SphinxMarkup,
    get_option,
    get_text,
)
from specrail_analyzers.specs.dialects.sphinx_sources import (
    NeedSources,
    is_at_comment_start,
    iter_one_line_needs,
    iter_source_directives,
)
from specrail_analyzers.text import ByteRange, decode

_DEFAULT_CONFIG = make_config({}, None, is_complete=False, generates_needs=True)

_ID = rb"[\w\x80-\xff][\w\x80-\xff-]*+"
_ANY_DIRECTIVE = compile_lazily(rb"\.\.[ \t]+[\w-]+ ?::|[`~:]{3}[ \t]*\{")
_ID_VALUE = compile_lazily(rb"""\s*+["']?(%b(?:\.%b)*+)["']?\s*+""" % (_ID, _ID))
_EXTENDED_ID = compile_lazily(rb"\s*+<?(%b)>?\s*+" % _ID)
# A dynamic function, a variant, or an ID with an optional part and condition.
_LINK = compile_lazily(
    rb"\[\[.*?\]\]|<<.*?>>|<\{.*?\}>|\{\{.*?\}\}|\{%%.*?%%\}"
    rb"|(%b)(?:\.[\w-]++)?(?:\[[^\n]*?\]++)?" % _ID
)
_LINK_LIST = compile_lazily(rb"\s*+%b(?:\.[\w-]++)?(?:\[[^]\n]*+\]++)?\s*+(?:[,;|]|\Z)" % _ID)
_ROLE_TARGET = rb"`(?:[^`<]*+<)?(%b)(?:\.[\w-]++)?>?`" % _ID
_ROLE_NAME = rb"need(?:_incoming|_outgoing)?"
# The second alternative consumes inline literals, in which a role is only text.
_RST_ROLE = compile_lazily(rb":%b:%b|``(?s:.+?)``" % (_ROLE_NAME, _ROLE_TARGET))
_MYST_ROLE = compile_lazily(
    rb"(?:\{%b\}|:%b:)%b|(`++)(?s:.+?)\2|<!--.*?-->" % (_ROLE_NAME, _ROLE_NAME, _ROLE_TARGET)
)
_JSON_OBJECT_KEY = compile_lazily(rb'"([^"\n]*+)"\s*+:\s*+\{')
_HEADING = compile_lazily(rb"^(?:# +(.+)|(\w.*)\n(?:={3,}|-{3,}|#{3,}|\*{3,})$)", re.MULTILINE)
_NOTES = compile_lazily(rb"(?:\s*\n(?:\.\.|<!--) specrail: .*)*")

# The test properties of Eclipse S-CORE, in pytest and in GoogleTest.
_VERIFIES = compile_lazily(
    rb"""^[ \t]*+(?:(?:@add_test_properties\(.*?)?(?:fully|partially)_verifies ?= ?\[([^]]*+)\]"""
    rb"""|(?:::testing::Test::)?RecordProperty\(\s*+"(?:Fully|Partially)?Verifies",([^)]*+)\))""",
    re.MULTILINE,
)
_STRING_CONTENT = compile_lazily(rb"""["']([^"'\n]*+)["']""")

# The options that never hold links.
_CORE_OPTIONS = frozenset(
    {
        *("id", "status", "tags", "style", "layout", "collapse", "hide", "delete", "constraints"),
        *("template", "pre_template", "post_template", "jinja_content", "title_from_content"),
    }
)
# The link options that make a need a child of their targets.
_PARENT_OPTIONS = frozenset(
    {"parent_needs", "satisfies", "fulfils", "fulfills", "refines", "derives_from", "derived_from"}
)
# Matches the name and title of a type that describes something other than required behavior.
_NON_DELIVERABLE_TYPE = compile_lazily(
    r"(?!.*req(?!uest))(?:.*(?<![a-z])(?:test|impl|person|team|role|release|milestone|hazard|risk"
    r"|fault|threat|decision|dec_rec|adr|doc|work(?:flow|product)|component|comp\b|interface|layer"
    r"|seq_msg|term)|.*(?:arch|_arc_|malfunction|use.?case|_saf_))"
)
# The part of an ID that related IDs share: `feat_req__cart__`, `tool_req__`, `SW_REQ_` or `REQ`.
_ID_PREFIX = compile_lazily(r".+?__(?:.+?__)?|.*\D(?<=[_-])(?=\d+\Z)|[^\W\d_]*")
# A tool usually generates the needs with these prefixes, from code or from test results.
_GENERATED_PREFIXES = ("IMPL", "TEST", "I_", "T_", "TR_", "TF_", "TS_", "TC_")


class SphinxNeeds(Notation):
    name = "sphinx-needs"
    id_pattern = re.compile(r"\w[\w-]*")
    completion_pattern = re.compile(
        r"(?:(?:req-Id|@need-ids):[\w\s,-]*?|[:{]need[:}]`(?:[^`<]*<)?|@.*,\s*\[[\w\s,-]*?"
        rf"|^\s*:\+?(?!(?:{'|'.join(sorted(_CORE_OPTIONS))}):)\w+:\s[\w\s,;-]*?)([\w-]*)\Z"
    )

    def __init__(self, config_files: Mapping[str, bytes]) -> None:
        super().__init__(config_files)
        self._configs = read_configs(
            {path: source for path, source in config_files.items() if not _is_test_data(path)}
        )
        configs = self._configs.values()
        self._sources = NeedSources(config_files)
        for root, config in self._configs.items():
            self._sources.add_config(root, config)
        # The config files that are documents have a directive that creates needs from other data.
        self._source_directives = [
            directive
            for path, source in config_files.items()
            if self._is_document(path)
            for directive in iter_source_directives(path, source)
        ]
        for directive in self._source_directives:
            root = self._find_root(directive.path) or ""
            self._sources.add_directive(directive, root, self._get_config(directive.path))
        self._external_prefixes = tuple(prefix for _, prefix in self._sources.unread_sources)
        self.paths_with_unread_sources = [
            p for p, prefix in self._sources.unread_sources if not prefix
        ]
        self._has_generated_needs = not configs or any(c.generates_needs for c in configs)
        styles = [project.style for config in configs for project in config.code_projects.values()]
        self._one_line_styles = dict.fromkeys(styles or [OneLineStyle()])
        markers = [marker for config in configs for marker in config.reference_markers]
        self._marker = next(iter(markers), "@need-ids:") if styles else "req-Id:"
        marker_pattern = "|".join(map(re.escape, ["req-Id:", "@need-ids:", *markers]))
        self._marker_pattern = re.compile(
            rb"(?:%b)[ \t]*+(%b(?:[ \t]*+,[ \t]*+%b)*+)"
            % (marker_pattern.encode(errors="replace"), _ID, _ID)
        )

    @override
    def get_config_key(self) -> object:
        # An edit to the other text of a document must not rescan the project.
        files = {path: source for path, source in self.config_files.items() if not is_prose(path)}
        return compute_checksums(files), repr(self._source_directives)

    @override
    def claims(self, path: str, source: bytes) -> bool:
        if is_prose(path):
            return self._is_document(path) and bool(_ANY_DIRECTIVE.search(source))
        return any(self._iter_embedded_items(path, source))

    @override
    def read_spec(self, path: str, source: bytes) -> ParsedSpec | None:
        if not is_prose(path):
            return ParsedSpec("", list(self._iter_embedded_items(path, source)), is_embedded=True)
        items, tags = self._read_document(path, source)
        if not items:
            return None
        heading = _HEADING.search(source)
        title = decode(heading[1] or heading[2]).strip() if heading else ""
        # The file's stem is often `index` or `requirements`, so the name includes its directory.
        name = posixpath.splitext(path)[0].removeprefix(f"{self._find_root(path) or 'docs'}/")
        return ParsedSpec(title, items, name.removesuffix("/index").replace("/", "-"), tags)

    @override
    def iter_tags(self, path: str, source: bytes) -> Iterator[Tag]:
        if not is_prose(path):
            yield from {tag.id_range: tag for tag in self._iter_code_tags(path, source)}.values()
        elif b"need" in source and self._is_document(path):
            yield from self._read_document(path, source)[1]

    @override
    def format_binding(self, definition: Definition, path: str) -> str:
        return self.format_citation(definition)

    @override
    def format_citation(self, definition: Definition) -> str:
        return f"{self._marker} {definition.id}"

    @override
    def format_note(self, path: str, note: str) -> str:
        return f"\n<!-- specrail: {note} -->" if is_markdown(path) else f"\n\n.. specrail: {note}"

    def _find_root(self, path: str) -> str | None:
        """Return the nearest directory above `path` that has a config."""
        roots = (root for root in self._configs if not root or path.startswith(f"{root}/"))
        return max(roots, key=len, default=None)

    def _get_config(self, path: str) -> NeedsConfig:
        root = self._find_root(path)
        if root is None:
            return next(iter(self._configs.values()), _DEFAULT_CONFIG)
        return self._configs[root]

    def _is_document(self, path: str) -> bool:
        if not (path.endswith(".rst") or is_markdown(path)):
            return False
        if (root := self._find_root(path)) is None:
            return not _is_test_data(path)
        relative_path = path.removeprefix(f"{root}/")
        return not any(
            fnmatchcase(relative_path, pattern) or fnmatchcase(relative_path, f"{pattern}/*")
            for pattern in self._configs[root].exclude_patterns
        )

    def _get_namespace(self, identifier: str) -> str:
        """Return the ID's prefix if only the prefixes that documents define can be checked."""
        prefix = _ID_PREFIX.match(identifier)
        return prefix[0] if prefix and self._has_generated_needs else ""

    def _make_tag(self, source: bytes, id_range: ByteRange, role: TagRole) -> Tag:
        identifier = decode(source[slice(*id_range)])
        is_external = identifier.startswith(self._external_prefixes) or (
            self._has_generated_needs and identifier.startswith(_GENERATED_PREFIXES)
        )
        namespace = self._get_namespace(identifier)
        return Tag(identifier, id_range, role, namespace=namespace, is_certain=not is_external)

    def _iter_links(self, source: bytes, value: ByteRange, role: TagRole) -> Iterator[Tag]:
        for link in _LINK.finditer(source, *value):
            if link[1]:
                yield self._make_tag(source, link.span(1), role)

    def _iter_option_links(
        self, source: bytes, directive: Directive, config: NeedsConfig
    ) -> Iterator[Tag]:
        for option, value in directive.options.items():
            name = option.lstrip("+-")
            links = self._iter_links(
                source, value, "parent" if name in _PARENT_OPTIONS else "refers"
            )
            if name in config.link_options:
                yield from links
            elif (
                not config.has_all_link_options
                and name not in _CORE_OPTIONS
                and _LINK_LIST.match(source, *value)
            ):
                # The option may not be a link type, unless its value has the form of S-CORE's IDs.
                yield from (t._replace(is_certain=t.is_certain and "__" in t.id) for t in links)

    def _read_document(self, path: str, source: bytes) -> tuple[list[Item], list[Tag]]:
        """Return the document's needs, and the citations that are not their links."""
        markup, config = SphinxMarkup(source, is_markdown(path)), self._get_config(path)
        needs, tags = [], []
        for directive in markup.directives:
            if directive.name == "needextend":
                if target := _EXTENDED_ID.fullmatch(source, *directive.argument):
                    tags.append(self._make_tag(source, target.span(1), "refers"))
                tags += self._iter_option_links(source, directive, config)
            elif identity := _identify_need(source, directive, config):
                needs.append((directive, *identity))
        role_pattern = _MYST_ROLE if is_markdown(path) else _RST_ROLE
        tags += (
            self._make_tag(source, role.span(1), "refers")
            for prose_range in markup.prose_ranges
            for role in role_pattern.finditer(source, *prose_range)
            if role[1]
        )
        items = []
        for index, (directive, identifier, id_range) in enumerate(needs):
            # A need's own text ends where its first nested need starts.
            next_start = needs[index + 1][0].start if index + 1 < len(needs) else len(source)
            content = (directive.content[0], min(directive.content[1], next_start))
            notes = _NOTES.match(source, directive.end) if directive.is_top_level else None
            items.append(
                Item(
                    identifier,
                    id_range,
                    directive.end,
                    " ".join(get_text(source, directive.argument).split()),
                    get_text(source, content),
                    list(self._iter_option_links(source, directive, config)),
                    namespace=self._get_namespace(identifier),
                    priority=_get_priority(directive.name, config),
                    note_offset=notes.end() if notes else None,
                )
            )
        return items, [tag._replace(requires_comment=False) for tag in tags]

    def _iter_embedded_items(self, path: str, source: bytes) -> Iterator[Item]:
        """Yield the needs in a source file or a `needs.json`. They are not deliverable."""
        if imported_needs := self._sources.imported_needs.get(path):
            offsets = {decode(key[1]): key.start(1) for key in _JSON_OBJECT_KEY.finditer(source)}
            for need in imported_needs.values():
                offset = offsets.get(need.key, 0)
                item = Item(need.id, (offset, offset), offset, need.title, need.content)
                yield self._make_citable(item)
        for style in self._sources.find_styles(path):
            for id_field, title_field, _, end in iter_one_line_needs(source, style):
                if id_field and (match := _ID_VALUE.fullmatch(source, *id_field)):
                    title = re.sub(r"\\(\W)", r"\1", get_text(source, title_field or (0, 0)))
                    item = Item(decode(match[1]), match.span(1), end, title, "")
                    yield self._make_citable(item)
        if b":id:" in source and self._sources.is_documented(path):
            for item in self._read_document(path, _remove_docstring_quotes(source))[0]:
                if item.id_range[0] < item.id_range[1]:
                    yield self._make_citable(item._replace(note_offset=None))

    def _make_citable(self, item: Item) -> Item:
        namespace = self._get_namespace(item.id)
        return item._replace(namespace=namespace, priority=DefinitionPriority.MENTIONED)

    def _iter_code_tags(self, path: str, source: bytes) -> Iterator[Tag]:
        for marker in self._marker_pattern.finditer(source):
            if is_at_comment_start(source, marker.start()):
                yield from self._iter_links(source, marker.span(1), "traces")
        for style in self._one_line_styles:
            for need in iter_one_line_needs(source, style):
                for value in need.links:
                    yield from self._iter_links(source, value, "traces")
        if path.endswith(".py") and b":id:" in source:
            # autodoc reads needs from docstrings. Their links trace the code that they document.
            config = self._get_config(path)
            markup = SphinxMarkup(_remove_docstring_quotes(source), is_myst=False)
            for directive in markup.directives:
                if "id" in directive.options:
                    links = self._iter_option_links(source, directive, config)
                    yield from (tag._replace(role="traces") for tag in links)
        if b"erifies" in source and is_test_file(path):
            for match in _VERIFIES.finditer(source):
                for string in _STRING_CONTENT.finditer(source, *match.span(match.lastindex or 0)):
                    links = self._iter_links(source, string.span(1), "verifies")
                    yield from (tag._replace(requires_comment=False) for tag in links)


def _is_test_data(path: str) -> bool:
    """Return whether `path` is in a test directory that is not part of a documentation tree."""
    outer_path = re.split(r"(?:^|(?<=/))docs?/", path)[0]
    return is_test_file(posixpath.join(posixpath.dirname(outer_path), "module.py"))


def _remove_docstring_quotes(source: bytes) -> bytes:
    """Replace triple quotes with spaces, which keeps every offset."""
    return re.sub(rb"\"{3}|'{3}", b"   ", source)


def _is_enabled(source: bytes, directive: Directive, name: str) -> bool:
    value = get_option(source, directive, name)
    return value is not None and value.lower() in ("", "true", "yes")


def _identify_need(
    source: bytes, directive: Directive, config: NeedsConfig
) -> tuple[str, ByteRange] | None:
    """Return the ID of the need that `directive` defines, and its range, if it defines one."""
    if _is_enabled(source, directive, "delete"):
        return None
    if value := directive.options.get("id"):
        match = _ID_VALUE.fullmatch(source, *value)
        return (decode(match[1]), match.span(1)) if match else None
    need_type = config.types.get(directive.name)
    if need_type is None or config.is_id_required:
        return None
    title = "\n".join(line.strip() for line in get_text(source, directive.argument).splitlines())
    content = get_text(source, directive.content)
    if not title and (
        config.is_title_from_content or _is_enabled(source, directive, "title_from_content")
    ):
        title = re.split(r"[.\n]", content)[0]
    suffix = hashlib.sha1((title or content).encode(), usedforsecurity=False).hexdigest().upper()
    if config.is_id_from_title:
        suffix = f"{title.upper().replace(' ', '_')}_{suffix}"
    return need_type.prefix + suffix[: config.id_length], (directive.start, directive.start)


def _get_priority(type_name: str, config: NeedsConfig) -> DefinitionPriority:
    need_type = config.types.get(type_name)
    description = f"{type_name} {need_type.title.lower() if need_type else ''}"
    if _NON_DELIVERABLE_TYPE.match(description) or (config.has_all_types and not need_type):
        return DefinitionPriority.MENTIONED
    return DefinitionPriority.DEFINED
