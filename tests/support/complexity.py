"""Detects superlinear growth by counting machine instructions, which does not depend on load.

The scanners do most of their work in `re`, `bytes` and tree-sitter, where Python-level tracing
sees nothing, so Valgrind does the counting.
"""

import json
import os
import re
import subprocess
import sys
from textwrap import dedent

from tests.support.programs import require

# The smallest size exceeds the scanners' bounded look-behind windows, below which cost may grow.
_SIZES = (1_500, 3_000, 9_000)
# A first scan, which is not compared, pays for lazy imports and for compiling patterns.
_WARM_UP_SIZE = 1_400
_MAX_SLOPE_RATIO = 1.15
_NOISE_INSTRUCTIONS_PER_BYTE = 20

# Callgrind writes a numbered file, and resets its count, at each call of this function.
_MARKER_FUNCTION = "getppid"
_PROGRAM = f"""
import gc, json, os, sys
gc.disable()
pieces, sizes = json.load(sys.stdin)
for piece in pieces:
    for size in sizes:
        scan(piece.encode() * (size // len(piece)))
        os.{_MARKER_FUNCTION}()
"""


def find_superlinear_pieces(scan_definition, pieces, output_directory):
    """Return those of `pieces` whose repetition makes the cost per byte of `scan` grow.

    `scan_definition` is Python source that defines `scan(source: bytes)`.
    """
    sizes = [_WARM_UP_SIZE, *_SIZES]
    command = [
        *(require("valgrind"), "--quiet", "--tool=callgrind"),
        *(f"--dump-before={_MARKER_FUNCTION}", f"--callgrind-out-file={output_directory}/count"),
        *(sys.executable, "-c", dedent(scan_definition) + _PROGRAM),
    ]
    process_result = subprocess.run(
        command,
        input=json.dumps([pieces, sizes]),
        env=os.environ | {"PYTHONHASHSEED": "0"},
        capture_output=True,
        text=True,
    )
    assert process_result.returncode == 0, process_result.stderr
    dump_count = len(list(output_directory.glob("count.*")))
    assert dump_count == len(pieces) * len(sizes)
    counts = (_read_count(output_directory / f"count.{index + 1}") for index in range(dump_count))
    return [piece for piece in pieces if _is_superlinear([next(counts) for _ in sizes][1:])]


def _read_count(path):
    return int(re.search(rb"(?m)^summary: (\d+)", path.read_bytes())[1])


def _is_superlinear(counts):
    first_slope, second_slope = (
        (counts[index + 1] - counts[index]) / (_SIZES[index + 1] - _SIZES[index])
        for index in (0, 1)
    )
    return second_slope > first_slope * _MAX_SLOPE_RATIO + _NOISE_INSTRUCTIONS_PER_BYTE
