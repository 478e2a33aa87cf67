"""The editor's dialog for a project's requests for access."""

import asyncio
from pathlib import Path

from specrail.lsp.commands.command import CommandResult, Invocation
from specrail.sandbox import grants
from specrail.sandbox.environment import ProjectEnvironment, read_access_requests
from specrail.sdlc.commands import VERIFICATION_COMMANDS
from specrail.sdlc.parameter_prompts import Choice, Prompt


async def show_requests(invocation: Invocation) -> CommandResult:
    """Show the requests, and let the user grant them or revoke their grant."""
    project = invocation.caller.store.project
    if not (requests := await asyncio.to_thread(read_access_requests, project)):
        preflight = invocation.server.format_command(VERIFICATION_COMMANDS["preflight"])
        return CommandResult(f"{grants.NO_REQUESTS_MESSAGE} {preflight} shows what its tests lack.")
    if not grants.is_granted(project, requests):
        is_granted = await _prompt_for_grant(invocation, project, requests, Choice(None, "Cancel"))
        return CommandResult("Granted." if is_granted else "")
    detail = await asyncio.to_thread(grants.describe_requests, project, requests)
    await invocation.ui.confirm("You have granted this access. Revoke it?", "Revoke", detail)
    await asyncio.to_thread(grants.delete_grant, project)
    return CommandResult("Revoked.")


async def prompt_before_build(
    invocation: Invocation, decline_label: str = "Build without it"
) -> None:
    """Offer to grant the requests that have no grant. Dismissing the dialog ends the command."""
    project = invocation.caller.store.project
    environment = await asyncio.to_thread(ProjectEnvironment.load, project)
    if environment.has_ungranted_requests:
        # An editor may select a choice without a value when its dialog is dismissed.
        decline_choice = Choice("decline", decline_label)
        await _prompt_for_grant(invocation, project, environment.requests, decline_choice)


async def _prompt_for_grant(
    invocation: Invocation, project: Path, requests: grants.AccessRequests, decline_choice: Choice
) -> bool:
    detail = await asyncio.to_thread(grants.describe_requests, project, requests)
    choices = [Choice("grant", "Grant"), decline_choice]
    if await invocation.ui.prompt(Prompt("Grant this access?", choices, detail=detail)) != "grant":
        return False
    # This records what the dialog showed, even if the config has changed since.
    await asyncio.to_thread(grants.record_grant, project, requests)
    return True
