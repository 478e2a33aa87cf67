"""A fast scan of every file, which selects the few that need a full scan for references."""

import posixpath
import re
import string
import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial

from specrail_analyzers.buffers import Buffer, SourceEdit, collect_matches, compute_incrementally
from specrail_analyzers.languages.file_types import is_code, is_markdown, is_test_file
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.notation_registry import find_triggered_names
from specrail_analyzers.specs.grammar import ABBREVIATED_NUMBER, KEY_PREFIX, NUMBERED_SEPARATOR
from specrail_analyzers.specs.ids import CUSTOM_PREFIX, NUMBERED, NUMBERED_WORDS
from specrail_analyzers.specs.link_scanner import find_path_start
from specrail_analyzers.specs.path_classifier import PathClassifier
from specrail_analyzers.specs.quoted_text import blank_encoded_data
from specrail_analyzers.suppressions import DIRECTIVE_PREFIX
from specrail_analyzers.text import decode
from specrail_analyzers.workspace.discovery import get_parent_path

# The mentions that a file can have besides the stems of its IDs.
SPEC_PATH_MENTION = "/"
SUPPRESSION_MENTION = "!"
# Prepended to a stem that appears in a Jira, Linear or YouTrack URL.
TRACKER_MENTION_PREFIX = "@"
# Prepended to the name of a format for which the file has a trigger.
NOTATION_MENTION_PREFIX = "+"

# The longest trigger is a directive with 20 options.
_MAX_MENTION_LINE_COUNT = 25

NAME_WORD = compile_lazily(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")

# `re` is fast only when a pattern starts with a literal. Translating every digit to 0 gives IDs
# one.
_CHARACTER_CLASSES = bytes.maketrans(
    (string.ascii_uppercase + string.digits).encode(), b"A" * 26 + b"0" * 10
)
# The hyphen and the tag before the number of an ID. The hyphens of a date are excluded.
_ID_HYPHEN = compile_lazily(rb"-(?<=[A0]-)(?:AA?|(?<!0000-)(?<!-00-))(?=0)")
_JOINED_NUMBER = compile_lazily(rb"000(?<=AA000)")
_SHORT_JOINED = compile_lazily(rb"FR(?=\d\d?(?!\d))")
_STEM = compile_lazily(rb"(?<![A-Za-z0-9])([A-Z][A-Z0-9]*+)(?:-[A-Z]{0,2})?\Z")
_NUMBERED = [
    (word.encode(), compile_lazily(rf"{pattern}{NUMBERED_SEPARATOR}\d".encode()))
    for word, pattern in NUMBERED_WORDS.items()
] + [
    (b"pec", compile_lazily(rf"{KEY_PREFIX}\d".encode())),
    (b"R", compile_lazily(ABBREVIATED_NUMBER.encode())),
]
# One pass per keyword is ten times faster than one pass with an alternation.
_NUMBERED_NAMES = [
    compile_lazily(keyword + rb"([A-Za-z_]*+\d\w*+)")
    for keyword in (
        *(rb"def ", rb"fn ", rb"fun(?:c|ction)? ", rb"class ", rb"struct ", rb"void ", rb"Task "),
        rb"\.(?<=[( ]\.)",
        # The name in a C test macro, such as `TEST(Suite, Name)`.
        rb"T(?:EST\w*+|est)\((?:\w++,\s*+)?",
    )
]
_LINK_TARGET = compile_lazily(rb"\](?:\(|: ) *<?([^\s()<>#]++)")


def scan_mentions(
    path: str, source: bytes, path_classifier: PathClassifier, custom_pattern: str | None
) -> tuple[str, ...]:
    search = partial(_search_mentions, path, path_classifier, custom_pattern)
    # The trigger of a data file can depend on all of its text.
    if not (isinstance(source, Buffer) and (is_markdown(path) or is_code(path))):
        return search(source)
    key = ("mentions", path_classifier, custom_pattern)
    return collect_matches(source, key, search, _MAX_MENTION_LINE_COUNT)


def _search_mentions(
    path: str, path_classifier: PathClassifier, custom_pattern: str | None, source: bytes
) -> tuple[str, ...]:
    if not is_markdown(path):
        source = blank_encoded_data(source)
    mentions = {NOTATION_MENTION_PREFIX + name for name in find_triggered_names(path, source)}
    for stem, offset in iter_id_offsets(source, custom_pattern):
        mentions.add(stem)
        if source.endswith((b"/browse/", b"/issue/"), 0, offset - len(stem) - 1):
            mentions.add(TRACKER_MENTION_PREFIX + stem)
    if is_test_file(path) or path.endswith(".rs"):
        for name in {name for pattern in _NUMBERED_NAMES for name in pattern.findall(source)}:
            words = NAME_WORD.findall(name.decode())
            mentions.update(word.upper() for word in words if not word.isdigit())
    link_paths = _iter_link_paths(path, source)
    if any(_is_spec_target(path, target, path_classifier) for target in link_paths):
        mentions.add(SPEC_PATH_MENTION)
    if DIRECTIVE_PREFIX in source:
        mentions.add(SUPPRESSION_MENTION)
    return tuple(map(sys.intern, mentions))


def list_id_offsets(source: bytes, custom_pattern: str | None) -> list[int]:
    """Return the sorted offsets of `iter_id_offsets`."""

    def search(text: bytes) -> list[int]:
        return sorted(offset for _, offset in iter_id_offsets(text, custom_pattern))

    def update(offsets: list[int], edit: SourceEdit) -> list[int]:
        # A custom pattern can match several lines, so the search extends past the replaced ones.
        old, new, start, old_end, new_end = near = edit.expand(_MAX_MENTION_LINE_COUNT)
        found = search(new[start : near.expand(_MAX_MENTION_LINE_COUNT).new_end])
        return [
            *offsets[: bisect_left(offsets, start)],
            *(start + offset for offset in found if start + offset <= new_end),
            *(o + len(new) - len(old) for o in offsets[bisect_right(offsets, old_end) :]),
        ]

    return compute_incrementally(source, ("ids", custom_pattern), lambda: search(source), update)


def iter_id_offsets(source: bytes, custom_pattern: str | None) -> Iterator[tuple[str, int]]:
    """Yield the stem and the approximate offset of every possible ID."""
    classes = source.translate(_CHARACTER_CLASSES)
    number_offsets = [hyphen.end() for hyphen in _ID_HYPHEN.finditer(classes)]
    number_offsets += [number.start() for number in _JOINED_NUMBER.finditer(classes)]
    number_offsets += [letters.end() for letters in _SHORT_JOINED.finditer(source)]
    for offset in number_offsets:
        if stem := _STEM.search(source, max(0, offset - 24), offset):
            yield stem[1].decode(), offset
    for word, pattern in _NUMBERED:
        # A search for one byte is much faster, and rules out the words of other scripts.
        if word[0] in source:
            yield from ((NUMBERED, match.start()) for match in pattern.finditer(source))
    if custom_pattern:
        yield from (
            (CUSTOM_PREFIX, f.start()) for f in re.finditer(custom_pattern.encode(), source)
        )


def _iter_link_paths(path: str, source: bytes) -> Iterator[str]:
    for suffix in re.finditer(rb"\.md\b", source):
        yield decode(source[find_path_start(source, suffix.start()) : suffix.end()])
    if is_markdown(path):
        yield from map(decode, _LINK_TARGET.findall(source))


def _is_spec_target(path: str, target: str, path_classifier: PathClassifier) -> bool:
    relative_target = posixpath.normpath(posixpath.join(get_parent_path(path), target))
    candidates = (target.lstrip("/"), relative_target)
    return "://" not in target and any(map(path_classifier.is_spec_area, candidates))
