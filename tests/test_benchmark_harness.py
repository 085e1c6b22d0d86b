"""The benchmarks' verdicts. Their harness needs none of the peers."""

import math
import runpy
from pathlib import Path

import pytest

HARNESS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "harness.py"))


@pytest.mark.parametrize(
    ("figure", "limit", "verdict"),
    [
        (12, ("<=", 12), "met"),
        (12.001, ("<=", 12), "MISSED"),
        (4, (">=", 4), "met"),
        (3.999, (">=", 4), "MISSED"),
        (1, (">", 1), "MISSED"),
        (math.nan, ("<=", 12), "MISSED"),
        (math.inf, (">=", 4), "MISSED"),
        (3, None, ""),
    ],
)
def test_verdict(figure, limit, verdict):
    row = HARNESS["Row"]("A figure", figure, "x", limit)
    assert row.verdict == verdict
    assert verdict in row.cells()
