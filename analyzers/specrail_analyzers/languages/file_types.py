"""Classifies files by their paths."""

import re
from functools import lru_cache

from specrail_analyzers.patterns import compile_lazily

MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
_PROSE_SUFFIXES = (*MARKDOWN_SUFFIXES, ".rst", ".txt", ".adoc", ".org", ".tex")
_CODE_SUFFIXES = frozenset(
    """
    py pyi pyx js jsx mjs cjs ts tsx mts cts vue svelte astro go rs java kt kts scala groovy
    swift m mm c h cc cpp cxx hpp hh cs fs vb rb php pl pm lua r jl dart ex exs erl hs ml clj
    zig nim sh bash zsh ps1 sql proto graphql tf css scss sol v sv vhd cu
    feature bats elm cr cljs cljc gleam
    """.split()
)
_TEST_DIRECTORY = compile_lazily(
    r"(?:^|/)(?:tests?|__tests__|e2e|testing|testutils?|spec"
    # The test targets of Xcode and SwiftPM, and the test projects of .NET.
    r"|(?:[A-Z][^/]*)?Tests|(?:[A-Z][\w.]*\.)?(?:Unit|Integration)?Test"
    r"|[A-Z][\w.]*\.(?:Specs|Tests?\.[\w.]+)"
    # The source sets of Gradle, Android and Kotlin Multiplatform.
    r"|src/(?:[a-z]\w*Test(?:[A-Z]\w*)?|test[A-Z]\w*|integration-test|it)"
    r"/(?:java|kotlin|groovy|scala))/"
)
_TEST_NAME = compile_lazily(
    r"test[_-].*|tests?\.\w+|conftest\.py|.*\.(?:feature|bats)"
    r"|.*(?:[._-](?:tests?|unittest|spec|cy)|[a-z.]Tests?)\.\w+",
    re.DOTALL,
)


def get_suffix(path: str) -> str:
    return path.rpartition(".")[2].lower()


def is_markdown(path: str) -> bool:
    return path.lower().endswith(MARKDOWN_SUFFIXES)


def is_prose(path: str) -> bool:
    return path.lower().endswith(_PROSE_SUFFIXES)


def is_code(path: str) -> bool:
    return get_suffix(path) in _CODE_SUFFIXES


def is_test_file(path: str) -> bool:
    directory, _, name = path.rpartition("/")
    return is_code(name) and (_is_test_directory(directory) or bool(_TEST_NAME.fullmatch(name)))


@lru_cache(maxsize=10_000)
def _is_test_directory(directory: str) -> bool:
    return bool(_TEST_DIRECTORY.search(f"{directory}/"))
