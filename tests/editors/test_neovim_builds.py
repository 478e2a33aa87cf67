"""The build workflow in real Neovim."""

import pytest

from tests.support.builds import (
    HYPHENS,
    PASSING_CORE,
    PASSING_FILES,
    SPEC,
    create_build_project,
    make_builder_steps,
    wait_until,
    write_handoff,
)
from tests.support.model import call_shell, hang, reply_with
from tests.support.neovim import run_scenario
from tests.support.programs import require
from tests.support.tau import MODEL, PROVIDER, require_real_tau

pytestmark = pytest.mark.end_to_end

CART = "src/shop/domain/cart.py"
DISCOUNT = '''
    def discounted(self, percent: int) -> Cents:
        """SHOP-CART-R005"""
        return self.total - self.total * percent // 100
'''
DISCOUNT_TEST = """from shop.domain.cart import Cart


# spec: SHOP-CART-R005
def test_a_discount_is_rounded_down():
    cart = Cart()
    cart.add("tea", 355)
    assert cart.discounted(10) == 320
"""
UNUSUAL_PATH = "app/x 100%{1} | é.h"
RISKY_COMMAND = "touch Dockerfile && rm Dockerfile"


@pytest.fixture
def build_project(tmp_path, monkeypatch):
    require("bwrap", "sandbox-exec")
    build_project = create_build_project(tmp_path / "my project", monkeypatch)
    with build_project.model:
        yield build_project


# spec: SR-NVIM-R004, SR-NVIM-R005
@pytest.mark.parametrize("runtime", ["fake-tau", "tau"])
def test_build_approve_review_and_accept(build_project, runtime, monkeypatch):
    if runtime == "tau":
        build_project.use_real_tau(monkeypatch, require_real_tau())
    else:
        build_project.use_fake_tau(monkeypatch)
    build_project.load_demo()
    # The sandbox cannot see pytest plugins that are installed from elsewhere in editable mode.
    tests = "\n[tests]\ncommand = 'python3 -m pytest -q --disable-plugin-autoload'\n"
    build_project.commit(files={"specrail.toml": build_project.read("specrail.toml") + tests})
    files = {CART: build_project.read(CART) + DISCOUNT, "tests/test_discount.py": DISCOUNT_TEST}
    build_project.builder = [
        call_shell(RISKY_COMMAND + "\n# more" * 80),
        *make_builder_steps(files),
    ]
    run_scenario(build_project, "building", RISKY_COMMAND=RISKY_COMMAND)
    assert "Spec: SHOP-CART-R005" in build_project.run_git("log", "-1", "--format=%B")
    assert build_project.run_git("show", "--format=", "--name-only").split() == list(files)
    assert build_project.run_git("diff", "--name-only").split() == [
        CART,
        "src/shop/domain/money.py",
    ]


# spec: SR-NVIM-R005
def test_steer_cancel_resume_request_changes_and_discard(build_project, monkeypatch):
    build_project.use_fake_tau(monkeypatch)
    fixed_source = build_project.read("app/core.py").replace("\n", "\r\n")
    build_project.commit(files={"app/core.py": f"import app.web\r\n{fixed_source}".encode()})
    # Each session consumes one step: before the cancel, the resume, the answer and the change
    # request.
    steps = [
        call_shell(RISKY_COMMAND),
        write_handoff("BLOCKED", questions=["May the import go?"]),
        *make_builder_steps({"app/core.py": fixed_source}),
        *make_builder_steps(
            {
                "app/core.py": f"# The core stays apart.\r\n{fixed_source}",
                UNUSUAL_PATH: "// vim: ft=sh",
            }
        ),
    ]
    build_project.builder = [lambda request: steps.pop(0)]
    run_scenario(build_project, "steering", UNUSUAL_PATH=UNUSUAL_PATH)
    prompts = [request.prompts[0] for request in build_project.model.requests]
    assert any("Keep it short" in text and "Say why, 100% of it" in text for text in prompts)
    assert "Name the argument.\n%{1} stays text" in prompts[-1] and "Obsolete" not in prompts[-1]


# spec: SR-BUILD-R040, SR-BUILD-R041
def test_accept_confirms_a_changed_requirement_and_a_failed_build(build_project, monkeypatch):
    build_project.use_fake_tau(monkeypatch)
    build_project.allow_attempts(1)
    build_project.build()
    changed_spec = build_project.read(SPEC).replace("Spaces", "Spaces and tabs")
    build_project.commit(files={SPEC: changed_spec})
    build_project.validator = [reply_with("VERDICT: FAIL")]
    run_scenario(build_project, "accept_dialogs")
    assert "Spaces and tabs" in build_project.list_prompts()[-1]
    commit_message = build_project.run_git("log", "-1", "--format=%B")
    assert commit_message.endswith("Validation: failed (code_review)")


# spec: SR-BUILD-R131, SR-BUILD-R134, SR-BUILD-R135
def test_resume_set_up_a_model_and_edit_the_worktree(build_project, monkeypatch):
    build_project.use_fake_tau(monkeypatch)
    build_project.builder = [hang()]
    with build_project.start("build", HYPHENS) as process:
        wait_until(lambda: build_project.model.requests)
        process.kill()
    wait_until(lambda: build_project.get_phases() == {HYPHENS: "stopped"})
    build_project.builder = make_builder_steps(PASSING_FILES)
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    run_scenario(build_project, "worktree", WORKER_SETTING=f"model = '{PROVIDER}/{MODEL}'")
    assert build_project.read("app/core.py") == f"# Mine.\n{PASSING_CORE}"
    assert "Validation: failed" not in build_project.run_git("log", "-1", "--format=%B")
