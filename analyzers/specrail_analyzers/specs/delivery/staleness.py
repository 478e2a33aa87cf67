"""Finds requirements that were reworded after their newest evidence."""

from collections.abc import Iterator, Set

from specrail_analyzers.diagnostics import FILE_START, Diagnostic
from specrail_analyzers.git.history import Commit
from specrail_analyzers.git.runner import PARTIAL_CLONE_REASON
from specrail_analyzers.specs.delivery.evidence import EvidenceIndex
from specrail_analyzers.specs.delivery.states import (
    EvidenceKind,
    RequirementStatus,
    filter_evidence,
)
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.workspace.repository import Repository


class StalenessChecker:
    """Compares the text of each requirement with its text at its newest evidence.

    That is the newest commit that names the requirement, corroborates its task, or changes a file
    that cites or tests it.
    """

    def __init__(self, repository: Repository, evidence_index: EvidenceIndex) -> None:
        self._repository = repository
        self._evidence_index = evidence_index
        self._versions = evidence_index.spec_versions
        # By path, whether each evidence file that a result depends on equals its blob at HEAD.
        self._is_committed: dict[str, bool] = {}

    def update(self, changed: Set[str]) -> bool:
        """Return whether one of the `changed` evidence files now differs from HEAD, or no longer
        does.
        """
        previous = {
            path: self._is_committed.pop(path) for path in changed & self._is_committed.keys()
        }
        self._compare_with_head(previous.keys())
        return not previous.items() <= self._is_committed.items()

    def iter_diagnostics(
        self, statuses: list[RequirementStatus]
    ) -> Iterator[tuple[str, Diagnostic]]:
        """Yield each diagnostic with its requirement's key. Several keys can have the same one."""
        newest_evidence = self._find_newest_evidence(statuses)
        self._versions.load(newest_evidence)
        for requirement, commit in newest_evidence:
            previous_wording = self._versions.find_wording(requirement, commit)
            if previous_wording is None:
                if self._versions.is_unread(requirement, commit):
                    yield requirement.key, _report_unchecked(requirement.spec.path)
                continue
            is_reworded = not previous_wording.matches(requirement.definition)
            if is_reworded and not self._is_confirmed(requirement):
                message = (
                    f"{requirement.label} was reworded after its newest evidence "
                    f"({commit.sha[:7]}). Update its code or tests, or mark that it still holds."
                )
                location, code = requirement.location, "stale-evidence"
                yield requirement.key, Diagnostic(*location, code, message, requirement.id)

    def _compare_with_head(self, paths: Set[str]) -> None:
        head = self._evidence_index.ref_state.head
        if head and (paths := {path for path in paths if path not in self._is_committed}):
            tree = self._repository.list_blobs(head)
            blob_refs = {(path, tree[path]) for path in paths if path in tree}
            unchanged = self._repository.blobs.find_unchanged_paths(blob_refs)
            self._is_committed |= {path: path in unchanged for path in paths}

    def _is_confirmed(self, requirement: Requirement) -> bool:
        """Return whether a `holds` note covers the current wording of `requirement`."""
        definition = requirement.definition
        note = definition.find_holds_note()
        if note is None or note == definition.text_digest:
            return note is not None
        # A legacy digest ignores signs, so also compare with the wording that it was written for.
        noted_wording = self._versions.find_noted_wording(requirement, note)
        return noted_wording is None or noted_wording.matches(definition)

    def _find_newest_evidence(
        self, statuses: list[RequirementStatus]
    ) -> list[tuple[Requirement, Commit]]:
        head = self._evidence_index.ref_state.head
        landed = [
            (status, _get_evidence_paths(status))
            for status in statuses
            if status.branch_state.has_landed and not (status.children or status.is_exempt)
            # The tags of a requirement with revisions state which wording they were written for.
            if status.requirement.definition.revision is None
        ]
        if not head or not landed:
            return []
        self._compare_with_head({path for _, paths in landed for path in paths})
        newest_evidence = []
        for status, paths in landed:
            commits = [
                *(item.commit for item in status.branch_evidence if item.commit),
                *(c for p in paths for c in self._versions.commits_by_path.get(p, ())[:1]),
            ]
            # Evidence with uncommitted changes is newer than any version of the text.
            if commits and all(map(self._is_committed.__getitem__, paths)):
                newest_evidence.append((status.requirement, max(commits)))
        return newest_evidence


def _report_unchecked(path: str) -> Diagnostic:
    message = f"This spec was not checked for stale evidence, because {PARTIAL_CLONE_REASON}."
    return Diagnostic(path, FILE_START, "incomplete-clone", message, path)


def _get_evidence_paths(status: RequirementStatus) -> set[str]:
    citations = filter_evidence(status.branch_evidence, EvidenceKind.CITATION)
    return {test.path for test in status.tests} | {item.path for item in citations if item.path}
