"""The project memory."""

import shutil

import pytest

from specrail.sdlc.service import InvalidToolCallError
from tests.support.lifecycle import LifecycleProject

SECRET = "x9Yz" * 6


# spec: SR-LIFE-R013
@pytest.mark.parametrize(
    "learning",
    [
        f"Set DB_PASSWORD={SECRET} first",
        f'The file has "apiKey": "a {SECRET}"',
        f"AWS_SECRET_ACCESS_KEY: {SECRET}",
        f"Send Authorization: Bearer {SECRET}",
        f"Use postgres://app:{SECRET}@db/app",
        f"Run deploy --token {SECRET}",
        f"The password is {SECRET}",
        f"It takes ghp_{SECRET} or sk-{SECRET}",
        f"The session is eyJhbGciOiJIUzI1.{SECRET}.abc",
        f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}",
    ],
)
def test_secrets_are_redacted(temp_project, home, learning):
    LifecycleProject(temp_project.root).call_as_agent("memory", action="append", learning=learning)
    [facts] = home.glob(".rstack/projects/*/memory/facts.jsonl")
    assert SECRET not in facts.read_text()
    assert "[redacted]" in facts.read_text()


def test_a_repeated_fact_is_listed_once_at_its_latest_position(lifecycle):
    for fact in ("Slugs are ASCII", "Slugs are short", "Slugs are ASCII"):
        lifecycle.call_as_agent("memory", action="append", learning=fact)
    lifecycle.call_as_agent("memory", action="search", query="slugs")
    assert lifecycle.text.splitlines() == ["- Slugs are short", "- Slugs are ASCII"]


def test_facts_appear_in_prompts_after_the_project_is_moved(lifecycle, tmp_path):
    fact = "The token is refreshed by the task-scheduler-of-last-resort"
    lifecycle.call_as_agent("memory", action="append", learning=fact)
    lifecycle.call_as_agent("memory", action="append", learning="Slugs are ASCII")
    moved = LifecycleProject(shutil.move(lifecycle.root, tmp_path / "moved"))
    assert moved.call_as_agent("memory", action="search", query="TOKEN")["count"] == 1
    moved.plan()
    moved.claim()
    assert fact in moved.text


@pytest.mark.parametrize("learning", ["", "x" * 1001])
def test_an_empty_or_oversized_fact_is_rejected(temp_project, learning):
    with pytest.raises(InvalidToolCallError, match="learning"):
        LifecycleProject(temp_project.root).call_as_agent(
            "memory", action="append", learning=learning
        )
