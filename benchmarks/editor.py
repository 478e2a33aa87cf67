"""Measure the language server on a very large project, and on one a tenth of its size."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil

from benchmarks import generated
from benchmarks.generated import ProjectSize, generate_project
from benchmarks.lsp_client import Client, make_line_predicate
from benchmarks.measure import (
    SPECRAIL,
    clear_cache,
    commit_all,
    compute_percentile,
    create_temp_directory,
    format_ms,
    measure_ms,
    print_table,
)
from benchmarks.typing_session import TypingSession, find_spec_target
from specrail_analyzers.project import Project

SIZES = (ProjectSize(1_000, 5_000, 5_000), ProjectSize(10_000, 50_000, 50_000))
MODULE_PATH = generated.get_file_path(2)
SPEC_PATH = "specs/s0/requirements.md"
EDIT_COUNT = 2_000
TABLE_ROW_COUNT = 5_000
_NEW_MODULE_PATH = "shop/domain/part0/new.py"
_ACYCLIC_RULE = '[[boundaries.rules]]\nname = "No cycles"\ntype = "acyclic"\nmodules = ["shop"]\n'
_REPEAT_COUNT = 100


def main() -> None:
    with create_temp_directory() as directory:
        columns = [
            dict(measure_server(generate_project(directory / str(size.files), size)))
            for size in SIZES
        ]
        table_ms = measure_table_keystroke(directory / "table")
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_table("Language server", ["Work", *map(str, SIZES)], rows)
    print(f"\nA keystroke in a table of {TABLE_ROW_COUNT:,} rows, p95: {format_ms(table_ms)}")


def measure_table_keystroke(root: Path) -> float:
    rows = (
        f"| `BIG-R{index:04}` | **Rule {index}.** {generated.generate_statement(index)} | Test. |\n"
        for index in range(TABLE_ROW_COUNT)
    )
    (file := root / SPEC_PATH).parent.mkdir(parents=True)
    file.write_text("| ID | Requirement | Verification |\n|---|---|---|\n" + "".join(rows))
    commit_all(root)
    _, target = find_spec_target(Project(str(root), cache=False))
    with Client([SPECRAIL, "serve"], root) as client:
        return TypingSession(client, target).measure_p95()


def measure_server(root: Path) -> Iterator[tuple[str, str]]:
    clear_cache()
    for cache in ("cold", "warm"):
        started = time.perf_counter()
        with Client([SPECRAIL, "serve"], root) as client:
            session = EditingSession(client)
            latencies_ms = session.measure_hovers_until_indexed()
            yield f"Start to indexed, {cache}", format_ms((time.perf_counter() - started) * 1000)
            if cache == "cold":
                yield "Hover meanwhile, p95", format_ms(compute_percentile(latencies_ms, 95))
                yield "Memory", _measure_memory(client)
                continue
            for name, operation in session.get_operations().items():
                yield f"{name}, p95", measure_p95(operation)
            yield f"Memory before {EDIT_COUNT:,} edits", _measure_memory(client)
            for _ in range(EDIT_COUNT):
                session.edit_code()
            yield "Memory after them", _measure_memory(client)
            yield "CPU in 5 idle seconds", format_ms(_measure_idle_cpu(client))
            yield (
                "Edit: an import that closes a cycle, p95",
                measure_p95(session.prepare_cycle_edit()),
            )


def measure_p95(operation: Callable[[], object]) -> str:
    return format_ms(compute_percentile([measure_ms(operation) for _ in range(_REPEAT_COUNT)], 95))


class EditingSession:
    """Edits and queries one module and one spec of a generated project."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._texts = {path: (client.root / path).read_text() for path in (MODULE_PATH, SPEC_PATH)}
        self._edit_counter = itertools.count()
        self._has_new_module = False
        for path, text in self._texts.items():
            client.open(path, text)
        line = self._texts[MODULE_PATH].partition("# spec: ")[0].count("\n")
        self._citation = {"line": line, "character": len("# spec: SHOP-S0")}

    def get_operations(self) -> dict[str, Callable[[], object]]:
        position = {"line": 2, "character": 5}
        action_params = {
            "range": {"start": position, "end": position},
            "context": {"diagnostics": []},
        }
        return {
            "Edit: an import and a citation": self.edit_code,
            "Edit: a requirement's words": partial(self._edit_spec, "Rule 1.", "Rule {}."),
            "Edit: a requirement's ID": partial(self._edit_spec, "R002", "R9{}"),
            "Edit: a module that comes or goes, unsaved": partial(self._toggle_module, False),
            "Edit: a module that comes or goes, on disk": partial(self._toggle_module, True),
            "Hover": partial(self._send_request, "hover", MODULE_PATH, position=self._citation),
            "Completion": partial(
                self._send_request, "completion", MODULE_PATH, position=self._citation
            ),
            "Code actions": partial(self._send_request, "codeAction", SPEC_PATH, **action_params),
            "Lenses": partial(self._send_request, "codeLens", SPEC_PATH),
        }

    def measure_hovers_until_indexed(self) -> list[float]:
        latencies_ms, response = [], None
        while not response:
            time.sleep(0.02)
            started = time.perf_counter()
            params = {
                "textDocument": self._client.get_document_id(MODULE_PATH),
                "position": self._citation,
            }
            response = self._client.request("textDocument/hover", params)
            latencies_ms.append((time.perf_counter() - started) * 1000)
        return latencies_ms

    def edit_code(self) -> None:
        """Make an edit that changes both the import graph and the diagnostics."""
        edit_index = next(self._edit_counter) % 50
        added = (
            f"import {generated.get_module_name(30 * edit_index)}  # SHOP-S0X-R9{edit_index:02}\n"
        )
        self._client.replace_text(MODULE_PATH, self._texts[MODULE_PATH] + "\n" * edit_index + added)
        self._client.wait_for_diagnostics(
            MODULE_PATH, make_line_predicate(self._texts[MODULE_PATH].count("\n") + edit_index)
        )

    def prepare_cycle_edit(self) -> Callable[[], None]:
        """Add an `acyclic` rule. Return a function that alternately adds and removes a cycle."""
        client = self._client
        # Many modules import the last domain module, directly or transitively.
        paths = (path.relative_to(client.root) for path in client.root.glob("shop/domain/*/unit*"))
        number = max(int(path.stem.removeprefix("unit")) for path in paths)
        deepest = generated.get_file_path(number)
        client.open("specrail.toml", (client.root / "specrail.toml").read_text() + _ACYCLIC_RULE)
        client.replace_text(MODULE_PATH, f"import {generated.get_module_name(number)}\n")
        client.open(deepest, "")
        texts = itertools.cycle([f"import {generated.get_module_name(2)}\n", ""])

        def apply_edit() -> None:
            text = next(texts)
            client.replace_text(deepest, text)
            client.wait_for_diagnostics(
                deepest, lambda diagnostics: bool(diagnostics) == bool(text)
            )

        apply_edit()
        return apply_edit

    def _toggle_module(self, is_on_disk: bool) -> None:
        client, text = self._client, f"import {generated.get_module_name(0)}\n"
        is_added = not self._has_new_module
        self._has_new_module = is_added
        if is_on_disk and is_added:
            (client.root / _NEW_MODULE_PATH).write_text(text)
        elif is_on_disk:
            (client.root / _NEW_MODULE_PATH).unlink()
        elif is_added:
            client.open(_NEW_MODULE_PATH, text)
        else:
            client.close(_NEW_MODULE_PATH)
        client.wait_for_diagnostics(
            _NEW_MODULE_PATH, lambda diagnostics: bool(diagnostics) == is_added
        )

    def _edit_spec(self, old: str, new: str) -> None:
        self._client.replace_text(
            SPEC_PATH, self._texts[SPEC_PATH].replace(old, new.format(next(self._edit_counter)))
        )
        self._client.wait_for_diagnostics(SPEC_PATH, bool)

    def _send_request(self, method: str, path: str, **params: object) -> None:
        params["textDocument"] = self._client.get_document_id(path)
        self._client.request_nonempty(f"textDocument/{method}", params)


def _measure_memory(client: Client) -> str:
    return f"{psutil.Process(client.process.pid).memory_info().rss / 1e6:.0f} MB"


def _measure_idle_cpu(client: Client) -> float:
    server = psutil.Process(client.process.pid)
    time.sleep(1)
    before = sum(server.cpu_times()[:2])
    time.sleep(5)
    return (sum(server.cpu_times()[:2]) - before) * 1000


if __name__ == "__main__":
    main()
