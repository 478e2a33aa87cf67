"""Measures how a test relates to a requirement: by text, by paths and by history."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from specrail_analyzers.git.added_lines import CommitHeader
from specrail_analyzers.ide.suggestions.bm25 import Bm25Index, Scores, find_best_indexes
from specrail_analyzers.ide.suggestions.corpus import IndexedFile, IndexedTest
from specrail_analyzers.ide.suggestions.history import LineOrigins
from specrail_analyzers.ide.suggestions.paths import PathMatcher, find_code_paths
from specrail_analyzers.ide.suggestions.profiles import RequirementProfile, SpecProfile
from specrail_analyzers.ide.suggestions.terms import extract_terms, is_compound

type _CommitWeights = Mapping[CommitHeader | None, float]

_CANDIDATE_COUNT = 100
_MAX_QUERY_TERM_COUNT = 40
_MAX_SPEC_TERM_COUNT = 150
_SECONDS_PER_DAY = 86_400


class Signals(NamedTuple):
    """The measures of one test for one requirement. Each is between 0 and 1."""

    # BM25 of the test, for the requirement's text and for its tasks and citing code.
    text: float
    context_text: float
    # BM25 of the test's file, for the whole spec.
    file_spec_text: float
    # The cosine similarity of the requirement and a part of the test.
    title_to_name: float
    text_to_name: float
    text_to_doc: float
    text_to_suite: float
    text_to_prose: float
    text_to_header: float
    citation_to_doc: float
    # The share of the requirement's word pairs that the test's name and prose have.
    phrases: float
    # The test's file is named in the requirement's tasks or in the spec's documents, or is named
    # after a file that cites the requirement.
    task_path: float
    spec_path: float
    citation_path: float
    # The commit that added the test also changed the spec, or wrote the requirement, one of its
    # tasks or a citation of it.
    spec_commit: float
    definition_commit: float
    task_commit: float
    citation_commit: float
    # How soon before or after the requirement the test was written.
    time_proximity: float
    # The test cites the requirement without being bound, or its file names the feature.
    mention: float
    feature_mention: float


class Candidate(NamedTuple):
    path: str
    test: IndexedTest
    signals: Signals


class _Vector(NamedTuple):
    terms: frozenset[str]
    # The squared inverse document frequency of each term.
    weights: dict[str, float]
    norm: float

    def compute_cosine(self, other: _Vector) -> float:
        if not (shared_terms := self.terms & other.terms):
            return 0
        return math.fsum(map(self.weights.__getitem__, shared_terms)) / (self.norm * other.norm)


class _SpecSignals(NamedTuple):
    file_scores: Scores
    path_weights: Mapping[str, float]
    # The share of each file's estimate that comes from being named by the spec, or from naming it.
    path_estimates: Scores
    commit_weights: _CommitWeights


class SignalIndex:
    """The indexes of all tests, which the requirements of one ranking share."""

    def __init__(self, test_files: Mapping[str, IndexedFile], origins: LineOrigins) -> None:
        self._test_files, self._origins = test_files, origins
        self._paths = list(test_files)
        self._tests = [(i, t) for i, file in enumerate(test_files.values()) for t in file.tests]
        self._test_index = Bm25Index(_count_test_terms(test) for _, test in self._tests)
        self._file_index = Bm25Index(_count_file_terms(*item) for item in test_files.items())
        self._path_matcher = PathMatcher(test_files)
        self._commits = [
            origins.find_test_commit(self._paths[i], test.declaration) for i, test in self._tests
        ]
        self._commit_test_counts = Counter(self._commits)
        self._path_indexes = {path: i for i, path in enumerate(self._paths)}
        self._commit_indexes = {commit: i for i, commit in enumerate(self._commit_test_counts)}
        # These map an array with one item for each file, or each commit, to one for each test.
        self._test_path_indexes = np.array([i for i, _ in self._tests], dtype=np.intp)
        self._test_commit_indexes = np.array(
            [self._commit_indexes[commit] for commit in self._commits], dtype=np.intp
        )
        self._get_idf = self._test_index.get_idf
        self._get_vector = cache(self._make_vector)
        self._get_phrases = cache(lambda index: _find_test_phrases(self._tests[index][1]))
        self._get_spec_signals = cache(self._measure_spec)

    def iter_candidates(self, profile: RequirementProfile) -> Iterator[Candidate]:
        """Yield the most promising tests. The costly signals are measured only for those."""
        requirement, origins = profile.requirement, self._origins
        definition, spec = requirement.definition, self._get_spec_signals(profile.spec)
        text = f"{definition.title}\n{definition.text}\n{definition.verification}"
        task_text = "\n".join(line.text for line in profile.task_lines)
        query = self._make_query(text)
        scores = self._test_index.score_documents(query)
        file_scores = self._file_index.score_documents(query)
        context_query = self._make_query(f"{task_text}\n{profile.citation_text}")
        context_scores = self._test_index.score_documents(context_query)
        task_paths = self._path_matcher.match_test_files(find_code_paths(f"{text}\n{task_text}"))
        citation_paths = self._path_matcher.match_test_files(c.path for c in profile.citation_lines)
        first_commit = origins.find_first_mention(requirement.spec.path, requirement.id)
        definition_commits = self._weigh_commits(
            {*filter(None, [first_commit]), *origins.find_line_commits(profile.definition_lines)}
        )
        task_commits = self._weigh_commits(origins.find_line_commits(profile.task_lines))
        citation_commits = self._weigh_commits(origins.find_line_commits(profile.citation_lines))
        mentioning_paths = {path: 1 for path, _ in profile.mentions}

        file_estimates = (
            0.6 * (file_scores + spec.file_scores)
            + 0.3 * _sum_weights(self._path_indexes, task_paths, citation_paths)
            + 0.3 * spec.path_estimates
            + 2 * _sum_weights(self._path_indexes, mentioning_paths)
        )
        commit_weights = spec.commit_weights, definition_commits, task_commits, citation_commits
        commit_estimates = _sum_weights(self._commit_indexes, *commit_weights)
        estimates = (
            1.5 * scores
            + 0.5 * context_scores
            + file_estimates[self._test_path_indexes]
            + commit_estimates[self._test_commit_indexes]
        )

        title_vector, text_vector, citation_vector = (
            self._make_vector(" ".join(extract_terms(source)))
            for source in (definition.title, text, profile.citation_text)
        )
        phrase_set = _find_phrases(extract_terms(text))
        phrases = {phrase: sum(map(self._get_idf, phrase)) for phrase in phrase_set}
        # The constant keeps one shared phrase from deciding for a short requirement.
        phrase_total = math.fsum(phrases.values()) + 20
        for index in find_best_indexes(estimates, _CANDIDATE_COUNT):
            (file_index, test), commit = self._tests[index], self._commits[index]
            path = self._paths[file_index]
            name, doc = self._get_vector(test.name_terms), self._get_vector(test.doc_terms)
            header = self._get_vector(self._test_files[path].header_terms)
            shared_phrases = phrase_set & self._get_phrases(index)
            signals = Signals(
                text=scores.item(index),
                context_text=context_scores.item(index),
                file_spec_text=spec.file_scores.item(file_index),
                title_to_name=title_vector.compute_cosine(name),
                text_to_name=text_vector.compute_cosine(name),
                text_to_doc=text_vector.compute_cosine(doc),
                text_to_suite=text_vector.compute_cosine(self._get_vector(test.suite_terms)),
                text_to_prose=text_vector.compute_cosine(self._get_vector(test.prose_terms)),
                text_to_header=text_vector.compute_cosine(header),
                citation_to_doc=citation_vector.compute_cosine(doc),
                phrases=math.fsum(map(phrases.__getitem__, shared_phrases)) / phrase_total,
                task_path=task_paths.get(path, 0),
                spec_path=spec.path_weights.get(path, 0),
                citation_path=citation_paths.get(path, 0),
                spec_commit=spec.commit_weights.get(commit, 0),
                definition_commit=definition_commits.get(commit, 0),
                task_commit=task_commits.get(commit, 0),
                citation_commit=citation_commits.get(commit, 0),
                time_proximity=_compute_time_proximity(commit, first_commit),
                mention=path in mentioning_paths
                and any(
                    cited_path == path and test.comment_line <= line <= test.test.last_line
                    for cited_path, line in profile.mentions
                ),
                feature_mention=path in profile.spec.mentioning_paths,
            )
            yield Candidate(path, test, signals)

    def _measure_spec(self, spec: SpecProfile) -> _SpecSignals:
        path_weights = self._path_matcher.match_test_files(find_code_paths(spec.document_text))
        mention_weights = dict.fromkeys(spec.mentioning_paths, 1)
        return _SpecSignals(
            self._file_index.score_documents(self._make_query(spec.text, _MAX_SPEC_TERM_COUNT)),
            path_weights,
            _sum_weights(self._path_indexes, path_weights, mention_weights),
            self._weigh_commits(self._origins.find_file_commits(spec.document_paths)),
        )

    def _weigh_commits(self, commits: set[CommitHeader]) -> _CommitWeights:
        """Return a weight for each of `commits`. The more tests they added, the lower it is."""
        counts = self._commit_test_counts
        total_count = sum(counts[commit] for commit in commits)
        return {commit: 1 / math.log(4 + counts[commit] + total_count / 10) for commit in commits}

    def _make_query(self, text: str, term_count: int = _MAX_QUERY_TERM_COUNT) -> dict[str, float]:
        """Return the `term_count` most distinctive terms of `text`, with their weights."""
        weights = {term: math.sqrt(count) for term, count in Counter(extract_terms(text)).items()}
        terms = nlargest(term_count, weights, key=lambda term: weights[term] * self._get_idf(term))
        return {term: weights[term] for term in terms}

    def _make_vector(self, terms: str) -> _Vector:
        weights = {term: self._get_idf(term) ** 2 for term in terms.split()}
        return _Vector(frozenset(weights), weights, math.sqrt(sum(weights.values())) or 1)


def _sum_weights[Key](indexes: Mapping[Key, int], *all_weights: Mapping[Key, float]) -> Scores:
    """Return the total weight of each key of `indexes`, at its index. Other keys are ignored."""
    totals = np.zeros(len(indexes))
    for weights in all_weights:
        for key in weights.keys() & indexes.keys():
            totals[indexes[key]] += weights[key]
    return totals


def _count_test_terms(test: IndexedTest) -> Counter[str]:
    fields = [test.name_terms] * 3 + [test.doc_terms] * 2 + [test.suite_terms, test.body_terms]
    return Counter(" ".join(fields).split())


def _count_file_terms(path: str, file: IndexedFile) -> Counter[str]:
    fields = [*extract_terms(path) * 3, file.header_terms, file.header_terms]
    fields += (f"{t.name_terms} {t.name_terms} {t.doc_terms} {t.body_terms}" for t in file.tests)
    return Counter(" ".join(fields).split())


def _find_phrases(terms: Iterable[str]) -> set[tuple[str, str]]:
    return set(pairwise(term for term in terms if not is_compound(term)))


def _find_test_phrases(test: IndexedTest) -> set[tuple[str, str]]:
    return _find_phrases(f"{test.name_terms} {test.doc_terms} {test.prose_terms}".split())


def _compute_time_proximity(commit: CommitHeader | None, other: CommitHeader | None) -> float:
    if not (commit and other):
        return 0
    return 1 / (1 + abs(commit.author_time - other.author_time) / _SECONDS_PER_DAY)
