"""Commands at the root cover the nested projects, with paths relative to the root."""

import json
import random

import pytest

from specrail.git.trees import FileContent
from specrail.harnesses.tool_calls import ToolCall
from specrail.hosts.edit_diagnostics import get_edit_feedback, save_pre_edit_content
from specrail.lifecycle.context import CallerContext
from specrail.mcp.tools import ToolDispatcher
from specrail.validation.snapshot_analysis import SnapshotAnalysis
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.project_tree import ProjectTree
from tests.support.boundaries import get_diagnostics, make_forbidden_rule, make_rule
from tests.support.markers import get_trace_field
from tests.support.projects import InProcessProject
from tests.support.resume import save_analysis

UNKNOWN, VIOLATION = "unknown-requirement", "boundary-violation"
RULE = make_forbidden_rule("app.lo", "app.hi")
TEST = "# spec: {}\ndef test_it():\n    run()\n"
# `pay` has specs of its own, and `web` inherits those of the root.
FILES = {
    "specs/shop.md": "- **SHOP-001**: It sells.\n- **SHOP-002**: It ships.\n",
    "pay/specs/pay.md": "- **PAY-001**: It charges.\n- **SHOP-002**: It refunds.\n",
    "pay/tests/test_pay.py": TEST.format("PAY-001"),
    "web/tests/test_web.py": TEST.format("SHOP-001"),
    **{f"{name}/specrail.toml": RULE for name in ("pay", "web")},
    **{f"{name}/app/{module}.py": "" for name in ("pay", "web") for module in ("hi", "lo")},
}
FAULTS = {"pay/app/lo.py": "import app.hi  # PAY-009", "web/app/lo.py": "import app.hi  # SHOP-009"}
EXPECTED = [(code, path, 1) for path in FAULTS for code in (VIOLATION, UNKNOWN)]


@pytest.fixture
def repository(temp_project):
    temp_project.commit(files=FILES)
    return temp_project


# spec: SR-BOUND-014
def test_check_covers_every_project(repository):
    assert repository.run_json("check")["summary"].split("\n") == [
        "Read pay/specrail.toml, web/specrail.toml.",
        "Checked 10 files against 4 requirements in 2 specs and 2 boundary rules: "
        "no problems, 2 hints.",
    ]
    assert get_diagnostics(repository.write(FAULTS)) == EXPECTED
    output = repository.run("check").stdout
    assert "1 | import app.hi  # PAY-009" in output and "= pay/specrail.toml:2: The rule" in output
    assert get_diagnostics(repository, "--only", "specs") == EXPECTED[1::2]
    assert get_diagnostics(repository, "--only", "boundaries") == EXPECTED[::2]


def test_a_run_inside_a_nested_project_covers_only_that_project(repository):
    project = InProcessProject(repository.write(FAULTS).root / "pay")
    assert get_diagnostics(project) == [(VIOLATION, "app/lo.py", 1), (UNKNOWN, "app/lo.py", 1)]


def test_no_path_on_the_command_line_is_dropped(repository):
    fixture = {"fixtures/a/specrail.toml": RULE, "fixtures/a/app/hi.py": ""}
    fixture |= {"fixtures/a/app/lo.py": "import app.hi", ".gitignore": "out/", "out/a.py": ""}
    repository.write(FAULTS | fixture)
    assert get_diagnostics(repository) == EXPECTED
    assert get_diagnostics(repository, "web/app/lo.py") == EXPECTED[2:]
    assert get_diagnostics(repository, "pay", "specs", "fixtures/a/app", "out/a.py") == [
        (VIOLATION, "fixtures/a/app/lo.py", 1),
        *EXPECTED[:2],
        ("unchecked-path", "out/a.py", 1),
    ]


def test_an_excluded_project_is_not_checked(repository):
    repository.write(FAULTS | {"specrail.toml": 'exclude = ["web/"]'})
    assert get_diagnostics(repository) == EXPECTED[:2]


def test_the_rules_of_the_root_do_not_apply_to_a_nested_project(repository):
    rule = make_rule("protected", protected_modules=["os"], language="python")
    repository.write({"specrail.toml": rule, "web/a.py": "import os", "a.py": "import os"})
    assert get_diagnostics(repository) == [(VIOLATION, "a.py", 1)]


def test_each_project_applies_its_own_suppressions(repository):
    source = "# specrail: ignore[boundary-violation, unknown-requirement] Why.\n"
    exception = '[[exceptions]]\npath = "app"\nreason = "Why."\n'
    repository.write(
        {
            "web/app/lo.py": source + FAULTS["web/app/lo.py"],
            "web/specrail.toml": f'exclude = ["/old.py"]\n{RULE}',
            "web/old.py": "# SHOP-009",
            "pay/app/lo.py": "import app.hi",
            "pay/specrail.toml": RULE + exception,
        }
    )
    assert get_diagnostics(repository) == []


def test_each_project_has_its_own_baseline(repository):
    assert repository.write(FAULTS).run("baseline").returncode == 0
    assert get_diagnostics(repository) == []
    assert "  app/lo.py -> PAY-009" in repository.read("pay/specrail.baseline")
    assert "  web/app/lo.py -> SHOP-009" in repository.read("specrail.baseline")
    assert get_diagnostics(InProcessProject(repository.root / "web")) == []


def test_no_baseline_is_written_if_one_project_cannot_be_checked(repository):
    result = repository.write({"web/specrail.toml": "["}).run("baseline")
    assert result.returncode == 2 and "web/specrail.toml:1" in result.stderr
    assert not list(repository.root.rglob("specrail.baseline"))


def test_a_spec_line_may_name_a_requirement_of_any_project(repository):
    base = repository.run_git("rev-parse", "HEAD")
    repository.commit("Charge\n\nSpec: PAY-001, SHOP-001, PAY-009", {"pay/a.py": "", "a.py": ""})
    diagnostics = repository.run_json("check", "--base", base)["diagnostics"]
    assert [diagnostic["subject"] for diagnostic in diagnostics] == ["PAY-009"]


def test_trace_covers_every_project(repository):
    assert get_trace_field(repository) == {
        "SHOP-001": "VERIFIED",
        "SHOP-002": "SPECIFIED",
        "PAY-001": "VERIFIED",
        "pay:SHOP-002": "SPECIFIED",
    }
    [row] = repository.run_json("trace", "PAY-001")["requirements"]
    assert (row["project"], row["path"]) == ("pay", "pay/specs/pay.md")
    assert row["tests"][0]["path"] == "pay/tests/test_pay.py"
    assert "pay/tests/test_pay.py:" in repository.run("trace", "PAY-001").stdout
    assert list(get_trace_field(repository, "path", "pay:SHOP-002").values()) == [row["path"]]
    assert repository.run("trace", "PAY-009").returncode == 2


def test_the_report_covers_every_project(repository):
    assert repository.write(FAULTS).run("report").returncode == 0
    snapshot = json.loads(repository.read("specrail-report/snapshot.json"))
    assert [spec["path"] for spec in snapshot["specs"]] == ["specs/shop.md", "pay/specs/pay.md"]
    assert [violation["path"] for violation in snapshot["imports"]["violations"]] == list(FAULTS)
    assert "It refunds" in repository.read("specrail-report/index.html")


def test_the_mcp_tools_cover_every_project(repository):
    tools = ToolDispatcher(CallerContext.from_agent(str(repository.root)))
    assert tools.call("check_files", {}).details.total == 0
    repository.write(FAULTS)
    assert tools.call("check_files", {}).details.total == 4
    assert tools.call("check_files", {"paths": ["pay/app"]}).details.total == 2
    assert "pay/specs/pay.md:1" in tools.call("lookup_requirement", {"id": "PAY-001"}).text
    arguments = {"importer": "pay/app/lo.py", "imported": "app.hi"}
    assert not tools.call("check_import", arguments).details.allowed
    with pytest.raises(SpecrailError, match=r"pay/app/lo\.py or web/app/lo\.py"):
        tools.call("check_import", arguments | {"importer": "app.lo"})


def test_the_feedback_after_an_edit_has_paths_from_the_root(repository, monkeypatch):
    monkeypatch.chdir(repository.root)
    for path, text in FAULTS.items():
        call = ToolCall("write", {"path": path, "content": text}, str(repository.root))
        assert save_pre_edit_content(call, "1")
        repository.write({path: text})
        feedback = get_edit_feedback(call, "1")
        assert "introduced 2 problems" in feedback and feedback.count(f"\n{path}:1:") == 2


def test_validation_covers_every_project(repository, tmp_path):
    analysis = SnapshotAnalysis(repository.root, repository.run_git("rev-parse", "HEAD"), tmp_path)
    analysis.apply_changes({p: FileContent("100644", text.encode()) for p, text in FAULTS.items()})
    assert [(d.code, d.path, d.span.line) for d in analysis.find_new_diagnostics()] == EXPECTED
    assert analysis.is_spec("pay/specs/pay.md")


CONTRACT = "[importlinter]\nroot_package=app\n[importlinter:contract:1]\nname=A\ntype=layers\n"
SOURCES = ["", "import app.hi  # SHOP-009", "import app.mid", "import app.hi  # PAY-009"]
VERSIONS = {
    "specrail.toml": [RULE, make_rule("protected", protected_modules=["app.hi"])],
    "web/specrail.toml": [RULE, 'exclude = ["app/lo.py"]', '[specs]\nignore = ["PAY"]'],
    "web/specs/web.md": ["- **PAY-002**: It lists.\n"],
    "pay/specrail.toml": [RULE],
    "pay/specs/pay.md": [FILES["pay/specs/pay.md"]],
    "pay/.importlinter": [f"{CONTRACT}layers=\n app.hi\n app.lo\n"],
    "web/tach.toml": ['[[modules]]\npaths = ["app.lo", "app.hi"]\ndepends_on = []'],
    **{
        f"{name}/{path}.py": SOURCES
        for name in ("pay", "web")
        for path in ("app/lo", "app/mid", "a")
    },
}


# spec: SR-BOUND-012
def test_an_open_tree_agrees_with_a_fresh_one(repository):
    rng, root = random.Random(1), str(repository.root)
    tree = ProjectTree(root)
    for step in range(60):
        if step % 4 == 3:
            for _, project in tree.select().subprojects:
                save_analysis(project)
            tree = ProjectTree(root)
        path = rng.choice(list(VERSIONS))
        repository.write({path: rng.choice(VERSIONS[path])})
        if rng.random() < 0.45:
            (repository.root / path).unlink()
        tree.refresh([path])
        assert tree.get_diagnostics() == ProjectTree(root, cache=False).get_diagnostics(), step
