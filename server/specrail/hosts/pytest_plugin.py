"""Registers the `spec` marker, and adds `--requirement ID` to run the tests bound to one."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from specrail_analyzers.api import Requirement
    from specrail_analyzers.project import Project


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("specrail").addoption(
        "--requirement",
        action="append",
        default=[],
        metavar="ID",
        help="run only the tests bound to this requirement, its children, or this spec",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "spec(*ids): bind the test to these requirements")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not (names := config.getoption("requirement")):
        return
    # Imported here, because every pytest run in the environment loads this plugin.
    from specrail_analyzers.project import Project

    project = Project.open(config.invocation_params.dir)
    requirements = [
        requirement for name in names for requirement in _select_requirements(project, name)
    ]
    selection = _Selection(project, requirements, items)
    project.save_cache()
    config.hook.pytest_deselected(items=[item for item in items if item not in selection])
    items[:] = [item for item in items if item in selection]


def _select_requirements(project: "Project", name: str) -> "list[Requirement]":
    if not (selected := project.select_requirements(name)):
        keys = [
            requirement.key
            for requirement in project.select_requirements(name, includes_ambiguous=True)
        ]
        error_message = f"could be {', '.join(keys)}" if keys else "is no requirement or spec"
        raise pytest.UsageError(f"--requirement: {name} {error_message}")
    catalog = project.requirements
    return [requirement for parent in selected for requirement in catalog.get_subtree(parent)]


class _Selection:
    """The selected tests: static bindings, refined by the markers of parametrized cases."""

    def __init__(
        self, project: "Project", requirements: "list[Requirement]", items: list[pytest.Item]
    ) -> None:
        self._keys = {requirement.key for requirement in requirements}
        self._ids_by_location: dict[tuple[Path, int], set[str]] = {}
        for requirement in requirements:
            for path, use in project.iter_references(requirement):
                for test in use.tests:
                    location = (Path(project.root, path), test.first_line)
                    self._ids_by_location.setdefault(location, set()).add(requirement.id)
        self._parameter_ids_by_location: dict[tuple[Path, int], set[str]] = {}
        for item in items:
            marks = item.callspec.marks if hasattr(item, "callspec") else ()
            self._parameter_ids_by_location.setdefault(_get_location(item), set()).update(
                _get_marked_ids(marks)
            )

    def __contains__(self, item: pytest.Item) -> bool:
        item_ids = _get_marked_ids(item.iter_markers())
        other_case_ids = {
            name.rpartition("/")[2]
            for name in self._parameter_ids_by_location[_get_location(item)] - item_ids
        }
        return bool(
            item_ids & self._keys
            or self._ids_by_location.get(_get_location(item), set()) - other_case_ids
        )


def _get_location(item: pytest.Item) -> tuple[Path, int]:
    """Return the path and first line of the test function, including its decorators."""
    path, line, _ = item.location
    return (item.config.rootpath / path).resolve(), (line or 0) + 1


def _get_marked_ids(marks: Iterable[pytest.Mark]) -> set[str]:
    return {str(name) for mark in marks if mark.name == "spec" for name in mark.args}
