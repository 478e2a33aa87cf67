"""Requirements that a project seems to have, and that were not read."""

import pytest

from specrail_analyzers.project import Project

SPEC = "# Loans\n\n- **LOAN-001**: A member must borrow.\n- **LOAN-002**: A loan must end.\n"
FILES = {"docs/design [v2].md": SPEC, "loans.py": "DAYS = 21  # LOAN-002\n"}


def get_diagnostics(project):
    return [d for d in Project(str(project.root)).get_diagnostics() if d.is_error_or_warning]


@pytest.mark.spec("SR-TRACE-R124")
def test_init_proposes_the_file_that_defines_the_cited_ids(temp_project):
    [diagnostic] = get_diagnostics(temp_project.write(FILES))
    assert (diagnostic.code, diagnostic.path) == ("missing-specs", "loans.py")
    assert "docs/design [v2].md seems to define them" in diagnostic.message
    assert "[specs]\npaths = " in temp_project.run("init", "--print").stdout
    assert temp_project.run("init").returncode == 0
    assert "against 2 requirements in 1 spec: no problems" in temp_project.run("check").stdout


@pytest.mark.spec("SR-TRACE-R124")
def test_init_prints_the_setting_for_an_existing_config(temp_project):
    config = "[tool.specrail.specs]\nignore = []\n"
    output = temp_project.write({**FILES, "pyproject.toml": config}).run("init").stdout
    assert '[tool.specrail.specs]\npaths = ["docs/design' in output
    assert temp_project.read("pyproject.toml") == config


@pytest.mark.spec("SR-TRACE-R124")
def test_a_list_of_tickets_is_not_proposed(temp_project):
    notes = "- **SHOP-101**: Fix the login.\n- **SHOP-102**: Faster search.\n"
    assert get_diagnostics(temp_project.write({"notes.md": notes, "a.py": "# SHOP-101"})) == []


@pytest.mark.spec("SR-TRACE-R125")
@pytest.mark.parametrize(
    ("setting", "expected_line", "spec_path", "spec"),
    [
        ('paths = [\n  "docs/*.md",\n  "doc/*.md",\n  "!old.md",\n]', 4, "doc/b.md", "# B"),
        ("\npattern = 'x_\\d'", 3, "specs/b.md", "- **x_1**: One."),
    ],
)
def test_setting_that_matches_nothing(temp_project, setting, expected_line, spec_path, spec):
    temp_project.write({"docs/a.md": SPEC, "specrail.toml": f"[specs]\n{setting}\n"})
    project = Project(str(temp_project.root))
    assert [(d.code, d.span.line) for d in project.get_diagnostics("specrail.toml")] == [
        ("invalid-config", expected_line)
    ]
    temp_project.write({spec_path: spec})
    project.refresh([spec_path])
    assert project.get_diagnostics("specrail.toml") == []


@pytest.mark.spec("SR-TRACE-R126")
@pytest.mark.parametrize(
    ("path", "name", "is_named_beside_specs"),
    [
        ("export/system.reqif", "ReqIF", True),
        ("docs/reqstool/requirements.yml", "reqstool", True),
        ("docs/requirements/loans.adoc", "AsciiDoc", False),
        ("docs/Library SRS.docx", "Word", False),
    ],
)
def test_unsupported_format_is_named(temp_project, path, name, is_named_beside_specs):
    temp_project.write({path: "PK\0\3" if name == "Word" else "text"})
    for command in ("check", "trace"):
        output = temp_project.run(command).stdout
        assert f"in the {name} format" in output
        assert "Nothing to check" not in output and "PK" not in output
    diagnostics = get_diagnostics(temp_project.write({"specs/loans.md": SPEC}))
    assert [d.subject for d in diagnostics] == [name] * is_named_beside_specs


@pytest.mark.spec("SR-TRACE-R126")
def test_other_documents_are_not_specs(temp_project):
    paths = ["README.adoc", "requirements.yml", "docs/requirements.rst", "fixtures/a.reqif"]
    assert get_diagnostics(temp_project.write(dict.fromkeys(paths, "text"))) == []


@pytest.mark.spec("SR-TRACE-R126")
@pytest.mark.parametrize(
    ("name", "text", "other_text", "expected_format"),
    [
        (
            "a.xml",
            '<specdocument><specobjects doctype="req"/>',
            "<specobjects a='b'><shallowCoverageStatus>",
            "SpecObject XML",
        ),
        ("a.typ", '#r("loan.limit")[Lend five.]', '#link("example.org")[Site]', "tracey Typst"),
    ],
)
def test_format_is_named_by_its_content(temp_project, name, text, other_text, expected_format):
    files = {"specs/loans.md": SPEC, f"src/test/resources/{name}": text, f"doc/{name}": other_text}
    assert get_diagnostics(temp_project.write(files)) == []
    diagnostics = get_diagnostics(temp_project.write({f"doc/{name}": text}))
    assert [(d.path, d.subject) for d in diagnostics] == [(f"doc/{name}", expected_format)]


@pytest.mark.spec("SR-TRACE-R124")
@pytest.mark.parametrize("other_specs", [{}, {"specs/a.md": "- **LOAN-001**: A loan ends.\n"}])
def test_a_spec_without_any_readable_id_is_named(temp_project, other_specs):
    path = ".kiro/specs/game/requirements.md"
    temp_project.write(other_specs)
    assert get_diagnostics(temp_project.write({path: "# Game\n\nTo be written.\n"})) == []
    criteria = "".join(f"{n}. THE Engine SHALL count to {n}.\n" for n in (1, 2, 3))
    [diagnostic] = get_diagnostics(temp_project.write({path: f"## Engine\n{criteria}"}))
    assert (diagnostic.code, diagnostic.path) == ("missing-specs", path)


@pytest.mark.parametrize(("option", "expected"), [("", ["index.rst"]), ("   :id_prefix: X_\n", [])])
def test_an_unreadable_source_of_needs_is_named(temp_project, option, expected):
    document = f".. req:: Loans\n   :id: REQ_001\n\n.. needimport:: needs.json\n{option}"
    files = {"conf.py": 'extensions = ["sphinx_needs"]', "index.rst": document, "needs.json": "{"}
    assert [d.path for d in get_diagnostics(temp_project.write(files))] == expected
