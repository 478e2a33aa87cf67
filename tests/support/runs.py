"""A run of two requirements: one for a worker to build, and one for a user to write."""

from tests.support.builds import (
    HYPHENS,
    PASS_REPLY,
    PASSING_CORE,
    PASSING_FILES,
    PLAIN,
    SPEC,
    make_bound_test,
    make_builder_steps,
)
from tests.support.markers import make_requirements_table

CORE = "app/core.py"
TWO_REQUIREMENTS = {
    SPEC: make_requirements_table(
        f"{HYPHENS} **Hyphens.** Spaces become hyphens.",
        f"{PLAIN} **Plain.** Accents are dropped.",
    )
}
PLAIN_CODE = 'def strip_accents(text):\n    return text.replace("\\xe9", "e")\n'
PLAIN_TEST = make_bound_test(PLAIN, 'web.strip_accents("\\xe9") == "e"', "from app import web")
PLAIN_FILES = {"app/web.py": PLAIN_CODE, **PLAIN_TEST}
LINE_COMMENT = "Say what this returns"
REVISED_CORE = PASSING_CORE.replace("(text):\n", '(text):\n    """Return a slug."""\n')


def make_session_steps(prompt):
    """Return the model's steps for `prompt`. The builder revises its work for `LINE_COMMENT`."""
    if prompt.startswith("# Review"):
        return [PASS_REPLY]
    if LINE_COMMENT in prompt:
        return make_builder_steps({CORE: REVISED_CORE})
    return make_builder_steps(PLAIN_FILES if f"Build {PLAIN}" in prompt else PASSING_FILES)
