"""The hook protocol: serves an installed adapter's requests as JSON lines on stdin and stdout.

| `event` | Other request fields | Response fields |
|---|---|---|
| `guard` | `id`, `tool_name`, `tool_input`, `cwd` | `allow`, `text`, `is_edit` |
| `edited` | the same | `text` |
| `tool` | `tool_name`, `tool_input` | `text`, `is_error`, `is_for_the_agent` |
| `command` | `line` | the same |

Two kinds of message may precede the response. `{"working": seconds}` sets the adapter's timeout,
and null disables it. If the request set `has_dialog`, `{"ask": title, "text": text}` waits for
`{"confirmed": true or false}`.

An adapter starts one process for each `guard`, `tool` and `command` request. It reuses the process
that serves `edited`, which keeps the project's analysis in memory. A process exits when its stdin
closes. Claude Code has its own hook format, and starts a process for every event.
"""

import json
import signal
import sys
from contextlib import redirect_stdout, suppress
from typing import Any, TextIO

from specrail.harnesses.tool_calls import MAX_INPUT_BYTES, ToolCall
from specrail.hosts import claude_code, edit_diagnostics
from specrail_analyzers.errors import SpecrailError
from specrail_analyzers.git.prefetch import prefetch_current_directory
lazy from specrail.harnesses.call_normalization import AmbiguousCallError, normalize_call
lazy from specrail.hosts.adapters.link import Confirm, HookReply
lazy from specrail.hosts.confirmation import call_agent_tool, confirm_action
lazy from specrail.hosts.slash_commands import run_command
lazy from specrail.policy.guard import (
    GuardOptions,
    GuardResponse,
    evaluate_tool_call,
    format_block_message,
    run_with_guard_timeout,
)

# The first analysis of a large project can exceed the guard's timeout.
_ANALYSIS_TIMEOUT_SECONDS = 60

type Message = dict[str, Any]


def serve(host: str) -> None:
    if host == "claude-code":
        event = read_message() or {}
        if event.get("hook_event_name") == "PostToolUse":
            prefetch_current_directory(includes_refs=True)
        send_message(claude_code.handle_event(event))
        return
    while (request := read_message()) is not None:
        send_message(handle_request(host, request))


def read_message() -> Message | None:
    if not (line := sys.stdin.buffer.readline(MAX_INPUT_BYTES + 1)):
        return None
    if len(line) > MAX_INPUT_BYTES:
        raise SpecrailError(f"the input is over {MAX_INPUT_BYTES:,} bytes.")
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(line), dict):
            return message
    raise SpecrailError("the input must be a JSON object, on one line.")


def send_message(message: Message) -> None:
    print(json.dumps(message), file=sys.__stdout__, flush=True)


def handle_request(host: str, request: Message) -> Message:
    confirm = _request_confirmation if request.get("has_dialog") else None
    match request:
        case {"event": "command", "line": str(line)}:
            with _disable_timeout():
                return run_command(host, line, confirm)._asdict()
        case {"event": event, "tool_name": str(name), "tool_input": dict(tool_input)}:
            call = ToolCall(name, tool_input, directory=str(request.get("cwd", "")))
            call_id = str(request.get("id"))
            match event:
                case "guard":
                    return _handle_guard(host, call, call_id, confirm)
                case "edited":
                    send_message({"working": _ANALYSIS_TIMEOUT_SECONDS})
                    return {"text": edit_diagnostics.get_edit_feedback(call, call_id)}
                case "tool":
                    return _handle_tool(host, call, confirm)
    raise SpecrailError("the request has an unknown event or lacks a required field.")


def _handle_guard(host: str, call: ToolCall, call_id: str, confirm: Confirm | None) -> Message:
    try:
        call = normalize_call(host, call)
    except AmbiguousCallError as error:
        return {"allow": False, "text": format_block_message(str(error)), "is_edit": False}
    response = _authorize_call(host, call, GuardOptions(), confirm)
    is_edit = response.is_allowed and edit_diagnostics.save_pre_edit_content(call, call_id)
    text = format_block_message(response.reason)
    return {"allow": response.is_allowed, "text": text, "is_edit": is_edit}


def _handle_tool(host: str, call: ToolCall, confirm: Confirm | None) -> Message:
    response = _authorize_call(host, call, GuardOptions(is_specrail_tool=True), confirm)
    if not response.is_allowed:
        return HookReply(format_block_message(response.reason), is_error=True)._asdict()
    with _disable_timeout():
        return call_agent_tool(host, call, confirm)._asdict()


def _authorize_call(
    host: str, call: ToolCall, options: GuardOptions, confirm: Confirm | None
) -> GuardResponse:
    response = run_with_guard_timeout(lambda: evaluate_tool_call(call, options))
    if not confirm or response.action is None:
        return response
    return confirm_action(host, call, response, confirm)


def _disable_timeout() -> redirect_stdout[TextIO]:
    """Disable the adapter's timeout, and redirect stdout away from the protocol stream."""
    # The adapter cancels with SIGINT, which a host that runs in the background may ignore.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    send_message({"working": None})
    return redirect_stdout(sys.stderr)


def _request_confirmation(title: str, text: str) -> bool:
    send_message({"ask": title, "text": text})
    return read_message() == {"confirmed": True}
