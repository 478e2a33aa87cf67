"""Compare `bridge sdlc_status` and `guard` with RStack's, on a small run and on a long one.

    python -m benchmarks.lifecycle PATH_TO_RSTACK

RStack creates the run, and both products read it.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import (
    SPECRAIL,
    describe_machine,
    format_ms,
    format_ratio,
    make_command_trial,
    measure_interleaved,
    print_table,
    require_executable,
)

EVENT_COUNT = 100_000
TASK_ID = "00-environment"

# Maps an entry point, "bridge" or "guard", to its command line.
ProductCommands = dict[str, list[str]]


class Case(NamedTuple):
    name: str
    entry_point: str
    arguments: list[str]
    expected_output: str
    stdin: str = ""
    expected_status: int = 0


def make_guard_case(name: str, tool: str, tool_input: dict[str, str], verdict: str) -> Case:
    call = json.dumps({"tool_name": tool, "tool_input": tool_input})
    expected_status = 2 if verdict == "block" else 0
    return Case(name, "guard", ["--task", TASK_ID], f'"{verdict}"', call, expected_status)


CASES = [
    Case("`bridge sdlc_status`", "bridge", ["sdlc_status"], TASK_ID),
    make_guard_case("`guard`, allows an edit", "Edit", {"file_path": "app.py"}, "allow"),
    make_guard_case("`guard`, allows a command", "Bash", {"command": "pytest -q"}, "allow"),
    make_guard_case("`guard`, blocks a command", "Bash", {"command": "git push --force"}, "block"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rstack", type=Path, help="RStack's directory, with its node_modules")
    parser.add_argument("--repeats", type=int, default=10)
    args = parser.parse_args()
    rstack = args.rstack.resolve()
    if not (tsx := shutil.which("tsx", path=rstack / "node_modules/.bin")):
        parser.error(f"{rstack} has no node_modules/.bin/tsx")
    specrail_commands = {"bridge": [SPECRAIL, "bridge"], "guard": [SPECRAIL, "guard"]}
    rstack_commands = {
        "bridge": [tsx, str(rstack / "bin/rstack-bridge.ts")],
        "guard": [require_executable("node"), str(rstack / "bin/rstack-agents.js"), "guard"],
    }
    with tempfile.TemporaryDirectory() as directory:
        os.environ["RSTACK_HOME"] = str(Path(directory, "home"))
        print_table(
            f"The bridge and the guard (medians of {args.repeats}; {describe_machine()})",
            ["Call", "Run", "Specrail", "RStack", "Faster"],
            measure_cases(
                Path(directory, "project"), specrail_commands, rstack_commands, args.repeats
            ),
        )


def measure_cases(
    project: Path,
    specrail_commands: ProductCommands,
    rstack_commands: ProductCommands,
    repeat_count: int,
) -> Iterator[list[str]]:
    events = start_run(project, rstack_commands["bridge"])
    event = {"ts": "2026-01-01T00:00:00.000Z", "type": "tool_call", "task_id": TASK_ID}
    for size, added_count in (("small", 0), (f"{EVENT_COUNT:,} events", EVENT_COUNT)):
        with events.open("a") as log:
            log.write(f"{json.dumps(event)}\n" * added_count)
        for case in CASES:
            trials = [
                make_command_trial(
                    [*commands[case.entry_point], *case.arguments],
                    project,
                    stdin=case.stdin,
                    expected_statuses=[case.expected_status],
                    expected_output=case.expected_output,
                )
                for commands in (specrail_commands, rstack_commands)
            ]
            specrail_ms, peer_ms = measure_interleaved(trials, repeat_count)
            ratio = format_ratio(peer_ms, specrail_ms)
            yield [case.name, size, format_ms(specrail_ms), format_ms(peer_ms), ratio]


def start_run(project: Path, bridge: list[str]) -> Path:
    """Start a run, claim its first task, and return the path of its event log."""
    subprocess.run(["git", "init", "--quiet", project], check=True)
    start = ["sdlc_start", json.dumps({"goal": "Measure", "mode": "express"})]
    for call in (start, ["sdlc_plan"], ["sdlc_build_next"]):
        subprocess.run([*bridge, *call], cwd=project, check=True, capture_output=True)
    return next(project.glob(".rstack/runs/*/events.jsonl"))


if __name__ == "__main__":
    main()
