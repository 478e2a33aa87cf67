"""Finds the identifiers that a requirement describes, and that were later removed from the code."""

import re
import string
from collections.abc import Iterable, Set
from functools import cached_property

from specrail_analyzers.git.runner import find_blobs, is_blob_missing, is_partial
from specrail_analyzers.languages.file_types import is_code
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.dialects.document import Definition
from specrail_analyzers.specs.path_classifier import PathClassifier, is_fixture_path
from specrail_analyzers.specs.tasks.identifiers import find_identifiers, split_words
from specrail_analyzers.workspace.file_source import Scanner
from specrail_analyzers.workspace.repository import BlobRef, Repository, list_commit_blobs

# The words of a shorter identifier, such as `insertComment`, occur in unrelated requirements.
_MIN_DESCRIBED_WORD_COUNT = 3
# Git reads a path's directories again for each lookup. For more paths, a full listing is faster.
_MAX_LOOKUP_COUNT = 500
_SENTENCE_END = compile_lazily(r"\.\s|\n\s*(?:\n|[-*+] )")
# A sentence with one of these words may require the absence of the identifier that it names.
_ABSENCE = compile_lazily(
    r"\b(?:(?:must|shall|should)(?: not| never)|no longer|instead of|legacy|obsolete"
    r"|(?:remov|delet|renam|replac|deprecat)(?:e[sd]?|ing|al)|drop(?:s|ped)?)\b",
    re.IGNORECASE,
)
_IDENTIFIER_BYTES = (string.ascii_letters + string.digits + "_").encode()
# Maps a letter to lowercase, and a byte that is not part of an identifier to a space.
_WORD_TABLE = bytes(byte if byte in _IDENTIFIER_BYTES else ord(" ") for byte in range(256)).lower()


def _normalize(identifiers: str) -> str:
    """Return `identifiers` in a form that is the same for every naming convention."""
    return identifiers.replace("_", "").lower()


def _scan_identifiers(path: str, source: bytes) -> str:
    """Return the normalized words of `source` as one string, which loads faster than a set."""
    return b" ".join(set(source.translate(_WORD_TABLE, delete=b"_").split())).decode()


_IDENTIFIER_SCANNER = Scanner("identifiers", _scan_identifiers)


def _get_required_text(definition: Definition) -> str:
    """Return the sentences of `definition` that do not require the absence of something."""
    sentences = _SENTENCE_END.split(f"{definition.title_source}\n\n{definition.text}")
    return "\n".join(text for text in sentences if not _ABSENCE.search(" ".join(text.split())))


class RemovedCode:
    """Compares the code in `tree` with the code at earlier commits."""

    def __init__(
        self, repository: Repository, tree: dict[str, str], path_classifier: PathClassifier
    ) -> None:
        self._repository = repository
        self._tree = tree
        self._path_classifier = path_classifier
        self._removed: dict[tuple[str, frozenset[str]], set[str] | None] = {}

    def filter_missing(self, identifiers: Iterable[str]) -> set[str]:
        """Return the `identifiers` that no source file in `tree` has."""
        return {name for name in identifiers if _normalize(name) not in self._current_identifiers}

    def find_missing(self, definition: Definition, candidates: Set[str]) -> set[str]:
        """Return the missing identifiers that `definition` names or describes.

        It describes one of `candidates`, which are missing, if it has all of that one's words.
        """
        if not candidates and "`" not in definition.title_source + definition.text:
            return set()
        text = _get_required_text(definition)
        required_words = set(split_words(text))
        return self.filter_missing(find_identifiers(text)) | {
            name
            for name in candidates
            if len(words := split_words(name)) >= _MIN_DESCRIBED_WORD_COUNT
            and required_words.issuperset(words)
        }

    def filter_removed(self, missing: Set[str], sha: str, paths: frozenset[str]) -> set[str] | None:
        """Return the `missing` identifiers that one of `paths` had in the commit `sha`.

        An identifier that the code never had is ignored, because it may belong to a library.
        Return None if a partial clone lacks one of those files.
        """
        if (key := (sha, paths)) not in self._removed:
            source_paths = list(filter(self._is_source, paths))
            self._removed[key] = self._read_removed_identifiers(sha, source_paths)
        removed = self._removed[key]
        return None if removed is None else {n for n in missing if _normalize(n) in removed}

    def _read_removed_identifiers(self, sha: str, paths: list[str]) -> set[str] | None:
        root = self._repository.root
        blobs = dict(zip(paths, self._find_blobs(sha, paths), strict=True))
        unresolved = [path for path, blob in blobs.items() if not blob]
        if (
            unresolved
            and self._is_partial
            and any(is_blob_missing(root, sha, p) for p in unresolved)
        ):
            return None
        changed = ((p, blob) for p, blob in blobs.items() if blob and blob != self._tree.get(p))
        return self._read_identifiers(changed) - self._current_identifiers

    def _find_blobs(self, sha: str, paths: list[str]) -> list[str | None]:
        # A listing of a partial clone would include the blobs that it lacks.
        if len(paths) > _MAX_LOOKUP_COUNT and not self._is_partial:
            return list(map(list_commit_blobs(self._repository.blobs.files, sha).get, paths))
        return find_blobs(self._repository.root, [f"{sha}:./{path}" for path in paths])

    @cached_property
    def _is_partial(self) -> bool:
        return is_partial(self._repository.root)

    @cached_property
    def _current_identifiers(self) -> set[str]:
        return self._read_identifiers(ref for ref in self._tree.items() if self._is_source(ref[0]))

    def _read_identifiers(self, blob_refs: Iterable[BlobRef]) -> set[str]:
        identifiers: set[str] = set()
        for result in self._repository.blobs.scan(_IDENTIFIER_SCANNER, set(blob_refs)).values():
            if isinstance(result, str):
                identifiers.update(result.split())
        return identifiers

    def _is_source(self, path: str) -> bool:
        is_product = is_code(path) and self._path_classifier.is_product(path)
        return is_product and "\n" not in path and not is_fixture_path(path)
