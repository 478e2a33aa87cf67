"""The entry point: the table of commands, and the settings that belong to the process."""

import gc
import os
import subprocess
import sys

import pytest

from specrail.cli.commands import COMMANDS
from specrail.cli.main import main
from specrail.cli.terminal import to_single_line
from specrail_analyzers.formatting import escape_control_characters
from tests.support.projects import SPECRAIL
from tests.support.samples import CART_SPEC, LAYERED


@pytest.mark.parametrize(("arguments", "exit_status"), [([], 2), (["help"], 0)])
def test_help_lists_every_command(arguments, exit_status, capsys):
    assert main(arguments) == exit_status
    assert {*COMMANDS} <= {*capsys.readouterr().out.split()}


@pytest.mark.parametrize("command", ["check", "trace", "graph", "baseline"])
def test_main_changes_no_garbage_collector_setting(command, temp_project):
    def get_settings():
        return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()

    initial_settings = get_settings()
    assert temp_project.write(CART_SPEC | LAYERED).run_in_process(command).returncode == 0
    assert get_settings() == initial_settings


@pytest.mark.parametrize("arguments", [["check"], ["bridge", "--list"]])
def test_a_closed_stdout_gives_status_2_without_a_traceback(arguments, temp_project):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with open(write_fd, "wb") as stdout:
        process_result = subprocess.run(
            [SPECRAIL, *arguments], cwd=temp_project.root, stdout=stdout, stderr=subprocess.PIPE
        )
    assert (process_result.returncode, process_result.stderr) == (2, b"")


def test_control_characters_are_escaped_or_replaced():
    text = "a\x1b[2J\u202eb\r\n\tc"
    assert escape_control_characters(text) == "a\\x1b[2J\\u202eb\n\tc"
    assert to_single_line(text) == "a [2J b   c"
    assert to_single_line("👩\u200d💻 \udcff.py") == "👩\u200d💻 \\udcff.py"


def test_a_check_loads_no_module_that_is_imported_and_unused(temp_project):
    """`cache` imports `mmap` to read a file, and `argparse` imports `_colorize` to print help."""
    command = [sys.executable, "-X", "importtime", SPECRAIL, "check", "--no-cache"]
    imports = subprocess.run(command, cwd=temp_project.root, capture_output=True, text=True).stderr
    assert "specrail_analyzers.cache" in imports
    assert not [name for name in ("mmap", "_colorize") if name in imports]
