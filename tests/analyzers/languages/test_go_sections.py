"""Go's lexer, and the parse of only those functions that an ID can bind."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrail_analyzers.languages.go import GoSyntax
from specrail_analyzers.languages.tree_sitter_syntax import TreeSitterSyntax
from specrail_analyzers.specs.path_classifier import get_path_classifier
from specrail_analyzers.specs.references import scan_references

TABLE = '[]struct{ name string }{\n\t{name: "%s"},\n}'
LOOP = "\tfor _, c := range %s {\n\t\tt.Run(c.name, check)\n\t}\n"
HEADERS = ["", "// Validates: FR-001\n", "// Spec 002 FR-001\n"]
DECLARATIONS = [
    "func TestPlain(t *testing.T) {\n\tcheck(t)\n}\n",
    "// FR-002\nfunc TestCited(t *testing.T) {\n\tcheck(t)\n} // spec: FR-003\n",
    "func TestFR004(t *testing.T) {\n\tcheck(t)\n}\n",
    'func TestSubtest(t *testing.T) {\n\tt.Run("fr_005", func(t *testing.T) { check(t) })\n}\n',
    "func TestRaw(t *testing.T) {\n\tcheck(`\n}\nfunc TestQuoted() { // FR-006\n`)\n}\n",
    f"var cases = {TABLE % 'FR-007'}\n",
    f"var (\n\tgrouped = {TABLE % 'FR-008'}\n)\n",
    f"func makeCases() []row {{\n\treturn {TABLE % 'FR-009'}\n}}\n",
    f"func makeNames() []row {{\n\treturn {TABLE % 'mail-sync'}\n}}\n",
    f"func TestVariable(t *testing.T) {{\n{LOOP % 'cases'}}}\n",
    f"func TestGroup(t *testing.T) {{\n{LOOP % 'grouped'}}}\n",
    f"func TestFunction(t *testing.T) {{\n{LOOP % 'makeCases()'}}}\n",
    f"// FR-010\nfunc TestNames(t *testing.T) {{\n{LOOP % 'makeNames()'}}}\n",
    *(
        f"// FR-011\nfunc TestBody{name}(t *testing.T) {{\n\tt.Parallel()\n{body}}}\n"
        for name, body in {
            "Plain": "\ta := 1\n",
            "Cited": "\ta := 1\n\t// spec: FR-012\n",
            "Skipped": "\ta := 1\n\tt.Skip()\n",
            "Empty": "/*\n\ta := 1\n*/\n",
            "Numbered": '\ta := 1\n\tt.Run("fr_013", func(t *testing.T) { check(t) })\n',
            "Table": f"\trows := {TABLE % 'mail-sync'}\n{LOOP % 'rows'}".replace("\n}", "\n\t}"),
            "Followed": "\ta := 1\n}\n\ntype row struct {\n",
        }.items()
    ),
]


def scan_source(text, *, includes_all_tests):
    classifier = get_path_classifier(())
    return scan_references(
        "a_test.go", text.encode(), classifier, None, includes_all_tests=includes_all_tests
    )


def get_bindings(scanned):
    return [
        reference._replace(test_indexes=[scanned.tests[i] for i in reference.test_indexes])
        for reference in (*scanned.citations, *scanned.test_names)
    ]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(HEADERS), st.lists(st.sampled_from(DECLARATIONS), unique=True, min_size=4))
def test_partial_parse_binds_the_same_tests(header, declarations):
    text = "\n".join([f"{header}package a\n", *declarations])
    partial = scan_source(text, includes_all_tests=False)
    complete = scan_source(text, includes_all_tests=True)
    assert get_bindings(partial) == get_bindings(complete)
    assert partial.enclosing_names == complete.enclosing_names


@pytest.mark.parametrize(
    ("includes_all_tests", "expected_names"),
    [(False, ["TestCited"]), (True, ["TestPlain", "TestCited"])],
)
def test_unrelated_test_is_omitted_on_request(includes_all_tests, expected_names):
    text = "\n".join(["package a\n", *DECLARATIONS[:2]])
    scanned = scan_source(text, includes_all_tests=includes_all_tests)
    assert [test.name for test in scanned.tests] == expected_names


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            ["X", '"X"', r'"\"// X\\"', '`"\nX\\`', "'\"'", r"'\''", "/* ` X\n*/ X", "X / X"]
        ),
        min_size=1,
    ),
    st.sampled_from([", ", ', // X "\n']),
)
def test_lexer_agrees_with_the_grammar(expressions, separator):
    source = f"package a\nvar a = f({separator.join(expressions)})\n".encode()
    offsets = [offset for offset, byte in enumerate(source) if byte == ord("X")]
    syntax = GoSyntax("a.go", source)
    expected_regions = list(TreeSitterSyntax.classify_offsets(syntax, offsets))
    assert list(syntax.classify_offsets(offsets)) == expected_regions
