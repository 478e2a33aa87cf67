"""The `verify` command, which runs the tests that are bound to requirements."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from specrail.cli.common import add_format_option, open_tree, require_valid_config
from specrail.cli.terminal import Style, colorize, print_json, print_to_stderr, to_single_line
from specrail.verification.verifier import (
    Progress,
    RequirementOutcome,
    RequirementResult,
    verify_requirements,
)
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.formatting import pluralize
lazy from specrail.verification.mutation import MutationSummary

_OUTCOME_COLORS: dict[RequirementOutcome, Style] = {
    "passed": "green",
    "failed": "red",
    "not-run": "yellow",
}
_TEST_INDENT = " " * 9
_MAX_MESSAGE_LINE_COUNT = 3
_CLEAR_LINE = "\r\x1b[K"


def configure_verify(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Run the tests that are bound to requirements, in your own environment. Exit status: 1 if "
        "a test fails, and 2 if the tests could not be run."
    )
    parser.add_argument("ids", nargs="*", metavar="ID", help="requirements or specs; default: all")
    parser.add_argument(
        "--changed",
        action="store_true",
        help="run only the tests without a current, passing result",
    )
    parser.add_argument(
        "--mutate",
        action="store_true",
        help="then edit the executed lines in a sandbox, and report the edits that no test detects",
    )
    parser.add_argument(
        "--budget",
        type=_parse_seconds,
        metavar="SECONDS",
        help="the time for mutants; default: 20 times that of the tests, from 10 to 600",
    )
    add_format_option(parser)
    parser.set_defaults(handler=_run_verify)


def _parse_seconds(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _run_verify(args: argparse.Namespace) -> int:
    if args.budget and not args.mutate:
        raise SpecrailError("--budget requires --mutate.")
    budget_seconds = 0.0
    results: list[RequirementResult] = []
    problems: list[str] = []
    with open_tree() as tree:
        require_valid_config(selection := tree.select())
        for (prefix, project), requirements in selection.find_named_or_all(args.ids):
            try:
                report = verify_requirements(
                    project,
                    requirements,
                    changed_only=args.changed,
                    mutate=args.mutate,
                    budget_seconds=args.budget,
                    on_progress=_show_progress,
                )
            finally:
                _write_status_line("")
            results += (_relocate_result(result, prefix) for result in report.requirements)
            problems += report.problems
            budget_seconds += report.mutation_budget_seconds or 0
    if args.format == "json":
        print_json({"requirements": list(map(_export_result, results)), "problems": problems})
    else:
        print("\n".join(_render_results(results, args)))
        if summaries := [result.mutation for result in results if result.mutation]:
            print(_describe_mutation_totals(summaries, budget_seconds))
    for problem in problems:
        print_to_stderr(f"specrail: {problem}")
    has_failure = any(result.outcome == "failed" for result in results)
    return 1 if has_failure else 2 if problems else 0


def _show_progress(progress: Progress) -> None:
    finished_count, total_count, unit = progress
    _write_status_line(f"Running {unit}: {finished_count:,} of {total_count:,}")


def _write_status_line(text: str) -> None:
    if sys.stderr.isatty():
        print(_CLEAR_LINE + text, end="", file=sys.stderr, flush=True)


def _relocate_result(result: RequirementResult, prefix: str) -> RequirementResult:
    if mutation := result.mutation:
        survivors = [mutant._replace(path=prefix + mutant.path) for mutant in mutation.survivors]
        result = result._replace(mutation=mutation._replace(survivors=survivors))
    return result._replace(tests=[test._replace(path=prefix + test.path) for test in result.tests])


def _export_result(result: RequirementResult) -> dict[str, object]:
    fields = ("path", "line", "name", "outcome", "message")
    return {
        "key": result.requirement.key,
        "outcome": result.outcome,
        "tests": [{name: getattr(test, name) for name in fields} for test in result.tests],
        "surviving_mutants": [
            {"path": mutant.path, "line": mutant.line, "description": mutant.description}
            for mutant in (result.mutation.survivors if result.mutation else ())
        ],
        "mutants": _count_mutants(result.mutation) if result.mutation else None,
    }


def _count_mutants(summary: MutationSummary) -> dict[str, int]:
    return {
        "killed": summary.killed_count,
        "survived": len(summary.survivors),
        "invalid": summary.invalid_count,
        "untried": summary.untried_count,
    }


def _render_results(
    results: Sequence[RequirementResult], args: argparse.Namespace
) -> Iterator[str]:
    if args.changed and not results:
        yield "No edit affects a bound test's recorded result."
        return
    # Unless they were asked for, requirements without tests are only counted.
    for result in (result for result in results if result.tests or args.ids):
        label = colorize(f"{result.outcome:7}", _OUTCOME_COLORS[result.outcome])
        name = to_single_line(f"{result.requirement.key}  {result.requirement.title}")
        count = pluralize(len(result.tests), "test") if result.tests else "no bound test"
        yield f"{label}  {name}  {colorize(f'({count})', 'dim')}"
        if result.outcome != "passed":
            yield from (_TEST_INDENT + to_single_line(line) for line in _describe_tests(result))
        elif args.mutate:
            lines = _describe_mutants(result.mutation)
            yield from (_TEST_INDENT + to_single_line(line) for line in lines)
    counts = Counter(result.outcome if result.tests else "with no bound test" for result in results)
    totals = ", ".join(
        f"{counts[name]:,} {name}"
        for name in (*_OUTCOME_COLORS, "with no bound test")
        if counts[name]
    )
    yield f"{pluralize(len(results), 'requirement')}: {totals}." if results else "No requirements."


def _describe_mutants(summary: MutationSummary | None) -> Iterator[str]:
    if not summary:
        yield "not mutated"
        return
    counts = (f"{count:,} {status}" for status, count in _count_mutants(summary).items() if count)
    yield f"mutants: {', '.join(counts) or 'none, as its tests execute no mutable line'}"
    for mutant in summary.survivors:
        yield f"{mutant.path}:{mutant.line} survived: {mutant.description}"


def _describe_mutation_totals(summaries: Sequence[MutationSummary], budget_seconds: float) -> str:
    survivors = {mutant for summary in summaries for mutant in summary.survivors}
    text = f"{pluralize(len(survivors), 'mutant')} survived. The budget of {budget_seconds:g} s"
    if any(summary.untried_count for summary in summaries):
        return f"{text} left some untried; --budget raises it."
    return f"{text} sufficed."


def _describe_tests(result: RequirementResult) -> Iterator[str]:
    """Yield the tests that explain the outcome of `result`, each with its message."""
    for test in result.tests:
        if test.outcome == "failed" or (result.outcome != "failed" and test.outcome != "passed"):
            yield f"{test.path}:{test.line} {test.name}: {test.outcome or 'not reported'}"
            yield from (f"  {line}" for line in test.message.splitlines()[:_MAX_MESSAGE_LINE_COUNT])
