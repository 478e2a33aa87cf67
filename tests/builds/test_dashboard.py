"""How the dashboard shows builds."""

import re

import pytest

from specrail.sdlc.dashboard import render_dashboard
from specrail_analyzers.project import Project


def get_badges(project):
    """Return the text and the tone of each badge in the Runs section."""
    page = render_dashboard(Project.open(project.root), project.build_store.store)
    badges = re.findall(r'class="badge tone-(\w+)">([A-Z ]+)<', page)
    return [f"{text} {tone}" for tone, text in badges]


# spec: SR-REPORT-R008
@pytest.mark.parametrize(
    ("verdict", "in_review", "command", "expected"),
    [
        ("PASS", "IN REVIEW active", ["accept"], "DONE success"),
        ("FAIL", "FAILED error", ["discard"], "DISCARDED neutral"),
        ("FAIL", "FAILED error", ["accept", "--allow-failed"], "OVERRIDDEN warning"),
    ],
)
def test_a_build_shows_how_it_ended(inline_project, verdict, in_review, command, expected):
    inline_project.validator = f"VERDICT: {verdict}"
    build_id = inline_project.build()["id"]
    assert get_badges(inline_project)[0] == in_review
    assert inline_project.run(*command, build_id).returncode == 0
    assert get_badges(inline_project)[0] == expected
    inline_project.build_store.get_path(build_id, "build.json").unlink()
    assert get_badges(inline_project)[0] == expected


# spec: SR-REPORT-R008
def test_a_build_without_a_process_is_not_in_progress(inline_project):
    builds, badges = inline_project.build_store, []

    def observe_badges(job):
        [build] = builds.list_builds()
        badges.append(get_badges(inline_project))
        builds.save(build.model_copy(update={"phase": "stopped", "stop_code": "cancelled"}))
        badges.append(get_badges(inline_project))
        builds.save(build)
        return {}

    inline_project.builder = observe_badges
    build = builds.read(inline_project.build()["id"])
    assert badges[0][0] == "IN PROGRESS active"
    assert set(badges[1]) == {"CANCELLED neutral"}
    builds.save(build.model_copy(update={"phase": "building"}))
    assert get_badges(inline_project)[0] == "INTERRUPTED warning"
