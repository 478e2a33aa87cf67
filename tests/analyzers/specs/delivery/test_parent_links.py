"""An edit to a child's definition updates the state of a parent in another file."""

import pytest

from specrail_analyzers.project import Project

CHILD_PATH = "specs/child.sdoc"
PARENT_LINK = "RELATIONS:\n- TYPE: Parent\n  VALUE: SYS-001\n"


def make_document(identifier, relations=""):
    requirement = f"[REQUIREMENT]\nUID: {identifier}\nSTATEMENT: It works.\n{relations}"
    return f"[DOCUMENT]\nTITLE: Loans\n\n{requirement}"


def get_parent_state(project):
    return project.get_status(project.requirements["SYS-001"]).state


@pytest.mark.parametrize("unlinked_text", [make_document("SW-001"), make_document("SW-002")])
def test_removing_and_restoring_a_link_updates_the_parent(temp_project, unlinked_text):
    files = {
        "specs/parent.sdoc": make_document("SYS-001"),
        CHILD_PATH: make_document("SW-001", PARENT_LINK),
    }
    temp_project.commit(files=files)
    temp_project.commit("Lend\n\nSpec: SW-001", {"loans.py": "DAYS = 21\n"})
    project = Project.open(temp_project.root)
    assert get_parent_state(project) == "LANDED"
    project.set_buffer(CHILD_PATH, unlinked_text)
    assert get_parent_state(project) == "SPECIFIED"
    project.set_buffer(CHILD_PATH, None)
    assert get_parent_state(project) == "LANDED"


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("specs/a.sdoc", make_document("SW-001"), "SPECIFIED"),
        ("tests/test_a.py", "def test_lend():  # spec: SW-001\n    assert lend()\n", "VERIFIED"),
    ],
    ids=["overriding-definition", "bound-test"],
)
def test_an_edit_to_a_third_file_updates_the_parent(temp_project, path, text, expected):
    files = {
        "specs/a.sdoc": make_document("SW-002"),
        "specs/parent.sdoc": make_document("SYS-001"),
        "tests/test_a.py": "",
    }
    temp_project.commit(files=files)
    temp_project.commit("Lend\n\nSpec: SW-001", {"loans.py": "DAYS = 21\n"})
    # A committed definition would take precedence over the one that the edit adds.
    temp_project.write({CHILD_PATH: make_document("SW-001", PARENT_LINK)})
    project = Project.open(temp_project.root)
    assert get_parent_state(project) == "LANDED"
    temp_project.write({path: text})
    project.refresh([path])
    assert get_parent_state(project) == expected
