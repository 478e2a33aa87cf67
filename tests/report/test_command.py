"""`specrail report`: its inputs and the files that it writes."""

import json
import re
from pathlib import Path

import pytest

from specrail.report.remote_links import find_remote_urls
from specrail.report.work_items import read_open_items
from specrail_analyzers.cache import get_cache_home
from specrail_analyzers.errors import SpecrailError
from tests.report import shop


# spec: SR-REPORT-R001, SR-REPORT-R005, SR-REPORT-R006
def test_the_snapshot_extends_the_trace_and_leaves_git_status_clean(temp_project, run_report):
    shop.create_project(temp_project, "https://ann:hunter2@github.com/acme/shop.git")
    temp_project.commit(files={"specrail.toml": '[trace]\nevidence = ["commit", "citation"]\n'})
    trace = temp_project.run_json("trace")
    snapshot = run_report()
    for name, value in trace.items():
        if name in ("specs", "requirements"):
            assert [a | b for a, b in zip(snapshot[name], value, strict=True)] == snapshot[name]
        else:
            assert snapshot[name] == value
    assert (snapshot["project"], snapshot["uncommitted"]) == ("shop", [])
    for name in ("index.html", "snapshot.json"):
        content = temp_project.read(f"specrail-report/{name}")
        assert "hunter2" not in content
        assert str(temp_project.root) not in content
    assert temp_project.run_git("status", "--porcelain") == ""
    assert temp_project.run_json("trace") == trace


# spec: SR-REPORT-R006
def test_it_overwrites_no_file_of_the_project(temp_project, tmp_path):
    shop.create_project(temp_project)
    temp_project.write({"site/index.html": "Mine"})
    process_result = temp_project.run("report", "--output", "site")
    assert (process_result.returncode, temp_project.read("site/index.html")) == (2, "Mine")
    assert "site/index.html and site/snapshot.json would be read as part" in process_result.stderr

    external_directory = tmp_path / "to publish"
    assert temp_project.run("report", "--output", external_directory).returncode == 0
    assert sorted(path.name for path in external_directory.iterdir()) == [
        "index.html",
        "snapshot.json",
    ]
    (external_directory / "index.html").unlink()
    (external_directory / "index.html").symlink_to(temp_project.root / "site/index.html")
    assert temp_project.run("report", "--output", external_directory).returncode == 0
    assert temp_project.read("site/index.html") == "Mine"


# spec: SR-REPORT-R007
def test_outside_git_the_landed_count_is_unknown_and_not_zero(temp_project, run_report):
    temp_project.write(shop.FILES)
    snapshot = run_report()
    page = temp_project.read("specrail-report/index.html")
    assert {record["state"] for record in snapshot["requirements"]} == {"UNKNOWN", "RETIRED"}
    assert snapshot["notices"]
    assert "The history is missing" in page
    assert 'data-label="landed">?<' in page
    assert "? of 3 requirements delivered" in page
    assert "0%" not in page.partition("<main")[2].partition("</main>")[0]


# spec: SR-REPORT-R007
def test_uncommitted_specs_are_named(temp_project, run_report):
    shop.create_project(temp_project)
    path = "specs/pay/requirements.md"
    temp_project.write({path: shop.FILES[path].replace("Orders", "Invoices")})
    assert run_report()["uncommitted"] == [path]
    assert f"uncommitted changes to 1 file: {path}" in temp_project.read(
        "specrail-report/index.html"
    )


def test_a_project_without_specs_lists_the_search_paths(temp_project, run_report):
    assert run_report()["requirements"] == []
    assert "No requirements: looked for Markdown in" in temp_project.read(
        "specrail-report/index.html"
    )


@pytest.mark.parametrize(
    ("remote", "file_prefix"),
    [
        ("git@github.com:acme/shop.git", "https://github.com/acme/shop/blob/abc/"),
        ("git@github.com-work:acme/shop.js", "https://github.com/acme/shop.js/blob/abc/"),
        ("ssh://git@ssh.github.com:443/acme/shop.git/", "https://github.com/acme/shop/blob/abc/"),
        ("https://a:b@c@gitlab.com/a/b/c.git?key=1", "https://gitlab.com/a/b/c/-/blob/abc/"),
        ("http://gitlab.example:81/a/b", "http://gitlab.example:81/a/b/-/blob/abc/"),
        ("git@bitbucket.org:a/b.git", "https://bitbucket.org/a/b/src/abc/"),
        ("https://codeberg.org/a/b.git", "https://codeberg.org/a/b/src/commit/abc/"),
        ("https://unknown.example/a/b.git", None),
        ("javascript://github.com/a/b", None),
        ("/srv/github/shop.git", None),
    ],
)
def test_links_are_derived_from_the_remote_url(temp_project, remote, file_prefix):
    temp_project.run_git("init", "-q")
    temp_project.run_git("remote", "add", "origin", remote)
    origin = find_remote_urls(str(temp_project.root), "abc")
    assert (origin and origin.file_prefix) == file_prefix


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_gh_output_is_read_in_every_shell_encoding(tmp_path, encoding):
    items = [{"number": 1, "title": "Zoë"}, {"number": 2, "title": "Old", "state": "MERGED"}]
    text = json.dumps(items, ensure_ascii=False, indent=1)
    (tmp_path / "a.json").write_text(text, encoding=encoding, newline="\r\n")
    assert [item.title for item in read_open_items(str(tmp_path / "a.json"))] == ["Zoë"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not valid JSON"),
        ("12\tOPEN\tA title\n", "is not valid JSON.*--json number,title,url"),
        ("[" * 100_000, "is not valid JSON"),
        ('{"message": "Bad credentials"}', "top level: Input should be a valid list"),
        ('[{"number": 1, "title": ""}, {"number": 2}]', "entry 2, title: Field required"),
        ('[{"number": 1, "title": "", "state": "OPN"}]', "state: Input should be 'OPEN'"),
        (r'[{"number": 1, "title": "\ud800"}]', "entry 1, title: .* unicode string"),
    ],
    ids=["empty", "table", "deep", "object", "field", "state", "surrogate"],
)
def test_other_input_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(SpecrailError, match=message):
        read_open_items(str(tmp_path / "a.json"))


def test_bad_input_writes_nothing(temp_project):
    process_result = temp_project.run("report", "--issues", "absent.json")
    assert (process_result.returncode, list(temp_project.root.iterdir())) == (2, [])
    assert "absent.json cannot be read" in process_result.stderr


def test_cached_templates_render_the_same_page(temp_project, run_report):
    def render_page(*arguments):
        run_report(*arguments)
        page = (temp_project.root / "specrail-report" / "index.html").read_text()
        return re.sub("<time .*?</time>", "", page)

    temp_project.write({"specs/cart.md": "- **CART-001**: The cart <sums> its lines."})
    expected_page = render_page("--no-cache")
    assert not list(Path(get_cache_home()).glob("*/templates"))
    assert render_page() == expected_page
    assert list(Path(get_cache_home()).glob("*/templates"))
    assert render_page() == expected_page
