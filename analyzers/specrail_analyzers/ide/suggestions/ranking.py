"""Combines the signals of each candidate test into a score, and selects the best tests."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from specrail_analyzers.ide.suggestions.corpus import IndexedFile
from specrail_analyzers.ide.suggestions.history import LineOrigins
from specrail_analyzers.ide.suggestions.profiles import RequirementProfile
from specrail_analyzers.ide.suggestions.signals import Candidate, SignalIndex, Signals
from specrail_analyzers.workspace.parallel import map_in_parallel

_SUGGESTION_COUNT = 5
# docs/suggesting.md describes how these were chosen. Run benchmarks/suggestion.py after a change.
_WEIGHTS = Signals(
    text=4.9,
    context_text=3.2,
    file_spec_text=0.9,
    title_to_name=3.5,
    text_to_name=1.3,
    text_to_doc=1.5,
    text_to_suite=2.3,
    text_to_prose=0.3,
    text_to_header=0.2,
    citation_to_doc=2.9,
    phrases=3.9,
    task_path=0.5,
    spec_path=0.3,
    citation_path=0.9,
    spec_commit=0.9,
    definition_commit=1.1,
    task_commit=2.4,
    citation_commit=3,
    time_proximity=1.6,
    mention=6,
    feature_mention=1,
)
# Neighboring tests tend to be right or wrong together, so a list is better if it covers more files.
_SAME_FILE_PENALTY = 0.5


class SuggestedTest(NamedTuple):
    path: str
    line: int
    name: str
    # It orders the tests of one requirement, and is not a probability.
    score: float


class SuggestionRanking:
    """A snapshot of tests and requirements, so that `rank_tests` can run on any thread."""

    def __init__(
        self,
        root: str,
        test_files: Mapping[str, IndexedFile],
        profiles: Sequence[RequirementProfile],
    ) -> None:
        self._root, self._test_files, self._profiles = root, test_files, profiles

    @property
    def has_tests(self) -> bool:
        return bool(self._test_files)

    def rank_tests(self) -> dict[str, list[SuggestedTest]]:
        """Return the likeliest tests of each requirement by key, best first. This waits for git."""
        origins = LineOrigins(self._root, self._test_files, self._profiles)
        index = SignalIndex(self._test_files, origins)
        profiles = {profile.requirement.key: profile for profile in self._profiles}
        return map_in_parallel(
            lambda key: list(select_tests(index.iter_candidates(profiles[key]))),
            list(profiles),
            activity="Ranking tests for requirements",
        )


def select_tests(candidates: Iterable[Candidate]) -> Iterator[SuggestedTest]:
    remaining = [
        SuggestedTest(path, test.test.line, test.test.name, math.sumprod(_WEIGHTS, signals))
        for path, test, signals in candidates
        if _is_related(signals)
    ]
    path_counts = Counter[str]()

    def compute_score(test: SuggestedTest) -> float:
        return test.score - _SAME_FILE_PENALTY * path_counts[test.path]

    while remaining and path_counts.total() < _SUGGESTION_COUNT:
        best = max(remaining, key=compute_score)
        yield best._replace(score=round(max(0.0, compute_score(best)), 3))
        remaining.remove(best)
        path_counts[best.path] += 1


def _is_related(signals: Signals) -> bool:
    """Return whether anything but history and its neighbors ties the test to the requirement."""
    has_shared_text = signals.text or signals.context_text
    return bool(has_shared_text or signals.task_path or signals.citation_path or signals.mention)
