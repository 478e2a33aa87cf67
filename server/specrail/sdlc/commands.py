"""The command manifest. The terminal, the editors and every harness take their commands from it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple
lazy from fnmatch import fnmatchcase

Capability = Literal["planning", "building", "governance", "reporting", "memory", "delegation"]
# `read` changes no run, `write` does, `execute` also runs or changes the project's code, and
# `person` takes effect only when the user calls it.
Security = Literal["read", "write", "execute", "person"]


class Command(NamedTuple):
    id: str
    title: str
    """The name in an editor's command palette."""
    tool: str
    capability: Capability
    security: Security
    description: str
    parameters: tuple[str, ...] = ()
    """The tool's positional parameters. Its other parameters are options."""
    preset: Mapping[str, str] = {}
    """The arguments that this command always passes."""
    prompted_parameters: tuple[str, ...] | None = None
    """The parameters that an editor prompts for. None means `parameters`."""
    required_parameters: tuple[str, ...] = ()
    """The parameters that are optional for the tool but required by this command."""
    aliases: tuple[str, ...] = ()
    guidance: str = "orchestrator"
    """The role whose instructions a harness shows with it."""
    harnesses: tuple[str, ...] = ("*",)
    """Glob patterns for the names of the harnesses that offer the command."""

    @property
    def help(self) -> str:
        usage = " ".join([self.id, *(name.upper() for name in self.parameters)])
        return f"{usage:31} {self.description}"


# fmt: off
COMMANDS = (
    Command("start", "Start Run", "sdlc_start", "planning", "write",
            "Start a run", ("goal",), prompted_parameters=("goal", "mode")),
    Command("clarify", "Clarify Run", "sdlc_clarify", "planning", "write",
            "Show the open questions, or answer them", ("answers",)),
    Command("plan", "Plan", "sdlc_plan", "planning", "write",
            "Plan the current run, or a goal", ("goal",)),
    Command("spec", "Open Run Document", "sdlc_spec", "planning", "write",
            "Read or replace one of the run's documents", ("artifact", "action"),
            prompted_parameters=("artifact",)),
    Command("decisions", "List Decisions", "sdlc_decisions", "governance", "write",
            "List the decisions, or raise one", ("question",), prompted_parameters=()),
    Command("raise", "Raise Decision", "sdlc_decisions", "governance", "write",
            "Raise a decision", ("question",), required_parameters=("question",)),
    Command("decide", "Resolve Decision", "sdlc_decide", "governance", "write",
            "Resolve a decision", ("decision_id", "resolution")),
    Command("waive", "Waive Decision", "sdlc_decide", "governance", "person",
            "Waive a decision", ("decision_id", "resolution"), {"status": "waived"}),
    Command("dor-check", "Check Readiness", "sdlc_dor_check", "governance", "write",
            "Find the decisions that a stage waits for", ("target_stage",), aliases=("ready",)),
    Command("approve", "Approve", "sdlc_approve", "governance", "person",
            "Approve an artifact or a request", ("artifact",), {"status": "APPROVED"}),
    Command("reject", "Reject", "sdlc_approve", "governance", "person",
            "Reject an artifact or a request", ("artifact",), {"status": "REJECTED"},
            prompted_parameters=("artifact", "comments")),
    Command("build-next", "Claim Next Task", "sdlc_build_next", "building", "write",
            "Claim a task, and show its prompt", ("task_id",),
            prompted_parameters=(), aliases=("next",), guidance="builder"),
    Command("release", "Release Task", "sdlc_build_next", "building", "write",
            "Release the claim on a task", ("task_id",), {"action": "release"}, guidance="builder"),
    Command("validate", "Validate Task", "sdlc_validate", "building", "execute",
            "Check a claimed task's work", ("task_id",), guidance="validator"),
    Command("rollback", "Roll Back Task", "sdlc_rollback", "building", "execute",
            "Undo a task or stage", ("stage_id",)),
    Command("status", "Show Run Status", "sdlc_status", "reporting", "read",
            "Show the run and its next step"),
    Command("trace", "Trace Task", "sdlc_trace", "reporting", "read",
            "Show a task's attempts, events and requirements", ("task_id",)),
    Command("dashboard", "Open Dashboard", "sdlc_dashboard", "reporting", "read",
            "Write the report page, with the runs"),
    Command("memory", "Search Memory", "sdlc_memory", "memory", "read",
            "Search the project memory", ("query",), {"action": "search"}),
    Command("remember", "Add to Memory", "sdlc_memory", "memory", "write",
            "Add a fact to the project memory", ("learning",), {"action": "append"}),
    Command("agents", "List Agents", "sdlc_agents", "delegation", "read",
            "List the roles", ("kind",), prompted_parameters=()),
    Command("orchestrate", "Show Orchestrator Instructions", "sdlc_orchestrate", "delegation",
            "read", "Show how an agent should lead a run", ("goal",), prompted_parameters=()),
    Command("delegate", "Delegate Task", "sdlc_delegate", "delegation", "execute",
            "Delegate a job to a worker", ("agent", "task")),
)


class BuildCommand(NamedTuple):
    """A user command that builds, verifies or ends a run. It has no tool for an agent to call."""

    id: str
    title: str
    description: str
    parameters: tuple[str, ...] = ("build",)
    variant_of: str | None = None
    """The command whose builds this one applies to, if it is a variant of that command."""


BUILD_COMMANDS = (
    BuildCommand("build", "Build Requirement with Tau",
                 "Build a requirement, or a parent's unfinished leaves", ("requirement",)),
    BuildCommand("task", "Build Task", "Build a task described in free text", ("task",)),
    BuildCommand("fix", "Fix Problem", "Fix a diagnostic", ("finding",)),
    BuildCommand("bind-tests", "Bind Tests with Tau",
                 "Bind existing tests to a spec, by adding only comments", ("spec",)),
    BuildCommand("review", "Review Build", "Show a build's diff, checks, cost and posture"),
    BuildCommand("accept", "Accept Build", "Commit a build's diff"),
    BuildCommand("accept-branch", "Accept to New Branch",
                 "Commit a build's diff to a new branch", ("build", "branch"), "accept"),
    BuildCommand("request-changes", "Request Changes",
                 "Send a build back with a note and your comments", ("build", "note")),
    BuildCommand("comment", "Comment on Lines",
                 "Comment on lines of a build's diff", ("build", "location", "text")),
    BuildCommand("edit-comment", "Edit Comment",
                 "Replace the text of an unsent comment", ("build", "comment", "text")),
    BuildCommand("delete-comment", "Delete Comment",
                 "Delete an unsent comment", ("build", "comment")),
    BuildCommand("open-worktree", "Open Worktree", "Run a build's result, or edit it by hand"),
    BuildCommand("try", "Run Command on Build",
                 "Run a command on a build's result, in the sandbox"),
    BuildCommand("validate-edits", "Validate Worktree Edits",
                 "Add the edits in a build's worktree to its result, and validate it"),
    BuildCommand("set-up-worker", "Set Up Worker",
                 "Log in to the worker of a stopped build, install it, or open its settings"),
    BuildCommand("install-dependencies", "Install Dependencies of Build",
                 "Install the dependencies that an accepted build changed"),
    BuildCommand("discard", "Discard Build", "Discard a build, restorable for two weeks"),
    BuildCommand("restore", "Restore Build", "Restore a discarded build"),
    BuildCommand("resume", "Resume Build", "Resume a stopped build"),
    BuildCommand("steer", "Steer Worker", "Send a note to a running worker", ("build", "note")),
    BuildCommand("cancel", "Cancel Build", "Stop a build, and keep its files"),
    BuildCommand("log", "Show Build Log", "Show what a build has done"),
    BuildCommand("trust", "Review Access Requests",
                 "Grant or revoke the variables, files and ports that the project requests", ()),
)
RUN_COMMANDS = {command.id: command for command in (
    BuildCommand("build-task", "Build Run Task with Tau",
                 "Have a worker build one task of the run", ("task_id",)),
    BuildCommand("take", "I'll Do It", "Claim a task, to do it yourself", ("task_id",)),
    BuildCommand("build-rest", "Build the Rest with Tau",
                 "Build the run's tasks in order, stopping at each review and gate", ()),
    BuildCommand("open", "Open Plan", "Open the run's plan, or the subject of a task", ()),
    BuildCommand("close", "Close Run", "End a run without finishing its tasks", ()),
)}
VERIFICATION_COMMANDS = {command.id: command for command in (
    BuildCommand("verify", "Run Bound Tests",
                 "Run the tests that are bound to requirements", ("requirement",)),
    BuildCommand("verify-changed", "Run Tests Affected by Changes",
                 "Run the bound tests that have no current, passing result", ()),
    BuildCommand("verify-mutate", "Find Surviving Mutants",
                 "Run the bound tests, then check that they detect edits", ("requirement",)),
    BuildCommand("preflight", "Run Preflight",
                 "Run the tests in a build's sandbox, and explain any failure", ()),
    BuildCommand("verify-cancel", "Cancel Test Run", "Stop the running tests", ()),
)}
# fmt: on

TOOL_NAMES = sorted({command.tool for command in COMMANDS})


def get_harness_commands(harness: str) -> list[Command]:
    return [
        command
        for command in COMMANDS
        if any(fnmatchcase(harness, pattern) for pattern in command.harnesses)
    ]


def find_command(name: str) -> Command | None:
    return next((command for command in COMMANDS if name in (command.id, *command.aliases)), None)
