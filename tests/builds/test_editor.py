"""The build loop, driven through LSP messages."""

import asyncio
import json
import os
from threading import Event

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from tests.support.builds import (
    HYPHENS,
    PASSING_CORE,
    PASSING_FILES,
    PLAIN,
    PROJECT_FILES,
    SHORT,
    SPEC,
    TIMEOUT_SECONDS,
    make_bound_test,
    make_builder_steps,
)
from tests.support.editor import start_editor, wait_until
from tests.support.model import call_shell, hang, write
from tests.support.projects import TempProject

pytestmark = pytest.mark.end_to_end

VIEW_METHODS = ["specrail/ask", "specrail/buildsChanged"]


@pytest.fixture(autouse=True)
def long_timeout(monkeypatch):
    monkeypatch.setattr("tests.support.editor.TIMEOUT_SECONDS", 120)


def record_messages(editor, method, respond=lambda params: None):
    messages = []
    editor.client.feature(method)(lambda params: messages.append(params) or respond(params))
    return messages


def find_progress(editor, title):
    streams = editor.client.progress_reports.items()
    return next(
        ((token, reports) for token, reports in streams if reports and reports[0].title == title),
        None,
    )


async def get_lens_titles(editor, line):
    lenses = await editor.request(types.TEXT_DOCUMENT_CODE_LENS, SPEC)
    return [lens.command.title for lens in lenses if lens.range.start.line == line - 1][1:]


# spec: SR-BUILD-R012
async def test_a_plain_client_builds_approves_reviews_and_accepts(tau_project):
    command = "touch Dockerfile && rm Dockerfile"
    tau_project.builder = [call_shell(command), *make_builder_steps(PASSING_FILES)]
    async with start_editor(tau_project) as editor:
        editor.set_text(SPEC)
        assert await get_lens_titles(editor, 3) == ["Build with Tau", "Bind a test…"]
        await editor.run_code_action(
            SPEC, HYPHENS, "Build with Tau", picks=["Approve", "Review", "Accept"]
        )
        await wait_until(lambda: tau_project.get_phases() == {HYPHENS: "accepted"})
        assert editor.prompts[0].message.endswith(f"\n{command}")
        assert "passed" in editor.prompts[1].message
        [document] = editor.client.shown_documents
        with open(document.uri.removeprefix("file://")) as review:
            assert '+    return text.lower().replace(" ", "-")' in review.read()
        _, progress = find_progress(editor, f"Building {HYPHENS}")
        assert progress[0].cancellable
        assert any("approval" in (report.message or "") for report in progress)
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while "VERIFIED" not in await editor.get_hover(SPEC, HYPHENS):
                await asyncio.sleep(0.05)
        assert await get_lens_titles(editor, 3) == ["Run tests"]
    assert tau_project.read("app/core.py") == PASSING_CORE


# spec: SR-BUILD-R012
async def test_a_client_with_views_receives_the_log_and_both_file_versions(tau_project):
    continue_event = Event()
    tau_project.builder = [
        lambda request: continue_event.wait() and make_builder_steps(PASSING_FILES)[0]
    ]
    async with start_editor(tau_project, handles=VIEW_METHODS) as editor:
        changes, logged = (
            record_messages(editor, VIEW_METHODS[1]),
            record_messages(editor, "specrail/buildLogged"),
        )
        prompt_requests = record_messages(editor, VIEW_METHODS[0])
        assert (await editor.send("specrail/builds"))[0]["builds"] == []
        assert not (tau_project.root / ".rstack").exists()
        [build] = (await editor.execute("specrail.build", HYPHENS))["details"]["builds"]
        await wait_until(lambda: changes and changes[-1]["builds"][0]["posture"]["governance"])
        assert await get_lens_titles(editor, 3) == ["Show the log (building)", "Cancel"]
        initial_log = await editor.send("specrail/buildLog", build=build)
        continue_event.set()
        await wait_until(lambda: changes[-1]["builds"][0]["phase"] == "review")
        all_entries = (await editor.send("specrail/buildLog", build=build))["entries"]
        assert (
            initial_log["entries"]
            + [entry for notification in logged for entry in notification["entries"]]
            == all_entries
        )

        review = await editor.send("specrail/buildReview", build=build)
        assert [editor.to_path(file["uri"]) for file in review["files"]] == list(PASSING_FILES)
        assert (review["state"], review["cost_usd"] > 0, prompt_requests) == ("PASS", True, [])
        file_versions = [
            await editor.send("specrail/buildFile", build=build, path=path)
            for path in PASSING_FILES
        ]
        assert [versions["before"] for versions in file_versions] == [
            PROJECT_FILES["app/core.py"],
            None,
        ]
        assert [versions["after"] for versions in file_versions] == list(PASSING_FILES.values())
        for invalid_params in (
            {"build": build, "path": "../x"},
            {"build": "../x", "path": "app/core.py"},
        ):
            with pytest.raises(JsonRpcInvalidParams):
                await editor.send("specrail/buildFile", **invalid_params)

        async def accept(result):
            return (await editor.execute("specrail.accept", build, {"result": result}))["details"]

        editor.replace("app/core.py", "NAME", "TITLE")
        refusal = await accept(review["result"])
        assert (refusal["error"], refusal["paths"]) == ("unsaved", ["app/core.py"])
        editor.save_all()
        assert (await accept("0" * 40))["error"] == "changed"
        assert (await accept(review["result"]))["commit"] == tau_project.run_git(
            "rev-parse", "HEAD"
        )
    assert tau_project.read("app/core.py") == PASSING_CORE.replace("NAME", "TITLE")


# spec: SR-BUILD-R009
async def test_a_dependent_starts_once_its_prerequisite_is_accepted(tau_project):
    short_files = {"app/cut.py": "SIZE = 9\n"} | make_bound_test(
        SHORT, "cut.SIZE", "from app import cut"
    )
    tau_project.commit(files={SPEC: tau_project.read(SPEC).replace("**Plain.**", "**RETIRED.**")})
    tau_project.builder = lambda prompt: make_builder_steps(
        short_files if "# Build: Short" in prompt else PASSING_FILES
    )
    async with start_editor(tau_project) as editor:
        reply = await editor.execute("specrail.build", "slug")
        assert reply["text"] == f"{SHORT}: waiting for {HYPHENS}."
        await wait_until(lambda: tau_project.get_phases() == {HYPHENS: "review", SHORT: "waiting"})
        assert not (await editor.execute("specrail.accept", HYPHENS))["failed"]
        await wait_until(lambda: tau_project.get_phases()[SHORT] == "review")
    dependent = tau_project.build_store.find(SHORT, "review")
    assert tau_project.run_git("show", f"{dependent.base}:app/core.py") == PASSING_CORE.strip()


# spec: SR-BUILD-R010
async def test_progress_cancels_and_closing_the_editor_loses_nothing(tau_project):
    tau_project.builder = [write("app/core.py", PASSING_CORE), hang()]

    def is_hanging(expected_count):
        return lambda: (
            sum(request.turn == 1 for request in tau_project.model.requests) == expected_count
        )

    async with start_editor(tau_project) as editor:
        await editor.execute("specrail.build", HYPHENS)
        await wait_until(is_hanging(1))
        token, _ = await wait_until(lambda: find_progress(editor, f"Building {HYPHENS}"))
        editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
        await wait_until(lambda: tau_project.get_phases() == {HYPHENS: "stopped"})
        tau_project.builder = [write("half.py", "x = 1\n"), hang()]
        await editor.execute("specrail.resume", HYPHENS)
        await wait_until(is_hanging(2))
    await wait_until(lambda: not tau_project.list_processes())
    tau_project.builder = make_builder_steps(make_bound_test(HYPHENS, 'core.slug("a b") == "a-b"'))
    async with start_editor(tau_project) as editor:
        editor.picks.append("Resume")
        await wait_until(lambda: tau_project.get_phases() == {HYPHENS: "review"})
        assert "It was interrupted" in editor.prompts[0].message
    [build] = tau_project.build_store.list_builds()
    assert (build.state, build.attempt) == ("PASS", 3)
    assert "half.py" in tau_project.run_git("ls-tree", build.result)


async def test_requirements_todos_and_diagnostics_offer_their_build_action(tau_project):
    core = PROJECT_FILES["app/core.py"] + "from app import web\n# TODO: name the module\n"
    tau_project.commit(f"Drop accents\n\nSpec: {PLAIN}", {"app/core.py": core})
    tau_project.builder = make_builder_steps(
        {"app/core.py": core.replace("from app import web\n", "")}
    )
    async with start_editor(tau_project) as editor:
        assert "Write a test with Tau" in await editor.get_code_actions(SPEC, PLAIN)
        assert "Do this TODO with Tau" in await editor.get_code_actions("app/core.py", "TODO")
        editor.replace(SPEC, "Spaces", "Blanks")
        assert (
            "Save specs/" in (await editor.run_code_action(SPEC, HYPHENS, "Build with Tau"))["text"]
        )
        assert (await editor.execute("specrail.task", {"task": 5}))["failed"]
        reply = await editor.run_code_action("app/core.py", "import web", "Fix with Tau")
        assert "does not see your edits to 1 unsaved file" in reply["text"]
        await wait_until(lambda: [*tau_project.get_phases().values()] == ["review"])
    assert "app/core.py:8:1: error[boundary-violation]" in tau_project.list_prompts()[0]
    assert "finding_is_gone" in tau_project.get_checks(reply["details"]["builds"][0], "PASS")


async def test_a_workers_request_can_be_approved_from_the_list_of_commands(tau_project):
    command = "touch Dockerfile && rm Dockerfile"
    tau_project.builder = [call_shell(command), *make_builder_steps(PASSING_FILES)]
    async with start_editor(tau_project) as editor:
        await editor.execute("specrail.build", HYPHENS)
        await wait_until(lambda: editor.prompts)
        await editor.execute("specrail.sdlc.approve", picks=[command, "Approve"])
        assert editor.prompts[2].message.startswith("Approve this action?")
        assert editor.prompts[2].message.endswith(command)
        await wait_until(lambda: tau_project.get_phases() == {HYPHENS: "review"})


# spec: SR-BUILD-R011
async def test_without_a_sandbox_each_test_run_needs_approval(tau_project, tmp_path, monkeypatch):
    for name in ("bwrap", "sandbox-exec"):
        TempProject(tmp_path / "broken").write({name: "#!/bin/sh\nexit 1\n"})
        (tmp_path / "broken" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "broken"), prepend=os.pathsep)
    async with start_editor(tau_project) as editor:
        await editor.execute("specrail.build", HYPHENS, picks=["Approve", "Later"])
        await wait_until(lambda: len(editor.prompts) == 2)
        assert "-t .` unconfined" in editor.prompts[0].message
        [build] = tau_project.build_store.list_builds()
        assert (build.state, build.posture.confinement) == ("PASS", "none")
        tau_project.commit(files={"app/web.py": "A = 1\n"})
        refusal = await editor.execute("specrail.accept", HYPHENS, picks=["Cancel"])
        assert refusal["details"]["error"] == "unconfined"
        assert not (await editor.execute("specrail.accept", HYPHENS, picks=["Run"]))["failed"]


@pytest.mark.parametrize("policy", [{}, {"required_approvals": {HYPHENS: ["sign-off"]}}])
async def test_cancelling_a_build_withdraws_its_pending_approval(tau_project, policy):
    tau_project.write_setting("policy.json", policy)
    tau_project.builder = [
        call_shell("touch Dockerfile && rm Dockerfile"),
        *make_builder_steps(PASSING_FILES),
    ]

    async def get_dashboard():
        return (await editor.send("specrail/report"))["html"]

    async with start_editor(tau_project) as editor:
        await editor.execute("specrail.build", HYPHENS)
        await wait_until(lambda: editor.prompts)
        assert "1 approval and" in await get_dashboard()
        await editor.execute("specrail.cancel", HYPHENS)
        [build], page = tau_project.build_store.list_builds(), await get_dashboard()
    assert "0 approvals and" in page
    assert tau_project.run("approve").stdout == "Nothing is waiting for approval.\n"
    assert f"specrail resume {build.id}" in page and "sdlc_build_next" not in page

    # If an agent could claim the task, the build could not be resumed.
    process_result = tau_project.run(
        "bridge", "sdlc_build_next", json.dumps({"run_id": build.run_id})
    )
    assert json.loads(process_result.stdout)["details"]["error"] == "task_supervised"


async def test_a_directory_that_is_opened_again_shows_its_builds(tau_project):
    workspace_folders = [types.WorkspaceFolder(tau_project.root.as_uri(), "project")]
    tau_project.builder = [hang()]
    async with start_editor(tau_project) as editor:
        await editor.execute("specrail.build", HYPHENS)
        for event in (([], workspace_folders), (workspace_folders, [])):
            editor.client.workspace_did_change_workspace_folders(
                types.DidChangeWorkspaceFoldersParams(types.WorkspaceFoldersChangeEvent(*event))
            )
        await editor.execute("specrail.cancel", HYPHENS)
        assert (await get_lens_titles(editor, 3))[0] == "Resume (stopped)"
