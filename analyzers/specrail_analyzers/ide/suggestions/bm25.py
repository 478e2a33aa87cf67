"""Scores documents by their terms. NumPy does the work that is proportional to their number."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

type Scores = NDArray[np.float64]

_SATURATION = 1.2
_LENGTH_WEIGHT = 0.75
# In a large index, a term of more than this share of the documents is ignored.
_MAX_DOCUMENT_SHARE = 0.2
_MIN_SKIPPED_DOCUMENT_COUNT = 500


class Bm25Index:
    """An inverted index of `documents`, each of which maps its terms to their frequencies."""

    def __init__(self, documents: Iterable[Counter[str]]) -> None:
        self._term_ids = defaultdict[str, int](count().__next__)
        term_ids: list[int] = []
        frequencies: list[int] = []
        term_counts, lengths = [], []
        for document in documents:
            term_ids += map(self._term_ids.__getitem__, document)
            frequencies += document.values()
            term_counts.append(len(document))
            lengths.append(document.total())
        self._document_count = len(lengths)
        mean_length = sum(lengths) / len(lengths) if any(lengths) else 1
        saturations = _SATURATION * (1 - _LENGTH_WEIGHT * (1 - np.array(lengths) / mean_length))

        # The postings are sorted by term. Those of one term are between two adjacent `_offsets`.
        posting_terms = np.array(term_ids, dtype=np.intp)
        order = np.argsort(posting_terms)
        self._offsets: list[int] = [0, *np.bincount(posting_terms).cumsum().tolist()]
        self._documents = np.repeat(np.arange(len(lengths)), term_counts)[order]
        self._frequencies = np.array(frequencies, dtype=np.float64)[order]
        self._denominators = self._frequencies + saturations[self._documents]
        self.get_idf = cache(self._compute_idf)

    def score_documents(self, query: Mapping[str, float]) -> Scores:
        """Return the score of each document for the weighted terms of `query`. The best has 1."""
        scores = np.zeros(self._document_count)
        max_count = max(_MIN_SKIPPED_DOCUMENT_COUNT, _MAX_DOCUMENT_SHARE * self._document_count)
        for term, query_weight in query.items():
            postings = self._get_postings(term)
            if 0 < postings.stop - postings.start <= max_count:
                weight = query_weight * self.get_idf(term)
                gains = weight * self._frequencies[postings] / self._denominators[postings]
                np.add.at(scores, self._documents[postings], gains)
        return scores / (scores.max(initial=0) or 1)

    def _compute_idf(self, term: str) -> float:
        """Return the inverse document frequency of `term`, or 0 if no document has it."""
        postings = self._get_postings(term)
        if not (match_count := postings.stop - postings.start):
            return 0
        return math.log(1 + (self._document_count - match_count + 0.5) / (match_count + 0.5))

    def _get_postings(self, term: str) -> slice[int, int]:
        if (term_id := self._term_ids.get(term)) is None:
            return slice(0, 0)
        return slice(self._offsets[term_id], self._offsets[term_id + 1])


def find_best_indexes(scores: Scores, limit: int) -> list[int]:
    """Return the indexes of the `limit` highest `scores`, best first. Ties keep their order."""
    threshold = np.partition(scores, -limit)[-limit] if len(scores) > limit else -np.inf
    indexes = np.flatnonzero(scores >= threshold)
    return list(map(int, indexes[np.argsort(-scores[indexes], kind="stable")[:limit]]))
