"""Finds this system's sandbox backend, and verifies that it isolates a command."""

import shutil
import socket
import sys
import tempfile
from functools import cache
from pathlib import Path

from specrail.sandbox.host_paths import list_python_directories, make_python_argv
from specrail.sandbox.launcher import Launcher
from specrail.sandbox.models import CommandLimits, LaunchFailure, SandboxBackend, SandboxConfig
lazy from specrail.sandbox.resource_limits import ResourceLimits

_BACKENDS_BY_PLATFORM: dict[str, tuple[SandboxBackend, str]] = {
    "linux": ("bubblewrap", "bwrap"),
    "darwin": ("sandbox-exec", "sandbox-exec"),
}
_APPARMOR_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_REMEDY = (
    "AppArmor restricts user namespaces on this system, as Ubuntu 24.04 does by default. To allow "
    "them for /usr/bin/bwrap only, run `sudo apt install bubblewrap apparmor-profiles && sudo cp "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo "
    "apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
)
# Prints each operation that succeeds. The last one is allowed, and shows that the script finished.
_PROBE_SCRIPT = """
import socket, sys
attempts = {
    "read a private file": lambda: open("../private").read(),
    "write to a read-only directory": lambda: open("../readable/file", "w"),
    "reach a Unix socket": lambda: socket.socket(socket.AF_UNIX).connect("../socket"),
    "reach the network": lambda: socket.socket().connect(("127.0.0.1", int(sys.argv[1]))),
    "finished": lambda: open("file", "w"),
}
for name, attempt in attempts.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"""


def probe_sandbox() -> Launcher | LaunchFailure:
    """Return a launcher for this system's verified backend, or the reason that there is none."""
    if sys.platform not in _BACKENDS_BY_PLATFORM:
        return LaunchFailure("no-confinement", "commands can be confined only on Linux and macOS")
    backend, name = _BACKENDS_BY_PLATFORM[sys.platform]
    if not (executable := shutil.which(name)):
        return LaunchFailure("no-confinement", f"{name} is not on PATH: install {backend}")
    launcher = Launcher(backend, executable)
    error_message = _find_sandbox_error(launcher)
    return LaunchFailure("no-confinement", error_message) if error_message else launcher


@cache
def _find_sandbox_error(launcher: Launcher) -> str | None:
    with (
        # A socket's path may have about 100 bytes, and TMPDIR can be longer than that.
        tempfile.TemporaryDirectory(prefix="specrail-", dir="/tmp") as name,
        socket.create_server(("127.0.0.1", 0)) as tcp_server,
        socket.create_server(f"{name}/socket", family=socket.AF_UNIX),
    ):
        directory = Path(name).resolve()
        writable, readable = directory / "work", directory / "readable"
        writable.mkdir()
        readable.mkdir()
        (directory / "private").touch()
        sandbox = SandboxConfig(writable, (writable,), (readable, *list_python_directories()))
        argv = make_python_argv(_PROBE_SCRIPT, str(tcp_server.getsockname()[1]))
        limits = CommandLimits(timeout_seconds=30, resources=ResourceLimits())
        result = launcher.run(argv, sandbox, limits)
    if isinstance(result, LaunchFailure):
        if launcher.backend == "bubblewrap" and _is_restricted_by_apparmor():
            return f"{result.message.rstrip('.')}. {_APPARMOR_REMEDY}"
        return result.message
    completed_operations = result.stdout.splitlines()
    if completed_operations[-1:] != ["finished"]:
        reason = result.stderr.strip() or result.termination_reason
        return f"{launcher.backend} cannot run a command: {reason}"
    if violations := ", ".join(completed_operations[:-1]):
        return f"{launcher.backend} does not isolate commands here: a command could {violations}"
    return None


def _is_restricted_by_apparmor() -> bool:
    try:
        return _APPARMOR_RESTRICTION.read_text().strip() == "1"
    except OSError:
        return False
