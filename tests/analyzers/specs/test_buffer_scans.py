"""An edit of an open document scans an excerpt, with the same results as a scan of the whole."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specrail_analyzers.buffers import Buffer, find_edit
from specrail_analyzers.languages.markdown import MarkdownDocument
from specrail_analyzers.project import Project
from specrail_analyzers.specs.anchors import ANCHOR_SCANNER
from specrail_analyzers.specs.buffer_references import scan_markdown_buffer
from specrail_analyzers.specs.path_classifier import get_path_classifier
from specrail_analyzers.specs.prefilter import list_id_offsets, scan_mentions
from specrail_analyzers.specs.references import scan_references

CLASSIFIER = get_path_classifier(())
PATHS = ["specs/cart/requirements.md", "specs/001-cart/spec.md", "specs/a.md", "docs/guide.md"]
PADDING = "Some words that are long enough to separate two blocks."
TITLES = ["", "# Cart\n\n", "# REQ-100: Cart\n\n", "---\nid: REQ-100\ntitle: Cart\n---\n\n"]
BLOCKS = [
    "## Section {n}\n\n{text}\n\n",
    "## Assumptions\n\n",
    "## Traceability\n\n",
    "## Changelog\n\n",
    "### FR-00{n}: Title\n\n{text}\n\n",
    "### Renewals (FR-00{n})\n\n{text}\n\n",
    "- **FR-00{n}**: {text}\n- **FR-01{n}**: {text}\n",
    "- **Q-00{n}**: {text}\n  - **Q-00{n}.1**: {text}\n",
    "- CART-00{n} {text}\n- [ ] CART-01{n} {text}\n",
    "1. {text}\n2. See [a](b.md#c) and FR-00{n}. {text}\n",
    "\n**FR-00{n}**: {text}\n\n",
    "\n| ID | Text |\n|---|---|\n| FR-00{n} | {text} |\n| FR-01{n} | {text} |\n| A | {text} |\n",
    "\n| Name | ID | Text |\n|---|---|---|\n| a | FR-02{n} | {text} |\n| b | c | {text} |\n\n",
    "\n| a | FR-03{n} | {text} |\n\n",
    "```\n- **FR-00{n}**: {text}\n```\n",
]
INSERTIONS = [
    *("", "a", " must ", "?", "é", "\N{NO-BREAK SPACE}", "\n", "\n\n", "\n  more", "~~", "`", "**"),
    *("\n```\n", "<!--", "\n<!--\n", "-->", "\n---\n", "|", "\n## New\n", "\n# Title\n", "\n> "),
    *(" FR-002", " 002-mail", " [x](y.md)", "[a]", "\n\n[a]: b.md\n\n", '<a id="x">', "<tr>"),
    *("\n- **FR-001**: New.\n", "\n| FR-099 | New |", "\n| x | y |", "<!-- specrail: optional -->"),
    *("\n\n**Current Behavior**\n\n1.1 WHEN a\n\n**Expected Behavior**\n\n2.1 WHEN b\n", "\n- x\n"),
    *("\n## Risks\n", " and risks", "\n### Requirement 1\n", "#"),
]
DOCUMENTS = st.builds(
    lambda title, blocks: title + "".join(block.format(n=n, text=PADDING) for block, n in blocks),
    st.sampled_from(TITLES),
    st.lists(st.tuples(st.sampled_from(BLOCKS), st.integers(1, 9)), min_size=6, max_size=12),
)


def assert_scans_match(path, buffer):
    source = bytes(buffer)
    expected = scan_references(path, source, CLASSIFIER, None, includes_all_tests=False)
    assert scan_markdown_buffer(path, buffer, CLASSIFIER, None) == expected
    mentions = [set(scan_mentions(path, text, CLASSIFIER, None)) for text in (buffer, source)]
    assert mentions[0] == mentions[1]
    assert ANCHOR_SCANNER.scan(path, buffer) == ANCHOR_SCANNER.scan(path, source)


@given(st.binary(max_size=8), st.binary(max_size=3), st.binary(max_size=3), st.binary(max_size=8))
def test_the_found_edit_reproduces_the_new_source(prefix, removed, inserted, suffix):
    old, new = prefix + removed + suffix, prefix + inserted + suffix
    edit = find_edit(old, new)
    assert old[: edit.start] + new[edit.start : edit.new_end] + old[edit.old_end :] == new
    assert 0 <= edit.old_end - edit.start <= len(removed)


# spec: SR-LIVE-R034
@settings(max_examples=60)
@given(st.sampled_from(PATHS), DOCUMENTS, st.randoms(use_true_random=True))
def test_any_edits_of_a_buffer_match_a_full_scan(path, text, random):
    buffer = Buffer(text.encode())
    assert_scans_match(path, buffer)
    for _ in range(12):
        start = random.randrange(len(text) + 1)
        start = random.choice([start, text.rfind("\n", 0, start) + 1, text.find("\n", start)])
        end = start + random.choice([0, 0, 0, 1, 5, 70])
        text = text[:start] + random.choice(INSERTIONS) + text[end:]
        buffer = Buffer(text.encode(), buffer)
        assert_scans_match(path, buffer)


CODE_LINES = [
    *("", "", "x = 1", "x = 1", "x = 1", "// FR-001", "// Spec 012, cart-rules", "// Requirement"),
    *("// 1.2", "func TestFR001(t *testing.T) {", "}", "// specs/a.md#b", "/*", "*/", "`"),
]


@settings(max_examples=25)
@given(st.randoms(use_true_random=True))
def test_any_edits_of_code_match_a_full_scan(random):
    def scan(source):
        mentions = scan_mentions("a_test.go", source, CLASSIFIER, None)
        references = scan_references("a_test.go", source, CLASSIFIER, None, includes_all_tests=True)
        return set(mentions), list_id_offsets(source, None), references

    buffer = Buffer("\n".join(random.choices(CODE_LINES, k=150)).encode())
    for _ in range(6):
        assert scan(buffer) == scan(bytes(buffer))
        start = random.randrange(len(buffer) + 1)
        insertion = random.choice([*CODE_LINES, "\n", " NEW-001", " new-name"]).encode()
        buffer = Buffer(buffer[:start] + insertion + buffer[start + random.randrange(9) :], buffer)


def make_items(*texts):
    return "".join(f"- {text} {PADDING}\n" for text in ("First.", "Second.", *texts, "Last."))


ITEMS = make_items("Edited.", "Other.", "Other.")
OTHER_ITEMS = make_items("Other.")
DEFINITION = "- **R-001**: Text.\n"
LATER_ITEMS = OTHER_ITEMS + DEFINITION
# Each case is a document, and the text that replaces "Edited." in it.
NONLOCAL_EDITS = {
    "a vote on questions": (make_items("**Q-001**: Edited.") + "- **Q-002**: Why?\n", "Why?"),
    "the text of a title": (f"# REQ-100: Cart\n\n{PADDING * 10}\n\n{ITEMS}", "Changed."),
    "the text of a heading": (f"{DEFINITION}\n## A\n\nA.\n\n## R-002: B\n\n{ITEMS}", "\n"),
    "a heading's statement": (f"## Cart (A-001)\n{ITEMS}", "It must."),
    "an open fence": (ITEMS + DEFINITION, "a\n\n```\n"),
    "a link definition": (f"{ITEMS}- [b [a] c](d.md)\n", "a\n\n[a]: b.md\n\n"),
    "a metadata block": (f"---\na: b\n---\n{ITEMS}{DEFINITION}\n---\n", "a\n\n---\nb"),
    "a special heading": (f"{OTHER_ITEMS}\n## Edited.\n\n{LATER_ITEMS}", "Risks"),
    "a new heading": (f"## Risks\n\n{ITEMS}{DEFINITION}", "a\n\n## B\n"),
    "a heading's level": (f"## Risks\n\n{OTHER_ITEMS}\nEdited.\n---\n\n{LATER_ITEMS}", "### B\n"),
    "a definition in a section": (f"## Risks\n\n{make_items('**R-001**: Edited.')}", "Changed."),
    "the document's title": (f"{OTHER_ITEMS}\n# Edited.\n\n{OTHER_ITEMS}", "Cart"),
    "a row after front matter": (
        f"---\nid: R-1\ntitle: A\n---\n| a |\n\n{LATER_ITEMS * 4}{ITEMS}",
        "a\nb",
    ),
    "a stray row": (
        f"| A | ID | B |\n|-|-|-|\n\n{OTHER_ITEMS}\n| a | Edited. | b |\n\n{OTHER_ITEMS}",
        "R-001",
    ),
    "an HTML anchor": (f'{ITEMS}\n<a id="cart"></a>\n', "cart"),
    "the text of a Kiro requirement": (
        f"## Requirement 1\n\n1. WHEN a\n\n## Requirement 2\n{ITEMS}",
        "a",
    ),
    "a bugfix section": (
        f"## Current Behavior\n\n1.1 WHEN a\n\n{OTHER_ITEMS}\n## Edited.\n\n{OTHER_ITEMS}",
        "Expected Behavior",
    ),
    "a transcript": (f"{ITEMS}\n● See R-001.\n", "a\n  ⎿ b"),
    "a new mention": (ITEMS, "NEW-001"),
}


@pytest.mark.parametrize("case", NONLOCAL_EDITS)
def test_an_edit_can_affect_text_outside_its_excerpt(case):
    text, replacement = NONLOCAL_EDITS[case]
    for path in PATHS:
        buffer = Buffer(text.encode())
        assert_scans_match(path, buffer)
        assert_scans_match(path, Buffer(text.replace("Edited.", replacement).encode(), buffer))


# spec: SR-LIVE-R034
@pytest.mark.parametrize("insertion", ["a", "\n"])
@pytest.mark.parametrize(
    ("header", "entry"),
    [
        ("| ID | Text |\n|---|---|\n", "| FR-{:03} | Text {} |\n"),
        ("", "- **FR-{:03}**: Text {}\n"),
        ("", "## FR-{:03}: Title\n\nText {}\n\n"),
    ],
)
def test_a_keystroke_parses_only_an_excerpt(temp_project, monkeypatch, header, entry, insertion):
    path = "specs/cart/requirements.md"
    entries = (entry.format(number, f"{number}.") for number in range(1, 200))
    text = f"# Cart\n\n[a](#missing)\n\n{header}{''.join(entries)}"
    temp_project.commit("Specify", {path: text})
    project = Project.open(temp_project.root)
    project.set_buffer(path, text)
    project.get_diagnostics()
    parsed_lengths, parse = [], MarkdownDocument.__init__

    def record_parse(document, source):
        parsed_lengths.append(len(source.strip()))
        parse(document, source)

    monkeypatch.setattr(MarkdownDocument, "__init__", record_parse)
    insertion = " |\n| b | c" if header and insertion == "\n" else insertion
    text = text.replace("Text 100.", f"Text 100.{insertion}")
    project.set_buffer(path, text)
    diagnostics = project.get_diagnostics()
    assert 0 < max(parsed_lengths) < len(text) / 10
    fresh = Project.open(temp_project.root, cache=False)
    fresh.set_buffer(path, text)
    assert diagnostics == fresh.get_diagnostics()
