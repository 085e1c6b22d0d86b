"""The benchmarks' verdicts and tables, which need none of the peers."""

import math
import runpy
from pathlib import Path

import pytest

HARNESS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "harness.py"))
TABLES = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "tables.py"))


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


@pytest.mark.parametrize(("relation", "target", "goal"), [(">=", 2, 4), ("<=", 4, 2)])
def test_a_goal_judges_the_same_figure(relation, target, goal):
    row = HARNESS["Row"]("A figure", 3, "x", (relation, target))
    assert [row.verdict for row in HARNESS["with_goal"](row, goal)] == ["met", "MISSED"]


def test_a_call_timed_elsewhere_takes_turns_and_keeps_its_own_clock(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    order, seconds = [], iter([3.0, 1.0, 2.0])

    def take_turn():
        order.append("there")
        taken = next(seconds)
        return HARNESS["Turn"](HARNESS["Timed"](taken, f"in {taken}"), taken)

    def here():
        if order[-1:] != ["here"]:
            order.append("here")

    elsewhere = HARNESS["Elsewhere"](take_turn)
    _, there = HARNESS["Run"]().race(here, elsewhere, turns=4, budget=5)
    assert there == (1.0, "in 1.0")
    assert order == ["here", "there"] * 3 + ["here"]  # Its budget is spent by the last.


@pytest.mark.parametrize(
    ("figures", "cells"),
    [
        ([(0.0451, 0.33), (0.00096, 0.336)], ["45 ms, **33.0%**", "**960 µs**, 33.6%"]),
        ([(0.999, 0.05), (12.3, 0.05001)], ["**1.0 s**, **5.00%**", "12 s, **5.00%**"]),
        ([(6.1e-7, 2.36, False), ""], ["0.61 µs, 2.360", ""]),
        (["not reached", (2.0,)], ["not reached", "**2.0 s**"]),
    ],
)
def test_whoever_is_ahead_is_in_bold(figures: list, cells: list[str]) -> None:
    outcomes = [f if isinstance(f, str) else TABLES["Outcome"](*f) for f in figures]
    assert TABLES["cells"]("A job", outcomes) == ["A job", *cells]
