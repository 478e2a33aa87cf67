"""The status line that a long command shows on a terminal."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from specrail.cli import progress
from specrail_analyzers.workspace.parallel import map_in_parallel
from tests.support.projects import SPECRAIL
from tests.support.samples import CART_SPEC

ERASE_LINE = "\r\x1b[K"


def read_until_closed(terminal_fd):
    output = b""
    # Linux reports the closing of a terminal as an I/O error.
    with suppress(OSError):
        while chunk := os.read(terminal_fd, 4096):
            output += chunk
    os.close(terminal_fd)
    return output.decode()


def create_slow_git_env(directory, shell_command):
    """Return an environment whose `git ls-files` first runs `shell_command`."""
    script = directory / "git"
    script.write_text(
        f'#!/bin/sh\ncase "$*" in *ls-files*) {shell_command};; esac\n'
        f'exec "{shutil.which("git")}" "$@"\n'
    )
    script.chmod(0o755)
    return os.environ | {"PATH": f"{directory}{os.pathsep}{os.environ['PATH']}", "TERM": "xterm"}


@pytest.fixture
def run_on_terminal(monkeypatch):
    """Return a function that calls its argument with progress shown, and returns the output."""

    def run_function(function, terminal_type="xterm"):
        monkeypatch.setenv("TERM", terminal_type)
        terminal_fd, child_fd = pty.openpty()
        with open(child_fd, "w") as stream, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "stderr", stream)
            with progress.show_progress():
                function()
        return read_until_closed(terminal_fd)

    monkeypatch.setattr(progress, "_DELAY_SECONDS", 3600)
    handler = signal.signal(signal.SIGALRM, signal.SIG_IGN)
    yield run_function
    signal.signal(signal.SIGALRM, handler)


def send_alarm(*_):
    signal.raise_signal(signal.SIGALRM)


# spec: SR-LIVE-R020
@pytest.mark.parametrize("command", ["check", "trace", "report", "suggest", "impact"])
def test_long_command_erases_its_progress_before_its_output(
    command, temp_project, tmp_path_factory
):
    directory = tmp_path_factory.mktemp("bin")
    env = create_slow_git_env(directory, f'until [ -e "{directory}/go" ]; do sleep 0.05; done')
    temp_project.commit("Add a spec", CART_SPEC)
    terminal_fd, child_fd = pty.openpty()
    with subprocess.Popen(
        [SPECRAIL, command], cwd=temp_project.root, env=env, stdout=child_fd, stderr=child_fd
    ) as process:
        os.close(child_fd)
        output = os.read(terminal_fd, 4096).decode()
        (directory / "go").touch()
        output += read_until_closed(terminal_fd)
    status_lines, _, result = output.rpartition(ERASE_LINE)
    assert process.returncode == 0
    assert re.fullmatch(rf"(?:{re.escape(ERASE_LINE)}[\w :]+ \(\d+ s\))+", status_lines)
    assert result.endswith("\n")


# spec: SR-LIVE-R020
def test_redirected_stderr_gets_no_progress(temp_project, tmp_path_factory):
    env = create_slow_git_env(tmp_path_factory.mktemp("bin"), "sleep 1")
    process_result = temp_project.write(CART_SPEC).run_executable("check", env=env)
    assert (process_result.returncode, process_result.stderr) == (0, "")


def test_quick_command_writes_only_its_output(run_on_terminal):
    assert run_on_terminal(lambda: print("result")) == "result\r\n"
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_progress_counts_the_scanned_files(run_on_terminal):
    output = run_on_terminal(lambda: map_in_parallel(send_alarm, range(3)))
    assert re.findall(r"Scanning files: (\d) of 3", output) == ["0", "1", "2"]
    assert output.endswith(ERASE_LINE)


def test_progress_names_its_activity(run_on_terminal):
    output = run_on_terminal(lambda: map_in_parallel(send_alarm, range(1), activity="Ranking"))
    assert "Ranking: 0 of 1" in output


def test_no_progress_follows_the_first_output(run_on_terminal):
    assert run_on_terminal(lambda: send_alarm(print("result"))) == "result\r\n"


def test_dumb_terminal_gets_no_progress(run_on_terminal):
    assert run_on_terminal(send_alarm, terminal_type="dumb") == ""
