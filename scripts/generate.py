"""Regenerate the files derived from the commands, tools, harness registry and config classes."""

import json
from collections.abc import Callable
from pathlib import Path

from config_schema import build_config_schema
from specrail.harnesses.registry import REGISTRY
from specrail.hosts.generated import generate_adapter_files
from specrail.lsp.handlers.commands import EDITOR_COMMANDS
from specrail_analyzers import __version__
from specrail_analyzers.diagnostics import CODES
from support_matrix import CAPABILITIES, NATIVE_HOSTS, get_capabilities

ROOT = Path(__file__).resolve().parent.parent
ADAPTERS = "server/specrail/hosts/adapters/generated"
GENERATED_MARKER = "<!-- Between these marks, scripts/generate.py writes the text. -->"
# Icons of the commands that appear as buttons in VS Code's views.
ICONS = {
    "specrail.build": "play",
    "specrail.task": "add",
    "specrail.review": "diff-multiple",
    "specrail.restore": "discard",
    "specrail.resume": "debug-continue",
    "specrail.set-up-worker": "key",
    "specrail.steer": "comment",
    "specrail.cancel": "debug-stop",
    "specrail.log": "output",
    "specrail.verify": "beaker",
    "specrail.suggest": "link",
    "specrail.sdlc.approve": "check",
    "specrail.sdlc.reject": "close",
    "specrail.sdlc.decide": "edit",
    "specrail.sdlc.validate": "beaker",
    "specrail.sdlc.build-task": "play",
    "specrail.sdlc.take": "person",
    "specrail.sdlc.build-rest": "run-all",
}


def generate_adapters() -> dict[str, str]:
    return {f"{ADAPTERS}/{name}": text for name, text in generate_adapter_files().items()}


def generate_neovim_help() -> dict[str, str]:
    lines = ["*specrail-server-commands*\tCommands for builds and runs", "", "See |:Specrail|.", ""]
    for name, command in sorted(
        EDITOR_COMMANDS.items(), key=lambda item: item[0].rpartition(".")[2]
    ):
        usage = " ".join(
            [
                name.rpartition(".")[2],
                *(f"[{parameter}]" for parameter in command.prompted_parameters),
            ]
        )
        lines += [f":Specrail {usage}", f"\t\t\t{command.description.rstrip('.')}.", ""]
    lines += [" vim:tw=78:ts=8:noet:ft=help:norl:", ""]
    return {"editors/neovim/doc/specrail-commands.txt": "\n".join(lines)}


def generate_vscode_manifest() -> dict[str, str]:
    """Regenerate the server's commands in package.json, keeping the `specrail.vscode.*` ones."""
    path = "editors/vscode/package.json"
    manifest = json.loads((ROOT / path).read_text(encoding="utf-8"))
    existing_commands = manifest["contributes"]["commands"]
    extension_commands = [
        entry for entry in existing_commands if entry["command"].startswith("specrail.vscode.")
    ]
    generated = []
    for name, command in EDITOR_COMMANDS.items():
        # By VS Code's convention, an ellipsis marks a command that prompts for input.
        title = f"{command.title}…" if command.prompted_parameters else command.title
        entry = {"command": name, "title": title, "category": "Specrail"}
        if name in ICONS:
            entry["icon"] = f"$({ICONS[name]})"
        generated.append(entry)
    manifest["version"] = __version__
    manifest["contributes"]["commands"] = extension_commands + generated
    return {path: json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"}


def generate_support_table() -> dict[str, str]:
    entries = REGISTRY.values()
    rows = [
        ["", *(entry.title for entry in entries)],
        ["---"] * (len(entries) + 1),
        [
            "Support",
            *("`native`" if name in NATIVE_HOSTS else "`adapter-backed`" for name in REGISTRY),
        ],
        ["Tested version", *(", ".join(entry.tested_versions) for entry in entries)],
    ]
    limits = []
    for key, title in CAPABILITIES.items():
        rows.append([title])
        for name, entry in REGISTRY.items():
            support = get_capabilities(name).get(key)
            if not support:
                rows[-1].append("none")
                continue
            file, _, test = support.test.partition("::")
            rows[-1].append(f'[{support.tier}](../{file} "{test}")')
            if support.limitation:
                limits.append(f"- {entry.title}, {title.lower()}: {support.limitation}")
    table = "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *limits])
    return _replace_between_markers("docs/hosts.md", table)


def generate_diagnostics_table() -> dict[str, str]:
    rows = (f"| `{code}` | {severity} | {summary} |" for code, (severity, summary) in CODES.items())
    table = "\n".join(["| Code | Severity | Meaning |", "|---|---|---|", *rows])
    return _replace_between_markers("docs/diagnostics.md", table)


def generate_config_schema() -> dict[str, str]:
    return {
        "specrail.schema.json": json.dumps(build_config_schema(), indent=2, ensure_ascii=False)
        + "\n"
    }


def _replace_between_markers(path: str, text: str) -> dict[str, str]:
    before, _, after = (ROOT / path).read_text(encoding="utf-8").split(GENERATED_MARKER)
    return {path: f"{before}{GENERATED_MARKER}\n\n{text}\n\n{GENERATED_MARKER}{after}"}


GENERATORS: tuple[Callable[[], dict[str, str]], ...] = (
    generate_adapters,
    generate_neovim_help,
    generate_vscode_manifest,
    generate_support_table,
    generate_diagnostics_table,
    generate_config_schema,
)
"""Each generator returns file contents, keyed by repository-relative path."""


def find_outdated_files() -> dict[str, str | None]:
    """Return the expected text of each outdated file, or None for a file that must be deleted."""
    existing_paths = (path for path in (ROOT / ADAPTERS).rglob("*") if path.is_file())
    expected_texts: dict[str, str | None] = {
        path.relative_to(ROOT).as_posix(): None for path in existing_paths
    }
    for generate in GENERATORS:
        expected_texts |= generate()
    return {
        name: text for name, text in expected_texts.items() if text != _read_if_exists(ROOT / name)
    }


def _read_if_exists(path: Path) -> str | None:
    return path.read_text(encoding="utf-8") if path.exists() else None


def main() -> None:
    for name, text in find_outdated_files().items():
        path = ROOT / name
        if text is None:
            path.unlink()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
        print("Removed" if text is None else "Wrote", name)


if __name__ == "__main__":
    main()
