"""Runs a process within its limits, and kills all of its descendants afterwards."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from threading import Thread
from typing import IO

import psutil

from specrail.sandbox.models import (
    CommandLimits,
    CommandResult,
    SandboxBackend,
    SandboxConfig,
    TerminationReason,
)
from specrail.sandbox.monitor import POLL_SECONDS, ResourceMonitor
lazy from specrail.sandbox.resource_limits import ResourceLimits

_SUBREAPER_SCRIPT = str(Path(__file__).with_name("subreaper.py"))
_DRAIN_TIMEOUT_SECONDS = 2
_TERMINATE_TIMEOUT_SECONDS = 5
_READ_SIZE_BYTES = 65536


def run_process(
    argv: Sequence[str], sandbox: SandboxConfig, limits: CommandLimits, backend: SandboxBackend
) -> CommandResult:
    """Run `argv`, or raise `OSError` if it cannot start.

    This monitors the size of `sandbox.writable`, but restricts no access.
    """
    with ResourceMonitor(limits.resources or ResourceLimits(), sandbox.writable) as monitor:
        result = _run_monitored(argv, sandbox, limits, backend, monitor)
    if not monitor.violation or result.termination_reason == "cancelled":
        return result
    return replace(
        result,
        termination_reason="resource-limit",
        exit_code=None,
        stderr=f"{result.stderr.rstrip()}\n{monitor.violation}\n".lstrip("\n"),
        violation=monitor.violation,
    )


def make_shell_argv(command: str) -> list[str]:
    """Return the argv that runs `command` in the system's shell."""
    return ["cmd", "/c", command] if os.name == "nt" else ["/bin/sh", "-c", command]


def wrap_with_subreaper(argv: Sequence[str]) -> list[str]:
    """Wrap `argv` so that no descendant outlives this process. Start it in a new session."""
    if sys.platform == "win32":
        return list(argv)
    return [sys.executable, "-I", "-S", _SUBREAPER_SCRIPT, str(os.getpid()), *argv]


def list_descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def kill_process_tree(
    process: subprocess.Popen[bytes], observed_descendants: Iterable[psutil.Process] = ()
) -> None:
    """Kill `process`, its descendants and `observed_descendants`, which may have left its tree."""
    if process.poll() is None:
        observed_descendants = [*observed_descendants, *list_descendants(process.pid)]
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_TERMINATE_TIMEOUT_SECONDS)
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    for descendant in observed_descendants:
        with suppress(psutil.Error):
            descendant.kill()  # psutil does not signal a PID that has been reused.
    process.wait()


def _run_monitored(
    argv: Sequence[str],
    sandbox: SandboxConfig,
    limits: CommandLimits,
    backend: SandboxBackend,
    monitor: ResourceMonitor,
) -> CommandResult:
    started = time.monotonic()
    # Bubblewrap's PID namespace already kills the descendants.
    if backend != "bubblewrap":
        argv = wrap_with_subreaper(argv)
    input_stream, output_stream = (
        (None, None) if limits.inherits_streams else (subprocess.DEVNULL, subprocess.PIPE)
    )
    # In its own session, the command cannot inject input into an inherited terminal.
    process = subprocess.Popen(
        argv,
        cwd=sandbox.working_directory,
        env=sandbox.env,
        stdin=input_stream,
        stdout=output_stream,
        stderr=output_stream,
        bufsize=0,
        start_new_session=True,
    )
    descendants: set[psutil.Process] = set()
    try:
        stdout = _OutputBuffer(process.stdout or BytesIO(), limits.max_output_bytes)
        stderr = _OutputBuffer(process.stderr or BytesIO(), limits.max_output_bytes)
        termination_reason = _wait_for_process(
            process, started + limits.timeout_seconds, limits, descendants, monitor
        )
    finally:
        kill_process_tree(process, descendants)
    exit_code = process.returncode if termination_reason == "exited" else None
    duration_seconds = time.monotonic() - started
    return CommandResult(
        termination_reason,
        exit_code,
        stdout.get_text(),
        stderr.get_text(),
        duration_seconds,
        backend,
    )


def _wait_for_process(
    process: subprocess.Popen[bytes],
    deadline: float,
    limits: CommandLimits,
    observed_descendants: set[psutil.Process],
    monitor: ResourceMonitor,
) -> TerminationReason:
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_SECONDS)
            return "exited"
        # Without a PID namespace, this is the only way to find a child that left the group.
        observed_descendants.update(descendants := list_descendants(process.pid))
        monitor.check_processes(descendants)
        if monitor.violation:
            return "resource-limit"
        if limits.cancel_event and limits.cancel_event.is_set():
            return "cancelled"
        if time.monotonic() >= deadline:
            return "timed-out"


class _OutputBuffer:
    """Reads a stream in a thread, and retains at most `max_bytes` from its start and end."""

    def __init__(self, stream: IO[bytes], max_bytes: int) -> None:
        self._buffer = bytearray()
        self._head_size = max_bytes // 4
        self._dropped_byte_count = 0
        self._reader = Thread(target=self._read, args=(stream, max_bytes), daemon=True)
        self._reader.start()

    def _read(self, stream: IO[bytes], max_bytes: int) -> None:
        with stream:
            while chunk := stream.read(_READ_SIZE_BYTES):
                self._buffer += chunk
                excess = max(0, len(self._buffer) - max_bytes)
                del self._buffer[self._head_size : self._head_size + excess]
                self._dropped_byte_count += excess

    def get_text(self) -> str:
        self._reader.join(_DRAIN_TIMEOUT_SECONDS)
        head, tail = self._buffer[: self._head_size], self._buffer[self._head_size :]
        if self._dropped_byte_count:
            head += f"\n[{self._dropped_byte_count} bytes left out]\n".encode()
        return (head + tail).decode(errors="replace")
