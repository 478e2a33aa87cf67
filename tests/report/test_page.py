"""The report page in a real browser."""

import json
import os

import pytest
from playwright.sync_api import expect

from specrail.report.page import MERMAID_URL
from tests.report import shop
from tests.support.lifecycle import create_project
from tests.support.task_sample import MARKUP_TITLE, REMOTE_URL, TASKS, commit_task_sample

pytestmark = pytest.mark.end_to_end

ANY_ORIGIN = {"access-control-allow-origin": "*"}
HOSTILE = "</script><!--<img id=planted src=x onerror=alert(1)>{{7*7}}\"'"


@pytest.fixture
def open_report(temp_project, run_report, open_page):
    def open_report(*arguments, fragment=""):
        run_report(*arguments)
        return open_page(temp_project.root / "specrail-report/index.html", fragment)

    return open_report


def locate_record_ids(page):
    return page.locator(".record > summary > code")


def get_text(locator):
    return " ".join(locator.inner_text().split())


def get_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


# spec: SR-REPORT-R002
def test_every_section_shows_the_project(temp_project, open_report, tmp_path):
    sha = shop.create_project(temp_project)
    site = "https://github.com/acme/shop"
    item = {"number": 7, "title": "Fix SHOP-CART-R001.1", "url": f"{site}/issues/7"}
    (issues := tmp_path / "issues.json").write_text(json.dumps([item | {"body": "In SHOP-PAY"}]))
    (none := tmp_path / "none.json").write_text("[]")
    (junit := tmp_path / "junit.xml").write_text(
        '<testsuite><testcase classname="tests.test_cart" name="test_rounds"><failure/></testcase>'
        "</testsuite>"
    )
    page = open_report("--issues", issues, "--pull-requests", none, "--junit", junit)

    assert f"Commit {sha[:7]} on main Captured 20" in get_text(page.locator("header"))
    assert "75% delivered 3 of 4 requirements, with 0 verified" in get_text(page.locator(".tiles"))
    bars = [bar.get_attribute("aria-label") for bar in page.locator("#overview .bar").all()]
    assert bars == ["3 landed, 1 specified", "1 landed, 1 specified"]
    cart = page.locator("#specs tbody tr").first
    cart.locator("summary").click()
    assert get_text(cart) == (
        "SHOP-CART The cart 3 3 0 LANDED 1 failing 2 paths, 1 missing "
        "missing src/coupons.py in specs/cart/spec.md:5 exists src/cart.py"
    )
    assert "Storefront 3 of 3 requirements delivered SHOP-CART" in get_text(
        page.locator("#components")
    )
    assert get_text(page.locator("#relations tbody")) == (
        "SHOP-PAY depends on SHOP-CART landed specs/pay/requirements.md:3"
    )
    assert get_text(page.locator("#work .grid")) == (
        "1 open issue #7 Fix SHOP-CART-R001.1 SHOP-CART-R001.1 0 open pull requests"
    )

    page.get_by_text("A bound test fails for 1 requirement.").click()
    expect(locate_record_ids(page)).to_have_text(["SHOP-CART-R001.1"])
    page.keyboard.press("Enter")
    expect(page.locator(".record-body em")).to_have_text("up")
    assert [a.get_attribute("href") for a in page.locator(".record-body a").all()] == [
        f"{site}/blob/{sha}/specs/cart/requirements.md?plain=1#L4",
        "#requirement=SHOP-CART-R001",
        f"{site}/commit/{sha}",
        f"{site}/blob/{sha}/tests/test_cart.py#L2",
        f"{site}/issues/7",
        "#requirement=SHOP-CART-R001.1",
    ]
    page.get_by_label("Search").fill(sha)
    expect(locate_record_ids(page)).to_have_text(["SHOP-CART-R001.1"])

    page.locator("#specs").get_by_role("button", name="Landed").press("Enter")
    expect(page.locator("#specs tbody .name")).to_have_text(["SHOP-PAY", "SHOP-CART"])

    body = page.locator("body")
    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(14, 17, 22)")
    page.get_by_role("button", name="Dark theme").click()
    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")
    page.reload()
    expect(body).to_have_css("background-color", "rgb(246, 247, 249)")
    page.set_viewport_size({"width": 320, "height": 600})
    assert get_horizontal_overflow(page) == 0
    page.evaluate("scrollTo(0, 0)")
    for control in page.locator("nav a, nav button").all():
        expect(control).to_be_in_viewport(ratio=1)


# spec: SR-TRACE-R081, SR-TRACE-R082
def test_task_evidence_is_separate_and_its_gaps_are_listed(temp_project, open_report):
    task_sha, head_sha = commit_task_sample(temp_project)
    page = open_report()
    expect(page.locator(".tiles > *")).to_contain_text(
        ["40% delivered", "1 on strong evidence", "1 on task evidence", "3 no trace found"]
    )
    bar_label = page.locator("#overview .bar").first.get_attribute("aria-label")
    assert bar_label == "1 landed, 1 landed on task evidence, 3 specified"
    expect(page.locator("#specs [data-label=tasks]")).to_have_text("2/3")
    assert {
        get_text(card.locator("h3")): [key[-6:] for key in card.locator("a").all_inner_texts()]
        for card in page.locator("#tasks .card").all()
    } == {
        "Checked, but with no test: 2": ["FR-001", "FR-002"],
        "Checked, but not corroborated: 1": ["FR-002"],
        "Named by no task: 2": ["FR-004", "FR-005"],
    }
    page.locator("[name=show]").select_option("no-task")
    expect(locate_record_ids(page)).to_contain_text(["FR-004", "FR-005"])
    page.locator(".record > summary").last.click()
    expect(page.locator(".record-body")).to_contain_text("No trace found. To land it, commit ")

    page.locator(".tiles").get_by_text("on task evidence").click()
    expect(page.locator(".record > summary")).to_contain_text(f"{MARKUP_TITLE}task evidence")
    page.keyboard.press("Enter")
    expect(page.locator(".record-body")).to_contain_text("T001 Limit to <b>5</b> s | 2 * 3")
    assert [a.get_attribute("href") for a in page.locator(".record-body a").all()][1:3] == [
        f"{REMOTE_URL}/blob/{head_sha}/{TASKS}?plain=1#L3",
        f"{REMOTE_URL}/commit/{task_sha}",
    ]
    page.set_viewport_size({"width": 320, "height": 600})
    assert get_horizontal_overflow(page) == 0


# spec: SR-REPORT-R004
def test_every_record_of_a_long_list_is_reachable(temp_project, open_report):
    rows = "".join(
        f"| BIG-R{n:03} | **Rule {n}.** Word{n}x Ｗｉｄｅ | - |\n" for n in range(1, 121)
    )
    temp_project.commit(files={"specs/big/requirements.md": shop.HEADER + rows})
    temp_project.commit("Land\n\nSpec: BIG-R007", {"a.py": ""})
    page = open_report(fragment="#requirement=BIG-R110")
    matches = page.locator("#matches")
    expect(matches).to_have_text("101–120 of 120 requirements")
    expect(page.locator(".record[open]")).to_contain_text("Word110x")
    expect(page.locator(".record[open] > summary")).to_be_focused()
    page.get_by_role("button", name="Previous").press("Enter")
    expect(locate_record_ids(page).first).to_have_text("BIG-R051")

    page.keyboard.press("Enter")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(locate_record_ids(page)).to_have_count(120)
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(matches).to_have_text("51–100 of 120 requirements")
    expect(page.locator(".record[open]")).to_contain_text("Word51x")

    page.keyboard.type("/wide WORD99X")
    expect(locate_record_ids(page)).to_have_text(["BIG-R099"])
    page.reload()
    expect(locate_record_ids(page)).to_have_text(["BIG-R099"])
    page.locator("[name=state]").select_option("LANDED")
    expect(matches).to_have_text("No requirement matches.")
    page.get_by_text("Clear filters").click()
    expect(matches).to_have_text("1–50 of 120 requirements")
    page.go_back()
    expect(matches).to_have_text("No requirement matches.")

    # In an editor's webview, the page has no URL.
    page.goto("about:blank")
    page.set_content("<iframe sandbox=allow-scripts width=1000 height=600></iframe>")
    html = temp_project.read("specrail-report/index.html")
    page.locator("iframe").evaluate("(frame, html) => frame.srcdoc = html", html)
    panel = page.frame_locator("iframe")
    expect(locate_record_ids(panel)).to_have_count(50)
    panel.locator(".tiles .LANDED").click()
    expect(locate_record_ids(panel)).to_have_text(["BIG-R007"])


# spec: SR-REPORT-R004
def test_filters_follow_the_address_and_match_a_previous_id(temp_project, open_report):
    spec = "- **FR-001**: It MUST add.\n- **FR-003**: It MUST sum. <!-- specrail: was FR-002 -->\n"
    temp_project.commit(files={"specs/001-cart/spec.md": spec})
    page = open_report()
    matches = page.locator("#matches")
    page.locator(".tiles .SPECIFIED").click()
    page.get_by_label("Search").fill("fr-002")
    expect(locate_record_ids(page)).to_contain_text(["FR-003"])
    page.get_by_role("link", name="Specs", exact=True).click()
    expect(matches).to_have_text("2 requirements")
    page.go_back()
    expect(matches).to_have_text("1 requirement")
    page.go_back()
    expect(matches).to_have_text("2 requirements")
    expect(page.get_by_label("Search")).to_have_value("")

    page = open_report(fragment="#requirement=001-cart/FR-002")
    expect(page.locator(".record[open]")).to_contain_text("Renamed fromFR-002")


# spec: SR-REPORT-R003
def test_user_text_is_escaped(tmp_path, monkeypatch, temp_project, open_report, open_page):
    lifecycle = create_project(temp_project.root, monkeypatch)
    name = 'specs/"><img id=planted> #1'
    files = {
        f"{name}/spec.md": f"# EVIL — `{HOSTILE}`\n\nComponent: `{HOSTILE}`\n",
        f"{name}/plan.md": f"# `{HOSTILE}`\n\n```mermaid\n</pre>{HOSTILE}\n```\n",
        f"{name}/requirements.md": shop.HEADER
        + f"| EVIL-R001 | **T.** \\{HOSTILE} [a](javascript:alert(1)) ![b](x.png) | {HOSTILE} |\n",
    }
    temp_project.commit(f"{HOSTILE}\n\nSpec: EVIL-R001", files | {"a.py": ""})
    item = {"number": 1, "title": HOSTILE, "url": "javascript:alert(1)//https://a/b"}
    item |= {"labels": [{"name": HOSTILE}], "author": {"login": HOSTILE}, "body": "EVIL-R001"}
    (issues := tmp_path / "issues.json").write_text(json.dumps([item]))
    page = open_report("--issues", issues, fragment="#requirement=EVIL-R001")
    for part in (".record-body", "#work", ".diagram pre"):
        expect(page.locator(part)).to_contain_text(HOSTILE)

    lifecycle.plan(goal=HOSTILE)
    lifecycle.call_as_agent("decisions", question=HOSTILE)
    dashboard = open_page(lifecycle.root / lifecycle.call_as_agent("dashboard")["path"])
    expect(dashboard.locator("[aria-label=Decisions]")).to_contain_text(HOSTILE)
    for tested_page in (page, dashboard):
        expect(tested_page.locator("img, #planted, a:not([href^='#'])")).to_have_count(0)
        expect(tested_page.locator("script")).to_have_count(2)
    dashboard.set_viewport_size({"width": 320, "height": 600})
    assert get_horizontal_overflow(dashboard) == 0


# spec: SR-REPORT-R002
def test_a_changed_mermaid_file_is_not_run(temp_project, open_report):
    shop.create_project(temp_project)
    page = open_report()
    response = {"body": "document.title = 'ran'", "content_type": "text/javascript"}
    page.route(MERMAID_URL, lambda route: route.fulfill(headers=ANY_ORIGIN, **response))
    with page.expect_request(MERMAID_URL):
        page.get_by_role("button", name="Draw").click()
    expect(page.locator(".diagram .alarm")).to_contain_text("Mermaid could not be loaded")
    expect(page.locator(".diagram pre")).to_contain_text("cart --> order")
    assert page.title() == "shop: delivery report"


@pytest.mark.skipif(
    not os.environ.get("SPECRAIL_MERMAID"), reason="SPECRAIL_MERMAID names no mermaid.min.js"
)
def test_mermaid_renders_and_reports_a_syntax_error(temp_project, open_report):
    shop.create_project(temp_project)
    temp_project.write({"specs/pay/wrong.md": "```mermaid\nflowchart LR\n  a --> -->\n```\n"})
    page, library = open_report(), os.environ["SPECRAIL_MERMAID"]
    page.route(MERMAID_URL, lambda route: route.fulfill(path=library, headers=ANY_ORIGIN))
    for button in page.get_by_role("button", name="Draw").all():
        button.click()
    drawing = page.locator(".diagram img")
    assert drawing.evaluate("image => image.decode().then(() => image.height)") > 20
    assert "order" in drawing.get_attribute("src")
    expect(page.locator(".diagram .alarm")).to_contain_text("Not drawn.")
