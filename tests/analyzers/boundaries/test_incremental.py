"""After any series of edits, the diagnostics and states equal those of a fresh run."""

import random
import time

import pytest

from specrail_analyzers.boundaries.rule_checker import RuleChecker
from specrail_analyzers.project import Project
from specrail_analyzers.workspace.vfs import VirtualFileSystem
from tests.support.boundaries import (
    make_empty_files,
    make_forbidden_rule,
    make_rule,
    make_toml_table,
)
from tests.support.markers import make_requirements_table
from tests.support.resume import reopen_from_cache

PYTHON = [
    "p/__init__.py",
    "p/hi/x.py",
    "p/hi/_y.py",
    "p/lo/a.py",
    "p/lo/b.py",
    "p/mid.py",
    "p/new/n.py",
]
SCRIPTS = [
    "web/hi/index.ts",
    "web/hi/x.ts",
    "web/lo/a.ts",
    "web/lo/a.js",
    "web/mid.ts",
    "lib/src/index.ts",
]
IGNORE = "specrail: ignore[boundary-violation] Why."
RULES = [
    make_forbidden_rule("p.lo", "p.hi", name="Low", requirement="SHOP-001"),
    make_forbidden_rule("p.lo", "*", name="Nothing", ignore_type_checking=True),
    make_forbidden_rule("p.mid", "ext.units", ignored_imports=["p.lo.a -> p.mid"]),
    make_rule("layers", "Layers", layers=["p.hi", "p.mid", "p.lo"], requirement="SHOP-002"),
    make_rule("private_modules", "Private"),
    make_rule("acyclic", "Loops", modules=["p"]),
    make_rule("acyclic_siblings", "Cycles", ancestors=["web"]),
    make_rule("exhaustive", "Places", containers=["p"]),
    make_rule("deleted", "Gone", paths=["notes.txt", "p/new"]),
    make_rule("public_api", "API", packages=["web/hi"], ignore_type_checking=True),
    make_forbidden_rule("web/lo", "lib", name="Web"),
    make_forbidden_rule("web/lo", "@scope/*", name="Scope"),
    make_toml_table("[[exceptions]]", path="p/lo/b.py", reason="Why."),
    make_toml_table("[[exceptions]]", path="web", reason="Why.", review="2020-01-01"),
]
TACH = [
    make_toml_table("[[modules]]", path="p.lo", depends_on=["p.mid"]),
    make_toml_table("[[modules]]", paths=["p.hi", "p.mid"]),
    make_toml_table(
        "[[interfaces]]", expose=["thing"], data_types="primitive", **{"from": ["p.mid"]}
    ),
]
BASELINE = ["rule: Low", "  p/lo/a.py -> p.hi.x", "rule: Web", "  web/lo/a.ts -> lib/src/index"]


def sample_items(rng, lines, share=0.7):
    return "".join(f"{line}\n" for line in lines if rng.random() < share)


def generate_python(rng):
    targets = ["p", "p.hi.x", "p.hi._y", "p.lo.a", "p.lo.b", "p.mid", "p.new.n", "ext.units", "os"]
    forms = ["import {}", "import {}", "from {} import thing", "if TYPE_CHECKING: import {}"]
    endings = [""] * 5 + [f"  # {IGNORE}", "  # tach-ignore", "\n", "\nthing = 1"]
    chosen = rng.sample(targets, rng.randint(0, 3))
    return "".join(rng.choice(forms).format(name) + rng.choice(endings) + "\n" for name in chosen)


def generate_javascript(rng):
    targets = [
        "../hi",
        "../hi/x",
        "../lo/a",
        "../mid",
        "@/hi/x",
        "@/mid",
        "lib",
        "@scope/a",
        "../a.css",
        "../camera",
        "@hi/x",
    ]
    forms = ['import "{}"', 'import type {{ A }} from "{}"', f'import "{{}}" // {IGNORE}']
    return "".join(
        rng.choice(forms).format(t) + "\n" for t in rng.sample(targets, rng.randint(0, 3))
    )


CONTENTS = {
    **dict.fromkeys(PYTHON, generate_python),
    **dict.fromkeys(SCRIPTS, generate_javascript),
    "specrail.toml": lambda rng: sample_items(rng, RULES),
    "tach.toml": lambda rng: "exact = true\n" + sample_items(rng, TACH, 0.9),
    "p/new/tach.domain.toml": lambda rng: sample_items(rng, ["[root]\ndepends_on = []"]),
    "specrail.baseline": lambda rng: sample_items(rng, BASELINE, 0.8),
    "specs/shop/requirements.md": lambda rng: (
        sample_items(rng, [""])
        + make_requirements_table(*sample_items(rng, ["SHOP-001", "SHOP-002"], 0.8).split())
    ),
    "tsconfig.json": lambda rng: rng.choice(['{"extends": "./base.json"}'] * 3 + ["{", "{}"]),
    "base.json": lambda rng: rng.choice(
        ['{"compilerOptions": {"paths": {"@/*": ["web/*"]}}}', "{}"]
    ),
    "package.json": lambda rng: rng.choice(['{"workspaces": ["lib"]}'] * 2 + ["{}"]),
    "lib/package.json": lambda rng: rng.choice(['{"name": "lib"}'] * 2 + ["{"]),
    "deno.json": lambda rng: rng.choice(['{"imports": {"@hi/": "./web/hi/"}}', "{}"]),
    "web/a.css": lambda rng: "",
    "notes.txt": lambda rng: "",
}


def get_results(project):
    return project.get_diagnostics(), [(s.state, s.tests) for s in project.get_trace().requirements]


# spec: SR-BOUND-012
@pytest.mark.parametrize("seed", range(2))
def test_an_open_project_agrees_with_a_fresh_one(temp_project, seed):
    rng = random.Random(seed)
    temp_project.commit(
        "Spec: SHOP-001", {path: make(rng).encode() for path, make in CONTENTS.items()}
    )
    project, buffers, published = Project(str(temp_project.root)), {}, {}
    for step in range(50):
        if step % 4 == 3:
            project, published = reopen_from_cache(project, buffers), {}
        for path in rng.choices([*CONTENTS, *PYTHON, *SCRIPTS], k=rng.choice([1, 1, 3])):
            text, action = CONTENTS[path](rng), rng.random()
            if action < 0.6:
                buffers[path] = text
            else:
                buffers.pop(path, None)
                temp_project.write({path: text.encode()})
                if action > 0.9:
                    (temp_project.root / path).unlink()
                project.refresh([path])
            project.set_buffer(path, buffers.get(path))
        fresh = Project(str(temp_project.root), cache=False)
        for path, text in buffers.items():
            fresh.set_buffer(path, text)
        # An editor receives diagnostics only for the paths that are reported as changed.
        published |= {path: project.get_diagnostics(path) for path in project.take_changed_paths()}
        assert [
            diagnostic for path in sorted(published) for diagnostic in published[path]
        ] == fresh.get_diagnostics(), step
        assert get_results(project) == get_results(fresh), step


SIBLINGS = make_rule("acyclic_siblings", "Siblings", ancestors=["p"])
DIRECT = make_forbidden_rule("p.*.b", "p.hi._y", name="Direct", allow_indirect_imports=True)
INIT_CHAIN = make_forbidden_rule("p.lo", "p.hi.x", name="Init", follow_package_init=True)
PROTECTED = make_rule("protected", "Protected", protected_modules=["p.hi"])
WEB = {
    "specrail.toml": "".join(
        [RULES[6], *RULES[9:12], make_forbidden_rule("web/lo", "web/hi", name="Low")]
    ),
    "tsconfig.json": '{"compilerOptions": {"baseUrl": "web", "paths": {"@/*": ["web/*", "*"]}}}',
    "package.json": '{"workspaces": ["lib"]}',
    "lib/package.json": '{"name": "lib", "main": "dist/main.js", "dependencies": {"expo": "1"}}',
}
# Paths that always exist, paths that are added and removed, and paths that change the package
# layout.
PYTHON_FILES = (
    "p/__init__.py p/hi/x.py p/lo/a.py p/new/z.py p/mid/z.py tools/t.py",
    "p/hi/_y.py p/hi/thing.py p/lo/b.py p/mid.py p/new/n.py p/thing.py p/mid.pyx p/new/n.pyi",
    "ext.py p/lo/__init__.py p/more/m.py tools/__init__.py tools/pyproject.toml",
)
WEB_FILES = (
    "web/z.ts web/hi/z.ts web/lo/z.ts lib/src/z.ts",
    "web/hi/index.ts web/hi/x.ts web/hi/x.d.ts web/hi.ts web/lo/a.ts web/lo/a.js web/mid.tsx "
    "web/lib.ts lib/src/main.ts web/a.css web/mid/b.css web/hi/x/c.svg "
    "web/camera.ts web/camera.ios.ts web/mid.web.ts web/lo/b.native.ts web/mid.coffee web/lo/c.mdx",
    "web/mid/index.ts web.ts notes/a.txt",
)


# spec: SR-BOUND-012
@pytest.mark.parametrize(
    ("config", "files", "write"),
    [
        (
            {"specrail.toml": "".join([*RULES[:6], RULES[7], SIBLINGS, DIRECT])},
            PYTHON_FILES,
            generate_python,
        ),
        ({"specrail.toml": DIRECT}, PYTHON_FILES, generate_python),
        ({"specrail.toml": INIT_CHAIN + PROTECTED}, PYTHON_FILES, generate_python),
        (WEB, WEB_FILES, generate_javascript),
    ],
    ids=["python", "direct", "init", "javascript"],
)
def test_adding_and_removing_modules_matches_a_fresh_run(temp_project, config, files, write):
    rng, (stable_paths, transient_paths, layout_paths) = random.Random(16), map(str.split, files)
    temp_project.write(config | {path: write(rng).encode() for path in stable_paths})
    project, buffers, published = (
        Project(str(temp_project.root), only="boundaries"),
        {},
        {},
    )
    for step in range(60):
        if step % 7 == 6:
            project, published = reopen_from_cache(project, buffers, only="boundaries"), {}
        for path in rng.choices(
            transient_paths * 5 + stable_paths + layout_paths, k=rng.choice([1, 1, 3])
        ):
            text = "" if path.endswith(".toml") else write(rng)
            buffers[path] = None if buffers.get(path) is not None else text
            project.set_buffer(path, buffers[path])
        if step % 10 == 0:
            project.refresh()
        fresh = Project(str(temp_project.root), cache=False, only="boundaries")
        for path, text in buffers.items():
            fresh.set_buffer(path, text)
        published |= {path: project.get_diagnostics(path) for path in project.take_changed_paths()}
        assert [
            f for path in sorted(published) for f in published[path]
        ] == fresh.get_diagnostics(), step
        # Querying the whole graph loads every module, which a direct-only rule does not.
        assert config["specrail.toml"] == DIRECT or get_graphs(project) == get_graphs(fresh), step


def get_graphs(project):
    results = [checker.imports.get_graph() for checker in project.boundaries.checkers]
    return [
        (g.modules.children, {m: set(g.get_imports(m)) for m in g.modules.paths_by_module})
        for g in results
    ]


ALIASED = '{"include": ["new.ts"], "compilerOptions": {"paths": {"alias": ["x"]}}}'
CHAIN = {"p/lo.py": "import q.a", "p/hi.py": ""}
CSS = {"web/lo.ts": 'import "style"', "web/hi.ts": ""}


# spec: SR-BOUND-012
@pytest.mark.parametrize(
    ("config", "files", "path"),
    [
        # A source directory, a top-level module, and a top-level name.
        (make_forbidden_rule("p.lo", "p.hi"), CHAIN | {"src/q/a.py": "import p.hi"}, "src/q/a.py"),
        (make_forbidden_rule("q", "p.hi"), CHAIN | make_empty_files("q.py", "r.py"), "q.py"),
        (
            make_forbidden_rule("web/lo", "style"),
            CSS | make_empty_files("style/a.css"),
            "style/a.css",
        ),
        # Only a rule with a target loads the graph, and so reports the unreadable file.
        (
            make_forbidden_rule("p.lo", "p.hi"),
            CHAIN | {"p/mid.py": "#".encode("utf-16")},
            "p/hi.py",
        ),
        # An unresolved import counts as an import of its directory, unless a file has its name.
        (
            make_forbidden_rule("web/lo", "web/hi"),
            {"web/lo.ts": 'import "./hi/built"'} | make_empty_files("web/hi.ts", "web/hi/a.ts"),
            "web/hi.ts",
        ),
        # The only file that a tsconfig includes.
        (
            make_forbidden_rule("web/lo", "alias"),
            make_empty_files("web/lo.ts", "web/new.ts")
            | {"tsconfig.json": "{}", "web/tsconfig.json": ALIASED},
            "web/new.ts",
        ),
        # A file that a rule starts to cover is scanned for suppressions.
        (
            make_forbidden_rule("p.lo", "p.hi"),
            make_empty_files("p/lo.py", "p/hi.py", "q/__init__.py")
            | {"q/a.py": f"import os  # {IGNORE}"},
            "q/__init__.py",
        ),
    ],
    ids=["folder", "module", "top", "unreadable", "unbuilt", "tsconfig", "exception"],
)
def test_adding_or_removing_a_file_updates_its_dependents(temp_project, config, files, path):
    temp_project.write(
        {name: files[name] for name in files.keys() - {path}} | {"specrail.toml": config}
    )
    loses, gains = (
        Project(str(temp_project.root), cache=False, only="boundaries") for _ in range(2)
    )
    loses.set_buffer(path, files[path])
    with_file, without_file = loses.get_diagnostics(), gains.get_diagnostics()
    assert with_file != without_file
    loses.set_buffer(path, None)
    gains.set_buffer(path, files[path])
    assert (loses.get_diagnostics(), gains.get_diagnostics()) == (without_file, with_file)


def test_adding_a_sibling_module_does_not_rebuild_the_graph(temp_project):
    files = {"specrail.toml": make_forbidden_rule("p.lo", "p.hi"), "p/lo.py": "from p import hi"}
    project = Project(str(temp_project.write(files).root), cache=False)
    before = project.boundaries.checkers
    for text, codes in (("", ["boundary-violation"]), (None, ["invalid-config"])):
        project.set_buffer("p/hi.py", text)
        assert [diagnostic.code for diagnostic in project.get_diagnostics()] == codes
        assert project.boundaries.checkers == before


# spec: SR-BOUND-019
def test_only_an_edit_that_moves_a_step_evaluates_its_chains_again(temp_project, monkeypatch):
    files = {"p/lo.py": "import p.mid", "p/mid.py": "import p.hi\n", "p/hi.py": ""}
    temp_project.write(files | {"specrail.toml": make_forbidden_rule("p.lo", "p.hi")})
    project = Project(str(temp_project.root), cache=False, only="boundaries")
    project.get_diagnostics()
    evaluated_paths, get_diagnostics = [], RuleChecker.get_diagnostics
    monkeypatch.setattr(
        RuleChecker,
        "get_diagnostics",
        lambda checker, path: evaluated_paths.append(path) or get_diagnostics(checker, path),
    )
    for text, line, expected_paths in (
        ("import p.hi\nx = 1", 1, []),
        ("x = 1\nimport p.hi", 2, ["p/lo.py"]),
    ):
        project.set_buffer("p/mid.py", text)
        assert project.get_diagnostics()[0].related[0].span.line == line
        assert evaluated_paths == expected_paths


def test_a_module_is_read_for_suppressions_only_if_it_has_a_directive(temp_project, monkeypatch):
    files = {"p/lo/a.py": "import p.hi", "p/lo/b.py": f"import p.hi  # {IGNORE}", "p/hi.py": ""}
    temp_project.write(files | {"specrail.toml": make_forbidden_rule("p.lo", "p.hi")})
    scanned_paths, scan = [], VirtualFileSystem.scan

    def record_scan(files, scanner, paths):
        scanned_paths.extend(paths if scanner.name == "suppressions" else ())
        return scan(files, scanner, paths)

    monkeypatch.setattr(VirtualFileSystem, "scan", record_scan)
    project = Project(str(temp_project.root), only="boundaries")
    assert [diagnostic.path for diagnostic in project.get_diagnostics()] == ["p/lo/a.py"]
    assert scanned_paths == ["p/lo/b.py"]
    project = reopen_from_cache(project, {"p/lo/a.py": files["p/lo/b.py"]}, only="boundaries")
    assert project.get_diagnostics() == []


def test_a_new_process_sees_that_a_missing_module_is_now_ignored(temp_project):
    files = {"p/lo.py": "import p.version", "p/hi.py": ""}
    temp_project.commit(files=files | {"specrail.toml": make_forbidden_rule("p.lo", "p.hi")})
    project = Project(str(temp_project.root), only="boundaries")
    for pattern, expected_codes in (
        ("", ["unresolved-import"]),
        ("version.py", []),
        ("", ["unresolved-import"]),
    ):
        temp_project.write({".git/info/exclude": pattern})
        time.sleep(0.06)
        project = reopen_from_cache(project, only="boundaries")
        assert [diagnostic.code for diagnostic in project.get_diagnostics()] == expected_codes


LOW = make_forbidden_rule("p.lo", "p.hi", requirement="SHOP-001")
SPEC = "specs/shop/requirements.md"
ALIAS = '{"compilerOptions": {"paths": {"#hi": ["web/hi"]}}}'


# spec: SR-BOUND-012
@pytest.mark.parametrize(
    ("files", "path", "text"),
    [
        # A related location of the requirement, and one of a chain, change position.
        ({"p/lo.py": "import p.hi"}, SPEC, "\n" + make_requirements_table("SHOP-001")),
        ({"p/lo.py": "import p.mid", "p/mid.py": "import p.hi"}, "p/mid.py", "\nimport p.hi"),
        # An unreadable module makes the check incomplete, so no suppression is reported as unused.
        ({"p/lo.py": f"import os  # {IGNORE}"}, "p/hi.py", "#" * (9 << 20)),
        # A wildcard starts to match an external package.
        (
            {
                "specrail.toml": make_forbidden_rule("web/lo", "@scope/*"),
                "web/lo.ts": 'import "./hi"',
            },
            "web/hi.ts",
            'import "@scope/a"',
        ),
        (
            {"specrail.toml": make_forbidden_rule("web/lo", "web/hi"), "web/lo.ts": 'import "#hi"'},
            "base.json",
            ALIAS,
        ),
        (
            {"tach.toml": "".join(TACH), "p/lo.py": "from p.mid import thing"},
            "p/mid.py",
            "thing = 1",
        ),
        # A new member of a monorepo has a package that a chain runs through.
        (
            {"p/lo.py": "import q", "lib/q/__init__.py": "import p.hi"},
            "lib/pyproject.toml",
            "",
        ),
        # A new module makes a rule load an unreadable file.
        (
            {
                "specrail.toml": make_forbidden_rule("p.lo", "p.new"),
                "p/mid.py": "#".encode("utf-16"),
            },
            "p/new.py",
            "",
        ),
        # A directory's diagnostics are reported on its first file.
        (
            {"specrail.toml": make_rule("exhaustive", containers=["p"]), "p/new/z.py": ""},
            "p/new/a.py",
            "",
        ),
    ],
    ids=[
        "requirement",
        "chain",
        "doubt",
        "wildcard",
        "tsconfig",
        "primitive",
        "member",
        "unreadable",
        "home",
    ],
)
def test_an_edit_updates_dependent_files(temp_project, files, path, text):
    default_files = {
        "specrail.toml": LOW,
        SPEC: make_requirements_table("SHOP-001"),
        "tsconfig.json": '{"extends": "./base"}',
    }
    temp_project.write(
        make_empty_files("p/lo.py", "p/mid.py", "p/hi.py", "web/hi.ts", "base.json")
        | default_files
        | files
    )
    project, fresh = (Project(str(temp_project.root), cache=False) for _ in range(2))
    project.take_changed_paths()
    project.set_buffer(path, text)
    fresh.set_buffer(path, text)
    assert project.take_changed_paths() - {path}
    assert project.get_diagnostics() == fresh.get_diagnostics()
