"""Handles Claude Code's `PreToolUse` and `PostToolUse` hooks, in Claude Code's format."""

from typing import Any

from specrail.harnesses.tool_calls import ToolCall
from specrail.hosts import edit_diagnostics
from specrail_analyzers.errors import SpecrailError
lazy from specrail.policy.guard import (
    GuardOptions,
    GuardResponse,
    evaluate_tool_call,
    format_block_message,
    run_with_guard_timeout,
)

TOOL_PREFIX = "mcp__plugin_specrail_specrail__"

# In the other permission modes, a prompt can be answered without the user.
_INTERACTIVE_MODES = ("default", "acceptEdits", "plan")


def handle_event(event: dict[str, Any]) -> dict[str, Any]:
    name, tool_input = event.get("tool_name"), event.get("tool_input")
    if not isinstance(name, str) or not isinstance(tool_input, dict):
        raise SpecrailError("the hook's input lacks tool_name or tool_input.")
    call = ToolCall(
        name, tool_input, str(event.get("agent_type") or ""), str(event.get("cwd") or "")
    )
    call_id = str(event.get("tool_use_id"))
    if event.get("hook_event_name") == "PostToolUse":
        feedback = edit_diagnostics.get_edit_feedback(call, call_id)
        return _format_output("PostToolUse", additionalContext=feedback) if feedback else {}
    options = GuardOptions(is_specrail_tool=name.startswith(TOOL_PREFIX))
    response = run_with_guard_timeout(lambda: evaluate_tool_call(call, options))
    if response.is_allowed:
        edit_diagnostics.save_pre_edit_content(call, call_id)
        # An explicit "allow" would bypass Claude Code's own permission rules.
        return {}
    return _format_denial(response, event.get("permission_mode") in _INTERACTIVE_MODES)


def _format_denial(response: GuardResponse, can_prompt: bool) -> dict[str, Any]:
    decision, reason = "deny", format_block_message(response.reason)
    if artifact := response.approval_artifact:
        # A run must record the approver, which a permission prompt does not report.
        reason += f" To ask the user here, call sdlc_approve with the artifact {artifact}."
    elif can_prompt and response.action is not None:
        decision, reason = "ask", f"Specrail: {response.reason}"
    return _format_output(
        "PreToolUse", permissionDecision=decision, permissionDecisionReason=reason
    )


def _format_output(event: str, **fields: str) -> dict[str, Any]:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}
