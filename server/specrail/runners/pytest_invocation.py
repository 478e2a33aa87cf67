"""Runs selected tests with the plugin in `pytest_recorder`, and reads what it recorded."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

from specrail.runners.python_coverage import CoverageExpander
from specrail.runners.record_reader import RecordReader
from specrail.runners.selection import Coverage, Invocation, ObservedResult, SelectedTest, Selection
from specrail_analyzers.api import OUTCOME_PRECEDENCE

_PLUGIN_FILE = Path(__file__).with_name("pytest_recorder.py")
_PLUGIN_NAME = "specrail_recorder"
_SEARCH_PATH_ASSIGNMENT = re.compile(r"(?<![^\s;&])PYTHONPATH=")


class PytestInvocation(Invocation):
    """It passes its options in variables, so they reach pytest through any wrapper or Makefile."""

    def __init__(self, selection: Selection) -> None:
        self._expander = CoverageExpander(selection.root)
        self._directory = directory = selection.output_directory
        self._finished_indexes: set[int] = set()
        self._reader = RecordReader(directory)
        self._records: list[dict[str, Any]] = []
        # PYTHONPATH gets a directory with only the plugin, so that it shadows nothing.
        (plugin_directory := directory / "plugin").mkdir()
        shutil.copyfile(_PLUGIN_FILE, plugin_directory / f"{_PLUGIN_NAME}.py")
        (selection_file := directory / "selection.json").write_text(_encode_selection(selection))
        options = shlex.join(["-p", _PLUGIN_NAME, "-o", f"cache_dir={directory / 'cache'}"])
        search_path = [selection.env.get("PYTHONPATH"), str(plugin_directory)]
        env = {
            "SPECRAIL_SELECTION": str(selection_file),
            "PYTEST_ADDOPTS": f"{selection.env.get('PYTEST_ADDOPTS', '')} {options}",
            "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        }
        # An assignment in the command would replace the variable.
        prefix = shlex.quote(str(plugin_directory)) + os.pathsep
        command = _SEARCH_PATH_ASSIGNMENT.sub(lambda match: match[0] + prefix, selection.command)
        super().__init__(command, selection.tests, env)

    def create_fallback(self, output: str) -> Invocation | None:
        """If a script has replaced PYTHONPATH, run all tests without the plugin."""
        if f"No module named '{_PLUGIN_NAME}'" not in output:
            return None
        options = self.env["PYTEST_ADDOPTS"].replace(f"-p {_PLUGIN_NAME}", "")
        return Invocation(self.command, self.tests, {"PYTEST_ADDOPTS": options})

    def count_finished_tests(self) -> int:
        for record in self._reader.iter_new_records():
            self._records.append(record)
            self._expander.index_constants(record.get("loaded_paths", ()))
            for lines_by_path in record.get("lines_by_phase", {}).get("call", ()):
                self._expander.preload_modules(lines_by_path)
            if (index := record.get("index")) is not None:
                self._finished_indexes.add(index)
        return len(self._finished_indexes)

    def read_results(self) -> Mapping[SelectedTest, ObservedResult]:
        self.count_finished_tests()
        cases_by_index: dict[int | None, list[dict[str, Any]]] = {}
        # If a process crashed, a test may have passed only for some of its parameters.
        has_crashed = sum("loaded_paths" in r for r in self._records) < self._reader.file_count
        for record in self._records:
            if not has_crashed or record.get("outcome") == "failed":
                cases_by_index.setdefault(record.get("index"), []).append(record)
        return {
            self.tests[index]: _merge_cases(cases, self._expander)
            for index, cases in cases_by_index.items()
            if index is not None
        }


def _encode_selection(selection: Selection) -> str:
    # A subclass in any other file can inherit the tests of a class that is not collected itself.
    class_names = (name for test in selection.tests for name in test.source.class_names)
    return json.dumps(
        {
            "root": str(selection.root.resolve()),
            "collects_every_file": not all(name.startswith("Test") for name in class_names),
            "tests": [(t.path, t.source.first_line, t.source.last_line) for t in selection.tests],
        }
    )


def _merge_cases(cases: list[dict[str, Any]], expander: CoverageExpander) -> ObservedResult:
    """Return the result of a test from those of its parameter sets."""
    decisive_case = min(cases, key=lambda case: OUTCOME_PRECEDENCE.index(case["outcome"]))
    return ObservedResult(
        decisive_case["outcome"],
        decisive_case["message"],
        sum(case["duration_seconds"] for case in cases),
        expander.expand_lines(_collect_lines(cases, "call")),
        expander.expand_lines(_collect_lines(cases, "setup", "teardown")),
    )


def _collect_lines(cases: list[dict[str, Any]], *phases: str) -> Coverage:
    executed: dict[str, set[int]] = {}
    for case, phase in product(cases, phases):
        for lines_by_path in case["lines_by_phase"].get(phase, ()):
            for path, lines in lines_by_path.items():
                executed.setdefault(path, set()).update(lines)
    return executed
