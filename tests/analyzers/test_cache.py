"""The cache never changes a result."""

import os
import time

import pytest

from specrail_analyzers.cache import DiskCache
from specrail_analyzers.serialization import LazyDict
from tests.support.samples import CART_SPEC, LAYERED

FILES = {**CART_SPEC, **LAYERED, "p/lo/a.py": "import p.hi  # CART-R009"}


def get_diagnostic_subjects(project):
    return [diagnostic["subject"] for diagnostic in project.run_json("check")["diagnostics"]]


@pytest.fixture
def cache(temp_project, home, monkeypatch):
    """Return the cache directory of a project whose files are old enough to be cached."""
    monkeypatch.setenv("SPECRAIL_CACHE_DIR", str(home / "cache"))
    temp_project.commit(files=FILES)
    time.sleep(0.1)
    assert get_diagnostic_subjects(temp_project) == ["p.hi", "CART-R009"]
    return home / "cache"


# spec: SR-LIVE-R012
def test_an_edit_that_preserves_size_and_mtime_is_detected(temp_project, cache):
    path = temp_project.root / "p/lo/a.py"
    original_stat = path.stat()
    path.write_text("import p.lo  # CART-R008")
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert get_diagnostic_subjects(temp_project) == ["CART-R008"]


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"R009", b"R001")],
)
def test_a_corrupt_cache_is_ignored(temp_project, cache, corrupt):
    tables = [path for path in cache.rglob("*") if path.is_file()]
    assert any(b"R009" in path.read_bytes() for path in tables)
    for path in tables:
        path.write_bytes(corrupt(path.read_bytes()))
    assert get_diagnostic_subjects(temp_project) == ["p.hi", "CART-R009"]


def test_an_unwritable_cache_does_not_change_the_result(temp_project, monkeypatch):
    monkeypatch.setenv("SPECRAIL_CACHE_DIR", os.devnull)
    assert get_diagnostic_subjects(temp_project.write(FILES)) == ["p.hi", "CART-R009"]


def test_a_new_pattern_invalidates_the_cache(temp_project, cache):
    temp_project.write({"specs/a.md": "- **x_1**: One.", "a.py": "# x_2"})
    time.sleep(0.1)
    assert "x_2" not in get_diagnostic_subjects(temp_project)
    assert (
        get_diagnostic_subjects(
            temp_project.write({"specrail.toml": "[specs]\npattern = 'x_\\d'"})
        )[0]
        == "x_2"
    )


def test_no_cache_option_writes_no_files(temp_project, home):
    assert temp_project.write(FILES).run("check", "--no-cache").returncode == 1
    assert [path.name for path in home.iterdir()] == [".gitconfig"]


@pytest.mark.parametrize("value_length", [100, 5 << 20])
def test_a_corrupt_lazy_value_is_a_cache_miss(tmp_path, monkeypatch, value_length):
    """The checksum of a large lazy part is computed in another thread."""
    monkeypatch.setenv("SPECRAIL_CACHE_DIR", str(tmp_path))
    disk_cache, value = DiskCache("project"), "a" * value_length
    disk_cache.store("table", None, LazyDict(key=value))
    assert disk_cache.load("table")["key"] == value
    [path] = tmp_path.glob("*/table")
    path.write_bytes(path.read_bytes().replace(b"a" * 50, b"b" * 50, 1))
    assert disk_cache.load("table") == {}
