"""Decides by a file's syntax whether an edit only adds lines that are comments."""

import ast
from itertools import accumulate
from typing import NamedTuple

from specrail_analyzers.errors import ParseTimeoutError
from specrail_analyzers.languages.python_ast import parse_module
from specrail_analyzers.languages.registry import create_syntax
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import decode

# These end or extend a comment in some language, or change the encoding of a Python file.
_COMMENT_ESCAPE = compile_lazily(r"\\|\*/|/\*|\?>|coding[:=]")


class CommentDiff(NamedTuple):
    # The 1-based numbers of the added comments in the new content.
    added_lines: list[int]
    # Why the edit does more than add comments, or "" if it does not.
    violation: str = ""


def diff_comments(path: str, old_content: bytes, new_content: bytes) -> CommentDiff:
    """Return the line comments that `new_content` adds, if that is its only difference."""
    old_lines, new_lines = old_content.split(b"\n"), new_content.split(b"\n")
    added_indexes, old_index = [], 0
    for index, line in enumerate(new_lines):
        if old_lines[old_index : old_index + 1] == [line]:
            old_index += 1
        else:
            added_indexes.append(index)
    if old_index < len(old_lines):
        return CommentDiff([], f"its line {old_index + 1} is changed or removed")
    syntax = create_syntax(path, new_content)
    starts = [0, *accumulate(len(line) + 1 for line in new_lines)]
    # The offset of the second character of each line, which is inside its comment in any language.
    offsets = [starts[i + 1] - len(new_lines[i].lstrip()) for i in added_indexes]
    try:
        regions = list(syntax.classify_offsets(offsets))
    except ParseTimeoutError:
        return CommentDiff([], "it cannot be parsed")
    for index, region in zip(added_indexes, regions, strict=True):
        text = decode(new_lines[index].removesuffix(b"\r").strip(b" \t"))
        is_continuation = index > 0 and new_lines[index - 1].rstrip().endswith(b"\\")
        is_comment = region == "comment" and text.startswith(syntax.comment_prefix)
        if (
            not is_comment
            or is_continuation
            or not text.isprintable()
            or _COMMENT_ESCAPE.search(text)
        ):
            return CommentDiff([], f"the new line {index + 1} is not a plain line comment")
    # A docstring is classified as a comment, but is a value of the program.
    if path.endswith(".py") and _dump_module(old_content) != _dump_module(new_content):
        return CommentDiff([], "a new line is inside a docstring")
    return CommentDiff([index + 1 for index in added_indexes])


def _dump_module(source: bytes) -> str | None:
    module = parse_module(source.removeprefix(b"\xef\xbb\xbf"))
    return ast.dump(module) if module else None
