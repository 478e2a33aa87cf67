"""Compare the boundary check of a real TypeScript or JavaScript project with rev-dep and fallow.

    python -m benchmarks.typescript app src/lib/dates.ts --layers src/pages src/state src/lib

Specrail follows chains of imports. The other two get the same rules for direct imports only.
"""

import json
import os
import posixpath
import re
import sys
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
from benchmarks.measure import create_temp_directory, print_table, require_executable


def main() -> None:
    args = create_parser(__doc__).parse_args()
    rules = read_rules(args)
    os.environ.update(REV_DEP_TELEMETRY_OFF="true", FALLOW_TELEMETRY_DISABLED="1")
    with create_temp_directory() as directory:
        root = copy_project(args.project, directory / "project")
        config = format_toml_tables("boundaries.rules", rules.list_tables())
        (root / "specrail.toml").write_text(config)
        specrail = create_specrail_tool(root)
        peers = _configure_rev_dep(root, rules), _configure_fallow(root, rules)
        edits = _create_edits(root, args.file, rules.layers[0])
        print_table(
            f"Check: {args.project.resolve().name}",
            ["Work", "Specrail", "rev-dep", "fallow", "Against the faster"],
            measure_checks(specrail, peers, edits, args.repeats),
        )
        # The edit gives a project without violations one to compare.
        with (root / args.file).open("a") as file:
            file.write(f"\n{edits[0].statement}\n")
        print(f"\n{_compare_results(specrail, *peers)}")


def _create_edits(root: Path, path: str, top_layer: str) -> list[Edit]:
    """Return two edits of `path`, which import different modules of `top_layer`."""
    files = (root / top_layer).rglob(f"*{Path(path).suffix}")
    modules = sorted(
        file.relative_to(root).with_suffix("").as_posix() for file in files if "." not in file.stem
    )
    if len(modules) < 2:
        sys.exit(f"The first layer, {top_layer}, must contain at least two modules like {path}.")
    return [
        Edit(path, f'import "./{posixpath.relpath(module, posixpath.dirname(path))}";', module)
        for module in modules[:2]
    ]


def _configure_rev_dep(root: Path, rules: Rules) -> Tool:
    boundaries = [
        {"name": source, "pattern": f"{source}/**", "deny": [f"{name}/**" for name in targets]}
        for source, targets in rules.get_forbidden_targets().items()
    ]
    config = {"configVersion": "1.10", "rules": [{"path": ".", "moduleBoundaries": boundaries}]}
    (root / ".rev-dep.config.json").write_text(json.dumps(config))
    command = [require_executable("rev-dep"), "config", "run", "--list-all-issues"]
    return Tool("rev-dep", command, root, None)


def _configure_fallow(root: Path, rules: Rules) -> Tool:
    packages = rules.list_packages()
    boundaries = {
        "zones": [{"name": name, "patterns": [f"{name}/**"]} for name in packages],
        "rules": [
            {"from": source, "allow": [name for name in packages if name not in targets]}
            for source, targets in rules.get_forbidden_targets().items()
        ],
    }
    (root / ".fallowrc.json").write_text(json.dumps({"boundaries": boundaries}))
    command = [require_executable("fallow"), "architecture", "--only-rules", "boundary-violation"]
    # The default format lists only the first ten violations.
    return Tool("fallow", [*command, "--format", "compact"], root, root / ".fallow")


def _compare_results(specrail: Tool, rev_dep: Tool, fallow: Tool) -> str:
    """Exit if a peer finds a violation that Specrail does not, and describe what they found."""
    violations = list_violations(specrail)
    [rev_dep_rule] = rev_dep.read_json("--format", "json")["rules"]
    rev_dep_paths = {
        issue["filePath"] for issue in rev_dep_rule["checks"]["moduleBoundaries"]["issues"]
    }
    # Only fallow counts a call such as `vi.mock("./a")` as an import.
    fallow_paths = {
        path
        for path, line in re.findall(r"(?m)^boundary-violation:(.+?):(\d+):", fallow.run())
        if "mock(" not in (fallow.root / path).read_text().split("\n")[int(line) - 1].lower()
    }
    return (
        f"Specrail reports {len(violations)} violations. "
        f"{require_agreement(rev_dep, rev_dep_paths, violations)} "
        f"{require_agreement(fallow, fallow_paths, violations)}"
    )


if __name__ == "__main__":
    main()
