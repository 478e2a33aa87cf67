"""The editor commands of the build loop, generated from the command manifest.

The `builds` package is slow to import, so it loads when the first command runs.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from specrail.lsp.build_notices import make_notice
from specrail.lsp.commands.command import (
    Arguments,
    CommandResult,
    EditorCommand,
    Invocation,
    execute_command,
    make_error_result,
)
from specrail.lsp.server import Server, show_progress
from specrail.lsp.session import RequestContext, Session
from specrail.lsp.terminal import run_in_terminal
from specrail.lsp.user_interface import PromptCancelledError, UserInterface, is_long_message
from specrail.sdlc.commands import BUILD_COMMANDS, BuildCommand
from specrail.sdlc.next_steps import BUTTON_LABELS, Action, Suggestion
from specrail.store.runs import Store
from specrail_analyzers.diagnostics import Diagnostic
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import escape_control_characters, pluralize
lazy from specrail.builds import actions, build_requests
lazy from specrail.builds.accept import preconditions, workflow
lazy from specrail.builds.accept.commit_creation import UNCONFINED_HOOKS
lazy from specrail.builds.binding_requests import BindingPlan
lazy from specrail.builds.build_requests import BuildRequest
lazy from specrail.builds.model import Build
lazy from specrail.builds.review import load_review
lazy from specrail.builds.store import BuildStore
lazy from specrail.lifecycle.results import RefusedError
lazy from specrail.lsp.build_monitor import BuildMonitor
lazy from specrail.lsp.commands import review, trust, worker_setup
lazy from specrail.sandbox import make_shell_argv
lazy from specrail.sdlc.parameter_prompts import (
    Choice,
    Prompt,
    iter_requirement_choices,
    make_choice_prompt,
)
lazy from specrail.validation.dependencies import list_dependency_changes, list_install_commands
lazy from specrail.validation.new_diagnostics import list_errors_and_warnings

_PARAMETER_DESCRIPTIONS = {
    "requirement": "A requirement, a spec, or a task as `path#ID`.",
    "spec": "The spec, or the requirement, to bind existing tests to.",
    "task": "What to do, in words.",
    "finding": "The diagnostic, as `path:line:code`.",
    "build": "The build's id, or its requirement.",
    "branch": "The name of the new branch.",
    "note": "What to tell the builder.",
    "result": "The result whose diff the user has reviewed.",
    "location": "The lines to comment on, as `path:line` or `path:line-line`.",
    "side": "`before` for lines of the file before the change. The default is `after`.",
    "comment": "The comment's id.",
    "text": "The comment's text.",
    "command": "The shell command to run.",
}
_OPTIONAL_PARAMETERS = {
    "accept": ["result"],
    "accept-branch": ["result"],
    "comment": ["side", "result"],
    "try": ["command"],
}
_COMMANDS_BY_REFUSAL = {
    "conflict": ["request-changes", "open-worktree"],
    "tests_fail": ["request-changes", "open-worktree"],
    "hook_failed": ["request-changes", "open-worktree"],
    "not_passed": ["request-changes", "open-worktree"],
    "worktree_edited": ["validate-edits", "open-worktree"],
    "requirement_removed": ["discard"],
}
"""The buttons for a refused Accept, by its error code. The default is Review."""
_MAX_DIAGNOSTIC_CHOICES = 200
_ACCEPT_COMMANDS = ("accept", "accept-branch")

# By project root. A monitor outlives its session, because it owns the running builds.
BUILD_MONITORS: dict[str, BuildMonitor] = {}


def get_build_monitor(server: Server, session: Session) -> BuildMonitor:
    if session.root not in BUILD_MONITORS:
        BUILD_MONITORS[session.root] = BuildMonitor(server, session, _report_outcome)
    monitor = BUILD_MONITORS[session.root]
    monitor.attach_session(session)
    return monitor


def add_command_variants(command_ids: list[str]) -> list[str]:
    """Return `command_ids`, each followed by its variants."""
    return [
        command.id
        for command_id in command_ids
        for command in BUILD_COMMANDS
        if command_id in (command.id, command.variant_of)
    ]


def format_diagnostic_id(diagnostic: Diagnostic) -> str:
    """Return the value of the fix command's `finding` parameter for `diagnostic`."""
    return f"{diagnostic.path}:{diagnostic.span.line}:{diagnostic.code}"


async def _report_outcome(server: Server, session: Session, build: Build) -> None:
    if build.stop_code != "cancelled":
        ui = UserInterface(server, "Build", is_unprompted=True)
        await _prompt_next_command(server, session, ui, build, build.commands[:1])


async def _prompt_next_command(
    server: Server, session: Session, ui: UserInterface, build: Build, commands: list[str]
) -> None:
    """Show the status of `build`, and run the one of `commands` that the user selects."""
    choices = [Choice(name, BUTTON_LABELS[name]) for name in add_command_variants(commands)]
    choices.append(Choice(None, "Later"))
    with suppress(PromptCancelledError):
        prompt = Prompt(f"{build.name}: {build.summary}.", choices, detail=build.reason)
        if selected := await ui.prompt(prompt):
            reviewed_result = {"result": build.result} if selected in _ACCEPT_COMMANDS else {}
            arguments = {"uri": session.to_uri(""), "build": build.id, **reviewed_result}
            server.create_task(
                execute_command(server, BUILD_EDITOR_COMMANDS[selected], [arguments])
            )


def _make_editor_command(command: BuildCommand) -> EditorCommand:
    return EditorCommand(
        f"specrail.{command.id}",
        command.title,
        command.description,
        get_schema=partial(_build_schema, command),
        prompted_parameters=command.parameters,
        make_prompt=partial(_make_prompt, command),
        run=partial(_run_command, command),
        metadata={"capability": "building", "security": "person", "aliases": ()},
    )


def _build_schema(command: BuildCommand) -> dict[str, Any]:
    names = [*command.parameters, *_OPTIONAL_PARAMETERS.get(command.id, ())]
    properties = {
        name: {"type": "string", "description": _PARAMETER_DESCRIPTIONS[name]} for name in names
    }
    return {"type": "object", "properties": properties, "required": list(command.parameters)}


async def _run_command(command: BuildCommand, invocation: Invocation) -> CommandResult:
    invocation.require_text_arguments()
    return await _dispatch_command(command.variant_of or command.id, invocation)


def _make_prompt(
    command: BuildCommand, context: RequestContext, name: str, arguments: Arguments
) -> Prompt:
    if name == "requirement":
        return make_choice_prompt(
            "Build which requirement?",
            iter_requirement_choices(context.project),
            "Nothing is left to build.",
        )
    if name == "spec":
        unbound = context.project.filter_unbound_requirements(context.project.requirements)
        specs = dict.fromkeys(requirement.spec for requirement in unbound)
        return make_choice_prompt(
            "Bind tests to which spec?",
            (Choice(spec.path, spec.id, spec.title) for spec in specs),
            "No requirement needs a bound test.",
        )
    if name == "finding":
        diagnostics = list_errors_and_warnings(context.project)[:_MAX_DIAGNOSTIC_CHOICES]
        choices = (
            Choice(
                format_diagnostic_id(diagnostic),
                f"{diagnostic.path}:{diagnostic.span.line}",
                diagnostic.message,
            )
            for diagnostic in diagnostics
        )
        return make_choice_prompt("Fix which problem?", choices, "There is nothing to fix.")
    if name == "build":
        builds = BuildStore(Store.find(context.project.root)).list_builds()
        command_id = command.variant_of or command.id
        choices = (Choice(b.id, b.name, b.summary) for b in builds if b.can_run(command_id))
        return make_choice_prompt(
            f"{command.title}: which one?", choices, f'No build is ready for "{command.title}".'
        )
    if name == "comment" or (name == "note" and command.id == "request-changes"):
        build = BuildStore(Store.find(context.project.root)).find(
            str(arguments.get("build") or ""), command.id
        )
        if name == "comment":
            choices = (Choice(str(c.id), c.location, c.text) for c in build.comments)
            return make_choice_prompt("Which comment?", choices, f"{build.id} has no comments.")
        if build.comments:
            send = Choice("", f"Send {pluralize(len(build.comments), 'comment')}", "with no note")
            return Prompt("Send your comments, or type a note to go with them", [send], True)
    prompts = {
        "location": "Which lines of the result? Type path:line, or path:line-line.",
        "text": "What should change in those lines?",
        "task": "What should the worker do?",
        "note": "What should the builder know?",
        "branch": "What is the new branch's name?",
    }
    return Prompt(prompts.get(name, name), takes_text=True)


async def _dispatch_command(command: str, invocation: Invocation) -> CommandResult:
    monitor = get_build_monitor(invocation.server, invocation.session)
    actions.require_user(monitor.context)
    if command == "trust":
        return await trust.show_requests(invocation)
    try:
        if command in _REQUEST_FACTORIES:
            requests = await _REQUEST_FACTORIES[command](invocation)
            return await start_builds(invocation, monitor, requests)
        build = await asyncio.to_thread(
            monitor.build_store.find, invocation.arguments["build"], command
        )
        result = await _BUILD_HANDLERS[command](invocation, monitor, build)
        return result._replace(details={"builds": [build.id], **result.details})
    finally:
        await monitor.poll_builds()
        monitor.request_poll()


async def _make_requirement_requests(invocation: Invocation) -> list[BuildRequest]:
    names = [invocation.arguments["requirement"]]
    return await invocation.session.run_query(
        lambda context: build_requests.make_named_requests(context.project, names)
    )


async def _make_binding_requests(invocation: Invocation) -> list[BuildRequest]:
    names = [invocation.arguments["spec"]]
    plan = await invocation.session.run_query(lambda context: BindingPlan(context.project, names))
    return [await asyncio.to_thread(plan.make_request)]


async def _make_task_requests(invocation: Invocation) -> list[BuildRequest]:
    return [build_requests.make_task_request(invocation.arguments["task"])]


async def _make_fix_requests(invocation: Invocation) -> list[BuildRequest]:
    diagnostic_id = invocation.arguments["finding"]
    diagnostics = await invocation.session.run_query(
        lambda context: list_errors_and_warnings(context.project)
    )
    for diagnostic in diagnostics:
        if format_diagnostic_id(diagnostic) == diagnostic_id:
            return [build_requests.make_fix_request(diagnostic)]
    raise SpecrailError(f"There is no such problem any more: {diagnostic_id}")


async def start_builds(
    invocation: Invocation, monitor: BuildMonitor, requests: list[BuildRequest]
) -> CommandResult:
    unsaved = await invocation.session.get_unsaved_paths()
    request_paths = {request.path for request in requests}
    if unsaved_specs := sorted(request_paths.intersection(unsaved), key=str):
        raise SpecrailError(
            f"Save {unsaved_specs[0]} first: the worker gets the files as they are on disk."
        )
    await trust.prompt_before_build(invocation)
    build_ids = await asyncio.to_thread(monitor.supervisor.submit_builds, requests)
    builds = [monitor.build_store.read(build_id) for build_id in build_ids]
    # A build that has started reports its own progress.
    messages = [f"{b.name}: {b.summary}." for b in builds if b.phase in ("waiting", "review")]
    if unsaved:
        messages.append(
            f"The worker does not see your edits to {pluralize(len(unsaved), 'unsaved file')}."
        )
    open_builds = monitor.build_store.get_open_builds()
    blocking_builds = [
        *(build for build in builds if build.phase == "review"),
        *(open_builds[key] for build in builds for key in build.waits_for if key in open_builds),
    ]
    text = " ".join(messages)
    notice = make_notice(text, blocking_builds[0], "review", "log") if blocking_builds else None
    return CommandResult(text, {"builds": build_ids}, notice=notice)


async def _review_build(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    loaded = await asyncio.to_thread(load_review, monitor.build_store, build)
    file = _write_document(invocation, f"{build.id}.diff", f"{loaded.report}\n\n{loaded.diff}")
    if next_commands := [name for name in build.commands if name not in ("review", "log")]:
        ui = UserInterface(invocation.server, invocation.command.title, is_unprompted=True)
        if build.can_run("open-worktree"):
            next_commands.append("open-worktree")
        invocation.ui.open_file(file)
        invocation.server.create_task(
            _prompt_next_command(invocation.server, invocation.session, ui, build, next_commands)
        )
        return CommandResult("", {"result": build.result})
    return CommandResult("", {"result": build.result}, file=file)


async def _accept_build(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    options = workflow.AcceptOptions(
        invocation.arguments.get("result") or build.result,
        branch=invocation.arguments.get("branch"),
    )
    loop = asyncio.get_running_loop()
    await review.save_worktree_files(invocation, monitor.build_store, build)

    def get_unsaved_paths() -> list[str]:
        return asyncio.run_coroutine_threadsafe(
            invocation.session.get_unsaved_paths(), loop
        ).result()

    while True:
        try:
            async with show_progress(invocation.server, f"Accepting {build.id}") as report:
                report_progress = partial(_report_threadsafe, loop, report)
                accepted = await asyncio.to_thread(
                    workflow.accept_build,
                    monitor.context,
                    monitor.build_store,
                    build.id,
                    options,
                    report_progress,
                    get_unsaved_paths,
                )
            break
        except RefusedError as error:
            if not await _confirm_retry(invocation, error):
                return _make_refusal_result(
                    invocation.server, monitor.build_store.read(build.id), error
                )
            if error.refusal.error == preconditions.WORKTREE_EDITED:
                await review.validate_edits(invocation, monitor, build)
                text = f"Nothing was committed. Your edits to {build.name} are being validated."
                return CommandResult(text, error.refusal.model_dump())
            if note := workflow.get_attempt_note(error):
                await asyncio.to_thread(monitor.supervisor.resume, build.id, note)
                text = f"Nothing was committed. {build.name} gets another attempt."
                return CommandResult(text, error.refusal.model_dump())
            options = options.with_consent(error)
    await asyncio.to_thread(monitor.supervisor.resume_dependents, accepted)
    text, notice = workflow.format_accept_message(monitor.build_store, accepted, options), None
    if await asyncio.to_thread(_list_install_commands, monitor.build_store, accepted):
        action = Action("Install them", "specrail.install-dependencies", {"build": build.id})
        notice = Suggestion(
            "The dependencies changed." if is_long_message(text) else text, [action]
        )
    return CommandResult(text, {"commit": accepted.commit}, notice=notice)


def _list_install_commands(build_store: BuildStore, build: Build) -> list[str]:
    """Return the commands that install what `build` added to the user's checkout."""
    if build.phase != "accepted" or build.branch:
        return []
    project = build_store.store.project
    return list_install_commands(
        list_dependency_changes(project, str(build.base), str(build.result))
    )


async def _install_dependencies(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    if not (
        commands := await asyncio.to_thread(_list_install_commands, monitor.build_store, build)
    ):
        raise SpecrailError(f"{build.name} changed no dependency in your checkout.")
    argv, project = make_shell_argv(" && ".join(commands)), monitor.build_store.store.project
    await run_in_terminal(invocation.server, invocation.command.title, argv, project)
    return CommandResult("")


def _make_refusal_result(server: Server, build: Build, error: RefusedError) -> CommandResult:
    result = make_error_result(server, error)._replace(details=error.refusal.model_dump())
    commands = _COMMANDS_BY_REFUSAL.get(error.refusal.error, ["review"])
    # A long text also opens as a document.
    text = result.text.partition("\n")[0] if is_long_message(result.text) else result.text
    return result._replace(notice=result.notice or make_notice(text, build, *commands))


def _report_threadsafe(
    loop: asyncio.AbstractEventLoop, report_progress: Callable[[str], None], text: str
) -> None:
    loop.call_soon_threadsafe(report_progress, text)


async def _confirm_retry(invocation: Invocation, error: RefusedError) -> bool:
    """Return whether the user consents to retry an Accept that was refused with `error`."""
    labels = {
        workflow.NEEDS_UNCOMMITTED: "Commit that first",
        workflow.UNCONFINED: "Run the tests",
        workflow.NEEDS_NETWORK: "Run it with network access",
        workflow.OUTDATED_RESULT: "Have the builder resolve it",
        UNCONFINED_HOOKS: "Run hooks outside the sandbox",
        preconditions.WORKTREE_EDITED: "Validate my edits",
        preconditions.NOT_PASSED: "Commit it anyway",
        preconditions.REQUIREMENT_RENAMED: "Accept with these edits",
        preconditions.REQUIREMENT_REWORDED: "Start another attempt",
    }
    if not (confirm_label := labels.get(workflow.get_consent_code(error))):
        return False
    try:
        await invocation.ui.confirm(f"{confirm_label}?", confirm_label, str(error))
    except PromptCancelledError:
        return False
    return True


async def _resume_build(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    arguments = invocation.arguments
    note = actions.make_change_note(build, arguments["note"]) if "note" in arguments else ""
    await review.save_worktree_files(invocation, monitor.build_store, build)
    await trust.prompt_before_build(invocation)
    await asyncio.to_thread(monitor.supervisor.resume, build.id, note)
    current = monitor.build_store.read(build.id)
    return CommandResult(current.reason if current.phase == "waiting" else "")


async def _discard_build(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    await review.save_worktree_files(invocation, monitor.build_store, build)
    remark = await asyncio.to_thread(
        actions.discard_build, monitor.context, monitor.build_store, build.id
    )
    restore = invocation.server.format_command(next(c for c in BUILD_COMMANDS if c.id == "restore"))
    text = f"Discarded {build.name}. For two weeks, {restore} brings it back."
    if remark:
        invocation.ui.show_message(remark)
    return _make_result(text, monitor.build_store.read(build.id), "restore")


async def _restore_build(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    restored = await asyncio.to_thread(actions.restore_build, monitor.build_store, build.id)
    text = f"Restored {build.name}: {restored.summary}."
    return _make_result(text, restored, restored.commands[0])


async def _steer_build(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    await asyncio.to_thread(
        actions.steer_build, monitor.build_store, build, invocation.arguments["note"]
    )
    return CommandResult("The builder gets your note after its current step.")


async def _cancel_build(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    actions.require_command_allowed(build, "cancel")
    cancelled = await asyncio.to_thread(actions.cancel_build, monitor.build_store, build.id)
    text = f"Cancelled {build.name}. Its files are kept, and it can be resumed."
    return _make_result(text, cancelled, "resume", "discard")


async def _show_log(invocation: Invocation, monitor: BuildMonitor, build: Build) -> CommandResult:
    monitor.reset_dismissed_prompts(build)
    lines, _ = await asyncio.to_thread(monitor.build_store.format_log_lines, build.id)
    return CommandResult(
        "", file=_write_document(invocation, f"{build.id}.log", "\n".join([*lines, ""]))
    )


def _make_result(text: str, build: Build, *commands: str) -> CommandResult:
    return CommandResult(text, notice=make_notice(text, build, *commands))


def _write_document(invocation: Invocation, name: str, text: str) -> Path:
    return invocation.server.write_temp_file(name, escape_control_characters(text))


_REQUEST_FACTORIES: dict[str, Callable[[Invocation], Awaitable[list[BuildRequest]]]] = {
    "build": _make_requirement_requests,
    "task": _make_task_requests,
    "fix": _make_fix_requests,
    "bind-tests": _make_binding_requests,
}
_BUILD_HANDLERS: dict[
    str, Callable[[Invocation, BuildMonitor, Build], Awaitable[CommandResult]]
] = {
    "review": _review_build,
    "accept": _accept_build,
    "request-changes": _resume_build,
    # The lambdas keep these modules from loading with this one.
    "comment": lambda *arguments: review.add_comment(*arguments),
    "edit-comment": lambda *arguments: review.edit_comment(*arguments),
    "delete-comment": lambda *arguments: review.delete_comment(*arguments),
    "open-worktree": lambda *arguments: review.open_worktree(*arguments),
    "try": lambda *arguments: review.try_result(*arguments),
    "validate-edits": lambda *arguments: review.validate_edits(*arguments),
    "install-dependencies": _install_dependencies,
    "set-up-worker": lambda *arguments: worker_setup.set_up_worker(*arguments),
    "resume": _resume_build,
    "discard": _discard_build,
    "restore": _restore_build,
    "steer": _steer_build,
    "cancel": _cancel_build,
    "log": _show_log,
}

BUILD_EDITOR_COMMANDS = {command.id: _make_editor_command(command) for command in BUILD_COMMANDS}
