"""Starts a command with one sandbox backend. `probe` verifies that the backend isolates it."""

import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from specrail.sandbox import services
from specrail.sandbox.bubblewrap import build_bubblewrap_options, build_shell_prelude
from specrail.sandbox.models import (
    CommandLimits,
    CommandResult,
    LaunchFailure,
    SandboxBackend,
    SandboxConfig,
)
from specrail.sandbox.network import configure_network
from specrail.sandbox.process import run_process
from specrail.sandbox.seatbelt import SHELL_PRELUDE, build_seatbelt_options
from specrail.sandbox.toolchains import TOOLCHAIN_VARIABLES
from specrail.store.errors import CorruptFileError
lazy from specrail.sandbox.resource_limits import load_resource_limits

# A sandbox that fails to start exits like a failing test. This first byte distinguishes the two.
_START_MARKER = "+"
_INHERITED_VARIABLES = {
    *("PATH", "HOME", "USER", "LOGNAME", "TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE"),
    # Tests can depend on these, so they have the user's values, or none.
    *("CI", "TERM", "COLORTERM", "NO_COLOR", "FORCE_COLOR"),
    *TOOLCHAIN_VARIABLES,
    *("SYSTEMROOT", "COMSPEC", "PATHEXT"),  # Nothing starts on Windows without these.
}


@dataclass(frozen=True)
class Launcher:
    backend: SandboxBackend
    executable: str = ""

    def run(
        self, argv: Sequence[str], sandbox: SandboxConfig, limits: CommandLimits
    ) -> CommandResult | LaunchFailure:
        try:
            with ExitStack() as stack:
                limits = replace(limits, resources=limits.resources or load_resource_limits())
                if sandbox.has_network:
                    sandbox = stack.enter_context(configure_network(sandbox))
                temp_directory = _create_temp_directory(stack)
                sandbox = replace(
                    sandbox,
                    writable=(*sandbox.writable, temp_directory),
                    env=build_command_env(temp_directory, sandbox.env),
                )
                if self.backend == "none" and not sandbox.services:
                    return run_process(argv, sandbox, limits, self.backend)
                return self._run_wrapped(argv, sandbox, limits, stack)
        except (OSError, ValueError, CorruptFileError) as error:
            return LaunchFailure("not-started", f"cannot start {argv[0]}: {error}")

    def _run_wrapped(
        self, argv: Sequence[str], sandbox: SandboxConfig, limits: CommandLimits, stack: ExitStack
    ) -> CommandResult | LaunchFailure:
        assert limits.resources
        sandbox, service_prelude = stack.enter_context(
            services.start_services(sandbox, self.backend)
        )
        wrapper, prelude = [], ""
        if self.backend == "bubblewrap":
            backing_directory = _create_temp_directory(stack)
            wrapper = [self.executable, *build_bubblewrap_options(sandbox, backing_directory)]
            prelude = build_shell_prelude(limits.resources.get_max_processes())
            sandbox = replace(sandbox, writable=(*sandbox.writable, backing_directory))
        elif self.backend == "sandbox-exec":
            wrapper = [self.executable, *build_seatbelt_options(sandbox)]
            prelude = SHELL_PRELUDE
        outer_env = dict(sandbox.env)
        # A relative library path would make the wrapper load a file of the worktree.
        loader_variables = {name for name in outer_env if name.startswith(("LD_", "DYLD_"))}
        for name in sorted(sandbox.repository_variables & outer_env.keys() | loader_variables):
            prelude += f"export {shlex.quote(f'{name}={outer_env.pop(name)}')}; "
        marker = "" if limits.inherits_streams else _START_MARKER
        script = f'{prelude}{service_prelude}printf "{marker}"; exec "$@"'
        wrapped_argv = [*wrapper, "/bin/sh", "-c", script, "sh", *argv]
        result = run_process(wrapped_argv, replace(sandbox, env=outer_env), limits, self.backend)
        if marker and result.termination_reason == "exited" and not result.stdout:
            reason = result.stderr.strip() or f"exit status {result.exit_code}"
            if result.exit_code == services.FAILURE_EXIT_CODE:
                return LaunchFailure("service-failed", reason)
            return LaunchFailure("not-started", f"{self.backend} did not start: {reason}")
        return replace(result, stdout=result.stdout.removeprefix(_START_MARKER))


def build_command_env(temp_directory: Path, extra_env: Mapping[str, str]) -> dict[str, str]:
    """Return a command's environment: an allowlist of the user's variables, and `extra_env`."""
    return {
        **{name: value for name, value in os.environ.items() if name in _INHERITED_VARIABLES},
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temp_directory)),
        "XDG_CACHE_HOME": str(temp_directory / "cache"),
        "GOCACHE": str(temp_directory / "cache/go"),
        "npm_config_cache": str(temp_directory / "cache/npm"),
        "npm_config_update_notifier": "false",
        **extra_env,
    }


def _create_temp_directory(stack: ExitStack) -> Path:
    directory = tempfile.TemporaryDirectory(prefix="specrail-", ignore_cleanup_errors=True)
    return Path(stack.enter_context(directory)).resolve()
