"""The relations, code references, components and diagrams that the report extracts from specs."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specrail.report.data import collect_report_data
from specrail.report.filters import get_subtitle
from specrail.report.rich_text import parse_rich_text
from specrail_analyzers.project import Project

FEATURES = ("001-cart", "002-mail", "003-tax", "004-one", "004-other")


def collect_data_for_prose(project, prose, files=None):
    """Return the report's data for a project in which `prose` is line 3 of the cart's spec."""
    body = "# Title\n\n{}\n\n## Requirements\n\n- **FR-001**: It works.\n"
    specs = {f"specs/{f}/spec.md": body.format(prose if f == "001-cart" else "") for f in FEATURES}
    project.write(specs | (files or {}))
    return collect_report_data(Project.open(project.root, cache=False))


# spec: SR-REPORT-R009
@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        ("Depends on Spec 002.", {"002": "depends on"}),
        ("**Dependencies**: 002-mail, 003-tax", {"002": "depends on", "003": "depends on"}),
        ("Builds on specs 002/003.", {"002": "extends", "003": "extends"}),
        ("Extends [mail](../002-mail/spec.md).", {"002": "extends"}),
        ("It extends 002-mail and depends on 003-tax.", {"002": "extends", "003": "depends on"}),
        ("It depends on time. See 002-mail FR-001.", {"002": "references"}),
        ("Nothing here depends on Spec 002.", {"002": "references"}),
        ("Spec 003 depends on Spec 002.", {"002": "references", "003": "references"}),
        ("Depends on Spec 004, on Spec 001 and on 002 others.", {}),
        ("```\nDepends on Spec 002 and 003-tax\n```", {}),
    ],
)
def test_relations(temp_project, prose, expected):
    relations = collect_data_for_prose(temp_project, prose)["relations"]
    assert sorted((r["target"][6:9], r["kind"]) for r in relations) == sorted(expected.items())
    assert all(r["sources"] == [{"path": "specs/001-cart/spec.md", "line": 3}] for r in relations)


# spec: SR-REPORT-R009
def test_code_references_are_the_products_paths(temp_project):
    prose = (
        "`src/shop/cart.py`, `shop/tax.py`, `src/gone.py`, `src/build/out.js`, `Node.js`, "
        "`text/plain`, `/api/cart.json`, `path/to/file.py`, `docs/guide.md`"
    )
    files = dict.fromkeys(("src/shop/cart.py", "src/shop/tax.py", "docs/guide.md"), "")
    cart, *_ = collect_data_for_prose(temp_project, prose, files | {".gitignore": "build/\n"})[
        "specs"
    ]
    assert [(r["path"], r["exists"], r["source"]["line"]) for r in cart["code_references"]] == [
        ("src/gone.py", False, 3),
        ("src/shop/cart.py", True, 3),
        ("src/shop/tax.py", True, 3),
    ]


def test_a_component_is_declared_above_the_first_section_or_in_status_json(temp_project):
    files = {
        "specs/002-mail/status.json": '{"component": "Messaging"}',
        "specs/003-tax/plan.md": "# Plan\n\n## Parts\n\nComponent: a class\n",
        "specs/004-one/plan.md": b"\xef\xbb\xbf---\r\ncomponent: 'Core'\r\n---\r\n# Plan\r\n",
    }
    specs = collect_data_for_prose(temp_project, "**Component**: Store front", files)["specs"]
    assert [spec["component"] for spec in specs] == ["Store front", "Messaging", None, "Core", None]


def test_diagrams_keep_their_source_and_heading(temp_project):
    plan = (
        "```mermaid\npie\n```\n\n## Flow\n\n- Step\n\n"
        "  ~~~Mermaid\n  graph TD\n    a --> b\n  ~~~\n\n"
        "> ```mermaid\n> graph LR\n> ```\n\n```python\nx = 1\n```\n"
    )
    files = {"specs/001-cart/plan.md": plan.replace("\n", "\r\n").encode()}
    diagrams = collect_data_for_prose(temp_project, "", files)["diagrams"]
    assert [(d["title"], d["line"], d["source"]) for d in diagrams] == [
        ("", 1, "pie"),
        ("Flow", 9, "graph TD\n  a --> b"),
        ("Flow", 14, "graph LR"),
    ]


@pytest.mark.parametrize(
    ("name", "title", "expected"),
    [
        ("SHOP-CART", "SHOP-CART — The cart", "The cart"),
        ("SHOP-CART", "SHOP-CART requirements", ""),
        ("001-cart", "Feature Specification: Carts", "Carts"),
        ("cart", "Requirements Document", ""),
        ("cart", "carts and baskets", "carts and baskets"),
    ],
)
def test_a_subtitle_omits_only_the_id_and_boilerplate(name, title, expected):
    assert get_subtitle({"id": name, "title": title}) == expected


def collect_tags(nodes):
    return {
        t for node in nodes if isinstance(node, list) for t in (node[0], *collect_tags(node[1:]))
    }


# spec: SR-REPORT-R003
@given(st.lists(st.sampled_from([*"*`>|-#\n a", "<img>", "[a](b)", "![a](b)", "> " * 40, "1. "])))
def test_any_markdown_gives_only_inert_elements(pieces):
    inert = "blockquote code del em h4 li ol p pre span strong table td tr ul".split()
    assert collect_tags(parse_rich_text("".join(pieces))) <= set(inert)


def test_a_report_reuses_its_scans_until_a_document_or_a_spec_id_changes(temp_project):
    def collect_relations():
        # A file that has just changed is never cached.
        time.sleep(0.1)
        project, scans = Project.open(temp_project.root), []
        project.get_trace()
        project.save_cache()
        project.files.add_scan_listener(lambda: scans.append(None))
        relations = project.get_spec_overview().relations
        return [(relation.kind, relation.target.id) for relation in relations], len(scans)

    spec = "# Title\n\n{}\n\n## Requirements\n\n- **FR-001**: It works.\n"
    temp_project.write({"specs/001-cart/spec.md": spec.format("Depends on 002-mail.")})
    assert collect_relations() == ([], 1)
    assert collect_relations() == ([], 0)
    temp_project.write({"specs/002-mail/spec.md": spec.format("")})
    assert collect_relations() == ([("depends on", "002-mail")], 2)
    temp_project.write({"specs/001-cart/spec.md": spec.format("Extends 002-mail.")})
    assert collect_relations() == ([("extends", "002-mail")], 1)
