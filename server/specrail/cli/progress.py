"""A status line on the terminal, from a short delay until a command's first output."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from specrail_analyzers.workspace.parallel import get_progress

_DELAY_SECONDS = 0.7
_INTERVAL_SECONDS = 0.1
_ERASE_LINE = "\r\x1b[K"


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the status line on stderr, which must be a terminal."""
    if os.getenv("TERM") == "dumb" or not hasattr(signal, "setitimer"):
        yield
        return
    status_line = _StatusLine(sys.stderr.fileno())
    stdout, stderr = (_ObservedStream(s, status_line.stop) for s in (sys.stdout, sys.stderr))
    try:
        with redirect_stdout(cast(TextIO, stdout)), redirect_stderr(cast(TextIO, stderr)):
            yield
    finally:
        status_line.stop()


class _StatusLine:
    """Redraws itself in a signal handler, because a second thread would prevent forking."""

    def __init__(self, terminal_fd: int) -> None:
        self._terminal_fd = terminal_fd
        self._start_time = time.monotonic()
        self._is_running = True
        self._is_visible = False
        signal.signal(signal.SIGALRM, lambda *_: self._render_line())
        signal.setitimer(signal.ITIMER_REAL, _DELAY_SECONDS, _INTERVAL_SECONDS)

    def stop(self) -> None:
        if self._is_running:
            self._is_running = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            if self._is_visible:
                self._write(_ERASE_LINE)

    def _render_line(self) -> None:
        if not self._is_running or self._is_background_job():
            return
        progress = get_progress()
        activity = "{}: {:,} of {:,}".format(*progress) if progress else "Analyzing"
        self._is_visible = True
        self._write(f"{_ERASE_LINE}{activity} ({time.monotonic() - self._start_time:.0f} s)")

    def _is_background_job(self) -> bool:
        try:
            return os.tcgetpgrp(self._terminal_fd) != os.getpgrp()
        except OSError:
            return False

    def _write(self, text: str) -> None:
        # An exception in the signal handler would be raised in unrelated code.
        with suppress(OSError):
            os.write(self._terminal_fd, text.encode())


class _ObservedStream:
    """Calls `on_write` before each write to `stream`."""

    def __init__(self, stream: TextIO, on_write: Callable[[], None]) -> None:
        self._stream = stream
        self._on_write = on_write

    def write(self, text: str) -> int:
        self._on_write()
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
