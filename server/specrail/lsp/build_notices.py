"""The notices about a build, each with its next steps as buttons."""

from contextlib import suppress

from specrail.sdlc.next_steps import BUTTON_LABELS, Action, Suggestion
from specrail_analyzers.errors import SpecrailError
lazy from specrail.builds.model import Build
lazy from specrail.builds.store import BuildStore
lazy from specrail.store import approvals

_TEXT_BY_REMEDY = {
    "install-worker": "Its worker is not installed, or is too old.",
    "set-up-model": "Its worker has no model, or no valid login for it.",
}


def make_notice(text: str, build: Build, *commands: str) -> Suggestion:
    """Return `text` with a button for each of `commands` that applies to `build`."""
    actions = [
        Action(BUTTON_LABELS[command], f"specrail.{command}", {"build": build.id})
        for command in dict.fromkeys(commands)
        if build.can_run(command)
    ]
    return Suggestion(text, actions)


def make_stop_notice(build_store: BuildStore, build: Build) -> Suggestion:
    """Return the notice for the stopped `build`. Its log has the whole reason."""
    requests = []
    if build.state == "BLOCKED_POLICY":
        with suppress(SpecrailError):
            requests = approvals.read_pending_requests(build_store.get_run(build))
    if requests:
        text = f"{build.name} has stopped, and needs your approval: {requests[0].detail}"
        arguments = {"run_id": build.run_id, "artifact": requests[0].artifact}
        action = Action("Approve…", "specrail.sdlc.approve", arguments)
        return Suggestion(text, [action, *make_notice(text, build, "resume", "log").actions])
    reason = _TEXT_BY_REMEDY[build.remedy] if build.remedy else build.reason.partition("\n")[0]
    return make_notice(f"{build.name} has stopped. {reason}", build, build.commands[0], "log")
