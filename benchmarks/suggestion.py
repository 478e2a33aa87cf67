"""Measure how often `specrail suggest` finds a test that a project's authors bound themselves.

The bindings of each repository are the labels. The IDs are then removed from its tests, in memory,
and `suggest` and plain BM25 rank the tests for each requirement that had one.
"""

import argparse
import json
import math
import re
import subprocess
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from pathlib import Path

from specrail_analyzers.git.runner import query_git_text
from specrail_analyzers.ide.suggestions.corpus import (
    IndexedFile,
    can_contain_tests,
    load_test_files,
)
from specrail_analyzers.ide.suggestions.terms import extract_terms, is_compound
from specrail_analyzers.project import Project
from specrail_analyzers.specs.ids import ID, ID_START
from specrail_analyzers.specs.model import Requirement

type TestPosition = tuple[str, int]

_MARKER_CALL = re.compile(r"^[ \t]*@pytest\.mark\.spec\([^)]*\)", re.MULTILINE)
# What remains of a binding would still show which tests had one.
_BINDING_WORD = r"\bValidates:"
_FEATURE_NUMBER = r"(?i:(?:spec|feature)s?[ /:#*`_-]{0,5}\d+)|(?<![\d.:])0\d\d(?!\d)"
_MAY_CITE = re.compile(r"[\d-]")
_NAME_WEIGHT = 3


def read_labels(project: Project) -> dict[str, set[TestPosition]]:
    """Return the tests that are bound to each requirement or that cite it in their body, by key."""
    labels = defaultdict[str, set[TestPosition]](set)
    for requirement in project.requirements:
        for path, reference in project.iter_references(requirement):
            tests = reference.tests or [
                test
                for test in project.specs.index.references_by_path[path].scanned.tests
                if test.first_line <= reference.span.line <= test.last_line and not test.is_skipped
            ]
            if tests and not requirement.is_retired:
                labels[requirement.key].update((path, test.line) for test in tests)
    return dict(labels)


def read_traced_labels(executable: str, root: Path) -> dict[str, set[TestPosition]]:
    """Return the tests that another version of Specrail binds to each requirement, by key."""
    trace = json.loads(subprocess.check_output([executable, "trace", "--format=json"], cwd=root))
    return {
        record["key"]: {(test["path"], test["line"]) for test in record["tests"]}
        for record in trace["requirements"]
        if record["tests"]
    }


def remove_ids(project: Project) -> None:
    """Remove each ID and feature name from the tests, and exit if one still resolves."""
    paths = set(filter(can_contain_tests, project.files.paths))
    pattern = compile_id_pattern(project)
    for path, text in {path: read_without_ids(project, path, pattern) for path in paths}.items():
        project.set_buffer(path, text)
    for requirement in project.requirements:
        if leaks := {path for path, _ in project.iter_references(requirement)} & paths:
            raise SystemExit(f"{requirement.key} is still cited in {min(leaks)}.")


def read_without_ids(project: Project, path: str, pattern: re.Pattern[str]) -> str:
    """Return the text of `path` without its citations and the matches of `pattern`.

    The line numbers stay the same.
    """
    lines = list(project.files.read_lines(path))
    if references := project.specs.index.references_by_path.get(path):
        spans = [citation.list_span for citation in references.scanned.citations]
        spans += [link.span for link in references.scanned.links if ".md" in link.target]
        for line, start, end in spans:
            text = lines[line - 1]
            blank = _mask_text(text[start - 1 : end - 1])
            lines[line - 1] = text[: start - 1] + blank + text[end - 1 :]
    text = "\n".join(
        pattern.sub(lambda match: _mask_text(match[0]), line) if _MAY_CITE.search(line) else line
        for line in lines
    )
    return _MARKER_CALL.sub(lambda match: "\n" * match[0].count("\n"), text)


def compile_id_pattern(project: Project) -> re.Pattern[str]:
    names = [scope for scope in project.requirements.features.scopes if "-" in scope]
    patterns = [*map(re.escape, sorted(names, key=len, reverse=True)), ID_START + ID]
    # An ID in a name, as in `test_fr_001` or `TestSC001`.
    prefixes = {re.sub(r"[\W\d]+$", "", r.id) for r in project.requirements} - {""}
    if forms := [re.escape(p).replace("\\-", "[-_ ]?") for p in sorted(prefixes) if p.isupper()]:
        word_start = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
        patterns.append(rf"{word_start}(?i:{'|'.join(forms)})[-_]?\d+(?:_\d+)*")
    return re.compile("|".join([*patterns, _FEATURE_NUMBER, _BINDING_WORD]))


def _mask_text(text: str) -> str:
    """Return a text of the same length with no term, which is valid in a name or a string."""
    return re.sub(r"[^\"'`]", "_", text)


def rank_by_bm25(
    test_files: dict[str, IndexedFile], requirements: Sequence[Requirement]
) -> Iterator[list[TestPosition]]:
    """Yield the top five of plain BM25 on split and stemmed words, with test names repeated."""
    positions: list[TestPosition] = []
    lengths = []
    postings = defaultdict[str, list[tuple[int, int]]](list)
    for path, file in test_files.items():
        for test in file.tests:
            text = " ".join([*[test.name_terms] * _NAME_WEIGHT, test.doc_terms, test.body_terms])
            counts = Counter(term for term in text.split() if not is_compound(term))
            for term, count in counts.items():
                postings[term].append((len(positions), count))
            positions.append((path, test.test.line))
            lengths.append(counts.total())
    mean_length = sum(lengths) / len(lengths)
    norms = [1.2 * (0.25 + 0.75 * length / mean_length) for length in lengths]
    for requirement in requirements:
        scores = [0.0] * len(positions)
        text = f"{requirement.title} {requirement.definition.text}"
        for term in dict.fromkeys(extract_terms(text)):
            entries = postings[term]
            idf = math.log(1 + (len(positions) - len(entries) + 0.5) / (len(entries) + 0.5))
            for index, count in entries:
                scores[index] += idf * count / (count + norms[index])
        yield [positions[i] for i in nlargest(5, range(len(scores)), key=scores.__getitem__)]


def format_rates(
    labels: Sequence[set[TestPosition]], rankings: Sequence[list[TestPosition]]
) -> str:
    """Return how often a labelled test is first, and in the top five, as two table cells."""
    pairs = list(zip(labels, rankings, strict=True))
    counts = (sum(not tests.isdisjoint(top[:size]) for tests, top in pairs) for size in (1, 5))
    return " | ".join(f"{count / len(pairs):.0%}" for count in counts)


def measure_repository(root: Path, labeller: str | None) -> str:
    project = Project(str(root.resolve()), cache=False, only="specs")
    labels = read_traced_labels(labeller, root) if labeller else read_labels(project)
    if not labels:
        raise SystemExit(f"{root} has no bound test.")
    remove_ids(project)
    requirements = [project.requirements[key] for key in labels]
    test_files = load_test_files(project.files)
    baseline = list(rank_by_bm25(test_files, requirements))
    start_seconds = time.process_time()
    suggestions = project.create_suggestion_ranking(requirements).rank_tests().values()
    seconds = time.process_time() - start_seconds
    suggested = [[(test.path, test.line) for test in tests] for tests in suggestions]
    commit = query_git_text(project.root, "rev-parse", "--short=7", "HEAD").strip()
    test_count = sum(len(file.tests) for file in test_files.values())
    rates = (format_rates(list(labels.values()), rankings) for rankings in (baseline, suggested))
    cells = [f"{root.name} {commit}", f"{len(labels):,}", f"{test_count:,}", *rates]
    return f"| {' | '.join(cells)} | {seconds:.0f} s |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suggestion", description=__doc__)
    parser.add_argument("repositories", nargs="+", type=Path, metavar="REPOSITORY")
    parser.add_argument("--labeller", help="another Specrail executable, whose bindings to use")
    args = parser.parse_args()
    titles = ["Project", "Requirements", "Tests", "BM25, first", "BM25, top five"]
    titles += ["`suggest`, first", "`suggest`, top five", "CPU time of ranking"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for root in args.repositories:
        print(measure_repository(root, args.labeller), flush=True)


if __name__ == "__main__":
    main()
