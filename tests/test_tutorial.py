"""Runs the "By hand" section of docs/tutorial.md, and compares the output that it shows."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.projects import SPECRAIL

TUTORIAL_PATH = Path(__file__).resolve().parent.parent / "docs" / "tutorial.md"
# A block that contains a file follows a sentence that ends with "`path`:".
CODE_BLOCK = re.compile(
    r"(?:`(?P<path>[^`\n]+)`:\n\n)?^```(?P<language>\w+)\n(?P<content>.*?)^```$",
    re.DOTALL | re.MULTILINE,
)
COMMAND_WITH_OUTPUT = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def run_console_block(content, directory):
    """Run each command in `content`, assert its output, and return the new working directory."""
    for command, expected_output in COMMAND_WITH_OUTPUT.findall(content):
        program, *arguments = shlex.split(command)
        if program == "cd":
            directory /= arguments[0]
            continue
        result = subprocess.run(
            [SPECRAIL if program == "specrail" else program, *arguments],
            cwd=directory,
            capture_output=True,
            encoding="utf-8",
        )
        assert result.stdout + result.stderr == expected_output, command
        assert result.returncode == (1 if "error[" in expected_output else 0), command
    return directory


@pytest.mark.end_to_end
def test_the_manual_steps_print_the_documented_output(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    tutorial = TUTORIAL_PATH.read_text(encoding="utf-8")
    section = tutorial[tutorial.index("## By hand") : tutorial.index("## With Tau")]
    directory = tmp_path
    for block in CODE_BLOCK.finditer(section):
        if block["language"] == "console":
            directory = run_console_block(block["content"], directory)
        else:
            path = directory / block["path"]
            path.parent.mkdir(exist_ok=True)
            path.write_text(block["content"], encoding="utf-8")

    assert "1 requirement: 1 VERIFIED." in section
