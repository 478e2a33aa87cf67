"""The inputs and results of running a command."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Literal

lazy from specrail.sandbox.resource_limits import ResourceLimits

type SandboxBackend = Literal["bubblewrap", "sandbox-exec", "none"]
type TerminationReason = Literal["exited", "timed-out", "cancelled", "resource-limit"]
# `dataclass` evaluates annotations, which would import pydantic. An alias defers that.
type _OptionalResourceLimits = ResourceLimits | None


@dataclass(frozen=True)
class SandboxConfig:
    """What a command can access besides the system directories and a temporary directory.

    All paths are absolute.
    """

    working_directory: Path
    writable: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()
    """Excluded even inside a readable directory. Paths listed below them remain accessible."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Added to the variables that every command inherits."""
    has_network: bool = False
    """Whether the command shares the user's network. File access is unaffected."""
    mirrors: tuple[tuple[Path, Path], ...] = ()
    """Pairs of an original and its mirror: the repository first, then each dependency directory."""
    repository_variables: frozenset[str] = frozenset()
    """The names in `env` whose values the repository chose. They are set inside the sandbox, so
    that `LD_PRELOAD`, for example, does not apply to the program that creates it.
    """
    services: tuple[str, ...] = ()
    """Shell commands that start before the command, and end with it."""
    ports: tuple[int, ...] = ()
    """The TCP ports of the user's loopback that the command can connect to."""
    download_directory: Path | None = None
    """The package managers' cache, which only a command that installs packages can write to."""


@dataclass(frozen=True)
class CommandLimits:
    timeout_seconds: float = 600
    max_output_bytes: int = 1_000_000
    """The limit for each stream. Longer output keeps its start and end, with a marker between."""
    cancel_event: Event | None = None
    """Set it from another thread to terminate the command."""
    resources: _OptionalResourceLimits = None
    """By default, `[command_limits]` in the user's settings."""
    inherits_streams: bool = False
    """Whether the command uses this process's standard streams, so that no output is captured."""


@dataclass(frozen=True)
class CommandResult:
    """The command ran, and neither it nor a descendant is still running."""

    termination_reason: TerminationReason
    exit_code: int | None
    """None unless the command exited. 127 means that the executable was not found."""
    stdout: str
    stderr: str
    duration_seconds: float
    backend: SandboxBackend
    violation: str = ""
    """After `resource-limit`, a message that names the limit. `stderr` ends with it too."""


@dataclass(frozen=True)
class LaunchFailure:
    """The command did not run."""

    cause: Literal["no-confinement", "not-started", "service-failed"]
    """After `no-confinement`, the user may approve an unsandboxed run."""
    message: str
    """The error and its remedy, for the user."""
