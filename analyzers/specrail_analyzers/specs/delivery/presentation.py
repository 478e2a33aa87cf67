"""Describes a requirement's evidence in plain text, for all front ends."""

from collections.abc import Iterator
from typing import NamedTuple

from specrail_analyzers.formatting import pluralize
from specrail_analyzers.specs.delivery.states import (
    DeliveryState,
    EvidenceKind,
    Outcome,
    RequirementStatus,
    TaskProgress,
    TaskStatus,
)


class EvidenceEntry(NamedTuple):
    """One row of a requirement's evidence. It includes tests and tasks that do not land it yet."""

    kind: EvidenceKind
    description: str = ""
    path: str | None = None
    line: int | None = None
    # The ID of the commit that names the requirement, or that corroborates a task.
    commit: str | None = None
    # Such as "on this branch", or a task's state.
    remark: str = ""
    outcome: Outcome | None = None

    def format(self) -> str:
        """Return the entry on one line, without its kind."""
        short_sha = (self.commit or "")[:7]
        source = f"{self.path}:{self.line}" if self.path else short_sha
        commit_remark = self.path and short_sha and f"commit {short_sha}"
        remarks = ", ".join(filter(None, [self.outcome, self.remark, commit_remark]))
        return " ".join(filter(None, [source, self.description, remarks and f"({remarks})"]))


def list_evidence_entries(status: RequirementStatus) -> list[EvidenceEntry]:
    """Return the entries of `status`, from the strongest kind to the weakest."""
    entries = [
        EvidenceEntry(
            item.kind,
            item.description,
            item.path,
            item.line,
            item.commit.sha if item.commit else None,
            "on this branch" if branch_suffix else "",
        )
        for item, branch_suffix in status.get_evidence()
    ]
    # Tests and tasks in the current files replace their committed versions, whose lines may differ.
    committed = {entry[:3]: entry for entry in entries}
    current = [
        EvidenceEntry(
            EvidenceKind.TEST,
            test.name,
            test.path,
            test.line,
            remark=f"outdated, last {test.outdated_outcome}" if test.outdated_outcome else "",
            outcome=test.outcome,
        )
        for test in sorted(status.tests, key=lambda test: test.outcome != "failed")
    ]
    for task in status.tasks:
        entry = EvidenceEntry(EvidenceKind.TASK, task.title, task.path, task.line)
        commit = committed.get(entry[:3], entry).commit if task.is_checked else None
        current.append(entry._replace(commit=commit, remark=_describe_task_state(task)))
    current_keys = {entry[:3] for entry in current}
    remaining = [
        entry._replace(remark="no longer bound here") if entry.kind == EvidenceKind.TEST else entry
        for entry in entries
        if entry[:3] not in current_keys
    ]
    return [entry for kind in EvidenceKind for entry in current + remaining if entry.kind == kind]


def _describe_task_state(task: TaskStatus) -> str:
    if task.is_checked:
        return "checked" if task.is_corroborated else "checked, not corroborated"
    return "unchecked" if task.is_required else "unchecked, not required"


def iter_evidence_lines(status: RequirementStatus, next_step: str) -> Iterator[str]:
    """Yield a line for the definition of `status`, for each of its entries, and for `next_step`."""
    path, span = status.requirement.location
    yield f"defined  {path}:{span.line}"
    if status.depends:
        yield f"depends  {', '.join(status.depends)}"
    for entry in list_evidence_entries(status):
        label = "cited" if entry.kind == EvidenceKind.CITATION else entry.kind
        yield f"{label:<8} {entry.format()}"
    if next_step:
        yield f"{'failed' if status.failed_build else 'note':<8} {next_step}"


def summarize_evidence(status: RequirementStatus) -> list[str]:
    """Return short phrases for the evidence of `status`, such as "2 tests" or "no trace found"."""
    count_by_noun = {
        "commit": len(status.get_commits()),
        "citation": len(status.get_evidence(EvidenceKind.CITATION)),
        "test": len(status.tests) or len(status.get_evidence(EvidenceKind.TEST)),
    }
    phrases = [pluralize(count, noun) for noun, count in count_by_noun.items() if count]
    checked_count = sum(task.is_checked for task in status.tasks)
    has_no_trace = status.branch_state == DeliveryState.SPECIFIED and not status.children
    if has_no_trace and not phrases and not checked_count:
        phrases.append("no trace found")
    if status.tasks:
        phrases.append(format_task_progress(TaskProgress(checked_count, len(status.tasks))))
    elif task_evidence := status.get_evidence(EvidenceKind.TASK):
        phrases.append(pluralize(len(task_evidence), "task"))
    if is_uncorroborated(status):
        phrases.append("not corroborated")
    if status.failed_build:
        phrases.append("validation failed")
    if status.failed_tests:
        phrases.append(f"{len(status.failed_tests)} FAILED")
    if status.outdated_tests:
        phrases.append("outdated")
    elif not status.failed_tests and any(
        test.outcome == "passed" and not test.is_rule for test in status.tests
    ):
        phrases.append(f"{sum(test.outcome == 'passed' for test in status.tests):,} passed")
    return phrases


def format_task_progress(progress: TaskProgress) -> str:
    """Return `progress` as "2/3 tasks", or "" if there are no tasks."""
    return f"{progress.done:,}/{pluralize(progress.total, 'task')}" if progress.total else ""


def is_uncorroborated(status: RequirementStatus) -> bool:
    """Return whether the tasks of `status` are checked, but git does not corroborate them."""
    return (
        status.is_checked
        and any(task.is_checked and not task.is_corroborated for task in status.tasks)
        and not status.get_evidence(EvidenceKind.TASK)
    )
