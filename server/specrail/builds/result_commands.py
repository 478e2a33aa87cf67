"""Runs a command of the user's on a build's result, in the sandbox and in a temporary worktree."""

import math
from dataclasses import replace

from specrail.builds import actions
from specrail.builds.model import Build
from specrail.builds.review_worktree import ReviewWorktree
from specrail.builds.store import BuildStore
from specrail.sandbox import (
    CommandLimits,
    CommandResult,
    LaunchFailure,
    make_shell_argv,
    probe_sandbox,
    run_sandboxed,
)
from specrail.sandbox.worktrees import create_temp_worktree
from specrail.validation.worktree_setup import WorktreeSetup
from specrail_analyzers.errors import SpecrailError


def run_on_result(
    build_store: BuildStore, build: Build, command: str, *, has_network: bool
) -> CommandResult:
    """Run `command` with this process's streams, on the result and the edits in its worktree.

    The files that it writes are discarded, so a worker's code cannot change the user's worktree.
    """
    actions.require_command_allowed(build, "try")
    if isinstance(failure := probe_sandbox(), LaunchFailure):
        raise SpecrailError(f"Nothing was run, because there is no sandbox: {failure.message}")
    base, result = str(build.base), ReviewWorktree(build_store, build).get_edited_result()
    setup = replace(
        WorktreeSetup.load(build_store.store, build.run_id), approve_network=lambda _: has_network
    )
    with create_temp_worktree(build_store.store.project, base) as new_worktree:
        worktree = setup.configure(new_worktree)
        setup.apply_change(worktree, base, result)
        sandbox = replace(setup.run_setup(worktree, base, result).sandbox, has_network=has_network)
        limits = CommandLimits(timeout_seconds=math.inf, inherits_streams=True)
        outcome = run_sandboxed(make_shell_argv(command), sandbox, limits)
    if isinstance(outcome, LaunchFailure):
        raise SpecrailError(outcome.message)
    return outcome
