"""The dialog that leads from a worker that cannot start to its login, settings or installer."""

import shlex
from pathlib import Path

from specrail.builds.model import Build
from specrail.builds.settings import load_settings
from specrail.harnesses.registry import REGISTRY
from specrail.lsp.build_monitor import BuildMonitor
from specrail.lsp.build_notices import make_notice
from specrail.lsp.commands.command import CommandResult, Invocation
from specrail.lsp.terminal import run_in_terminal
from specrail.sdlc.parameter_prompts import Choice, Prompt
from specrail.store import files
from specrail.store.user_files import get_settings_path
from specrail.workers.drivers.base import WorkerStartupError
from specrail.workers.drivers.startup import HarnessExecutable
from specrail_analyzers.errors import SpecrailError

_SETTINGS_TEMPLATE = """# Specrail's settings for your workers. A repository cannot change them.

[builder]
# The provider and the model. The key comes from the worker's own login, or from a variable such as
# ANTHROPIC_API_KEY in the editor's environment.
# model = "anthropic/claude-sonnet-4-6"

# The endpoint of a local or self-hosted model.
# base_url = "http://localhost:11434/v1"

# The worker's executable, if it is not on PATH.
# program = "~/.local/bin/tau"
"""


async def set_up_worker(
    invocation: Invocation, monitor: BuildMonitor, build: Build
) -> CommandResult:
    settings = load_settings()
    # The validator starts only after the builder has submitted its work.
    config = (settings.validator if build.is_submitted else None) or settings.builder
    if not (harness := REGISTRY.get(config.harness)):
        raise SpecrailError(f"There is no harness {config.harness!r}. Edit {get_settings_path()}.")
    if build.remedy == "install-worker":
        question, title = f"Install {harness.title}?", f"Install {harness.title}"
        detail = f"A terminal opens, and runs: {harness.install_command}"
    else:
        question, title = f"{harness.title} needs a model.", f"Log in to {harness.title}"
        detail = (
            f"{harness.title} opens in a terminal. Type /login to add an account or an API key, "
            "and /model to choose the model. Then quit it."
        )
    choices = [
        Choice("terminal", title),
        Choice("settings", "Open the settings file"),
        Choice(None, "Cancel"),
    ]
    detail += f"\n\nOr name a model, its endpoint or the program in {get_settings_path()}."
    match await invocation.ui.prompt(Prompt(question, choices, detail=detail)):
        case "terminal":
            argv = shlex.split(harness.install_command)
            if build.remedy != "install-worker":
                title = f"{harness.title}: type /login"
                try:
                    argv = [HarnessExecutable(harness, config).path]
                except WorkerStartupError as error:
                    raise SpecrailError(str(error)) from None
            # In the project's directory, a harness could load the repository's extensions.
            await run_in_terminal(invocation.server, title, argv, Path.home())
            text = f"{build.name} can be resumed once {harness.title} is set up."
        case "settings":
            if not (path := get_settings_path()).exists():
                files.write_text(path, _SETTINGS_TEMPLATE)
            invocation.ui.open_file(path)
            text = f"Save the settings, and then resume {build.name}."
        case _:
            return CommandResult("")
    return CommandResult(text, notice=make_notice(text, build, "resume"))
