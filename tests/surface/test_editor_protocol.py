"""The language server's capabilities, commands and `specrail/*` messages."""

from threading import Event

import pytest

from tests.support.model import call_shell
from tests.support.programs import require
from tests.surface.clients import TIMEOUT_SECONDS, LspClient, start_server
from tests.surface.scenarios import (
    FULL_CLIENT_CAPABILITIES,
    PASSING_CHANGE,
    PASSING_REQUIREMENT,
    SPEC_PATH,
    create_project,
    make_write_step,
    serve_scripted_worker,
)
from tests.surface.shapes import format_sections, format_shapes, iter_schema_lines


@pytest.fixture
def project(tmp_path, environment):
    return create_project(tmp_path)


def test_capabilities_and_commands(project, snapshot):
    with start_server(project, "serve") as process:
        client = LspClient(process)
        initialize_result = client.initialize(project, FULL_CLIENT_CAPABILITIES)
        commands = client.send_request("specrail/commands", {})
    schemas = {f"{c['command']} parameters": iter_schema_lines(c.pop("schema")) for c in commands}
    samples = {command["command"]: command for command in commands}
    samples["initialize"] = initialize_result
    assert format_shapes(samples) + format_sections(schemas) == snapshot


def test_requirement_and_run_messages(project, snapshot):
    with start_server(project, "serve") as process:
        client = LspClient(process)
        client.initialize(project, FULL_CLIENT_CAPABILITIES)
        samples = {"specrail/requirements": client.send_request("specrail/requirements", {})}
        new_row = "| `SLUG-R004` | **Digits.** Digits are kept. | Unit test. |\n"
        uri = client.open_document(project, SPEC_PATH, project.read(SPEC_PATH) + new_row)
        document, position = {"textDocument": {"uri": uri}}, {"line": 4, "character": 5}
        selection = {"range": {"start": position, "end": position}, "context": {"diagnostics": []}}
        samples["codeLens"] = client.send_request("textDocument/codeLens", document)
        samples["codeAction"] = client.send_request("textDocument/codeAction", document | selection)
        client.wait_for_message("specrail/requirementsChanged")

        samples["dismissed command"] = client.execute_command("specrail.sdlc.start")
        samples["command"] = client.execute_command("specrail.sdlc.plan", goal=PASSING_REQUIREMENT)
        client.execute_command(
            "specrail.sdlc.raise", question="Keep accents?", requirement=PASSING_REQUIREMENT
        )
        samples["pending-decision"] = client.wait_for_diagnostic("pending-decision")
        samples["pending-approval"] = client.wait_for_diagnostic("pending-approval")
        question = {"command": "specrail.sdlc.decide", "parameter": "decision_id"}
        samples["specrail/question"] = client.send_request("specrail/question", question)
        client.replies["specrail/ask"] = {"choice": 0}
        client.execute_command("specrail.sdlc.approve", artifact="plan.md")
        client.execute_command("specrail.sdlc.build-next")
        samples["specrail/runs, approved"] = client.send_request("specrail/runs", {})
        samples["specrail/report"] = client.send_request("specrail/report", {})

        [plan_path] = project.root.glob(".rstack/runs/*/plan.md")
        plan_path.write_text("An edited plan.\n")
        samples["stale-approval"] = client.wait_for_diagnostic("stale-approval")
        samples["specrail/runs, stale"] = client.send_request("specrail/runs", {})
        plan_path.with_name("tasks.json").write_text("not JSON")
        samples["damaged-state"] = client.wait_for_diagnostic("damaged-state")
        samples["specrail/runs, damaged"] = client.send_request("specrail/runs", {})
        for name in ("ask", "show", "notice", "requirementsChanged", "runsChanged"):
            samples[f"specrail/{name}"] = client.wait_for_message(f"specrail/{name}")
    assert format_shapes(samples) == snapshot


def test_build_messages(project, tmp_path, environment, snapshot):
    require("bwrap", "sandbox-exec")
    is_subscribed = Event()

    def request_approval(request):
        is_subscribed.wait(TIMEOUT_SECONDS)
        return call_shell("touch Dockerfile && rm Dockerfile")

    def wait_for_build(predicate):
        def matches(params):
            return any(map(predicate, params["builds"]))

        return client.wait_for_message("specrail/buildsChanged", matches)

    with (
        serve_scripted_worker(tmp_path, environment) as builder_steps,
        start_server(project, "serve") as process,
    ):
        builder_steps[:] = [request_approval, make_write_step(PASSING_CHANGE)]
        client = LspClient(process)
        client.initialize(project, FULL_CLIENT_CAPABILITIES)
        result = client.execute_command("specrail.build", requirement=PASSING_REQUIREMENT)
        samples = {"specrail.build": result}
        build = {"build": result["details"]["builds"][0]}
        client.send_request("specrail/buildLog", build)
        is_subscribed.set()

        # The client dismisses the question, so the approval stays pending until the command.
        samples["specrail/ask"] = client.wait_for_message("specrail/ask")
        [summary] = wait_for_build(lambda summary: summary["approvals"])["builds"]
        [samples["pending approval"]] = summary["approvals"]
        artifact = summary["approvals"][0]["artifact"]
        client.replies["specrail/ask"] = {"choice": 0}
        client.execute_command("specrail.sdlc.approve", run_id=summary["run_id"], artifact=artifact)
        samples["specrail/buildsChanged"] = wait_for_build(lambda item: item["phase"] == "review")

        logged = client.wait_for_message("specrail/buildLogged")
        # How entries are batched depends on timing, so only the keys are pinned here.
        samples["specrail/buildLogged"] = {"keys": [*logged], "entry_keys": [*logged["entries"][0]]}
        for name in ("builds", "buildLog", "buildReview"):
            params = {} if name == "builds" else build
            samples[f"specrail/{name}"] = client.send_request(f"specrail/{name}", params)
        for path in (*PASSING_CHANGE, "absent.py"):
            params = build | {"path": path}
            samples[f"specrail/buildFile {path}"] = client.send_request(
                "specrail/buildFile", params
            )
        reviewed_result = samples["specrail/buildReview"]["result"]
        for label, result in (
            ("specrail.accept, changed", "0" * 40),
            ("specrail.accept", reviewed_result),
        ):
            samples[label] = client.execute_command("specrail.accept", **build, result=result)
    assert format_shapes(samples) == snapshot
