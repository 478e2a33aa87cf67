"""Recognizes text that cites nothing: agent prompts, transcripts and encoded data."""

import re

from specrail_analyzers.languages.file_types import is_code
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.text import LineIndex
from specrail_analyzers.workspace.discovery import get_file_name

_PROMPT_SUFFIXES = (".prompt.md", ".agent.md", ".chatmode.md", ".instructions.md")
_FRONT_MATTER = compile_lazily(rb"\s*+---[ \t]*+\n(.*?)^---", re.DOTALL | re.MULTILINE)
_DESCRIPTION_KEY = compile_lazily(rb"^description[ \t]*+[:=]", re.MULTILINE)
_PROMPT_KEY = compile_lazily(rb"^(?:prompt|instructions)[ \t]*+[:=]", re.MULTILINE)
_ARGUMENT_PLACEHOLDER = compile_lazily(rb"\$ARGUMENTS\b|\{\{ ?(?:args|parameters) ?\}\}")

# Terminal agents print one of these before a tool's output.
_TOOL_OUTPUT_MARKERS = ("  ⎿".encode(), "\n  └ ".encode())
# A message starts with a bullet or a prompt sign, and its other lines are indented or blank.
_TRANSCRIPT_MESSAGE = compile_lazily(
    r"^(?:●|⏺|•|❯|›| {2,8}+⎿)[^\n]*+(?:\n(?:[ \t][^\n]*+|(?=\n)))*+".encode(), re.MULTILINE
)
_BASE64_DATA = compile_lazily(rb";base64,[A-Za-z0-9+/=]++")


def blank_encoded_data(source: bytes) -> bytes:
    """Replace the content of each data URI with spaces. An image can spell an ID by chance."""
    blanked, count = _BASE64_DATA.subn(lambda data: b" " * len(data[0]), source)
    # A copy of a `Buffer` would lack its earlier results.
    return blanked if count else source


def is_agent_prompt(path: str, source: bytes, *, is_spec: bool) -> bool:
    """Return whether the file is an agent's skill, prompt or slash command.

    A spec may describe a command, so with `is_spec` only a SKILL.md is recognized.
    """
    name = get_file_name(path).lower()
    if name == "skill.md":
        return _has_description_front_matter(source)
    if is_spec:
        return False
    if name.endswith(_PROMPT_SUFFIXES):
        return True
    if name.endswith((".md", ".mdc")):
        is_command_directory = "/commands/" in f"/{path}"
        has_command_shape = is_command_directory or _has_description_front_matter(source)
    else:
        is_data_file = name.endswith((".toml", ".yaml", ".yml"))
        has_command_shape = is_data_file and bool(_PROMPT_KEY.search(source))
    return has_command_shape and bool(_ARGUMENT_PLACEHOLDER.search(source))


def find_transcript_lines(path: str, source: bytes) -> set[int]:
    """Return the numbers of the lines that were pasted from an agent's terminal session.

    The terminal wraps them inside IDs, and their links are relative to other files.
    """
    if is_code(path) or not any(marker in source for marker in _TOOL_OUTPUT_MARKERS):
        return set()
    line_index = LineIndex(source)
    line_numbers: set[int] = set()
    for message in _TRANSCRIPT_MESSAGE.finditer(source):
        first_line = line_index.get_line_number(message.start())
        line_numbers.update(range(first_line, first_line + message[0].count(b"\n") + 1))
    return line_numbers


def _has_description_front_matter(source: bytes) -> bool:
    front_matter = _FRONT_MATTER.match(source)
    return bool(front_matter and _DESCRIPTION_KEY.search(front_matter[1]))
