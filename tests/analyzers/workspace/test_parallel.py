"""The distribution of a scan over forked processes."""

import subprocess
import sys

import pytest

# Each case runs in a new interpreter, because a process with a second thread does not fork.
PRELUDE = """
import itertools, os, select, time
from specrail_analyzers.workspace.parallel import map_in_parallel, run_concurrently

os.process_cpu_count = lambda: 3
# Each batch appears to take one second.
time.process_time = itertools.count().__next__
parent_pid = os.getpid()
read_fd, write_fd = os.pipe()

def is_child(item):
    # The first batch precedes the fork. After it, the parent waits until a child has taken an item.
    if item < 4:
        return False
    if os.getpid() != parent_pid:
        os.write(write_fd, b"x")
    assert select.select([read_fd], [], [], 60)[0]
    return os.getpid() != parent_pid
"""


def run_script(script):
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("item_count", [255, 256, 1001])
def test_results_are_complete_and_ordered(item_count):
    process_result = run_script(
        f"results = map_in_parallel(lambda item: (-item, is_child(item)), range({item_count}))\n"
        "assert all(item == -value for item, (value, _) in results.items())\n"
        "print(list(results), any(in_child for _, in_child in results.values()))"
    )
    assert process_result.stdout == f"{list(range(item_count))} True\n", process_result.stderr


def test_parent_repeats_the_items_of_a_failed_child():
    process_result = run_script(
        "results = map_in_parallel(lambda n: os._exit(1) if is_child(n) else n, range(300))\n"
        "print(sum(results.values()))"
    )
    assert process_result.stdout == f"{sum(range(300))}\n", process_result.stderr


@pytest.mark.parametrize(
    ("cpu_count", "child_statement", "expected_output"),
    [(2, "None", "False\nend\n"), (2, "os._exit(1)", "True\nend\n"), (1, "None", "True\nend\n")],
    ids=["child", "failed-child", "one-cpu"],
)
def test_concurrent_call_completes_once_before_the_block_exits(
    cpu_count, child_statement, expected_output
):
    process_result = run_script(
        f"os.process_cpu_count = lambda: {cpu_count}\n"
        "def print_is_parent():\n"
        f"    if os.getpid() != parent_pid: {child_statement}\n"
        "    print(os.getpid() == parent_pid, flush=True)\n"
        "with run_concurrently(print_is_parent): pass\n"
        "print('end')"
    )
    assert process_result.stdout == expected_output, process_result.stderr
