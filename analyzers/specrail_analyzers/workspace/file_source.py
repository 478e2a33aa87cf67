"""The interface to a set of files and their scan results, on disk or in a commit."""

from collections.abc import Callable, Iterable, Set
from typing import NamedTuple, Protocol
lazy from importlib.util import decode_source

from specrail_analyzers.diagnostics import FILE_START, Diagnostic
from specrail_analyzers.errors import ParseTimeoutError
from specrail_analyzers.text import normalize_source

MAX_FILE_BYTES = 8 * 1024 * 1024
# Git treats a file as binary if it has a NUL within this many bytes.
BINARY_PROBE_BYTES = 8000


class Scanner[ScanResult](NamedTuple):
    """A pure function of a file's path and source, with the `name` of its cache table."""

    name: str
    scan: Callable[[str, bytes], ScanResult]
    # Any other input of `scan`, such as a setting. It is part of the cache key.
    variant: object = None

    def scan_source(self, path: str, source: bytes | ReadFailure) -> ScanResult | ReadFailure:
        try:
            return source if isinstance(source, ReadFailure) else self.scan(path, source)
        except ParseTimeoutError as error:
            return ReadFailure(str(error), is_transient=True)


class ReadFailure(NamedTuple):
    reason: str
    is_binary: bool = False
    # True for an I/O error or a timeout, which may not recur with the same content.
    is_transient: bool = False


def report_read_failure(path: str, failure: ReadFailure) -> Diagnostic:
    message = f"This file was not checked. {failure.reason}"
    return Diagnostic(path, FILE_START, "unreadable-file", message, path)


class FileSource(Protocol):
    @property
    def paths(self) -> Set[str]: ...

    def exists(self, path: str) -> bool:
        """Return whether anything is at `path`, including a directory or an unlisted file."""

    def scan[ScanResult](
        self, scanner: Scanner[ScanResult], paths: Iterable[str]
    ) -> dict[str, ScanResult | ReadFailure]:
        """Return the result for each of `paths`, omitting those without content, such as
        symlinks.
        """


def to_source(path: str, content: bytes) -> bytes | ReadFailure:
    """Return `content` as normalized source, or the reason that it cannot be scanned."""
    if b"\0" in content[:BINARY_PROBE_BYTES]:
        reason = "It is binary or UTF-16. Save it as UTF-8."
        return ReadFailure(reason, is_binary=not content.startswith((b"\xff\xfe", b"\xfe\xff")))
    if len(content) > MAX_FILE_BYTES:
        limit = f"{MAX_FILE_BYTES >> 20} MiB"
        return ReadFailure(f"It is over the limit of {limit}. Split it, or add it to `exclude`.")
    source = normalize_source(content)
    if path.endswith(".py") and b"coding" in source[:400] and not source.isascii():
        try:
            return decode_source(source).encode()
        except SyntaxError, LookupError, UnicodeError:
            # Python would reject the file, but its imports can still be scanned.
            return source
    return source
