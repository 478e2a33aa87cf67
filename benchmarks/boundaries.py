"""Compare the boundary check of a real Python project with import-linter and tach.

    python -m benchmarks.boundaries django django/db/models/query.py \\
        --layers django.contrib django.db django.utils --forbid django.core django.contrib

Specrail reads import-linter's config. tach follows no chains, so it checks direct imports only.
"""

import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.comparison import (
    Edit,
    Rules,
    Tool,
    copy_project,
    create_parser,
    create_specrail_tool,
    format_toml_tables,
    list_violations,
    measure_checks,
    read_rules,
    require_agreement,
)
from benchmarks.lsp_client import Client, make_line_predicate
from benchmarks.measure import (
    SPECRAIL,
    compute_percentile,
    create_temp_directory,
    format_ms,
    format_ratio,
    measure_interleaved,
    measure_ms,
    print_table,
    require_executable,
)


def main() -> None:
    args = create_parser(__doc__).parse_args()
    rules, name = read_rules(args), args.project.resolve().name
    with create_temp_directory() as directory:
        # tach gets its own copy, because Specrail would also check the rules in tach.toml.
        root, tach_root = (copy_project(args.project, directory / copy) for copy in ("a", "b"))
        specrail = create_specrail_tool(root)
        peers = _configure_import_linter(root, rules), _configure_tach(tach_root, rules)
        summary = _compare_results(specrail, *peers)
        edits = _create_edits(root, args.file, rules.layers[0])
        print_table(
            f"Check: {name}",
            ["Work", "Specrail", "import-linter", "tach", "Against the faster"],
            measure_checks(specrail, peers, edits, args.repeats),
        )
        print(f"\n{summary}")
        print_table(
            f"Editor: {name}, {args.file}",
            ["Work", "Specrail", "tach server", "Sooner"],
            _measure_edits(root, tach_root, args.file, f"{edits[0].statement}\n"),
        )


def _to_module_name(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _get_root_package(rules: Rules) -> str:
    return rules.layers[0].partition(".")[0]


def _create_edits(root: Path, path: str, top_layer: str) -> list[Edit]:
    """Return two edits of `path`, which import different modules of `top_layer`."""
    files = sorted(root.joinpath(*top_layer.split(".")).rglob("[!_]*.py"))[:2]
    if len(files) < 2:
        sys.exit(f"The first layer, {top_layer}, must contain at least two modules.")
    modules = (_to_module_name(file.relative_to(root).as_posix()) for file in files)
    return [Edit(path, f"import {module}", module) for module in modules]


def _configure_import_linter(root: Path, rules: Rules) -> Tool:
    (root / "importlinter.toml").write_text(
        f'[tool.importlinter]\nroot_package = "{_get_root_package(rules)}"\n'
        "exclude_type_checking_imports = true\n"
        + format_toml_tables("tool.importlinter.contracts", rules.list_tables())
    )
    command = [require_executable("lint-imports")]
    return Tool("import-linter", command, root, root / ".import_linter_cache", _to_module_name)


def _configure_tach(root: Path, rules: Rules) -> Tool:
    package, targets = _get_root_package(rules), rules.get_forbidden_targets()
    other_directories = [f"{path.name}/**" for path in root.glob("[!.]*/") if path.name != package]
    modules = [
        {"path": name, "cannot_depend_on": targets.get(name, [])}
        for name in (package, *rules.list_packages())
    ]
    (root / "tach.toml").write_text(
        f"exclude = {other_directories}\n" + format_toml_tables("modules", modules)
    )
    return Tool("tach", [require_executable("tach"), "check"], root, None)


def _compare_results(specrail: Tool, import_linter: Tool, tach: Tool) -> str:
    """Exit unless the tools agree on the unedited project, and describe what they found."""
    violations = list_violations(specrail)
    broken_rules = {violation["rule"] for violation in violations}
    broken_contracts = set(re.findall(r"(?m)^(\S+) BROKEN", import_linter.run()))
    if broken_rules != broken_contracts:
        sys.exit(f"Specrail reports {broken_rules}, and import-linter {broken_contracts}.")
    tach_paths = {item["Located"]["file_path"] for item in tach.read_json("--output", "json")}
    return (
        f"Specrail reports {len(violations)} violations of the same {len(broken_rules)} rules as "
        f"import-linter. {require_agreement(tach, tach_paths, violations)}"
    )


def _measure_edits(
    specrail_root: Path, tach_root: Path, path: str, statement: str
) -> Iterator[list[str]]:
    original_text = (specrail_root / path).read_text()
    original_line_count = original_text.count("\n")
    servers = (
        ([SPECRAIL, "serve"], specrail_root),
        ([require_executable("tach"), "server"], tach_root),
    )

    def make_edit(blank_line_count: int) -> tuple[str, int]:
        """Return text that adds the import after blank lines, and the import's line index."""
        return "\n" * blank_line_count + statement, original_line_count + blank_line_count

    def measure_startup(server: list[str], root: Path) -> float:
        appended_text, line = make_edit(0)
        text = original_text + appended_text
        (root / path).write_text(text)
        clients = []

        def wait_for_first_diagnostic() -> None:
            client = Client(server, root)
            clients.append(client)
            client.open(path, text)
            client.wait_for_diagnostics(path, make_line_predicate(line))

        elapsed = measure_ms(wait_for_first_diagnostic)
        with clients[0]:
            return elapsed

    specrail_ms, peer_ms = measure_interleaved(
        [partial(measure_startup, *server) for server in servers], 3
    )
    yield [
        "Start to first diagnostic",
        format_ms(specrail_ms),
        format_ms(peer_ms),
        format_ratio(peer_ms, specrail_ms),
    ]

    def send_change(client: Client, appended_text: str, line: int) -> None:
        client.replace_text(path, appended_text, from_line=original_line_count)
        client.wait_for_diagnostics(path, make_line_predicate(line))

    def save_file(client: Client, appended_text: str, line: int) -> None:
        (client.root / path).write_text(original_text + appended_text)
        client.notify("textDocument/didSave", {"textDocument": client.get_document_id(path)})
        client.wait_for_diagnostics(path, make_line_predicate(line))

    samples: list[list[float]] = []
    for server, apply_edit, repeat_count in zip(
        servers, (send_change, save_file), (200, 8), strict=True
    ):
        with Client(*server) as client:
            client.open(path, original_text)
            apply_edit(client, *make_edit(0))
            samples.append([])
            for count in range(1, repeat_count + 1):
                # Remove the import between samples, so that each edit changes the graph.
                if apply_edit is send_change:
                    client.replace_text(path, "", from_line=original_line_count)
                    client.wait_for_diagnostics(path, lambda diagnostics: True)
                samples[-1].append(measure_ms(partial(apply_edit, client, *make_edit(count))))
    for rank in (50, 95):
        specrail_ms, peer_ms = (compute_percentile(values, rank) for values in samples)
        yield [
            f"An edit's diagnostics, p{rank}",
            format_ms(specrail_ms),
            format_ms(peer_ms),
            format_ratio(peer_ms, specrail_ms),
        ]


if __name__ == "__main__":
    main()
