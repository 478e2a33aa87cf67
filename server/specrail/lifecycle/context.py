"""The caller of a lifecycle operation: a user or an agent, and the project that it acts on."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Event

from specrail.lifecycle.messages import Message, ToolStep
from specrail.store.errors import StateError
from specrail.store.runs import Run, Store
from specrail_analyzers.errors import SpecrailError
lazy from specrail.git.commands import run_git

_AGENT_VARIABLES = ("RSTACK_AGENT_CONTEXT", "RSTACK_VALIDATOR_CONTEXT", "RSTACK_BRIDGE_CALLER")


@dataclass(frozen=True)
class CallerContext:
    store: Store
    is_user: bool
    """True only for an editor action, the user's own terminal, or a host's dialog."""
    harness: str | None = None
    """The name that the calling adapter reports for its harness."""
    can_prompt: bool = False
    """Whether the caller is an editor that shows a worker's approval requests to the user."""
    cancel: Event | None = None
    """Set when the caller cancels the call, which stops running tests and workers."""

    @classmethod
    def from_agent(cls, project: str | None = None) -> CallerContext:
        harness = os.environ.get("RSTACK_BRIDGE_CALLER", "").strip().lower() or None
        return cls(Store.find(project), is_user=False, harness=harness)

    @classmethod
    def from_terminal(cls) -> CallerContext:
        return cls.from_user(None)

    @classmethod
    def from_editor(cls, project: str) -> CallerContext:
        return replace(cls.from_user(project), can_prompt=True)

    @classmethod
    def from_user(cls, project: str | None) -> CallerContext:
        """Return a user's context, or an agent's if the environment is that of an agent session."""
        if any(os.environ.get(name) for name in _AGENT_VARIABLES):
            return cls.from_agent(project)
        return cls(Store.find(project), is_user=True)

    def require_run(self, run_id: str | None) -> Run:
        """Return the run `run_id`, or the current run. Raises `StateError` if there is none."""
        if run := self.store.find_current_run(run_id):
            return run
        raise StateError(
            Message(t"There is no run in {self.store.project}. Start one with {ToolStep.START}.")
        )

    def require_open_run(self, run_id: str | None) -> Run:
        """Like `require_run`, but also raises `StateError` if the user has closed the run."""
        run = self.require_run(run_id)
        if closure := run.read_manifest().closure:
            raise StateError(Message(t"{closure.describe()}\nStart another with {ToolStep.PLAN}."))
        return run

    def get_caller_name(self) -> str:
        """Return the name under which the call is recorded. An agent never gets the user's name."""
        if self.is_user:
            return self.get_user_name()
        return f"agent:{self.harness}" if self.harness else "agent"

    def get_user_name(self) -> str:
        return self._read_identity("RSTACK_USER", "user.name") or "unknown"

    def get_user_email(self) -> str | None:
        return self._read_identity("RSTACK_USER_EMAIL", "user.email")

    def _read_identity(self, variable: str, git_key: str) -> str | None:
        if value := os.environ.get(variable, "").strip():
            return value
        with suppress(SpecrailError):
            return run_git(self.store.project, "config", git_key)
        return None
