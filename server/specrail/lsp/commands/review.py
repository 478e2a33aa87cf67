"""The editor commands that work on a build's diff: line comments, and edits in its worktree."""

import asyncio
import sys

from specrail.builds import actions, comments, handoff
from specrail.builds.model import Build
from specrail.builds.review import load_validation_report
from specrail.builds.review_worktree import ReviewWorktree
from specrail.builds.store import BuildStore
from specrail.lsp.build_monitor import BuildMonitor
from specrail.lsp.build_notices import make_notice
from specrail.lsp.commands import trust
from specrail.lsp.commands.command import CommandResult, Invocation
from specrail.lsp.commands.verification import SAVE_METHOD
from specrail.lsp.converters import make_file_uri
from specrail.lsp.terminal import run_in_terminal
from specrail.sdlc.parameter_prompts import Choice, Prompt
from specrail_analyzers.errors import SpecrailError

OPEN_DIRECTORY_METHOD = "specrail/openDirectory"

_WORKTREE_WARNING = (
    "The worktree is a separate copy of the build's result. Edits that you save there are "
    "validated before you can accept them.\n\n"
    "It has code that the worker wrote. A program that you start there, and any editor plugin "
    "that runs a project's code, is outside the sandbox."
)


async def add_comment(invocation: Invocation, monitor: BuildMonitor, build: Build) -> CommandResult:
    arguments = invocation.arguments
    if (side := arguments.get("side") or "after") not in ("before", "after"):
        raise SpecrailError(f"The side must be `before` or `after`, not {side!r}.")
    comment = await asyncio.to_thread(
        comments.add_comment,
        monitor.build_store,
        build.id,
        arguments["location"],
        arguments["text"],
        "before" if side == "before" else "after",
        arguments.get("result"),
    )
    return CommandResult("", {"comment": comment.id})


async def edit_comment(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    comment_id, text = invocation.arguments["comment"], invocation.arguments["text"]
    await asyncio.to_thread(comments.edit_comment, monitor.build_store, build.id, comment_id, text)
    return CommandResult("")


async def delete_comment(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    comment_id = invocation.arguments["comment"]
    await asyncio.to_thread(comments.delete_comment, monitor.build_store, build.id, comment_id)
    return CommandResult("")


async def open_worktree(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    actions.require_command_allowed(build, "open-worktree")
    server, build_store = invocation.server, monitor.build_store
    choices = [Choice("file", "Edit a changed file")]
    if server.supports_method(OPEN_DIRECTORY_METHOD):
        choices.append(Choice("directory", "Open the whole worktree"))
    choices += [Choice("try", "Run a command in the sandbox"), Choice(None, "Cancel")]
    prompt = Prompt(f"Open the worktree of {build.name}?", choices, detail=_WORKTREE_WARNING)
    if not (target := await invocation.ui.prompt(prompt)):
        return CommandResult("")
    if target == "try":
        return await try_result(invocation, monitor, build)
    directory = await invocation.run_in_thread(lambda: actions.open_worktree(build_store, build.id))
    if target == "directory":
        server.protocol.notify(OPEN_DIRECTORY_METHOD, {"uri": make_file_uri(directory)})
    else:
        changes = await asyncio.to_thread(handoff.list_changes, build_store.get_run(build), build)
        paths = [change.path for change in changes if (directory / change.path).is_file()]
        path = next(iter(paths), None)
        if len(paths) > 1:
            path = await invocation.ui.prompt(Prompt("Which file?", [Choice(p, p) for p in paths]))
        if path:
            await invocation.ui.show_line(
                make_file_uri(directory / path), 1, fallback_message=f"Open {directory / path}"
            )
    text = f"Edit the worktree of {build.name}, and then validate it."
    notice = make_notice(text, build_store.read(build.id), "validate-edits", "try")
    return CommandResult(text, {"path": str(directory)}, notice=notice)


async def try_result(invocation: Invocation, monitor: BuildMonitor, build: Build) -> CommandResult:
    actions.require_command_allowed(build, "try")
    if not (command := invocation.arguments.get("command")):
        report = await asyncio.to_thread(load_validation_report, monitor.build_store, build)
        tests = report.execution if report else None
        choices = [Choice(tests.command, tests.command, "the tests")] if tests else []
        prompt = Prompt("Which command should run on the result?", choices, takes_text=True)
        command = str(await invocation.ui.prompt(prompt))
    choices = [
        Choice(None, "Without network access"),
        Choice("--network", "With network access", "to download, or to serve a page to you"),
    ]
    network_option = await invocation.ui.prompt(Prompt("Run it in the sandbox", choices))
    await save_worktree_files(invocation, monitor.build_store, build)
    argv = [sys.executable, "-P", "-m", "specrail", "try", *filter(None, [network_option])]
    await run_in_terminal(
        invocation.server,
        f"{build.name}: {command}",
        [*argv, "--", build.id, command],
        monitor.build_store.store.project,
        keeps_output=True,
    )
    return CommandResult("")


async def validate_edits(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    await save_worktree_files(invocation, monitor.build_store, build)
    await trust.prompt_before_build(invocation)
    await asyncio.to_thread(monitor.supervisor.validate_edits, build.id)
    return CommandResult("")


async def save_worktree_files(
    invocation: Invocation, build_store: BuildStore, build: Build
) -> None:
    """Have the editor save its buffers of the build's worktree, so that their edits count."""
    if build.worktree and invocation.server.supports_method(SAVE_METHOD):
        worktree = await asyncio.to_thread(ReviewWorktree, build_store, build)
        params = {"uri": make_file_uri(worktree.directory), "paths": [], "all": True}
        await invocation.server.protocol.send_request_async(SAVE_METHOD, params)
