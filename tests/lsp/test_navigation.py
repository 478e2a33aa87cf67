"""Hover, definition, references, links, lenses, inlay hints, symbols and completion."""

import pytest
from lsprotocol import types

from tests.support.editor import start_editor
from tests.support.markers import make_requirements_table
from tests.support.projects import TempProject
from tests.support.samples import CART, CART_SPEC, FEATURES, KIRO, OPENSPEC

TEST = "# spec: CART-R001\ndef test_total():\n    run()\n"


@pytest.fixture
async def editor(temp_project):
    temp_project.commit("Write specs", {**CART_SPEC, **FEATURES, "test_a.py": TEST})
    temp_project.commit("Sum lines\n\nSpec: CART-R001", {"a.py": "# CART-R001..R002, and FR-001\n"})
    async with start_editor(temp_project, profile="visual-studio-code") as editor:
        yield editor


def to_path_lines(editor, locations):
    return [(editor.to_path(result.uri), result.range.start.line + 1) for result in locations]


async def test_hover_has_text_state_commits_and_tests(editor):
    text = await editor.get_hover("a.py", "CART-R001")
    assert text.startswith("**CART-R001** · VERIFIED\n\n**Totals.** The cart sums its lines.")
    assert f"- {editor.directory.run_git('rev-parse', '--short=7', 'HEAD')} Sum lines" in text
    assert f"- test_total, [test_a.py:2]({editor.to_uri('test_a.py')}#L2)" in text
    assert "**CART-R002** · SPECIFIED" in await editor.get_hover("a.py", "R00¦2")
    assert "**001-cart/FR-001**" in await editor.get_hover("a.py", "FR-001")


# spec: SR-LIVE-R005
async def test_hover_sanitizes_spec_markdown(editor):
    hostile = "**<b>T</b>.** ![i](http://x.test/i.png) [run](command:evil) <img src=x> ``` `<a>`"
    editor.set_text(CART, make_requirements_table(f"CART-R001 {hostile}"))
    text = await editor.get_hover("a.py", "CART-R001")
    assert r"**\<b>T\</b>.** i run \<img src=x> \`\`\` `<a>`" in text


async def test_hover_shows_which_bound_test_failed(editor):
    case = '<testsuite><testcase classname="test_a" name="test_total">{}</testcase></testsuite>'
    editor.directory.write({"out.xml": case.format("<failure/>")})
    editor.set_text("specrail.toml", 'trace.junit = ["out.xml"]')
    assert "test_total **FAILED**" in await editor.get_hover("a.py", "CART-R001")
    editor.directory.write({"out.xml": case.format("")})
    assert "test_total passed" in await editor.get_hover("a.py", "CART-R001")


async def test_definition_and_references(editor):
    define = types.TEXT_DOCUMENT_DEFINITION
    assert to_path_lines(editor, await editor.request(define, "a.py", "R002")) == [(CART, 4)]
    assert len(await editor.request(define, "a.py", "FR-001")) == 2
    context = types.ReferenceContext(include_declaration=True)
    result = await editor.request(
        types.TEXT_DOCUMENT_REFERENCES, CART, "CART-R001", context=context
    )
    assert to_path_lines(editor, result) == [("a.py", 1), ("test_a.py", 1), (CART, 3)]


async def test_links_lead_to_headings_tests_and_requirements(editor):
    editor.set_text("openspec/specs/cart/spec.md", OPENSPEC.replace("\n    ", "\n"))
    editor.set_text(
        path := "specs/cart/plan.md",
        "`test_a.py::test_total`, `planned.py`, CART-R002, "
        "openspec/specs/cart/spec.md#scenario-two-lines",
    )
    links = await editor.request(types.TEXT_DOCUMENT_DOCUMENT_LINK, path)
    assert {editor.get_range_text(path, link.range)[:9]: link.target for link in links} == {
        "test_a.py": f"{editor.to_uri('test_a.py')}#L2",
        "CART-R002": f"{editor.to_uri(CART)}#L4",
        "openspec/": f"{editor.to_uri('openspec/specs/cart/spec.md')}#L9",
    }
    assert (await editor.get_hover(path, "#scenario")).startswith("**Sum lines**")


async def test_lenses_show_state_and_counts_and_lead_to_the_evidence(editor, home):
    lenses = await editor.request(types.TEXT_DOCUMENT_CODE_LENS, CART)
    assert [lens.command.title for lens in lenses] == [
        "VERIFIED · 1 commit · 1 test",
        "Run tests",
        "SPECIFIED · no trace found",
        "Build with Tau",
        "Bind a test…",
    ]
    command = lenses[0].command
    await editor.client.workspace_execute_command_async(
        types.ExecuteCommandParams(command.command, command.arguments)
    )
    [opened_document] = editor.client.shown_documents
    assert (opened_document.uri, opened_document.selection.start.line) == (
        editor.to_uri("test_a.py"),
        1,
    )
    [lens] = await editor.request(types.TEXT_DOCUMENT_CODE_LENS, "test_a.py")
    assert lens.command.title == "CART-R001: Totals · VERIFIED"

    for settings, builder in [("[builder]\nharness = 'claude-code'", "Claude Code"), ("[", "Tau")]:
        TempProject(home).write({".config/specrail/settings.toml": settings})
        lenses = await editor.request(types.TEXT_DOCUMENT_CODE_LENS, CART)
        assert lenses[-2].command.title == f"Build with {builder}"
        assert f"Build with {builder}" in await editor.get_code_actions(CART, "Merging")


async def test_inlay_hints_are_disabled_by_default(editor):
    full_range = types.Range(types.Position(0, 0), types.Position(9, 0))
    assert not await editor.request(types.TEXT_DOCUMENT_INLAY_HINT, "a.py", range=full_range)
    settings = types.DidChangeConfigurationParams({"specrail": {"inlayHints": True}})
    editor.client.workspace_did_change_configuration(settings)
    hints = await editor.request(types.TEXT_DOCUMENT_INLAY_HINT, "a.py", range=full_range)
    assert [(hint.label, hint.position.character) for hint in hints] == [
        ("Totals", 11),
        ("Merging", 17),
    ]


async def test_symbols(editor):
    editor.set_text(
        CART, make_requirements_table("CART-R001 **Totals.**", "CART-R001.1 **Rounding.**")
    )
    [parent] = await editor.request(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, CART)
    assert (parent.name, [c.name for c in parent.children]) == (
        "CART-R001 Totals",
        ["CART-R001.1 Rounding"],
    )
    result = await editor.client.workspace_symbol_async(types.WorkspaceSymbolParams("mail bounces"))
    assert [symbol.name for symbol in result] == ["FR-002 Bounces are logged"]


@pytest.mark.parametrize(
    ("path", "typed", "expected"),
    [
        ("b.py", "# CART-R", ["CART-R001", "CART-R002"]),
        ("b.py", '@pytest.mark.spec("CART-R001", "cart-r00', ["CART-R001", "CART-R002"]),
        ("b.py", "# FR-001", ["001-cart/FR-001", "002-mail/FR-001"]),
        ("b.py", "# 002-mail/FR", ["FR-001", "FR-002"]),
        ("b.py", "# spec: 2", ["mail/2", "mail/2.1"]),
        ("specs/002-mail/tasks.md", "FR-001", ["FR-001", "001-cart/FR-001"]),
        (".kiro/specs/mail/tasks.md", "_Requirements: 2.1, 1.", ["1.1", "1.2"]),
        ("b.py", "cart", []),
    ],
)
async def test_completion(editor, path, typed, expected):
    editor.set_text(".kiro/specs/mail/requirements.md", KIRO.replace("\n    ", "\n"))
    editor.set_text(path, typed)
    result = await editor.request(types.TEXT_DOCUMENT_COMPLETION, path, f"{typed}¦")
    assert [item.text_edit.new_text for item in result.items] == expected
    assert all(item.detail for item in result.items)
    assert all(item.text_edit.range.end.character == len(typed) for item in result.items)


# spec: SR-LIVE-R005
async def test_escape_codes_do_not_reach_the_editor(editor):
    editor.set_text(CART, make_requirements_table("CART-R001 **T\x1b[2J.** A\x9b1m."))
    editor.set_text("specs/cart/plan.md", "[a](gone%1B.md)\n")
    hover = await editor.get_hover("a.py", "CART-R001")
    assert "A\ufffd1m" in hover
    whole_file = types.Range(types.Position(0, 0), types.Position(9, 0))
    responses = [
        hover,
        editor.get_diagnostics("specs/cart/plan.md")[0].message,
        await editor.request(types.TEXT_DOCUMENT_CODE_LENS, "test_a.py"),
        await editor.request(types.TEXT_DOCUMENT_INLAY_HINT, "a.py", range=whole_file),
        await editor.request(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, CART),
        await editor.request(types.TEXT_DOCUMENT_COMPLETION, "a.py", "CART-R¦001"),
    ]
    assert [response for response in responses if "\\x1b" in repr(response)] == []
