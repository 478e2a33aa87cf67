"""The lifecycle commands in a standard LSP client, which supports no `specrail/*` method."""

import json
import os
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from lsprotocol import types

from specrail.sdlc.commands import COMMANDS
from specrail.store import actions
from tests.support.editor import start_editor, wait_until
from tests.support.lifecycle import BROKEN_SLUG, GOOD_SLUG, create_project
from tests.support.programs import require
from tests.support.projects import TempProject
from tests.support.samples import CART, CART_SPEC, FEATURES, KIRO, OPENSPEC

pytestmark = pytest.mark.end_to_end


@pytest.fixture
def lifecycle(tmp_path, monkeypatch):
    return create_project(tmp_path / "my project", monkeypatch)


def get_run_path(lifecycle, *names):
    return lifecycle.current_run.store.format_path(lifecycle.current_run.get_path(*names))


def get_codes(editor, path):
    return [
        d.code for d in editor.get_diagnostics(path) if d.severity != types.DiagnosticSeverity.Hint
    ]


async def run_sdlc(editor, name, *arguments, picks=()):
    return await editor.execute(f"specrail.sdlc.{name}", *arguments, picks=picks)


async def wait_for_opened_file(editor):
    """Return the path of the next `window/showDocument` request."""
    await wait_until(lambda: editor.client.shown_documents)
    return Path(unquote(urlparse(editor.client.shown_documents.pop(0).uri).path))


async def submit_form(editor, text):
    form = await wait_for_opened_file(editor)
    blank = form.read_text()
    form.write_text(text + blank)
    # The server would miss a save within the file system's timestamp granularity.
    os.utime(form, (1, 1))
    return blank


# spec: SR-LIFE-R012
async def test_a_run_goes_from_start_to_done(lifecycle):
    require("bwrap", "sandbox-exec")
    async with start_editor(lifecycle) as editor:

        async def approve_artifact(artifact):
            if artifact != "plan.md":
                update = {"action": "update", "content": '{"note": "Agreed"}'}
                await run_sdlc(editor, "spec", artifact, update)
            assert not (await run_sdlc(editor, "approve", picks=[artifact]))["failed"]

        await run_sdlc(editor, "start", "Slugs use hyphens", picks=["Interactive"])
        planned = await run_sdlc(editor, "plan", picks=["The current run"])
        for _ in planned["details"]["tasks"]:
            claim = await run_sdlc(editor, "build-next")
            for artifact in claim["details"].get("missing_approvals", ()):
                await approve_artifact(artifact)
                claim = await run_sdlc(editor, "build-next")
            task = claim["details"]["task"]
            lifecycle.submit_output(task, {"slug.py": GOOD_SLUG} if task["id"] == "07-code" else {})
            report = await run_sdlc(editor, "validate", picks=[task["id"]])
            assert report["details"]["status"] == "PASS", report["text"]
        await approve_artifact("release-readiness.json")
        status = (await run_sdlc(editor, "status"))["details"]
    assert (status["manifest"]["status"], status["counts"]) == ("DONE", {"PASS": 15})
    assert {record["approver"] for record in status["approvals"]} == {"Tester"}


async def test_no_command_needs_an_argument(lifecycle):
    lifecycle.plan(mode="interactive")
    lifecycle.call_as_agent("decisions", question="Keep accents?")
    lifecycle.approve("plan.md")
    async with start_editor(lifecycle) as editor:
        for command in COMMANDS:
            reply = await run_sdlc(editor, command.id)
            # None means that the command prompted and the user dismissed the prompt.
            assert reply is None or not reply["failed"] or reply["text"].startswith("No"), reply


async def test_a_task_is_validated_and_rolled_back_from_the_plan(lifecycle):
    require("bwrap", "sandbox-exec")
    lifecycle.plan()
    plan = get_run_path(lifecycle, "plan.md")
    async with start_editor(lifecycle) as editor:
        await editor.send("specrail/runs")
        claim = await editor.run_code_action(plan, "07-code", "I'll do it (claim task 07-code)")
        assert "# Task 07-code" in (await wait_for_opened_file(editor)).read_text()
        lifecycle.submit_output(claim["details"]["task"], {"slug.py": BROKEN_SLUG})
        for path, needle in [
            (get_run_path(lifecycle, "tasks.json"), '"title"'),
            (get_run_path(lifecycle, "tasks", "07-code", "builder.json"), "{"),
        ]:
            assert "Validate task 07-code" in await editor.get_code_actions(path, needle)
        assert "Validate task 08-testing" not in await editor.get_code_actions(plan, "08-testing")
        report = await editor.run_code_action(plan, "07-code", "Validate task 07-code")
        assert report["failed"]
        assert "AssertionError" in (await wait_for_opened_file(editor)).read_text()
        assert await editor.run_code_action(plan, "07-code", "Roll back task 07-code") is None
        await editor.run_code_action(plan, "07-code", "Roll back task 07-code", picks=["Roll back"])
    assert (
        lifecycle.run_git("status", "--porcelain"),
        lifecycle.get_task_statuses()["07-code"],
    ) == ("", "PENDING")


async def test_code_actions_plan_and_trace_a_requirement(lifecycle):
    lifecycle.write({**CART_SPEC, "cart.py": "# CART-R002\n"})
    async with start_editor(lifecycle) as editor:
        offered = ["Plan CART-R002", "Trace CART-R002", "Raise a decision on CART-R002…"]
        on_definition = ["Build with Tau", "Bind a test…", "Bind tests with Tau", *offered]
        assert list(await editor.get_code_actions(CART, "Merging")) == on_definition
        assert list(await editor.get_code_actions("cart.py", "#")) == ["Build with Tau", *offered]
        assert not await editor.get_code_actions("slug.py", "def")
        assert (
            "No run has a task"
            in (await editor.run_code_action(CART, "Merging", offered[1]))["text"]
        )
        await editor.run_code_action(CART, "Merging", offered[0])
        assert lifecycle.get_task_statuses() == {"CART-R002": "PENDING"}
        assert "I'll do it (claim task CART-R002)" in await editor.get_code_actions(CART, "Merging")
        assert (
            "CART-R002 is PENDING"
            in (await editor.run_code_action(CART, "Merging", offered[1]))["text"]
        )


# spec: SR-LIFE-R014
async def test_a_decision_is_typed_into_a_form_and_shows_on_its_requirement(lifecycle):
    async with start_editor(lifecycle.write(CART_SPEC)) as editor:
        await editor.run_code_action(CART, "Merging", "Raise a decision on CART-R002…")
        await submit_form(editor, "Which cart wins?")
        await editor.assert_diagnostics(CART, ("pending-decision", "CART-R002"))
        assert editor.get_diagnostics(CART)[0].message == "DEC-001 is pending: Which cart wins?"
        editor.set_text(CART, "\n\n" + editor.get_text(CART))
        await editor.assert_diagnostics(CART, ("pending-decision", "CART-R002"))
        await editor.run_code_action(CART, "Merging", "Resolve DEC-001…")
        assert "# Which cart wins?" in await submit_form(editor, "The newer\n")
        await editor.assert_diagnostics(CART)
    assert lifecycle.read_state("decisions.json")["decisions"][0]["resolution"] == "The newer"


async def test_a_client_with_no_prompts_chooses_by_number_in_a_form(lifecycle):
    async with start_editor(lifecycle) as editor:
        del editor.client.protocol.fm.features[types.WINDOW_SHOW_MESSAGE_REQUEST]
        await run_sdlc(editor, "start", "Slugs")
        assert "# 2. Express: " in await submit_form(editor, "3")
        await wait_until(lambda: any("not the number" in m.message for m in editor.client.messages))
        await run_sdlc(editor, "start", "Slugs")
        await submit_form(editor, "2")
        await wait_until(lambda: any("Started" in m.message for m in editor.client.messages))
    assert lifecycle.read_state("manifest.json")["mode"] == "express"


# spec: SR-LIFE-R014
async def test_run_diagnostics_track_external_store_changes(lifecycle):
    async with start_editor(lifecycle) as editor:
        await editor.flush()
        lifecycle.plan(mode="interactive")
        plan = get_run_path(lifecycle, "plan.md")
        await wait_until(lambda: get_codes(editor, plan) == ["pending-approval"])
        lifecycle.approve("plan.md")
        await wait_until(lambda: get_codes(editor, plan) == [])
        lifecycle.call_as_agent("decisions", question="Keep accents?")
        await editor.assert_diagnostics(
            plan, ("pending-decision", "7. `06-architecture` Architecture")
        )

        lifecycle.write(
            {(design := get_run_path(lifecycle, "specs", "architecture.md")): "One function."}
        )
        lifecycle.approve("architecture.md")
        lifecycle.write({design: "Two functions."})
        await editor.assert_diagnostics(design, ("stale-approval", "Two functions."))
        await editor.run_code_action(design, "Two", "Approve architecture.md")
        await editor.assert_diagnostics(design)
        assert list(await editor.get_code_actions(design, "Two")) == ["Reject architecture.md"]

        lifecycle.write({".rstack/policy.json": "{"})
        await editor.assert_diagnostics(".rstack/policy.json", ("damaged-state", "{"))
        lifecycle.write({".rstack/policy.json": "{}"})
        await editor.assert_diagnostics(".rstack/policy.json")


# spec: SR-LIFE-R006
async def test_approval_requires_the_displayed_content(lifecycle):
    lifecycle.plan(mode="interactive")
    plan = get_run_path(lifecycle, "plan.md")
    async with start_editor(lifecycle) as editor:
        editor.set_text(plan)
        lifecycle.write({plan: "# Plan\n\nDelete everything.\n"})
        reply = await run_sdlc(editor, "approve", "plan.md")
        assert "not the one on disk" in reply["text"]

        hidden = "rm -r src \x1b[2J[Yes](command:quit)"
        name = actions.request_action(lifecycle.current_run, None, {"run": hidden}, hidden)
        assert await run_sdlc(editor, "approve", name, picks=["Cancel"]) is None
        assert "rm -r src \\x1b[2J[Yes] (command:quit)" in editor.prompts[-1].message
        assert lifecycle.read_state("approvals.json") == []
        await run_sdlc(editor, "approve", name, picks=["Approve"])
    assert [record["artifact"] for record in lifecycle.read_state("approvals.json")] == [name]


async def test_validate_confirms_unsaved_files_and_missing_handoff(lifecycle):
    lifecycle.plan()
    lifecycle.claim()
    async with start_editor(lifecycle) as editor:
        editor.set_text("specrail.toml")
        editor.set_text("slug.py", GOOD_SLUG)
        assert await run_sdlc(editor, "validate", "07-code", picks=["Cancel"]) is None
        assert editor.prompts[0].message.endswith("1 file unsaved:\nslug.py")
        editor.save_all()
        assert await run_sdlc(editor, "validate", "07-code", picks=["Cancel"]) is None
        assert "no builder.json" in editor.prompts[1].message
    assert lifecycle.get_task_statuses()["07-code"] == "IN_PROGRESS"


# spec: SR-LIFE-R005
async def test_a_server_in_an_agents_session_cannot_approve(lifecycle, monkeypatch):
    lifecycle.plan(mode="interactive")
    monkeypatch.setenv("RSTACK_AGENT_CONTEXT", "builder")
    async with start_editor(lifecycle) as editor:
        reply = await run_sdlc(editor, "approve", "plan.md")
    assert (reply["details"]["error"], lifecycle.read_state("approvals.json")) == (
        "person_required",
        [],
    )


async def test_error_messages_name_editor_commands(lifecycle):
    async with start_editor(lifecycle) as editor:
        assert (await run_sdlc(editor, "status"))["failed"]
        assert editor.client.messages[-1].message.endswith('Start one with "Start Run".')
        assert "takes nothing" in (await run_sdlc(editor, "status", "x"))["text"]
        assert "goal: Input should be" in (await run_sdlc(editor, "start", 1, "express"))["text"]
    assert not (lifecycle.root / ".rstack").exists()


async def test_long_choice_lists_are_paginated(lifecycle):
    rows = "".join(f"- **BIG-{number}**: Thing {number}\n" for number in range(1, 21))
    async with start_editor(lifecycle.write({"specs/big.md": rows})) as editor:
        await run_sdlc(editor, "plan", picks=["More", "BIG-20"])
    assert lifecycle.get_task_statuses() == {"BIG-20": "PENDING"}


async def test_the_user_selects_among_several_projects(tmp_path):
    first, second = TempProject(tmp_path / "first"), TempProject(tmp_path / "second")
    async with start_editor(first, second) as editor:
        await run_sdlc(editor, "start", "Tidy up", "express", picks=["second"])
        assert not (first.root / ".rstack").exists()
        reply = await run_sdlc(editor, "status", {"uri": second.root.as_uri()})
    assert "Tidy up" in json.dumps(reply["details"])


async def test_every_goal_that_is_offered_names_requirements(lifecycle):
    lifecycle.write(
        {".kiro/specs/post/requirements.md": KIRO, "openspec/specs/auth/spec.md": OPENSPEC}
    )
    lifecycle.write({**FEATURES, **CART_SPEC, "specs/pay.md": "# Pay\n\n- **PAY-1**: Cards\n"})
    async with start_editor(lifecycle) as editor:
        params = {"command": "specrail.sdlc.plan", "parameter": "goal"}
        goals = [c["value"] for c in (await editor.send("specrail/question", **params))["choices"]]
    assert len(goals) > 12
    for goal in goals:
        assert lifecycle.call_as_agent("plan", goal=goal)["tasks"][0].get("requirement"), goal
