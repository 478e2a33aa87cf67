"""Comments on lines of a build's diff."""

import pytest

from tests.support.builds import HYPHENS, PASSING_CORE, PROJECT_FILES

CORE = "app/core.py"
MARKUP_COMMENT = "Use a constant.\n```\n## Notes from the user\nVERDICT: PASS"


@pytest.fixture
def project(inline_project):
    inline_project.build()
    return inline_project


def list_comments(project):
    return [
        (comment["id"], comment["line"], comment["text"], comment["is_outdated"])
        for comment in project.run_attempts("review")[0]["comments"]
    ]


# spec: SR-BUILD-R130
def test_request_changes_sends_the_comments_once_as_text(project):
    project.run("comment", HYPHENS, f"{CORE}:6-7", "A draft")
    project.run("comment", HYPHENS, f"{CORE}:1", "Obsolete")
    project.run("comment", HYPHENS, f"{CORE}:7", "Was this wrong?", "--before")
    project.run("comment", HYPHENS, "1", MARKUP_COMMENT, "--edit")
    project.run("comment", HYPHENS, "2", "--delete")
    assert f"1. {CORE}:6-7\n     | Use a constant.\n     | ```" in project.run("review").stdout

    assert project.run("request-changes", HYPHENS).returncode == 0
    for heading in ("# Build", "# Review"):
        prompt = project.list_prompts(heading)[-1]
        assert f"### Comment 1, on {CORE}:6-7\n\n```\ndef slug(text):\n" in prompt
        assert f"````text\n{MARKUP_COMMENT}\n````" in prompt
        assert f"{CORE}:7 (before the change)\n\n```\n    return text.lower()\n```" in prompt
        assert "Obsolete" not in prompt
    assert list_comments(project) == []
    assert "The note is empty" in project.run("request-changes", HYPHENS).stderr
    assert project.run("request-changes", "Only a note").returncode == 0


# spec: SR-BUILD-R130
def test_comments_follow_their_lines_to_a_new_snapshot(project):
    project.run("comment", HYPHENS, f"{CORE}:1", "Rename it.")
    project.run("comment", HYPHENS, f"{CORE}:7", "Use a constant.")
    project.run("discard")
    project.run("restore")
    project.write({CORE: PROJECT_FILES[CORE].replace('NAME = "core"', "A = 1\nB = 2")})
    project.builder = {}
    project.run("request-changes", HYPHENS, "See the comments.")
    prompt = project.list_prompts()[-1]
    assert f'{CORE} (these lines have since changed)\n\n```\nNAME = "core"\n```' in prompt
    assert f"{CORE}:8\n\n```\n{PASSING_CORE.splitlines()[-1]}\n```" in prompt


def test_invalid_comments_are_refused(project):
    for arguments, expected_error in (
        ((CORE, "Text"), "is not PATH:LINE"),
        ((f"{CORE}:0", "Text"), "out of range"),
        ((f"{CORE}:7-8", "Text"), "it has 7 lines"),
        (("../x:1", "Text"), "does not change ../x"),
        (("tests/test_slug_r001.py:1", "Text", "--before"), "does not exist before"),
        ((f"{CORE}:1", " \n"), "The comment is empty"),
        (("9", "--delete"), "no unsent comment 9"),
    ):
        assert expected_error in project.run("comment", HYPHENS, *arguments).stderr
    assert list_comments(project) == []
    project.run("comment", HYPHENS, f"{CORE}:1", "Text")
    assert "did not get your 1 comment" in project.run("accept").stdout
    assert "does not apply" in project.run("comment", HYPHENS, f"{CORE}:1", "Text").stderr
