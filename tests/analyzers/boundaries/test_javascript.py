"""Detection of JavaScript and TypeScript imports, and the rules over them."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specrail_analyzers.languages.javascript_imports import scan_imports
from tests.support.boundaries import (
    assert_config_errors,
    assert_violations,
    get_diagnostics,
    make_empty_files,
    make_forbidden_rule,
    make_rule,
    make_toml_table,
)
from tests.support.complexity import find_superlinear_pieces

LOW = make_forbidden_rule("src/lo", "src/hi")
HI = make_empty_files("src/hi/index.ts", "src/hi/x.ts")


# spec: SR-BOUND-007
def test_every_import_form_is_detected_without_false_positives(temp_project):
    source = r"""
        «/// <reference path="../hi/x.ts" />»
        «import "../hi"»;
        «import a, * as b from '../hi'»
        «import type { T } from "../hi/x.js"»;
        «import {»
          c, // } from "elsewhere"
          /* "d" */ default as e,
        } from "../hi/";
        «import json from "../hi/x"» with { type: "json" };
        «import defer * as later from "../hi"»;
        «import type from "../hi"»;
        import old = «require("../hi")»;
        «export * from "../hi"»;
        «export type * as all from "../hi"»;
        «export{f as g}from"../hi"»;
        «export * as "a name" from "../hi"»;
        «import { "a/{b}" as k } from "../hi"»;
        «import.defer("../hi")»; «import.source("../hi")»; import.meta.resolve("../hi");
        const é = "😀", h = { ...«require(`../hi`)» };
        const i = () => «import(/* chunk */ "../hi")»;
        type J = «import("../hi")».J;
        // import "../hi"
        /*
        import "../hi"
        */
        const text = `
        import "../hi"
        ${«require("../hi")»}`;
        const pattern = /import "..\/hi"/, quote = "require('../hi')";
        loader.import("../hi"); myrequire("../hi"); require.resolve("../hi");
        import(`../hi/${name}`); require("../hi" + name);
        export const from = "../hi";
    """
    assert_violations(temp_project, LOW, HI | {"src/lo/a.ts": source})


def test_each_kind_of_file_is_read(temp_project):
    files = {
        "src/lo/a.jsx": '«import "../hi"»\n<p>Don\'t import "../hi"</p>;\n«require("../hi")»',
        "src/lo/b.tsx": 'const b = <A<T> go={() => «import("../hi")»}>require("../hi")</A>;',
        "src/lo/c.ts": 'const c = <T>d;\n«import "../hi"»',
        "src/lo/d.cjs": '#!/usr/bin/env node\n«require("../hi")»',
        "src/lo/e.vue": '<p>import "../hi"</p>\n<script lang="ts">\n«import "../hi"»\n</script>',
        "src/lo/f.svelte": '<script>«import "../hi"»</script>\n<p>import "../hi"</p>',
        "src/lo/g.ts": '«import "../hi"»\nconst t = `\nimport "../hi"\n' + "text\n" * 50 + "`",
        "src/lo/node_modules/h/index.js": 'import "../../../hi"',
    }
    assert_violations(temp_project, LOW, HI | files)


# spec: SR-BOUND-007
def test_jsdoc_imports_are_read_in_javascript_only(temp_project):
    source = """
        const glob = "src/**/*", text = '/** @import { A } from "../hi" */';
        /** @«import { B } from "../hi"» */
        /**
         * Call import("../hi"), or write to a@import.example.
         * @«import {»
         *   C,
         * } from "../hi"
         * @param {{ a: «import("../hi")».D }} options Not import("../hi").
         * @example
         * import { E } from "../hi"
         */
        /* @import { F } from "../hi" */
    """
    files = HI | {"src/lo/a.js": source, "src/lo/b.ts": '/** @import { B } from "../hi" */'}
    assert_violations(temp_project, LOW, files)
    config = make_toml_table("[boundaries]", ignore_type_checking=True) + LOW
    assert get_diagnostics(temp_project.write({"specrail.toml": config})) == []


ASTRO_SOURCE = """\
---
«import A from "../hi"»
const rule = "---" + a; // last
«import B from "../hi"»
---
<p>import "../hi"</p>
<script is:inline set:html={items.map((item) => `${item}`)} />
<p>import "../hi"</p>
<script is:inline>import "../hi"</script>
<!--
<script>import "../hi"</script>
-->
<div><script>«import "../hi"» // last</script></div>
<script «src="../hi/x.ts"»></script>
<Image src={«import("../hi")»} />
"""
MDX_SOURCE = """\
---
import "../hi"
---
«import A from "../hi"»
«import {»
  B,

  C } from "../hi"

Prose can mention require("../hi"), and
import "../hi" too.

<Tabs>
  ````js

import "../hi"
```

import "../hi"
  ````
</Tabs>

{/*

import "../hi"
*/}

<Code code={`

import "../hi"
`} />

export const sample = `

import "../hi"
`

# Title
«export { D } from "../hi"»
"""
VUE_SOURCE = """\
<script setup lang="ts" generic="
  T extends Array<string>,
  U extends () => void
">
«import "../hi"»
</script>
"""


# spec: SR-BOUND-007
def test_scripts_in_markup_are_read_and_samples_are_not(temp_project):
    files = {
        "src/lo/a.astro": ASTRO_SOURCE,
        "src/lo/b.mdx": MDX_SOURCE,
        "src/lo/c.vue": VUE_SOURCE,
        "src/lo/d.svelte": '{#await «import("../hi")» then module}{/await}',
    }
    assert_violations(temp_project, LOW, HI | files)


def test_a_directory_of_mdx_pages_needs_no_rule(temp_project):
    files = {"blog/2030/a.mdx": "", "site/a.mdx": "«»", "site/b.astro": "", "src/lo/a.ts": ""}
    files |= make_empty_files("src/notes.mdx", "src/pages/a.mdx")
    layers = make_rule("layers", containers=["src"], layers=["hi", "lo"], exhaustive=True)
    assert_violations(temp_project, layers + make_rule("exhaustive", "All"), HI | files)


# spec: SR-BOUND-003
def test_a_broken_file_still_shows_its_violations(temp_project):
    files = {
        "src/lo/a.ts": 'function f( {\n  const x = [1,\n«import { a } from "../hi"»\n',
        "src/lo/b.ts": 'import { half\n«import { b } from "../hi"»\nimport from\n',
        "src/lo/c.ts": 'const s = "open\n«import { c } from "../hi"»\n',
    }
    assert_violations(temp_project, LOW, HI | files)
    temp_project.write(
        {"src/lo/a.ts": b'\xef\xbb\xbf// \xe9\r\nimport {\r\n a\r\n} from "../hi"\r\n'}
    )
    assert get_diagnostics(temp_project)[0] == ("boundary-violation", "src/lo/a.ts", 2)


def test_type_only_imports_can_be_ignored(temp_project):
    source = """
        import type A from "../hi";
        import { type B, type C as D } from "../hi";
        import type E = require("../hi");
        export type { F } from "../hi";
        let g: typeof import("../hi"), h = make<import("../hi").H>(), i = j as import("../hi").I;
        «import { type K, L } from "../hi"»;
        «import M, { type N } from "../hi"»;
        «import { type } from "../hi"»;
        «import { type as O } from "../hi"»;
        «import {} from "../hi"»;
        const p = «import("../hi")» as Promise<P>;
    """
    config = make_toml_table("[boundaries]", ignore_type_checking=True) + LOW
    files = {"src/lo/a.ts": source, "src/lo/b.d.ts": 'import { A } from "../hi"'}
    assert_violations(temp_project, config, HI | files)


def test_the_same_kinds_of_rule_serve_both_languages(temp_project):
    config = (
        make_rule("layers", "layers", containers=["src"], layers=["app", "parts", "util.ts"])
        + make_rule("independence", "independence", modules=["src/parts/*"])
        + make_rule("public_api", "api", packages=["src/parts/*"], public_modules=["types"])
        + make_rule(
            "protected", "protected", protected_modules=["fs"], allowed_importers=["src/app"]
        )
        + make_rule("private_modules", "private", language="javascript", private_names=["*.impl"])
        + make_rule("acyclic", "acyclic", modules=["src/app"])
        + make_rule("exhaustive", "exhaustive", language="javascript")
        + make_forbidden_rule("p.lo", "p.hi", name="python")
    )
    files = make_empty_files(
        "src/parts/b/index.ts", "src/parts/b/types.ts", "src/app/c.impl.ts"
    ) | {
        "src/app/a.ts": 'import "fs"; «import "./b"»; import "../parts/b/types"; import "./c.impl"',
        "src/app/b.ts": 'import "../parts/b"\n«import "./a"»\n«import "../parts/a/inner"»',
        "src/parts/a/inner.ts": '«import "../b"»\n«import "node:fs/promises"»',
        "src/util.ts": '«import "./parts/b"»',
        "src/main.ts": '«import "./app/c.impl"»',
        "tools/a.js": "«»",
        "p/lo.py": "«import p.hi»",
        "p/hi.py": "",
    }
    assert (
        len({message.split('"')[1] for message in assert_violations(temp_project, config, files)})
        == 8
    )


def test_external_packages_submodules_and_scopes(temp_project):
    source = """
        «import "react/jsx-runtime"»
        import "react-dom"
        «import "lodash/fp/map"»
        import "lodash"
        «import "@aws-sdk/client-s3/models"»
        «import "@nestjs/core"»
        «import "@acme/ui/button"»
        import "@acme/ui/theme"
        import "tools"
    """
    names = ["react", "lodash/fp", "@aws-sdk/*", "@nestjs", "@acme/ui/button", "tools", "@unused/*"]
    config = make_rule("forbidden", source_modules=["src"], forbidden_modules=names)
    assert_violations(temp_project, config, {"src/a.ts": source, "tools/a.ts": ""})


def test_globs_assets_and_files_yet_to_be_generated(temp_project):
    config = (
        make_forbidden_rule("src/lo", "**/*.test.ts")
        + make_forbidden_rule("src/lo", "src/art")
        + LOW
    )
    source = """
        «import "./a.test"»
        «import "../art/logo.svg?raw"»
        «import "../hi/generated/client"»
        import "./a.css"
        import "../../../above"
    """
    files = make_empty_files("src/lo/a.test.ts", "src/art/logo.svg", "src/lo/a.css") | {
        "src/lo/a.ts": source
    }
    assert_violations(temp_project, config, HI | files)


def test_a_path_that_matches_nothing_is_a_config_error(temp_project):
    config = make_forbidden_rule("«src/low»", "«scr/hi»") + make_forbidden_rule(
        "src/lo", "«src/**/*.spec.ts»"
    )
    files = HI | {"specrail.toml": config, "src/lo/a.ts": ""}
    assert [message.partition(". ")[2] for message in assert_config_errors(temp_project, files)][
        :2
    ] == [
        "Did you mean src/lo?",
        "Did you mean src/hi?",
    ]


PIECES = [
    *("import ", "export ", "require(", "{", "}", "from ", '"a"', "'", "`", "${", "//", "/*", "*/"),
    *("\n", "type ", "* as ", ")", "\xff", "<script>", "</script>"),
    *("---\n", "```", "/** @", "type {", '<script src="./a">', '{import("a")'),
]


@given(
    st.sampled_from(["a.ts", "a.jsx", "a.vue", "a.astro", "a.mdx"]),
    st.lists(st.sampled_from(PIECES)),
)
def test_any_text_gives_spans_inside_it(path, pieces):
    source = "".join(pieces).encode("latin-1")
    assert all(0 <= start < end <= len(source) for start, end, *_ in scan_imports(path, source))


# Valid statements, in which only `import "real"` is an import.
STATEMENTS = [
    'import "real";',
    "/* import 'x' */",
    "a(); // import 'x'\n",
    "\n",
    'a = "\\" import \'x\'";',
    "a = `\nimport 'x'\n${b}`;",
    "a = `${`import 'x'`}`;",
    "a = `${require('real')}`;",
    "a = /[/'] import 'x'/;",
    "if (a) /'/.test(b);",
    "a = b / c;\n",
    "a = b / c, d = '/*';",
    "a = b / c; /*\nimport 'x' */",
    "a = b / c + `\nimport 'x'`;",
    "a = b < c;",
    "class A { #b = '`' }",
]
JSX_STATEMENTS = ["a = <p>\nimport 'x'\n</p>;", "a = b / c + <p>\nimport 'x' `</p>;"]


@pytest.mark.parametrize(
    ("path", "statements"), [("a.ts", STATEMENTS), ("a.tsx", STATEMENTS + JSX_STATEMENTS)]
)
def test_text_in_a_literal_is_not_an_import_and_hides_none(path, statements):
    for pair in product(statements, repeat=2):
        source = f'{" ".join(pair)} import "real";'
        specifiers = [statement.specifier for statement in scan_imports(path, source.encode())]
        assert specifiers == ["real"] * source.count("real"), source


def test_imports_before_the_first_ambiguous_token_need_no_parser(monkeypatch):
    monkeypatch.setattr("specrail_analyzers.languages.javascript_imports.JavaScriptSyntax", None)
    source = b"""#!/bin/node\n/* It's */ 'use client'\nimport a from "a" // "
        d(/'/, `import "x" ${e}`); const b = require('b'); export * from "c"; a = <p>{`d`}</p>"""
    assert [statement.specifier for statement in scan_imports("a.js", source)] == ["a", "b", "c"]


@pytest.mark.end_to_end
def test_no_input_is_quadratic(tmp_path):
    pieces = [
        "import ",
        "import { // import {\n",
        "a // import\n",
        "import /*",
        'import "',
        "export {a",
    ]
    pieces += ['import "a";', "<script ", 'import("a"),', "import a,", "(/[", "a / ", "`${"]
    scan_definition = """
        from specrail_analyzers.languages.javascript_imports import scan_imports
        def scan(source):
            scan_imports("a.ts", source)
    """
    assert find_superlinear_pieces(scan_definition, pieces, tmp_path) == []


@pytest.mark.end_to_end
def test_no_markup_is_quadratic(tmp_path):
    pieces = ['><script a="', "><script a={", "<!--\n", "import {\n", "{`", "/** @type {"]
    scan_definition = """
        from specrail_analyzers.languages.javascript_imports import scan_imports
        def scan(source):
            for path in ("a.astro", "a.mdx", "a.js"):
                scan_imports(path, source)
    """
    assert find_superlinear_pieces(scan_definition, pieces, tmp_path) == []
