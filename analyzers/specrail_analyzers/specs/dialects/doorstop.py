"""Doorstop: one YAML or Markdown file per item, in a directory that has a `.doorstop.yml`."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote

lazy import yaml

from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import format_choices
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import DefinitionPriority
from specrail_analyzers.specs.dialects.notation import Backlink, Item, Notation, ParsedSpec, Tag
from specrail_analyzers.specs.ids import is_id
from specrail_analyzers.text import ByteRange
from specrail_analyzers.workspace.discovery import (
    get_file_name,
    get_parent_path,
    iter_ancestor_paths,
)

_UID = compile_lazily(r"[\w.-]+[-_.]\w+|[\w.-]*[^\W\d]\d+")
_NUMBERED_UID = compile_lazily(r"(.*?)[-_.]?(\d{1,9})")
_ITEM_ATTRIBUTE = compile_lazily(rb"^(?:normative|derived):", re.MULTILINE)
_FRONT_MATTER = compile_lazily(r"\s*+-{3,}[ \t]*+\n(.*?)^-{3,}[ \t]*+$", re.DOTALL | re.MULTILINE)
_MARKDOWN_HEADER = compile_lazily(r"\s*+#[ \t]++(.*)")
_BINDING_PREFIX = compile_lazily(rb"(?i:\bspec ?:)|\"\"\"")
_TRUE_VALUES = frozenset(("true", "yes", "on", "enabled", "1"))
_NULL_TAG = "tag:yaml.org,2002:null"
# libyaml's composer has no recursion limit, so it gets only input too short to overflow the stack.
_MAX_LIBYAML_LENGTH = 5_000


class _DocumentConfig(NamedTuple):
    prefix: str
    separator: str
    digit_count: int
    item_suffixes: tuple[str, ...]

    def format_uid(self, number: int) -> str:
        return f"{self.prefix}{self.separator}{number:0{self.digit_count}}"

    def is_uid(self, text: str) -> bool:
        """Return whether `text` has this prefix. Only a separator allows a name after it."""
        suffix_pattern = r"\w+" if self.separator else r"[0-9]+"
        return bool(re.fullmatch(re.escape(self.prefix + self.separator) + suffix_pattern, text))


class _YamlMapping:
    """The top-level mapping of `text[start:end]`. Nodes are never constructed into objects."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self._text, self._start = text, start
        self.error: tuple[int, str] | None = None
        self.root: yaml.Node | None = None
        use_libyaml = yaml.__with_libyaml__ and end - start <= _MAX_LIBYAML_LENGTH
        try:
            self.root = yaml.compose(
                text[start:end], yaml.CSafeLoader if use_libyaml else yaml.SafeLoader
            )
        except yaml.MarkedYAMLError as error:
            index = error.problem_mark.index if error.problem_mark else 0
            self.error = self.get_offset(index), f"It is not valid YAML: {error.problem}."
        except yaml.YAMLError, RecursionError, ValueError:
            self.error = 0, "It is not valid YAML in UTF-8."
        if self.root and not isinstance(self.root, yaml.MappingNode):
            self.error = 0, "Expected a YAML mapping of attributes."
        self.attributes = _get_entries(self.root)

    def get_offset(self, index: int) -> int:
        """Convert the character index of a YAML mark to a byte offset in the file."""
        return len(self._text[: self._start + index].encode(errors="surrogateescape"))

    def find_range(self, node: yaml.Node, value: str) -> ByteRange:
        """Return the range of `value` in the source of `node`, or else that of the whole node."""
        start, end = node.start_mark.index, node.end_mark.index
        if (index := self._text.find(value, self._start + start, self._start + end)) >= 0:
            start, end = index - self._start, index - self._start + len(value)
        return self.get_offset(start), self.get_offset(end)

    def is_enabled(self, name: str) -> bool:
        """Return the value of the boolean attribute `name`, which is true by default."""
        return _get_scalar(self.attributes.get(name), "true").lower() in _TRUE_VALUES


class Doorstop(Notation):
    name = "doorstop"
    id_pattern = _UID
    has_id_in_file_name = True
    backlink_pattern = re.compile(rb"\breferences:|\bref:(?! '')")
    completion_pattern = re.compile(r"(?:^ *- (?=[A-Z])|\bspec: )([\w.-]*)\Z")

    def __init__(self, config_files: Mapping[str, bytes]) -> None:
        super().__init__(config_files)
        # The value is None for a document that Doorstop skips.
        self._documents = {
            get_parent_path(path): None if self._is_skipped(path) else _read_config(source)
            for path, source in config_files.items()
            if get_file_name(path) == ".doorstop.yml"
        }
        documents = list(filter(None, self._documents.values()))
        self._documents_by_prefix = {document.prefix.lower(): document for document in documents}
        alternatives = "|".join(
            re.escape(d.prefix + d.separator) + (r"\w++" if d.separator else r"\d++\b")
            for d in documents
        )
        self._uid_pattern = re.compile((alternatives or "(?!)").encode())

    def claims(self, path: str, source: bytes) -> bool:
        document = self._find_document(path)
        if document is None or not path.lower().endswith(document.item_suffixes):
            return False
        uid = _get_uid(path)
        # The directory can also hold files such as `docker-compose.yml`, whose name is a valid UID.
        has_prefix = uid.lower().startswith(document.prefix.lower())
        return bool(_UID.fullmatch(uid) and (has_prefix or _ITEM_ATTRIBUTE.search(source)))

    def read_spec(self, path: str, source: bytes) -> ParsedSpec | None:
        text = source.decode(errors="surrogateescape")
        body, yaml_range = None, (0, len(text))
        if path.lower().endswith(".md"):
            front_matter = _FRONT_MATTER.match(text)
            yaml_range = front_matter.span(1) if front_matter else (0, 0)
            body = text[front_matter.end() if front_matter else 0 :]
        mapping = _YamlMapping(text, *yaml_range)
        title = _get_scalar(mapping.attributes.get("header"))
        statement = _get_scalar(mapping.attributes.get("text"))
        if body is not None:
            statement = body.encode(errors="surrogateescape").decode(errors="replace")
            if header := _MARKDOWN_HEADER.match(statement):
                title, statement = header[1], statement[header.end() :]
        is_normative = mapping.is_enabled("normative")
        item = Item(
            _get_uid(path),
            (0, 0),
            len(source),
            " ".join(title.split()),
            statement,
            list(self._iter_links(mapping)),
            priority=DefinitionPriority.DEFINED if is_normative else DefinitionPriority.MENTIONED,
            is_retired=not mapping.is_enabled("active"),
            note_offset=_find_note_offset(mapping, text[slice(*yaml_range)]),
        )
        references = list(_iter_references(mapping))
        targets = [(target, keyword) for _, target, keyword in references]
        if keyword := _get_scalar(mapping.attributes.get("ref")):
            targets.append(("", keyword))
        return ParsedSpec(
            item.title,
            [item],
            tags=list(self._iter_mentions(source, item)),
            file_references=[
                (byte_range, f"{quote(target)}#{quote(keyword)}".removesuffix("#"))
                for byte_range, target, keyword in references
                if not item.is_retired
            ],
            backlinks=[Backlink(self.name, item.id, *t) for t in targets if not item.is_retired],
            errors=[mapping.error] if mapping.error else [],
        )

    def iter_tags(self, path: str, source: bytes) -> Iterator[Tag]:
        """Yield the UIDs that the standard grammar does not match, such as `REQ_001`."""
        for match in self._uid_pattern.finditer(source):
            uid = match[0].decode()
            prefix = source[max(0, match.start() - 200) : match.start()].rpartition(b"\n")[2]
            if not (is_id(uid) or prefix[-1:].isalnum() or prefix.endswith((b"_", b"-", b"/"))):
                yield Tag(
                    uid,
                    match.span(),
                    "traces" if _BINDING_PREFIX.search(prefix) else "implements",
                    is_certain=self._normalize_uid(uid) == uid,
                )

    def validate_rename(self, old_id: str, new_id: str) -> None:
        documents = self._documents_by_prefix.values()
        owners = [d for d in documents if d.is_uid(self.normalize_id(old_id))]
        if not any(document.is_uid(new_id) for document in owners or documents):
            examples = format_choices([document.format_uid(1) for document in owners or documents])
            raise SpecrailError(
                f"{new_id!r} does not have the prefix and separator of a Doorstop document that "
                f"can hold {old_id}. A valid UID looks like {examples}."
            )

    def normalize_id(self, identifier: str) -> str:
        return self._normalize_uid(identifier) or identifier

    def format_note(self, path: str, note: str) -> str | None:
        # Doorstop drops comments when it rewrites an item, but keeps unknown attributes. It keeps
        # one value of each, so the note of each previous UID has its own.
        keyword, argument, *_ = note.split()
        return (
            f"\n{argument.lower()}-specrail: {note}" if keyword == "was" else f"\nspecrail: {note}"
        )

    def _iter_mentions(self, source: bytes, item: Item) -> Iterator[Tag]:
        """Yield the UIDs in the text and the keywords of `item`, which a rename must update."""
        link_ranges = {tag.id_range for tag in item.tags}
        for tag in self.iter_tags("", source):
            is_in_note = source.endswith(b"specrail: was ", 0, tag.id_range[0])
            if tag.id_range not in link_ranges and not is_in_note:
                yield tag._replace(role="refers", is_certain=False)

    def _is_skipped(self, config_path: str) -> bool:
        marker_paths = [
            f"{get_parent_path(config_path)}/.doorstop.skip",
            *(f"{directory}/.doorstop.skip-all" for directory in iter_ancestor_paths(config_path)),
        ]
        return any(path.lstrip("/") in self.config_files for path in marker_paths)

    def _find_document(self, path: str) -> _DocumentConfig | None:
        directories = (d for d in iter_ancestor_paths(path) if d in self._documents)
        return next((self._documents[directory] for directory in directories), None)

    def _normalize_uid(self, uid: str) -> str | None:
        """Return the numbered `uid` in its document's spelling: `REQ-001` for `req1`."""
        parts = _NUMBERED_UID.fullmatch(uid)
        document = self._documents_by_prefix.get(parts[1].lower()) if parts else None
        return document.format_uid(int(parts[2])) if parts and document else None

    def _iter_links(self, mapping: _YamlMapping) -> Iterator[Tag]:
        for node in _get_elements(mapping.attributes.get("links")):
            # A link is `UID`, `UID: fingerprint` or `UID:fingerprint`.
            if isinstance(node, yaml.MappingNode) and node.value:
                node = node.value[0][0]
            if uid := _get_scalar(node).partition(":")[0]:
                # Doorstop compares prefixes and numbers, so the item can have either spelling.
                spellings = dict.fromkeys((uid, self._normalize_uid(uid) or uid))
                id_range = mapping.find_range(node, uid)
                for spelling in spellings:
                    yield Tag(spelling, id_range, "parent", is_certain=len(spellings) == 1)


def _read_config(source: bytes) -> _DocumentConfig:
    text = source.decode(errors="replace")
    settings = _get_entries(_YamlMapping(text, 0, len(text)).attributes.get("settings"))
    digits = _get_scalar(settings.get("digits"))
    is_markdown = _get_scalar(settings.get("itemformat")) == "markdown"
    return _DocumentConfig(
        _get_scalar(settings.get("prefix")) or "REQ",
        _get_scalar(settings.get("sep")),
        int(digits) if re.fullmatch("[0-9]", digits) else 3,
        (".md",) if is_markdown else (".yml", ".yaml"),
    )


def _iter_references(mapping: _YamlMapping) -> Iterator[tuple[ByteRange, str, str]]:
    """Yield the range of each reference's path, the path, and the keyword."""
    for reference in _get_elements(mapping.attributes.get("references")):
        entries = _get_entries(reference)
        node = entries.get("path")
        if node and (path := _get_scalar(node)):
            yield mapping.find_range(node, path), path, _get_scalar(entries.get("keyword"))


def _find_note_offset(mapping: _YamlMapping, yaml_text: str) -> int | None:
    """Return the end of the `specrail` attribute, or else of the last attribute."""
    if not isinstance(mapping.root, yaml.MappingNode) or mapping.root.flow_style:
        return None
    end = mapping.attributes.get("specrail", mapping.root).end_mark.index
    return mapping.get_offset(len(yaml_text[:end].rstrip()))


def _get_uid(path: str) -> str:
    return get_file_name(path).rpartition(".")[0]


def _get_entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    entries = node.value if isinstance(node, yaml.MappingNode) else ()
    return {_get_scalar(key): value for key, value in entries}


def _get_elements(node: yaml.Node | None) -> list[yaml.Node]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def _get_scalar(node: yaml.Node | None, default: str = "") -> str:
    if isinstance(node, yaml.ScalarNode) and node.tag != _NULL_TAG:
        return str(node.value).strip()
    return default
