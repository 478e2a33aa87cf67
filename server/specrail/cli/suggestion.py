"""The `suggest` command, which ranks existing tests for requirements without a bound test."""

import argparse
from collections.abc import Iterator, Sequence

from specrail.cli.common import add_format_option, open_tree, require_valid_config
from specrail.cli.terminal import colorize, print_json, to_single_line
from specrail_analyzers.api import Requirement, SuggestedTest

type _Suggestions = Sequence[tuple[Requirement, list[SuggestedTest]]]


def configure_suggest(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "For each requirement with no bound test, list the likeliest existing tests, best first. "
        "A suggestion is not evidence, and changes no file."
    )
    parser.add_argument("ids", nargs="*", metavar="ID", help="requirements or specs; default: all")
    add_format_option(parser)
    parser.set_defaults(handler=_run_suggest)


def _run_suggest(args: argparse.Namespace) -> int:
    suggestions = []
    with open_tree() as tree:
        require_valid_config(selection := tree.select())
        for (prefix, project), requirements in selection.find_named_or_all(args.ids):
            if unbound := project.filter_unbound_requirements(requirements):
                tests_by_key = project.create_suggestion_ranking(unbound).rank_tests()
                suggestions += [
                    (r, [test._replace(path=prefix + test.path) for test in tests_by_key[r.key]])
                    for r in unbound
                ]
    if args.format == "json":
        entries = [
            {"key": r.key, "tests": [t._asdict() for t in tests]} for r, tests in suggestions
        ]
        print_json({"requirements": entries})
    else:
        print("\n".join(_render_suggestions(suggestions)))
    return 0


def _render_suggestions(suggestions: _Suggestions) -> Iterator[str]:
    if not suggestions:
        yield "No requirement needs a bound test."
    for requirement, tests in suggestions:
        yield to_single_line(f"{requirement.key}  {requirement.title}")
        for test in tests:
            description = to_single_line(f"{test.path}:{test.line} {test.name}")
            yield f"  {colorize(f'{test.score:.2f}', 'dim')}  {description}"
        if not tests:
            yield "  No existing test resembles it."
        else:
            binding = to_single_line(requirement.binding)
            yield f"  To bind one, put the comment `{binding}` above it."
