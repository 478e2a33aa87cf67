"""Kiro specs and citations that abbreviate or omit the word "Requirement"."""

import pytest

from tests.support.boundaries import get_diagnostics
from tests.support.markers import get_trace_field

SPEC_PATH = ".kiro/specs/loans/requirements.md"
LIST_CRITERIA = "1. It SHALL lend.\n2. It SHALL renew.\n"


@pytest.mark.parametrize(
    "spec",
    [
        f"### Requirement 1\n\n{LIST_CRITERIA}",
        f"## R1. Loans\n{LIST_CRITERIA}",
        f"### 1. Loans\n\n{LIST_CRITERIA}",
        f"### R1：Loans\n\n{LIST_CRITERIA}",
        "## R1: Loans\n\n**R1.1** It SHALL lend.\n\n**R1.2** It SHALL renew.\n",
    ],
)
def test_abbreviated_citation_is_evidence(temp_project, spec):
    files = {
        SPEC_PATH: spec,
        "loans.py": "def lend():  # Lends a book (R1.1).\n    return 1\n",
        "tests/a.test.js": "test('R1.2 renews', () => { renew(); });\n",
    }
    temp_project.commit("Lend", files)
    states = get_trace_field(temp_project)
    assert (states["loans/1.1"], states["loans/1.2"]) == ("LANDED", "VERIFIED")


def test_heading_with_only_a_number_needs_normative_criteria(temp_project):
    temp_project.write({SPEC_PATH: f"## 1. Goals\n1. Speed\n## 2. Loans\n{LIST_CRITERIA}"})
    assert list(get_trace_field(temp_project)) == ["loans/2", "loans/2.1", "loans/2.2"]


def test_only_an_abbreviated_number_is_certain(temp_project):
    notes = "R1.1, R1.3\nR1.1, 1.4\n"
    temp_project.write({SPEC_PATH: f"## R1. Loans\n{LIST_CRITERIA}", "notes.md": notes})
    assert get_diagnostics(temp_project) == [("unknown-requirement", "notes.md", 1)]


def test_abbreviation_means_nothing_without_numbered_requirements(temp_project):
    spec = "## R1. Risks\n\n- **LOAN-001**: A loan ends.\n"
    temp_project.write({"specs/loans/requirements.md": spec, "notes.md": "LOAN-001 needs R3.6.\n"})
    assert list(get_trace_field(temp_project)) == ["LOAN-001"]
    assert get_diagnostics(temp_project) == []
