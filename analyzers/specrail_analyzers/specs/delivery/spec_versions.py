"""Reads what the specs defined at earlier commits."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

from specrail_analyzers.git.history import Commit
from specrail_analyzers.git.runner import find_blobs, is_blob_missing, is_partial
from specrail_analyzers.languages.file_types import is_markdown
from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.serialization import LazyDict
from specrail_analyzers.specs.dialects import read_document
from specrail_analyzers.specs.dialects.document import Definition
from specrail_analyzers.specs.dialects.notation_registry import NotationSet
from specrail_analyzers.specs.grammar import get_grammar
from specrail_analyzers.specs.gsd_milestones import find_archive_source
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.workspace.discovery import get_file_name
from specrail_analyzers.workspace.file_source import Scanner
from specrail_analyzers.workspace.repository import Repository
lazy from specrail_analyzers.specs.dialects.wording import compute_digest
lazy from specrail_analyzers.specs.tags import make_notation_document


class _FileVersion(NamedTuple):
    commit_sha: str
    path: str


class Wording(NamedTuple):
    """A requirement's wording in one version of its file."""

    id: str
    title_source: str
    text: str
    starts_inline: bool
    holds_notes: list[str]

    @property
    def digest(self) -> str:
        return compute_digest(self.title_source, self.text, starts_inline=self.starts_inline)

    def matches(self, definition: Definition) -> bool:
        if self.id != definition.id == definition.anchor:
            # The title of an OpenSpec requirement is its ID, and a rename is not a rewording.
            definition = definition._replace(title_source=self.title_source)
        # The source is compared first, because computing a digest parses the Markdown.
        is_identical = (self.title_source, self.text) == (definition.title_source, definition.text)
        return is_identical or self.digest == definition.text_digest


class _Comparison(NamedTuple):
    """The reworded requirements that were compared with all `wordings` of their spec."""

    keys: set[str]
    wordings: list[Wording]


def _make_wording(definition: Definition) -> Wording:
    starts_inline, notes = not definition.anchor, definition.get_notes("holds")
    return Wording(definition.id, definition.title_source, definition.text, starts_inline, notes)


def _scan_wordings(
    path: str, source: bytes, custom_pattern: str | None, notations: NotationSet
) -> dict[str, Wording]:
    definitions: tuple[Definition, ...] = ()
    if parsed := notations.read_spec(path, source):
        definitions += make_notation_document(path, source, *parsed).definitions
    if is_markdown(path):
        grammar = get_grammar(custom_pattern)
        definitions += read_document(path, MarkdownDocument(source), grammar).definitions
    return {definition.id: _make_wording(definition) for definition in reversed(definitions)}


class SpecVersions:
    def __init__(self, repository: Repository, index: SpecIndex, commits: Sequence[Commit]) -> None:
        """`commits` is the history to search, newest first."""
        self._repository = repository
        self._index = index
        self._commits = commits
        pattern, notations = index.config.pattern, index.notations
        scan = partial(_scan_wordings, custom_pattern=pattern, notations=notations)
        self._scanner = Scanner("wordings", scan, (pattern, notations.variant))
        self._wordings = LazyDict[_FileVersion, dict[str, Wording]]()
        self._unread_versions: set[_FileVersion] = set()
        self._comparisons = LazyDict[str, _Comparison]()

    @cached_property
    def commits_by_path(self) -> dict[str, list[Commit]]:
        """The commits that changed each path, newest first."""
        commits_by_path: dict[str, list[Commit]] = {}
        for commit in self._commits:
            for path in commit.paths:
                commits_by_path.setdefault(path, []).append(commit)
        return commits_by_path

    @cached_property
    def _last_archive_commits(self) -> dict[str, Commit]:
        """The commit that last archived each GSD requirements file, which ended a milestone."""
        archives = sorted(
            (commits[-1], source_path)
            for path, commits in self.commits_by_path.items()
            if (source_path := find_archive_source(path))
        )
        return {source_path: commit for commit, source_path in archives}

    def load(self, pairs: Sequence[tuple[Requirement, Commit]]) -> None:
        """Read the spec of each requirement at its commit, with one git process per batch."""
        self._load_wordings(
            {_FileVersion(commit.sha, requirement.spec.path) for requirement, commit in pairs}
        )
        self._load_wordings(
            {version for pair in pairs for version in self._find_candidate_versions(*pair)}
        )

    def find_wording(self, requirement: Requirement, commit: Commit) -> Wording | None:
        """Return the wording of `requirement` at `commit`, or None if no definition was read.

        The pair must have been passed to `load`, as for `is_unread` and `was_renumbered`.
        """
        versions = self._find_candidate_versions(requirement, commit)
        wordings = (self._get_wording(requirement, version) for version in versions)
        return next(filter(None, wordings), None)

    def find_noted_wording(self, requirement: Requirement, note: str) -> Wording | None:
        """Return the wording of `requirement` in the commit that added the `holds` note `note`."""
        path, noted_wording = requirement.spec.path, None
        for commit in self.commits_by_path.get(path, ()):
            version = _FileVersion(commit.sha, path)
            self._load_wordings({version})
            wording = self._get_wording(requirement, version)
            if wording is None or note not in wording.holds_notes:
                break
            noted_wording = wording
        return noted_wording

    def is_unread(self, requirement: Requirement, commit: Commit) -> bool:
        """Return whether a partial clone lacks the spec of `requirement` at `commit`."""
        versions = self._find_candidate_versions(requirement, commit)
        return not self._unread_versions.isdisjoint(versions)

    def was_renumbered(self, requirement: Requirement, commit: Commit) -> bool:
        """Return whether the ID of `requirement` belonged to another text at `commit`.

        That is so if the earlier text now has another ID, or the current text had another ID.
        """
        previous_wording = self.find_wording(requirement, commit)
        if previous_wording and previous_wording.matches(requirement.definition):
            return False
        path = requirement.spec.path
        if path not in self._comparisons:
            self._comparisons[path] = _Comparison(set(), self._list_current_wordings(path))
        keys, siblings = self._comparisons[path]
        keys.add(requirement.key)
        previous_digest = previous_wording and previous_wording.digest
        current_digest = requirement.definition.text_digest
        return any(sibling.digest == previous_digest for sibling in siblings) or any(
            wording.digest == current_digest
            for version in self._find_candidate_versions(requirement, commit)
            for wording in self._wordings[version].values()
        )

    def take_reworded_keys(self, spec_path: str) -> set[str]:
        """Return and forget the keys whose `was_renumbered` an edit of `spec_path` may change."""
        comparison = self._comparisons.get(spec_path)
        if not comparison or comparison.wordings == self._list_current_wordings(spec_path):
            return set()
        return self._comparisons.pop(spec_path).keys

    def _list_current_wordings(self, path: str) -> list[Wording]:
        return [_make_wording(r.definition) for r in self._index.catalog.get_definitions(path)]

    def may_have_existed(self, spec_path: str, commit: Commit) -> bool:
        """Return False if `spec_path` was written after `commit`, and not moved from elsewhere."""
        if not (commits := self.commits_by_path.get(spec_path)):
            return False
        oldest, name = commits[-1], get_file_name(spec_path)
        if find_archive_source(spec_path):
            # A GSD milestone's work precedes its archive.
            return commit <= oldest
        if (
            archive_commit := self._last_archive_commits.get(spec_path)
        ) and commit < archive_commit:
            return False
        # A branch may have had the spec for some time before a squash or a rebase committed it.
        return (
            oldest <= commit
            or oldest.author_time < commit.author_time
            or any(
                get_file_name(path) == name and not self._index.catalog.get_definitions(path)
                for path in oldest.paths
            )
        )

    def _find_candidate_versions(
        self, requirement: Requirement, commit: Commit
    ) -> list[_FileVersion]:
        """Return the files that may have defined `requirement` at `commit`.

        A commit that moves a requirement changes both its old and its new file.
        """
        path = requirement.spec.path
        version = _FileVersion(commit.sha, path)
        source_path = find_archive_source(path)
        if source_path and not self._get_wording(requirement, version):
            return [_FileVersion(commit.sha, source_path)]
        if requirement.spec.scope or self._get_wording(requirement, version):
            return [version]
        moves = (later for later in self.commits_by_path.get(path, ()) if later > commit)
        paths = {p for move in moves for p in move.paths if self._index.is_spec(p)}
        return [_FileVersion(commit.sha, other) for other in sorted(paths)]

    def _get_wording(self, requirement: Requirement, file_version: _FileVersion) -> Wording | None:
        wordings, definition = self._wordings[file_version], requirement.definition
        candidates = [wordings[name] for name in definition.get_ids() if name in wordings]
        return next((w for w in candidates if w.matches(definition)), next(iter(candidates), None))

    def _load_wordings(self, file_versions: set[_FileVersion]) -> None:
        if not (missing := sorted(file_versions.difference(self._wordings))):
            return
        self._wordings |= {file_version: {} for file_version in missing}
        missing = [version for version in missing if "\n" not in version.path]
        blobs = find_blobs(self._repository.root, [f"{sha}:./{path}" for sha, path in missing])
        blob_refs = {
            file_version: (file_version.path, blob)
            for file_version, blob in zip(missing, blobs, strict=True)
            if blob
        }
        scanned = self._repository.blobs.scan(self._scanner, set(blob_refs.values()))
        for file_version, blob_ref in blob_refs.items():
            if isinstance(wordings := scanned.get(blob_ref), dict):
                self._wordings[file_version] = wordings
        root, unresolved = self._repository.root, set(missing) - blob_refs.keys()
        if unresolved and is_partial(root):
            self._unread_versions.update(
                version for version in unresolved if is_blob_missing(root, *version)
            )
