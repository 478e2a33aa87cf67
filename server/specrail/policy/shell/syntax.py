"""Parses shell with tree-sitter-bash, and detects where that grammar disagrees with bash."""

import re

from tree_sitter import Language, Node, Parser

from specrail.policy.shell.heredocs import rewrite_heredocs
from specrail.policy.shell.limits import MAX_CHARACTERS, MAX_STEPS, TooLargeError, enforce_limit
from specrail.policy.shell.words import get_node_text
from specrail_analyzers.languages.grammars import import_grammar

_LANGUAGE = Language(import_grammar("tree_sitter_bash").language())
_CHUNK_BYTES, _MAX_CHUNKS = 256, 30_000
_SHORT_BYTES = 1024
_ESCAPED_BLANK = re.compile(rb"\\([ \t\n])")


def parse_script(script: str) -> tuple[Node, bool]:
    """Return the root node, and whether the tree matches how bash would parse `script`."""
    enforce_limit(len(script), MAX_CHARACTERS, "characters")
    # The grammar parses a line that starts with a backslash as a continuation of the previous line.
    script = re.sub(r"(?<!\\)\n(?=\\)", "\n ", script.replace("\r\n", "\n"))
    # Bash treats these as word characters, so a `#` after one starts no comment.
    source = re.sub("[\r\f\v]", "\ufffd", script).encode(errors="replace") + b"\n"
    root, is_trusted = _parse_source(source)
    if not is_trusted and (rewritten := rewrite_heredocs(source)):
        new_root, is_trusted = _parse_source(rewritten.source)
        # The offsets of `rewritten` refer to its own source, before any blank is rewritten.
        if is_trusted and rewritten.is_equivalent(_parse_nodes(rewritten.source)[0]):
            return new_root, True
        return root, False
    return root, is_trusted


def _parse_source(source: bytes) -> tuple[Node, bool]:
    nodes = _parse_nodes(source)
    if (rewritten := _rewrite_escaped_blanks(source, nodes)) != source:
        source, nodes = rewritten, _parse_nodes(rewritten)
        if _rewrite_escaped_blanks(source, nodes) != source:
            return nodes[0], False
    root = nodes[0]
    is_misparsed = root.has_error or b"\0" in source or any(_is_misparsed(n, source) for n in nodes)
    return root, not is_misparsed


def _parse_nodes(source: bytes) -> list[Node]:
    """Parse `source`, and return every node in breadth-first order."""
    if len(source) > _SHORT_BYTES:
        _require_linear_time(source)
    nodes = [Parser(_LANGUAGE).parse(source).root_node]
    for node in nodes:
        nodes += node.children
    return nodes


def _rewrite_escaped_blanks(source: bytes, nodes: list[Node]) -> bytes:
    """Remove or quote escaped blanks between tokens, where the grammar ends a word and bash does
    not.
    """
    if not _ESCAPED_BLANK.search(source):
        return source
    is_text = bytearray(len(source))
    # Inner nodes come later, so a substitution inside a string is marked as code again.
    for node in nodes:
        is_literal = not node.child_count or node.type in ("string", "heredoc_body")
        start, end = node.byte_range
        is_text[start:end] = bytes([is_literal]) * (end - start)

    def rewrite_escape(escape: re.Match[bytes]) -> bytes:
        if is_text[escape.start()]:
            return escape[0]
        return b"" if escape[1] == b"\n" else b"'%b'" % escape[1]

    return _ESCAPED_BLANK.sub(rewrite_escape, source)


def _require_linear_time(source: bytes) -> None:
    """Raise `TooLargeError` if parsing `source` would take quadratic time.

    After each syntax error, the grammar rescans the rest of the input and the whole pipeline.
    """
    enforce_limit(source.count(b"|"), MAX_STEPS, "pipe signs")
    chunk_count = 0

    def read(offset: int, _: object) -> bytes:
        nonlocal chunk_count
        chunk_count += 1
        return source[offset : offset + _CHUNK_BYTES] if chunk_count < _MAX_CHUNKS else b""

    Parser(_LANGUAGE).parse(read)
    if chunk_count >= _MAX_CHUNKS:
        raise TooLargeError("a command this long and this hard to parse")


def find_bracket_redirect(expression: Node) -> Node | None:
    """Return the file in `[ a > file ]`, which the grammar parses as a comparison."""
    test: Node | None = expression
    while test and test.type.endswith("_expression"):
        test = test.parent
    is_redirect = get_node_text(expression.child_by_field_name("operator")) in (">", ">>")
    if is_redirect and test and test.children[0].type == "[":
        return expression.child_by_field_name("right")
    return None


def _is_misparsed(node: Node, source: bytes) -> bool:
    match node.type:
        case "comment":
            # A `#` in the middle of a word starts no comment.
            return bool(source[max(0, node.start_byte - 1) : node.start_byte].strip(b" \t\n;|&()"))
        case "simple_expansion":
            return len(get_node_text(node).split()) > 1
        case "heredoc_redirect":
            parts = {child.type: get_node_text(child) for child in node.children}
            start = re.sub(r"""['"\\]""", "", parts.get("heredoc_start", ""))
            return start != parts.get("heredoc_end", "").strip()
        case "command" | "command_name" | "concatenation" | "variable_assignment":
            return _is_multiline_command(node, source)
    return False


def _is_multiline_command(node: Node, source: bytes) -> bool:
    """Return whether the grammar merged the commands of several lines into `node`."""
    position = node.start_byte
    for child in node.children:
        unparsed_text = source[
            position : child.end_byte if child.type == "word" else child.start_byte
        ]
        if b"\n" in unparsed_text.replace(b"\\\n", b""):
            return True
        position = child.end_byte
    return False
