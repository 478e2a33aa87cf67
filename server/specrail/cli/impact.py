"""The `impact` command, which shows the requirements whose tests execute some lines."""

import argparse
import os

from specrail.cli.common import add_format_option, open_tree, require_valid_config
from specrail.cli.terminal import print_json, to_single_line
from specrail.verification.impact import find_impact
from specrail_analyzers.api import export_impact, iter_impact_lines


def configure_impact(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Show the requirements whose tests execute some lines, according to `specrail verify`. "
        "By default, those are the uncommitted changes. No test is run."
    )
    parser.add_argument(
        "locations", nargs="*", metavar="PATH[:LINE]", help="files, directories or lines"
    )
    parser.add_argument(
        "--base", metavar="REF", help="use the lines changed since REF, uncommitted ones included"
    )
    add_format_option(parser)
    parser.set_defaults(handler=_run_impact)


def _run_impact(args: argparse.Namespace) -> int:
    with open_tree() as tree:
        require_valid_config(tree.select())
        impact = find_impact(tree, args.locations, args.base, os.curdir)
    if args.format == "json":
        print_json(export_impact(impact))
    else:
        print("\n".join(map(to_single_line, iter_impact_lines(impact))))
    return 0
