"""Runs commands that an agent chose or may have influenced, in isolation and within limits.

result = run_sandboxed(make_shell_argv("pytest -q"), worktree.sandbox)
if isinstance(result, LaunchFailure):
    ...  # Nothing ran. `run_unsandboxed` is the alternative, with the user's approval.
"""

lazy from specrail.sandbox.models import CommandLimits, CommandResult, LaunchFailure, SandboxConfig
lazy from specrail.sandbox.probe import probe_sandbox
lazy from specrail.sandbox.process import make_shell_argv
lazy from specrail.sandbox.resource_limits import ResourceLimits
lazy from specrail.sandbox.runner import (
    copy_dependencies,
    run_sandboxed,
    run_unsandboxed,
)

__all__ = [
    "CommandLimits",
    "CommandResult",
    "LaunchFailure",
    "ResourceLimits",
    "SandboxConfig",
    "copy_dependencies",
    "make_shell_argv",
    "probe_sandbox",
    "run_sandboxed",
    "run_unsandboxed",
]
