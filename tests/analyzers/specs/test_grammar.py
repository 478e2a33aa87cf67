"""Lists, short forms and ranges."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specrail_analyzers.specs.grammar import MAX_RANGE_SIZE
from specrail_analyzers.specs.path_classifier import get_path_classifier
from specrail_analyzers.specs.references import parse_citations, scan_references
from tests.support.markers import get_trace_field, make_requirements_table
from tests.support.samples import CART


def parse_ids(text):
    return [
        citation.id for citation in parse_citations(text.encode(), None) if citation.form != "loose"
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A-R001, R002 and R004", "A-R001 A-R002 A-R004"),
        ("`A-R001`, `B-R002`", "A-R001 B-R002"),
        ("A-R001..R003", "A-R001 A-R002 A-R003"),
        ("A-R001-R003", "A-R001 A-R002 A-R003"),
        ("A-R001 through A-R003", "A-R001 A-R002 A-R003"),
        ("A-R001.1–.3", "A-R001.1 A-R001.2 A-R001.3"),
        ("TLS-X509-R001, CAP-F01-R002", "TLS-X509-R001 CAP-F01-R002"),
        ("FR-003/004", "FR-003 FR-004"),
        ("FR-008..010", "FR-008 FR-009 FR-010"),
        ("FR-100, 250 items", "FR-100"),
        ("FR-005..002", "FR-005 FR-002"),
        ("FR-001..999", "FR-001 FR-999"),
        ("A-R001.2: Depends: `.1`", "A-R001.2 A-R001.1"),
        ("See A-R001. 2 more follow.", "A-R001"),
        ("Requirements: 1.2, 2.1-2.3", "1.2 2.1 2.2 2.3"),
        ("(R1.2, R10.1-R10.3)", "1.2 10.1 10.2 10.3"),
        ("R9.3.1-initialize", "9.3"),
        ("R4, R0.5, R1.234, R2.5x, CR1.2", ""),
        ("A-R10.1 is not R10.2", "A-R10.1"),
    ],
)
def test_forms(text, expected):
    assert parse_ids(text) == expected.split()


def test_one_grammar_serves_specs_code_and_commits(temp_project):
    id_list = "A-R001..R003, R005"
    spec = make_requirements_table(
        *(f"A-R00{n}" for n in range(1, 6)), f"A-R006 **Six.** Depends: {id_list}."
    )
    test = f"def test_it():  # spec: {id_list}\n    run()\n"
    temp_project.commit(f"Add\n\nSpec: {id_list}", {CART: spec, "tests/test_a.py": test})
    cited_ids = ["A-R001", "A-R002", "A-R003", "A-R005"]
    assert [
        key for key, state in get_trace_field(temp_project).items() if state == "VERIFIED"
    ] == cited_ids
    assert get_trace_field(temp_project, "depends")["A-R006"] == cited_ids


IDS = st.from_regex(r"[A-Z]{2,5}(-[A-Z]{2,4})?-R?[0-9]{3}(\.[1-9]){0,2}", fullmatch=True)


@given(st.lists(IDS, min_size=1, max_size=6), st.sampled_from([", ", " and ", "; ", " ", "/"]))
def test_any_list_is_read_whole_with_its_columns(id_list, separator):
    text = f"é🛒 ({separator.join(id_list)})"
    citations = parse_citations(text.encode(), None)
    assert [citation.id for citation in citations] == id_list
    assert [citation.span.get_text([text]) for citation in citations] == id_list


@given(st.integers(0, 200), st.integers(1, 100), st.sampled_from(["..", "–", " to "]))
def test_a_range_names_each_id_up_to_the_limit(low, width, separator):
    numbers = range(low, low + width + 1) if width < MAX_RANGE_SIZE else (low, low + width)
    assert parse_ids(f"A-R{low:03}{separator}R{low + width:03}") == [f"A-R{n:03}" for n in numbers]


PIECES = st.sampled_from(
    [
        *("FR-001", "A-R1.2", "R02", "..", "-", "/", ", ", ".3", "Requirements: 1.2", "9" * 12),
        *("\n", "\n\n", "# ", "### Requirement 1", "### Requirement: X", "- ", "1. ", "**", "`"),
        *("| ", "|---|---|", "```", "<!--", "-->", "[a](b.md#c)", "---", "id: ", ":", "é", "\x0c"),
        *('"', "'''", "// spec: ", "def test_fr_001():", "it('", "@mark.spec(", "#[test]\nfn a"),
    ]
)
PATHS = st.sampled_from(
    [
        *("specs/a/requirements.md", "specs/001-a/spec.md", "openspec/specs/a/spec.md", "a.md"),
        *("tests/test_a.py", "a.test.ts", "a_test.go", "a.rs", "a.txt"),
    ]
)


@given(PATHS, st.lists(PIECES, max_size=40).map("".join), st.binary(max_size=4))
def test_any_text_gives_spans_inside_its_lines(path, text, junk):
    source = text.encode() + junk.replace(b"\r", b"")
    facts = scan_references(path, source, get_path_classifier(()), None, includes_all_tests=False)
    lines = source.decode(errors="replace").split("\n")
    definitions = facts.document.definitions if facts.document else ()
    for citations in (*facts.citations, *facts.links, *facts.test_names, *definitions):
        line, column, end = citations.span
        assert 1 <= column <= end <= len(lines[line - 1]) + 1
