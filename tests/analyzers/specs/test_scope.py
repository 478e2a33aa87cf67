"""The feature or application that a bare ID means. A wrong credit is worse than none."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrail_analyzers.project import Project
from tests.support.samples import FEATURES, KIRO

KIRO_FEATURES = {f".kiro/specs/{name}/requirements.md": KIRO for name in ("post", "push")}
MAIL_TEST = "def test_a():  # {}\n    assert send()\n"


def make_spec(*identifiers):
    return "".join(f"- **{identifier}**: It works.\n" for identifier in identifiers)


def get_errors(project):
    return [d for d in project.get_diagnostics() if d.is_error_or_warning]


def get_keys_by_line(temp_project, files, path):
    """Return the key or status of the citation on each line of `path`."""
    references = Project.open(temp_project.write(files).root).specs.index.references_by_path[path]
    found = {r.span.line: key for key, group in references.by_key.items() for r in group}
    return found | {c.span.line: resolution.status for c, resolution in references.unresolved}


def get_last_key(temp_project, files, text, path="a.py"):
    keys = get_keys_by_line(temp_project, files | {path: text}, path)
    return keys[max(keys)]


# spec: SR-TRACE-R050
@pytest.mark.parametrize(
    "text",
    [
        "# Bounces (spec 002, FR-002).\nx = 1\n# FR-001",
        "# Feature 002-mail/FR-002\n\n# FR-001",
        "# 002-mail/FR-001\nx = 1\n# FR-001",
        "x = 1\n" * 6 + "# Unlike 002-mail.\nx = 1\n# FR-001",
        "# Feature: 002-mail\nx = 1\n# 001-cart/FR-007\nx = 1\n# FR-001",
        MAIL_TEST.format("spec: 002-mail/FR-002") + "def test_b():  # spec: FR-001\n    assert 1",
        # Only 002-mail has FR-002, but the context names another feature.
        "# 001-cart/FR-007\nx = 1\n# FR-002",
        "# 001-cart/FR-007 and\n# FR-002",
        "# Spec 099 FR-001\nx = 1\n# FR-002",
        # A list names several features.
        "x = 1\n" * 6 + "# Results (from Spec 001 + 002).\n# FR-001",
        "x = 1\n" * 6 + "# Results of specs 001 and 002.\n# FR-001",
    ],
)
def test_a_feature_named_elsewhere_does_not_scope_a_bare_id(temp_project, text):
    assert get_last_key(temp_project, FEATURES, text, "test_a.py") == "ambiguous"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # Only 002-mail has FR-002, and no feature has FR-099.
        ("# Bounces (FR-002), as the totals of spec 001 need.", "ambiguous"),
        ("# Spec 001 verdicts (FR-002).", "ambiguous"),
        ("# Spec 001 verdicts (FR-099).", "unknown"),
        ("# Spec 001 FR-002", "unknown"),
    ],
)
def test_an_id_that_the_feature_on_its_line_lacks(temp_project, text, expected):
    assert get_last_key(temp_project, FEATURES, text) == expected


# spec: SR-TRACE-R050
def test_a_path_in_table_data_does_not_scope_a_bare_id(temp_project):
    text = """package a

        import "testing"

        func TestFilter(t *testing.T) {
            tests := []struct{ name, path string }{
                {name: "a spec", path: "specs/001/spec.md"},
                // FR-001: a source file.
                {name: "a source file", path: "a.go"},
            }
            for _, tt := range tests { t.Run(tt.name, func(t *testing.T) { run(tt.path) }) }
        }"""
    assert get_last_key(temp_project, FEATURES, text, "a_test.go") == "ambiguous"


def test_a_later_line_of_a_comment_does_not_scope_an_earlier_one(temp_project):
    files = FEATURES | {"a.py": "# Sums (FR-001).\n# Also bounces (spec 002, FR-002)."}
    assert get_keys_by_line(temp_project, files, "a.py") == {1: "ambiguous", 2: "002-mail/FR-002"}


# spec: SR-TRACE-R050
@pytest.mark.parametrize(
    "text",
    [
        '"""Implements 002-mail."""\nx = 1\n# FR-001',
        "x = 1\n" * 6 + "# Feature: 002-mail, Property 2\nx = 1\n# FR-001",
        "# 001-cart/FR-007\nx = 1\n# Receipts (spec 002,\n# FR-001).",
        "# 001-cart/FR-007\nx = 1\n# 002-mail/FR-002\ndef test_a():\n    send()  # FR-001",
        'class TestA:\n    """002-mail/FR-002"""\n    def test_fr_001(self):\n        send()',
        "# S001 FR-007 S002 FR-001",
    ],
)
def test_a_header_comment_or_test_scopes_a_bare_id(temp_project, text):
    assert get_last_key(temp_project, FEATURES, text, "test_a.py") == "002-mail/FR-001"


def test_each_kiro_test_has_the_feature_of_its_own_comment(temp_project):
    test = "// Feature: {}, Property 1\n// Validates: Requirements 1.2\nit('a', () => f())\n"
    files = KIRO_FEATURES | {"a.test.ts": test.format("post") + test.format("push")}
    assert get_keys_by_line(temp_project, files, "a.test.ts") == {2: "post/1.2", 5: "push/1.2"}


@pytest.mark.parametrize("label", ["old-name", "Old Name"])
def test_kiro_test_of_an_unknown_feature_does_not_take_another_tests_feature(temp_project, label):
    test = "// Feature: {}, Property 1\n// Validates: Requirements 1.2\nit('a', () => f())\n"
    files = KIRO_FEATURES | {"a.test.ts": test.format(label) + test.format("push")}
    assert get_keys_by_line(temp_project, files, "a.test.ts") == {2: "ambiguous", 5: "push/1.2"}


APPLICATIONS = {
    "apps/api/specs/001-core/spec.md": make_spec("FR-001"),
    "apps/api/docs/specs/rules.md": make_spec("REQ-001"),
    "apps/web/specs/001-core/spec.md": make_spec("FR-001", "FR-002"),
    "apps/web/specs/002-search/spec.md": make_spec("FR-003"),
    "apps/web/specs/rules.md": make_spec("REQ-001", "REQ-002"),
    "apps/web/specs/pages.md": make_spec("WEB-001"),
    "specs/system.md": make_spec("SYS-001"),
}


# spec: SR-TRACE-R051
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("FR-001", "apps/api/001-core/FR-001"),
        ("Spec 001 FR-001", "apps/api/001-core/FR-001"),
        ("001-core/FR-001", "apps/api/001-core/FR-001"),
        ("FR-002", "unknown"),
        ("REQ-001", "apps/api/REQ-001"),
        ("REQ-002", "unknown"),
        ("apps/web/001-core/FR-001", "apps/web/001-core/FR-001"),
        ("apps/web/REQ-001", "apps/web/REQ-001"),
        ("002-search/FR-003", "apps/web/002-search/FR-003"),
        ("WEB-001", "WEB-001"),
        ("SYS-001", "SYS-001"),
    ],
)
def test_a_citation_resolves_in_its_own_application(temp_project, text, expected):
    assert get_last_key(temp_project, APPLICATIONS, f"# {text}", "apps/api/src/a.py") == expected


def test_only_equal_ids_within_one_application_are_duplicates(temp_project):
    temp_project.commit(files=APPLICATIONS)
    assert get_errors(Project.open(temp_project.root)) == []
    temp_project.write({"apps/web/specs/second.md": make_spec("REQ-001")})
    [diagnostic] = get_errors(Project.open(temp_project.root))
    assert (diagnostic.path, diagnostic.code) == (
        "apps/web/specs/second.md",
        "duplicate-requirement",
    )


def test_applications_that_repeat_no_id_keep_their_keys(temp_project):
    files = {"api/specs/a.md": make_spec("REQ-001"), "web/specs/a.md": make_spec("REQ-002")}
    assert get_last_key(temp_project, files, "# REQ-002", "api/a.py") == "REQ-002"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("REQ-001", "apps/web/REQ-001"),
        ("REQ-002", "apps/web/REQ-002"),
        ("apps/api/REQ-001", "apps/api/REQ-001"),
        ("apps/api/001-core/FR-001", "apps/api/001-core/FR-001"),
    ],
)
def test_a_spec_line_means_the_application_that_it_names_or_changes(temp_project, name, expected):
    temp_project.commit(files=APPLICATIONS)
    temp_project.commit(f"Build\n\nSpec: {name}", {"apps/web/a.py": "x = 1"})
    rows = temp_project.run_json("trace")["requirements"]
    assert [row["key"] for row in rows if row["state"] == "LANDED"] == [expected]


def test_every_key_resolves_to_its_own_requirement(temp_project):
    namesakes = {f"{app}.kiro/specs/post/requirements.md": KIRO for app in ("", "a/", "b/c/")}
    files = APPLICATIONS | namesakes | {"specs/001-core/spec.md": make_spec("FR-001")}
    project = Project.open(temp_project.write(files).root)
    for requirement in project.requirements:
        resolutions = [resolution for _, resolution in project.resolve_citations([requirement.key])]
        assert [r.requirements for r in resolutions if r.status == "found"] == [(requirement,)]


# spec: SR-TRACE-R052
@pytest.mark.parametrize("timestamp", ["20250101-120000", "2025-01-01", "20250101"])
@pytest.mark.parametrize(
    "text",
    ["{}-mail/FR-001", "mail/FR-001", "FR-001 (mail)", "Spec {} FR-001", "Feature: mail\n# FR-001"],
)
def test_a_timestamped_feature_is_named_in_full_or_by_slug(temp_project, timestamp, text):
    files = {
        f"specs/{name}/spec.md": make_spec("FR-001")
        for name in (f"{timestamp}-mail", "2024-12-31-cart")
    }
    key = get_last_key(temp_project, files, f"# {text.format(timestamp)}")
    assert key == f"{timestamp}-mail/FR-001"


# spec: SR-TRACE-R054
@pytest.mark.parametrize(
    ("mapping", "text", "expected"),
    [
        ('"src/mail" = "002-mail"', "FR-001", "002-mail/FR-001"),
        ('"./src/mail/" = "002"', "FR-001", "002-mail/FR-001"),
        ('"**/*.py" = "specs/002-mail"', "FR-001", "002-mail/FR-001"),
        ('"src/mail" = "002-mail"\nsrc = "001-cart"', "FR-001", "002-mail/FR-001"),
        ('src = "002-mail"', "001-cart/FR-001", "001-cart/FR-001"),
        ('src = "002-mail"', "FR-007", "unknown"),
        ('src = "002-mail"', "Feature: 001-cart\nx = 1\n# FR-001", "ambiguous"),
        ('src = "003-typo"', "FR-002", "ambiguous"),
        ('mail = "002-mail"', "FR-001", "ambiguous"),
    ],
)
def test_config_maps_a_directory_to_a_feature(temp_project, mapping, text, expected):
    files = FEATURES | {"specrail.toml": f"[specs.features]\n{mapping}"}
    assert get_last_key(temp_project, files, f"# {text}", "src/mail/a.py") == expected


def test_a_mapping_error_follows_the_specs_and_files(temp_project):
    config = '[specs.features]\n"src/post" = "002-mails"\n'
    project = Project.open(temp_project.write(FEATURES | {"specrail.toml": config}).root)
    assert [(d.code, d.span.line, d.message) for d in get_errors(project)] == [
        ("invalid-config", 2, "`src/post` matches no file of the project."),
        ("invalid-config", 2, "There is no feature `002-mails`. Did you mean 002-mail?"),
    ]
    temp_project.write({"src/post/a.py": "", "specs/002-mails/spec.md": make_spec("FR-001")})
    project.refresh()
    assert get_errors(project) == []
    (temp_project.root / "src/post/a.py").unlink()
    project.refresh(["src/post/a.py"])
    assert [diagnostic.subject for diagnostic in get_errors(project)] == ["src/post"]


def test_edits_to_the_specs_of_applications_match_a_fresh_run(temp_project):
    paths = ["specs/a.md", "api/specs/a.md", "api/specs/b.md", "web/specs/b.md"]
    code = {f"{app}a.py": "# REQ-001, REQ-002\n# FR-001" for app in ("", "api/", "web/")}
    temp_project.commit(files=dict.fromkeys(paths, "") | code)
    identifiers = st.sets(st.sampled_from(["REQ-001", "REQ-002", "FR-001", "FR-002", "US-001"]))

    @settings(max_examples=20)
    @given(st.lists(st.tuples(st.sampled_from(paths), identifiers), min_size=3, max_size=8))
    def apply_edits(edits):
        incremental, fresh = Project.open(temp_project.root), Project.open(temp_project.root)
        for path, names in edits:
            incremental.get_diagnostics()
            for project in (incremental, fresh):
                project.set_buffer(path, make_spec(*sorted(names)))
        assert incremental.get_diagnostics() == fresh.get_diagnostics()
        assert incremental.get_trace() == fresh.get_trace()

    apply_edits()


def test_a_suffixed_id_means_the_feature_that_defines_it_as_written(temp_project):
    files = {
        "specs/001-import/spec.md": "- **FR-005**: Reads.\n- **FR-005a**: Strips the BOM.\n",
        "specs/002-export/spec.md": "- **FR-005**: Writes.\n",
        "test_a.py": "# spec: FR-005a\ndef test_a(): run()\n",
        "test_b.py": "# spec: 002-export/FR-005a\ndef test_b(): run()\n",
    }
    requirements = temp_project.write(files).run_json("trace")["requirements"]
    assert {r["key"]: [t["name"] for t in r["tests"]] for r in requirements if r["tests"]} == {
        "001-import/FR-005a": ["test_a"],
        "002-export/FR-005": ["test_b"],
    }
