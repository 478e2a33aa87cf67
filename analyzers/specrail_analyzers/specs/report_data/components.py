"""Finds the component that each spec declares."""

import json
from collections.abc import Iterable

from specrail_analyzers.specs.model import Spec
from specrail_analyzers.specs.report_data.documents import SpecDocument
from specrail_analyzers.workspace.vfs import VirtualFileSystem


def find_components(documents: Iterable[SpecDocument], files: VirtualFileSystem) -> dict[Spec, str]:
    """Return each spec's component, from its main file, its other documents or else status.json."""
    declared: dict[Spec, str] = {}
    for document in documents:
        if spec := document.spec:
            component = document.facts.component
            previous = declared.get(spec, "")
            declared[spec] = (
                (component or previous) if document.path == spec.path else (previous or component)
            )
    names = {
        spec: name or _read_status_file_component(spec, files) for spec, name in declared.items()
    }
    return {spec: name for spec, name in names.items() if name}


def _read_status_file_component(spec: Spec, files: VirtualFileSystem) -> str:
    path = f"{spec.directory}/status.json"
    try:
        record = json.loads(files.read(path)) if path in files.paths else None
    except ValueError, RecursionError:
        # `status-drift` reports a broken file.
        return ""
    name = record.get("component") if isinstance(record, dict) else None
    return name.strip() if isinstance(name, str) else ""
