"""Runs a command with or without a sandbox, blocking until it and its descendants have ended."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from threading import Event, Lock

from specrail.sandbox.host_paths import list_python_directories, make_python_argv
from specrail.sandbox.launcher import Launcher
from specrail.sandbox.models import CommandLimits, CommandResult, LaunchFailure, SandboxConfig
from specrail.sandbox.probe import probe_sandbox

_DEFAULT_LIMITS = CommandLimits()
_MIRROR_COPY_SCRIPT = Path(__file__).with_name("mirror_copy.py")
_mirror_copy_lock = Lock()


def run_sandboxed(
    argv: Sequence[str], sandbox: SandboxConfig, limits: CommandLimits = _DEFAULT_LIMITS
) -> CommandResult | LaunchFailure:
    """Run `argv` with only the access that `sandbox` lists. Without a backend, nothing runs."""
    launcher = probe_sandbox()
    return launcher if isinstance(launcher, LaunchFailure) else launcher.run(argv, sandbox, limits)


def run_unsandboxed(
    argv: Sequence[str],
    sandbox: SandboxConfig,
    limits: CommandLimits = _DEFAULT_LIMITS,
    *,
    approved_by: str,
) -> CommandResult | LaunchFailure:
    """Run `argv` with the user's own access to files and the network.

    `approved_by` names the user who approved this exact command. The limits and the environment
    allowlist still apply. The user's dependencies are not read-only here, so they are copied first.
    """
    if not approved_by.strip():
        return LaunchFailure("no-confinement", "an unconfined command needs the user's approval")
    failure = copy_dependencies(sandbox, limits.cancel_event)
    return failure or Launcher("none").run(argv, replace(sandbox, has_network=True), limits)


def copy_dependencies(
    sandbox: SandboxConfig, cancel_event: Event | None = None
) -> LaunchFailure | None:
    """Replace the links in `sandbox.mirrors` with copies that a package manager can modify.

    Returns the failure, if there is one. A second call finds nothing left to copy.
    """
    if len(sandbox.mirrors) < 2:
        return None
    launcher = probe_sandbox()
    if isinstance(launcher, LaunchFailure):
        launcher = Launcher("none")
    paths = (str(path) for pair in sandbox.mirrors for path in pair)
    argv = make_python_argv(_MIRROR_COPY_SCRIPT.read_text("utf-8"), *paths)
    readable = (*sandbox.readable, *list_python_directories())
    sandbox = replace(sandbox, readable=readable, has_network=False)
    with _mirror_copy_lock:
        result = launcher.run(argv, sandbox, CommandLimits(cancel_event=cancel_event))
    if isinstance(result, LaunchFailure):
        return result
    if result.exit_code == 0:
        return None
    reason = result.stderr.strip() or result.termination_reason
    return LaunchFailure("not-started", f"cannot copy the dependencies into the worktree: {reason}")
