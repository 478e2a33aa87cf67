"""Run every benchmark, and print the tables of docs/benchmarks.md.

The compared tools must be on PATH: lint-imports, tach, rev-dep, fallow and strictdoc.
"""

import argparse
import shlex
import subprocess
import sys

from benchmarks.measure import describe_machine


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for option, module in (("--python", "boundaries"), ("--typescript", "typescript")):
        description = f"the arguments of benchmarks.{module}, in one pair of quotes"
        parser.add_argument(option, type=shlex.split, action="append", default=[], help=description)
    parser.add_argument(
        "--specs", type=shlex.split, help="the arguments of benchmarks.repositories, in quotes"
    )
    parser.add_argument("--rstack", nargs=1, metavar="DIRECTORY")
    args = parser.parse_args()
    benchmarks = [
        ("repositories", args.specs),
        *(("boundaries", arguments) for arguments in args.python),
        *(("typescript", arguments) for arguments in args.typescript),
        *((name, []) for name in ("scaling", "tracing", "editor", "report")),
        ("lifecycle", args.rstack),
        ("hosts", []),
        ("build", ["--repository", args.python[0][0]] if args.python else []),
    ]
    print(describe_machine(), flush=True)
    exit_status = 0
    for name, arguments in benchmarks:
        if arguments is None:
            print(f"\nSkipped {name}: its input option is missing.", flush=True)
        else:
            exit_status |= subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *arguments])
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
