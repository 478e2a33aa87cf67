"""Finds the commits whose subject names a requirement and reports its delivery."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from specrail_analyzers.dependency_index import DependencyIndex
from specrail_analyzers.git.history import Commit, History
from specrail_analyzers.languages.file_types import is_test_file
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.delivery.spec_versions import SpecVersions
from specrail_analyzers.specs.ids import get_id_prefix, get_prefix_stem, split_id
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.specs.path_classifier import is_fixture_path
from specrail_analyzers.specs.prefilter import iter_id_offsets
from specrail_analyzers.specs.references import Citation
from specrail_analyzers.specs.resolver import Resolution
from specrail_analyzers.specs.selection import collect_dependency_keys, resolve_citations

# A prefix is a tracker's if subjects have this many undefined IDs with it, and fewer defined ones.
_MIN_UNDEFINED_ID_COUNT = 3

# What may precede the first word of a description: `[PROJ-1] feat(cart)!: FR-001:`.
_LEAD = r"^\W*+(?:[\w./-]++(?:\([^)]*+\))?!?(?::|\]| -)\W*+){0,3}"
_REVERT = compile_lazily(rf"{_LEAD}(?:revert\w*|back(?:ed)? ?out)\b", re.IGNORECASE)
_AUTOSQUASH_OR_DOCUMENT_TYPE = (
    r"^(?:fixup|squash|amend)!|^\W*+(?:docs?|specs?|plan|tasks|draft)(?:\([^)]*+\))?!?[:\]]"
)
# These words say that work is unfinished only at the start of a description.
_PREPARATORY_VERBS = (
    r"start|begin|prep(?:are)?|plan|draft|propose|specify|define|document|research|investigate"
    r"|explore|try|attempt|clarify|reword|mention|note"
)
# These words say so only directly before an ID.
_EXCLUDING_WORDS = (
    r"skip|drop|remove|delete|disable|retire|deprecate|hide|see|cf|except|without|until|before"
    r"|not|no|pending|blocks|unblocks?|towards?|ahead of|(?:spec|plan|design|tasks|notes?) for"
)
_UNFINISHED_WORDS = (
    r"wip|work in progress|todos?|fixme|tbd|defer(?:s|red)?|postpone[sd]?|not yet|not done"
    r"|not implemented|unimplemented|unfinished|incomplete|out of scope|descope[sd]?"
    r"|stubs?|scaffold(?:s|ing)?|skeleton|placeholders?|groundwork|prep(?:aration)? for|spike"
    r"|partial(?:ly)?|part (?:1|one)|failing tests?|xfail|do not merge|for later|restate[sd]?"
    r"|renumber\w*|blocked (?:by|on)"
)
_NOT_DELIVERED = compile_lazily(
    rf"(?i:{_AUTOSQUASH_OR_DOCUMENT_TYPE}|{_LEAD}(?:{_PREPARATORY_VERBS})(?:s|e?d|ing)? "
    rf"|\b(?:{_UNFINISHED_WORDS})\b|\d\W? (?:later|pending|next|remains?|to follow)\b)"
    rf"|\b(?i:{_EXCLUDING_WORDS})\W{{1,3}}(?:[\w-]++/)?(?:[A-Z]{{2}}[A-Z0-9-]*\d|[A-Z]-[A-Z]?\d|Req)"
)
# The target of `Merge branch 'main' into LOAN-001` receives commits, and delivers nothing.
_MERGE_TARGET = compile_lazily(r"^(Merge .*?) into .*")
# The scope of `feat(012): ...` is a feature's number.
_NUMERIC_SCOPE = compile_lazily(r"^\w++\((\d{3})\)")


class _Mention(NamedTuple):
    commit: Commit
    citation: Citation
    resolution: Resolution


class SubjectIndex:
    """The requirements that commit subjects name. It is computed on first use."""

    def __init__(
        self, index: SpecIndex, history: History, commits: Sequence[Commit], versions: SpecVersions
    ) -> None:
        """`commits` is the history to search, newest first."""
        self._index = index
        self._history = history
        self._commits = commits
        self._versions = versions
        # By SHA, newest first.
        self._mentions: dict[str, list[_Mention]] = {}
        self._dependency_index = DependencyIndex[str]()
        self._commits_by_key: dict[str, list[Commit]] | None = None
        self._tracker_stems = index.catalog.tracker_stems

    def refresh(self, dependency_keys: Set[Hashable]) -> set[str]:
        """Apply a change of the catalog, and return the affected requirement keys."""
        if (previous := self._commits_by_key) is None:
            return set()
        if self._tracker_stems != self._index.catalog.tracker_stems:
            shas = set(self._mentions)
        else:
            shas = self._dependency_index.get_dependents(dependency_keys)
        if not shas:
            return set()
        self._resolve_subjects(self._history.commits[sha] for sha in shas)
        current = self._commits_by_key = self._index_subjects()
        return {key for key in {*previous, *current} if previous.get(key) != current.get(key)}

    def find_commits(self, requirement: Requirement, candidate_shas: Set[str]) -> Iterator[Commit]:
        """Yield the commits among `candidate_shas` that deliver `requirement`, newest first."""
        if self._commits_by_key is None:
            self._resolve_subjects(filter(self._may_name_requirement, self._commits))
            self._commits_by_key = self._index_subjects()
        for commit in self._commits_by_key.get(requirement.key, ()):
            if commit.sha not in candidate_shas:
                continue
            if _is_revert(commit):
                # A squash or a rebase can lose the hash that a revert names.
                if self._history.commits.keys().isdisjoint(commit.reverts):
                    return
            elif self._had_same_meaning(requirement, commit):
                yield commit

    def _had_same_meaning(self, requirement: Requirement, commit: Commit) -> bool:
        """Return whether an ID of `requirement` was defined at `commit`, and meant it."""
        self._versions.load([(requirement, commit)])
        is_defined = self._versions.find_wording(requirement, commit) is not None
        return is_defined and not self._versions.was_renumbered(requirement, commit)

    def _resolve_subjects(self, commits: Iterable[Commit]) -> None:
        for commit in commits:
            lines = (_normalize_subject(commit.subject),)
            resolutions = list(resolve_citations(self._index, lines, commit.author_time))
            self._mentions[commit.sha] = [
                _Mention(commit, citation, resolution)
                for citation, resolution in resolutions
                if citation.form != "loose"
            ]
            dependency_keys = collect_dependency_keys(self._index, lines, resolutions)
            self._dependency_index.set_dependencies(commit.sha, dependency_keys)

    def _index_subjects(self) -> dict[str, list[Commit]]:
        self._tracker_stems = self._index.catalog.tracker_stems
        mentions = [mention for mentions in self._mentions.values() for mention in mentions]
        tracker_prefixes = _find_tracker_prefixes(mentions)
        mentions = [
            mention
            for mention in mentions
            if mention.resolution.requirements
            and not self._may_be_ticket(mention.citation.id, tracker_prefixes)
            and (_is_revert(mention.commit) or not _NOT_DELIVERED.search(mention.commit.subject))
        ]
        paths_by_sha = self._history.load_changed_paths({mention.commit for mention in mentions})
        pairs = [
            (requirement, mention.commit)
            for mention in mentions
            if (requirement := self._choose_requirement(mention, paths_by_sha[mention.commit.sha]))
            and self._changes_product(requirement, paths_by_sha[mention.commit.sha])
        ]
        self._versions.load(pairs)
        commits_by_key: dict[str, list[Commit]] = {}
        for requirement, commit in pairs:
            commits = commits_by_key.setdefault(requirement.key, [])
            if commit not in commits[-1:]:
                commits.append(commit)
        return commits_by_key

    def _may_name_requirement(self, commit: Commit) -> bool:
        # A `Spec:` line is the complete list of what its commit delivers.
        if commit.spec_lines or commit.sha in self._history.shallow_commits:
            return False
        offsets = iter_id_offsets(commit.subject.encode(), self._index.config.pattern)
        return any(stem in self._index.catalog.features.stems for stem, _ in offsets)

    def _may_be_ticket(self, identifier: str, tracker_prefixes: Set[str]) -> bool:
        prefix, tag, number = split_id(identifier)
        has_tracker_urls = get_prefix_stem(prefix) in self._tracker_stems
        return not tag and (prefix in tracker_prefixes or (has_tracker_urls and number[0] != "0"))

    def _choose_requirement(self, mention: _Mention, paths: Sequence[str]) -> Requirement | None:
        """Return the one requirement that `mention` meant, in a commit that changed `paths`."""
        candidates = mention.resolution.requirements
        if mention.resolution.status == "found":
            return candidates[0]
        # A single ambiguous candidate has a feature name beside it that the project lacks.
        if len(candidates) == 1:
            return None
        # A feature that is added later must not make an immutable subject ambiguous.
        matches = [
            r for r in candidates if self._versions.may_have_existed(r.spec.path, mention.commit)
        ]
        scopes = set(map(self._index.catalog.features.find_enclosing_scope, paths)) - {None}
        if len(scopes) == 1:
            matches = [requirement for requirement in matches if requirement.spec.scope in scopes]
        return matches[0] if len(matches) == 1 else None

    def _changes_product(self, requirement: Requirement, paths: Sequence[str]) -> bool:
        classifier = self._index.path_classifier
        # A commit that writes a spec often changes tool settings too.
        if requirement.spec.path in paths:
            return any(map(classifier.is_product_code, paths))
        return any(
            self._index.is_product(path) and not (is_test_file(path) or is_fixture_path(path))
            for path in paths
        )


def _is_revert(commit: Commit) -> bool:
    return bool(commit.reverts or _REVERT.match(commit.subject))


def _normalize_subject(subject: str) -> str:
    return _NUMERIC_SCOPE.sub(r"Spec \1", _MERGE_TARGET.sub(r"\1", subject))


def _find_tracker_prefixes(mentions: Sequence[_Mention]) -> set[str]:
    """Return the prefixes of which most IDs in `mentions` are undefined."""
    defined_ids = {mention.citation.id for mention in mentions if mention.resolution.requirements}
    undefined_ids = {mention.citation.id for mention in mentions} - defined_ids
    defined_counts = Counter(map(get_id_prefix, defined_ids))
    return {
        prefix
        for prefix, count in Counter(map(get_id_prefix, undefined_ids)).items()
        if count >= _MIN_UNDEFINED_ID_COUNT and count > defined_counts[prefix]
    }
