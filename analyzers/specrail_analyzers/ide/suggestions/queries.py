"""The queries about suggestions that read a project, and so run on its analysis thread."""

from collections.abc import Iterable

from specrail_analyzers.diagnostics import TextEdit
from specrail_analyzers.ide.binding_fixes import make_binding_edit
from specrail_analyzers.ide.suggestions.corpus import can_contain_tests, load_test_files
from specrail_analyzers.specs.analysis import SpecAnalysis
from specrail_analyzers.specs.delivery.states import DeliveryState
from specrail_analyzers.specs.index import SpecIndex
from specrail_analyzers.specs.model import Requirement
from specrail_analyzers.workspace.vfs import VirtualFileSystem
lazy from specrail_analyzers.ide.suggestions.profiles import build_profiles
lazy from specrail_analyzers.ide.suggestions.ranking import SuggestedTest, SuggestionRanking


def has_test_files(files: VirtualFileSystem) -> bool:
    return any(map(can_contain_tests, files.paths))


def filter_unbound_requirements(
    specs: SpecAnalysis, requirements: Iterable[Requirement]
) -> list[Requirement]:
    statuses = (specs.tracker.get_status(r) for r in requirements if r.is_deliverable)
    return [s.requirement for s in statuses if not s.tests and s.state != DeliveryState.RETIRED]


def create_ranking(
    index: SpecIndex, files: VirtualFileSystem, requirements: Iterable[Requirement]
) -> SuggestionRanking:
    with files.save_new_scans():
        test_files = load_test_files(files)
    profiles = build_profiles(index, files, test_files, requirements)
    return SuggestionRanking(files.root, test_files, profiles)


def compute_binding_edit(
    index: SpecIndex, files: VirtualFileSystem, key: str, suggested: SuggestedTest
) -> TextEdit | None:
    """Return the edit that binds `suggested`, which later edits may have moved in its file."""
    tests = [t for t in index.scan_file(suggested.path).tests if t.name == suggested.name]
    if not tests or not (requirement := index.catalog.get(key)):
        return None
    test = min(tests, key=lambda test: abs(test.line - suggested.line))
    return make_binding_edit(index, files, suggested.path, test, requirement)
