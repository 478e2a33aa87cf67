"""The rules of a state machine that changes a project's files, config and git state on disk."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from tests.support.markers import make_requirements_table
from tests.support.projects import TempProject
from tests.support.samples import CART, NO_HI_FROM_LO, PACKAGE

CODE = [
    "",
    "import p.hi.x  # A-R001",
    "from p import mid\n# A-R002, R003",
    "from p.hi import x, y\n# 002-mail FR-002",
    "# specs/cart/plan.md#steps\n# FR-001\n# specrail: ignore[unknown-requirement] old\n# A-R002",
    "# spec: A-R001\ndef test_total(): run()",
]
FEATURE = ["- **FR-001**: One.", "- **FR-001**: Other.\n- **FR-002**: Two.", "Prose on FR-001."]
TEXTS = {
    CART: [
        make_requirements_table("A-R001", "A-R002"),
        make_requirements_table("A-R001 **Reworded.**", "A-R003", "A-R003"),
        make_requirements_table("A-R002 **RETIRED.**"),
        "",
    ],
    "specs/cart/plan.md": [
        "# Steps\nA-R003",
        "[a](../../p/lo/a.py) [b](../002-mail/spec.md)",
        "[c](../../out/c.md)",
    ],
    "specs/cart/status.json": ['{"delivery_state": "SPECIFIED"}', "{"],
    "specs/001-cart/spec.md": FEATURE,
    "specs/002-mail/spec.md": FEATURE,
    "specrail.toml": [
        NO_HI_FROM_LO,
        f'exclude = ["p/mid.py", "out/"]\n{NO_HI_FROM_LO}',
        '[severity]\nunknown-requirement = "warning"\n[specs]\nignore = ["FR"]',
        "[broken",
    ],
    ".gitignore": ["", "p/hi/y.py\ntests/\nout/"],
    "out/c.md": [""],
    "tests/specrail.toml": [""],
    **dict.fromkeys(["p/lo/a.py", "p/mid.py", "p/hi/y.py", "tests/test_a.py"], CODE),
}
# An unsaved buffer of these has no effect.
READ_FROM_DISK = (".gitignore", "tests/specrail.toml")
MOVES = [("p/lo", "p/low"), ("specs/002-mail", "specs/003-post"), ("p/mid.py", "p/lo/mid.py")]
VERSIONS = st.sampled_from([(path, text) for path, texts in TEXTS.items() for text in texts])


class ProjectChanges(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temp_directory = Path(tempfile.mkdtemp())
        self.directory = TempProject(self.temp_directory / "project")
        self.directory.commit(files=PACKAGE | {path: texts[0] for path, texts in TEXTS.items()})
        self.directory.run_git("branch", "topic")
        self.outer_ignore_file = self.temp_directory / "ignore"
        self.directory.run_git("config", "core.excludesFile", str(self.outer_ignore_file))

    def wait_for_pending_changes(self):
        """Let a running program observe the current files."""

    @rule(version=VERSIONS)
    def save_from_another_program(self, version):
        self.directory.write({version[0]: version[1].encode()})

    @rule(path=st.sampled_from(list(TEXTS)))
    def delete(self, path):
        (self.directory.root / path).unlink(missing_ok=True)

    @rule(move=st.sampled_from(MOVES + [move[::-1] for move in MOVES]))
    def rename(self, move):
        with contextlib.suppress(OSError):
            (self.directory.root / move[0]).rename(self.directory.root / move[1])

    @rule(named=st.sampled_from(["A-R001", "A-R002", "002-mail/FR-001"]))
    def commit(self, named):
        self.directory.commit(f"Build\n\nSpec: {named}")

    @rule(branch=st.sampled_from(["main", "topic"]))
    def switch_branch(self, branch):
        self.directory.run_git("checkout", "--force", branch)

    @rule(text=st.sampled_from(CODE))
    def track_file_in_ignored_directory(self, text):
        self.directory.write({".gitignore": "tests/", "tests/test_a.py": text.encode()})
        self.directory.run_git("add", "--force", "tests/test_a.py")

    @rule(directory=st.sampled_from(["", "tests"]))
    def delete_and_restore(self, directory):
        if (path := self.directory.root / directory).exists():
            backup = shutil.copytree(path, self.temp_directory / "backup", symlinks=True)
            shutil.rmtree(path)
            self.wait_for_pending_changes()
            shutil.copytree(backup, path, symlinks=True)
            shutil.rmtree(backup)

    @rule(text=st.sampled_from(["", '[tool.specrail]\nexclude = ["p/lo"]']))
    def write_target_of_symlinked_config(self, text):
        (target := self.temp_directory / "shared.toml").write_text(text)
        with contextlib.suppress(FileExistsError):
            (self.directory.root / "pyproject.toml").symlink_to(target)

    @rule(pattern=st.sampled_from(["", "*.py", "out/"]))
    def write_outer_ignore_file(self, pattern):
        self.outer_ignore_file.write_text(pattern)

    def teardown(self):
        shutil.rmtree(self.temp_directory)
