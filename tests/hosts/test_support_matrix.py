"""The support table names only capabilities that a test verifies."""

import subprocess
import sys
from pathlib import Path

from specrail.harnesses.registry import REGISTRY
from support_matrix import CAPABILITIES, NATIVE_HOSTS, get_capabilities

SUPPORTED_CAPABILITIES = [
    (name, capability, support)
    for name in REGISTRY
    for capability, support in get_capabilities(name).items()
]


# spec: SR-HOST-R009
def test_each_supported_capability_has_a_test_for_that_harness():
    files = sorted({support.test.partition("::")[0] for _, _, support in SUPPORTED_CAPABILITIES})
    collect = [
        sys.executable,
        "-m",
        "pytest",
        "--collect-only",
        "--verbosity=-1",
        "-p",
        "no:cacheprovider",
    ]
    live = ["-m", "not (skip or skipif or xfail)"]
    root = Path(__file__).parents[2]
    tests = subprocess.check_output([*collect, *live, *files], cwd=root, text=True).splitlines()
    for name, capability, support in SUPPORTED_CAPABILITIES:
        assert support.test in tests, f"{name} claims {capability} with no test"
        assert f"[{name}]" in support.test or f"/test_{name.replace('-', '_')}.py" in support.test


# spec: SR-HOST-R009
def test_a_native_host_fully_supports_every_capability():
    assert {capability for _, capability, _ in SUPPORTED_CAPABILITIES} == set(CAPABILITIES)
    for name in NATIVE_HOSTS:
        tiers = {capability: support.tier for capability, support in get_capabilities(name).items()}
        assert tiers == dict.fromkeys(CAPABILITIES, "full")
