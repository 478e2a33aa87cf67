"""What a user can do next with a run or a task, as a sentence and the buttons of an editor."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from specrail.lifecycle.messages import ApprovalStep, ReviewStep, ToolStep, list_steps
from specrail.lifecycle.overview import RunView, TaskView
from specrail.sdlc.build_queue import BuildQueue
from specrail.sdlc.formatting import COMMAND_BY_TOOL, format_artifact
from specrail.sdlc.task_builds import list_task_builds
from specrail.store.approvals import ACTION_PREFIX
from specrail.store.runs import RunStatus
from specrail.store.stages import PROJECT_STAGES
from specrail.store.tasks import TaskStatus
lazy from specrail.builds.model import Build
lazy from specrail.lifecycle.documents import DOCUMENT_NAMES
lazy from specrail.lifecycle.gates import INDEPENDENCE_WAIVER_PREFIX, PLAN_FILE
lazy from specrail.lifecycle.progress import BlockerCode

BUTTON_LABELS = {
    "review": "Review",
    "accept": "Accept",
    "accept-branch": "Accept to a new branch",
    "request-changes": "Request changes",
    "validate-edits": "Validate my edits",
    "open-worktree": "Open worktree",
    "try": "Run a command",
    "discard": "Discard",
    "restore": "Restore",
    "resume": "Resume",
    "set-up-worker": "Set up the worker",
    "steer": "Steer",
    "cancel": "Cancel",
    "log": "Show the log",
}
# Every phase of a build has one of these commands.
_BUILD_STEP_COMMANDS = ("review", "set-up-worker", "resume", "log")


class Action(NamedTuple):
    """A button that runs the editor command named `command`."""

    title: str
    command: str
    arguments: Mapping[str, object] = {}


class Suggestion(NamedTuple):
    text: str
    actions: Sequence[Action] = ()


def list_message_actions(message: str, run_id: str | None = None) -> list[Action]:
    """Return a button for each command that `message` names as a step of the run `run_id`."""
    actions = {}
    for step in list_steps(message):
        if isinstance(step, ApprovalStep):
            arguments = {"run_id": step.run_id or run_id, "artifact": step.artifacts[0]}
            actions["approve"] = Action("Approve…", "specrail.sdlc.approve", arguments)
        elif isinstance(step, ReviewStep):
            actions["review"] = Action("Review", "specrail.review", {"build": step.build_id})
        elif isinstance(step, ToolStep):
            command = COMMAND_BY_TOOL[step]
            is_run_command = run_id and command.id not in ("start", "plan", "agents")
            run_arguments = {"run_id": run_id} if is_run_command else {}
            name = f"specrail.sdlc.{command.id}"
            actions[command.id] = Action(command.title, name, run_arguments)
    return list(actions.values())


class RunAdvisor:
    """Suggests the next steps of `run`. `builder` is the name of the worker, such as Tau."""

    def __init__(self, run: RunView, builds: Sequence[Build], builder: str) -> None:
        self.run = run
        self._builds, self._builder = builds, builder

    def find_open_build(self, task: TaskView) -> Build | None:
        builds = list_task_builds(self._builds, self.run.id, task.id, task.requirement)
        return next((build for build in builds if not build.closed_at), None)

    def find_task_to_build(self) -> TaskView | None:
        """Return the first task in the plan's order that no user or agent has claimed.

        Unlike a claim, this does not skip a task that waits at a gate.
        """
        return next((t for t in self._list_due_tasks() if t.builder in (None, "build")), None)

    def find_queue_build(self, queue: BuildQueue) -> Build | None:
        return next((build for build in self._builds if build.id == queue.build_id), None)

    def is_queue_ended(self, queue: BuildQueue) -> bool:
        """Return whether the run has ended, or the user has turned down the queue's last build."""
        build = self.find_queue_build(queue)
        is_refused = build and (build.phase == "discarded" or build.stop_code == "cancelled")
        return not self.run.is_open or bool(is_refused)

    def can_continue_queue(self, queue: BuildQueue) -> bool:
        """Return whether the next build of `queue` can start without a review or an approval."""
        passed_ids = {task.id for task in self.run.tasks if task.status == TaskStatus.PASS}
        if queue.started_task_id and queue.started_task_id not in passed_ids:
            return False
        # The user has yet to read an answer, or to merge a branch, that later tasks build on.
        if (build := self.find_queue_build(queue)) and (build.branch or build.kind == "question"):
            return False
        task = self.find_task_to_build()
        if not task or task.blocker or self.find_open_build(task):
            return False
        return task.id in queue.task_ids

    def suggest_run_step(self) -> Suggestion:
        run = self.run
        if run.state == RunStatus.DONE:
            return Suggestion("The run is DONE.")
        if not run.is_open:
            return Suggestion(run.next)
        if not run.tasks:
            plan = Action("Plan", "specrail.sdlc.plan", {"goal": run.goal})
            return Suggestion("Plan the run.", [plan])
        due_tasks = self._list_due_tasks()
        own_task = next((task for task in due_tasks if task.builder == "user"), None)
        if task := own_task or self.find_task_to_build() or next(iter(due_tasks), None):
            text, actions = self.suggest_task_step(task)
            if not task.blocker and not self.find_open_build(task):
                actions = [*actions, *self._list_continuation_actions(task)]
            return Suggestion(text, actions)
        if run.waiting:
            return self._suggest_approval(run.waiting[0].artifact, "The run")
        return Suggestion(run.next, [self._make_action("Close the run", "close")])

    def suggest_task_step(self, task: TaskView) -> Suggestion:
        if task.status == TaskStatus.PASS or not self.run.is_open:
            return Suggestion(task.summary)
        take = self._make_action("I'll do it", "take", task_id=task.id)
        if task.builder in ("user", "agent"):
            return self._suggest_validation(task)
        if (build := self.find_open_build(task)) and (task.builder or not task.blocker):
            text, actions = self._suggest_build_step(task, build)
            return Suggestion(text, actions if task.builder else [*actions, take])
        if task.blocker == BlockerCode.PREREQUISITES_UNFINISHED:
            return Suggestion(f"{task.id} waits for an earlier task.")
        waiver = INDEPENDENCE_WAIVER_PREFIX + task.id
        if any(approval.artifact == waiver for approval in self.run.waiting):
            return self._suggest_approval(waiver, task.id)
        if task.blocker in (BlockerCode.APPROVALS_MISSING, BlockerCode.ATTEMPTS_EXHAUSTED):
            return self._suggest_approval(task.missing_approvals[0], task.id)
        if task.blocker:
            command = "clarify" if task.blocker == BlockerCode.NEEDS_CONTEXT else "decide"
            answer = self._make_action("Answer…", command)
            return Suggestion(f"{task.id} waits for your answer to a question.", [answer])
        build_action = self._make_action(
            f"Build with {self._builder}", "build-task", task_id=task.id
        )
        text = f"Build {task.id} with {self._builder}, or do it yourself."
        return Suggestion(text, [build_action, take])

    def _list_due_tasks(self) -> list[TaskView]:
        """Return the unfinished tasks whose prerequisites have passed."""
        blockers = (BlockerCode.TASK_FINISHED, BlockerCode.PREREQUISITES_UNFINISHED)
        return [task for task in self.run.tasks if task.blocker not in blockers]

    def _list_continuation_actions(self, task: TaskView) -> list[Action]:
        actions = []
        if sum(other.status != TaskStatus.PASS for other in self.run.tasks) > 1:
            actions.append(self._make_action(f"Build the rest with {self._builder}", "build-rest"))
        for previous in self.run.tasks[: self.run.tasks.index(task)][-1:]:
            is_document = previous.stages and not set(previous.stages) & set(PROJECT_STAGES)
            if is_document and list_task_builds(self._builds, self.run.id, previous.id, None):
                actions.append(
                    self._make_action(f"Read {previous.id}", "open", task_id=previous.id)
                )
        return actions

    def _suggest_validation(self, task: TaskView) -> Suggestion:
        actions = [
            self._make_action("Validate", "validate", task_id=task.id),
            self._make_action("Release", "release", task_id=task.id),
        ]
        for approval in self.run.waiting:
            if approval.artifact.startswith(ACTION_PREFIX):
                return self._suggest_approval(approval.artifact, task.id)
        if task.builder == "agent":
            return Suggestion(f"An agent is working on {task.id}.", actions)
        return Suggestion(f"Do {task.id}, then validate it.", actions)

    def _suggest_build_step(self, task: TaskView, build: Build) -> Suggestion:
        command = next(name for name in build.commands if name in _BUILD_STEP_COMMANDS)
        action = Action(BUTTON_LABELS[command], f"specrail.{command}", {"build": build.id})
        if build.phase in ("queued", "building", "validating") and not build.approvals:
            return Suggestion(f"{self._builder} is building {task.id}.", [action])
        return Suggestion(f"The build of {task.id}: {build.summary}.", [action])

    def _suggest_approval(self, artifact: str, subject: str) -> Suggestion:
        actions = [self._make_action("Approve…", "approve", artifact=artifact)]
        if artifact in DOCUMENT_NAMES:
            actions.append(self._make_action(f"Edit {artifact}", "spec", artifact=artifact))
        if artifact not in self.run.rejected:
            actions.append(self._make_action("Reject…", "reject", artifact=artifact))
            text = f"{subject} needs your approval of {format_artifact(artifact)}."
            return Suggestion(text, actions)
        if artifact == PLAN_FILE:
            actions.insert(0, self._make_action("Edit the plan", "open"))
        actions.append(self._make_action("Close the run", "close"))
        return Suggestion(f"Approve the rejected {artifact}, or close the run.", actions)

    def _make_action(self, title: str, command_id: str, **arguments: object) -> Action:
        return Action(title, f"specrail.sdlc.{command_id}", {"run_id": self.run.id, **arguments})
