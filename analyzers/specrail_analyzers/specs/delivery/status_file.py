"""Compares a spec's `status.json` with the evidence. The file never determines a state."""

import json
from collections.abc import Iterator
from typing import Any

from specrail_analyzers.diagnostics import FILE_START, Diagnostic, Span
from specrail_analyzers.formatting import format_choices
from specrail_analyzers.patterns import compile_lazily
from specrail_analyzers.specs.delivery.states import DeliveryState, RequirementStatus, SpecStatus
from specrail_analyzers.text import LineIndex, decode

_VALID_STATES = [state.value for state in DeliveryState if state != DeliveryState.UNKNOWN]
_STATE_VALUE = compile_lazily(rb'"delivery_state"\s*+:\s*+("(?:[^"\\]|\\.)*+"|[^,}\s]*+)')


def check_status_file(
    path: str, source: bytes, spec: SpecStatus, statuses: list[RequirementStatus]
) -> Iterator[Diagnostic]:
    try:
        record = json.loads(decode(source), object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        span = Span(getattr(error, "lineno", 1), 1, 1)
        yield Diagnostic(
            path, span, "status-drift", f"This is not valid JSON: {error}.", spec.spec.id
        )
        return
    by_id = {status.requirement.id: status for status in statuses}
    line_index = LineIndex(source)
    # `json` records no positions, but it returns the values in source order.
    spans = (line_index.get_span(*value.span(1)) for value in _STATE_VALUE.finditer(source))
    for container, declared_state in _iter_declared_states(record):
        span = next(spans, FILE_START)
        subject = spec.spec.id if container is record else dict(container).get("id")
        if not isinstance(subject, str):
            continue
        actual = spec if container is record else by_id.get(subject)
        state = declared_state.strip().upper() if isinstance(declared_state, str) else None
        if state not in _VALID_STATES:
            value = json.dumps(declared_state)[:60]
            message = f"{value} is not a state. Use {format_choices(_VALID_STATES)}."
        elif actual is None:
            message = f"{subject} has a state here, but {spec.spec.path} does not define it."
        elif actual.state not in (DeliveryState.UNKNOWN, state) and actual.branch_state != state:
            message = f"This says that {subject} is {state}, but the evidence says {actual.state}."
        else:
            continue
        yield Diagnostic(path, span, "status-drift", message, subject)


def _iter_declared_states(record: object) -> Iterator[tuple[Any, object]]:
    """Yield `(object, value)` for each `delivery_state`. An object is a tuple of key-value
    pairs.
    """
    pending: list[tuple[object, object, object]] = [(None, None, record)]
    while pending:
        container, name, value = pending.pop()
        if name == "delivery_state":
            yield container, value
        if isinstance(value, tuple):
            pending += [(value, key, item) for key, item in reversed(value)]
        elif isinstance(value, list):
            pending += [(value, None, item) for item in reversed(value)]
