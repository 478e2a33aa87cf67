"""The entry point: process-wide settings, and the mapping of errors to exit statuses."""

import gc
import io
import os
import sys
lazy import logging
lazy import signal

from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.git.prefetch import prefetch_current_directory
lazy from specrail.cli.commands import run_command
lazy from specrail.cli.progress import show_progress

# These commands analyze the project once and exit. They leave no thread or open file behind.
_ANALYSIS_COMMANDS = (
    *("check", "trace", "report", "suggest", "impact"),
    *("init", "baseline", "why", "who-imports", "graph"),
)
# An agent waits for a new process of these commands at every tool call.
_AGENT_COMMANDS = ("hook", "guard", "bridge")
_PREFETCHING_COMMANDS = ("check", "trace", "report", "serve")
_PROGRESS_COMMANDS = ("check", "trace", "report", "suggest", "impact")

_EXIT_ERROR = 2
_EXIT_INTERRUPTED = 130


def launch() -> None:
    """Configure the process for the command in `sys.argv`, run the command, and exit."""
    arguments = sys.argv[1:]
    command = arguments[0] if arguments else ""
    _configure_process(command, arguments)
    if command in _PROGRESS_COMMANDS and os.isatty(2):
        with show_progress():
            exit_status = main(arguments)
    else:
        exit_status = main(arguments)
    _flush_stdout()
    if command in (*_ANALYSIS_COMMANDS, "serve"):
        # A normal exit would free a large project object by object. The language server would
        # also wait for the thread that reads requests, and for any indexing.
        os._exit(exit_status)
    # Interpreter shutdown skips frozen objects in its final garbage collection.
    gc.freeze()
    sys.exit(exit_status)


def main(arguments: list[str] | None = None) -> int:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and return its exit status.

    Unlike `launch`, this changes no process-wide setting, so tests can call it in process.
    """
    try:
        exit_status = run_command(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except SpecrailError as error:
        print(f"specrail: {error}", file=sys.stderr)
        return _EXIT_ERROR
    except BrokenPipeError:
        return _EXIT_ERROR
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except Exception:
        # Python's own exit status for a crash is 1, which here means "errors were found".
        sys.excepthook(*sys.exc_info())
        return _EXIT_ERROR
    return exit_status


def _configure_process(command: str, arguments: list[str]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if command in _PREFETCHING_COMMANDS:
        # `check --only boundaries` reads no refs.
        includes_refs = command != "serve" and "boundaries" not in arguments
        prefetch_current_directory(includes_refs=includes_refs)
    if command in (*_ANALYSIS_COMMANDS, *_AGENT_COMMANDS):
        _defer_imports()
    if command in _ANALYSIS_COMMANDS:
        # Nearly every object lives until exit, so garbage collection would only cost time.
        gc.disable()
    elif command == "hook":
        # Most hook processes serve one request, and reach this threshold only in a first analysis.
        gc.set_threshold(500_000)
    elif command == "serve":
        # Importing and indexing allocate millions of long-lived objects, so collect less often.
        gc.set_threshold(20_000, 5, 1000)
    if command == "serve":
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        logging.basicConfig(level=logging.ERROR)
        # A message passes through several threads. By default each waits 5 ms for a busy one.
        sys.setswitchinterval(0.0005)


def _defer_imports() -> None:
    """Make all top-level imports lazy, except those of third-party libraries.

    A library may depend on the side effect of an import. The filter also applies to explicit
    `lazy import` statements, so it must accept the standard library.
    """
    packages = sys.stdlib_module_names | {"specrail", "specrail_analyzers"}
    sys.set_lazy_imports_filter(lambda importer, *_: str(importer).partition(".")[0] in packages)
    sys.set_lazy_imports("all")


def _flush_stdout() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes stdout again at exit, which would print the same error as a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
