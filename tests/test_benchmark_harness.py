"""The benchmarks' verdicts and tables, which need none of the peers."""

import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest

# The folder is no package, and its modules import each other by name.
sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
try:
    import pages
    import suite
    from harness import RELEASE, Elsewhere, Job, Row, Run, Side, Target, Timed, Turn
finally:
    del sys.path[0]

MACHINE = {"Processor": "A processor", "dictsel": "1.0"}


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
    row = Row("A figure", figure, "x", limit)
    assert row.verdict == verdict
    assert verdict in row.cells()


@pytest.mark.parametrize(
    ("relation", "target", "goal", "verdict"),
    [
        (">=", 2, 4, "met"),
        ("<=", 4, 2, "met"),
        (">=", 2, 3, "goal met"),
        ("<=", 2, 1, "MISSED"),
    ],
)
def test_a_goal_judges_the_same_figure(relation, target, goal, verdict):
    assert Row("A figure", 3, "x", (relation, target), goal=goal).verdict == verdict


@pytest.mark.parametrize(
    ("ours", "measure", "target", "figure", "verdict"),
    [
        (Side(2, 30), "share", Target("speed", "SPAMS", 4), 3, "MISSED"),
        (Side(2, 30), "share", Target("time", "SPAMS", 0.5), 1 / 3, "met"),
        (Side(2, 30), "share", Target("error", "SPAMS", 1), 1.5, "MISSED"),
        (Side(2, 30), "psnr", Target("error", "SPAMS", 1), 10, "met"),
        (Side(None), "share", Target("speed", "SPAMS", 1), 0, "MISSED"),
        (Side(None), "share", Target("time", "SPAMS", 1), math.inf, "MISSED"),
    ],
)
def test_a_jobs_verdict_comes_from_its_sides(ours, measure, target, figure, verdict):
    sides = {"dictsel": ours, "SPAMS": Side(6, 20)}
    (row,) = Job("coding", "A job", sides, [target], measure).rows()
    assert (row.figure, row.verdict) == (pytest.approx(figure), verdict)


def test_a_call_timed_elsewhere_takes_turns_and_keeps_its_own_clock(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    order, seconds = [], iter([3.0, 1.0, 2.0])

    def take_turn():
        order.append("there")
        taken = next(seconds)
        return Turn(Timed(taken, f"in {taken}"), taken)

    def here():
        if order[-1:] != ["here"]:
            order.append("here")

    elsewhere = Elsewhere(take_turn)
    _, there = Run().race(here, elsewhere, turns=4, budget=5)
    assert there == (1.0, "in 1.0")
    assert order == ["here", "there"] * 3 + ["here"]  # Its budget is spent by the last.


def job(ours: tuple, theirs: tuple | None, measure: str = "share") -> Job:
    sides = {"dictsel": Side(*ours)} | ({"SPAMS": Side(*theirs)} if theirs else {})
    return Job("coding", "A job", sides | {RELEASE: Side(1e-9, 1e-9)}, measure=measure)


@pytest.mark.parametrize(
    ("figures", "cells"),
    [
        ([(0.0451, 0.33), (0.00096, 0.336)], ["45 ms, **33.0%**", "**960 µs**, 33.6%"]),
        ([(0.999, 0.05), (12.3, 0.05001)], ["**1.0 s**, **5.00%**", "12 s, **5.00%**"]),
        ([(6.1e-7, 2.36), None, "objective"], ["0.61 µs, 2.360", ""]),
        ([(None, 31), (None, 30), "psnr"], ["**31.00 dB**", "30.00 dB"]),
        ([(None,), (2.0,)], ["not reached", "**2.0 s**"]),
        ([(1, 30), (2, 31), "psnr"], ["**1.0 s**, 30.00 dB", "2.0 s, **31.00 dB**"]),
    ],
)
def test_whoever_is_ahead_is_in_bold(figures: list, cells: list[str]) -> None:
    assert pages.cells(job(*figures), ["dictsel", "SPAMS"]) == cells


@pytest.mark.parametrize(
    ("figures", "leads"),
    [
        ([(1, 0.5), (2, 0.4999)], []),
        ([(1, 0.5), (2, 0.49)], [("SPAMS leaves less error", "2.0%")]),
        ([(3, 0.5), (2, 0.501)], [("SPAMS is quicker", "1.5x")]),
        ([(3, 0.5), (2, 0.6)], [("SPAMS is quicker, with more error", "1.5x")]),
        ([(None,), (2,)], [("SPAMS is quicker", "dictsel never gets there")]),
        ([(2,), (None,)], []),
        ([(1, 30), (2, 30.2), "psnr"], [("SPAMS leaves less error", "0.20 dB")]),
        ([(1, 30.2), (2, 30), "psnr"], []),
    ],
)
def test_each_lead_of_a_peer_is_named(figures: list, leads: list) -> None:
    assert list(pages.leads(job(*figures))) == leads


def test_a_stored_group_comes_back_and_leaves_the_others(tmp_path: Path) -> None:
    sides = {"dictsel": Side(None), "SPAMS": Side(np.float64(2), np.float32(0.5))}
    entries = [
        "A note",
        Row("A figure", np.int64(3), "x", ("<=", 4), goal=2),
        Row("Another", math.inf, " MB"),
        Job("coding", "A job", sides, (Target("speed", "SPAMS", 1),), headline="It"),
    ]
    first, second, *_ = suite.GROUPS
    suite.save(tmp_path, second, suite.Measured(MACHINE, 5, entries))
    for note in "Old", "New":
        suite.save(tmp_path, first, suite.Measured(MACHINE, 1, [note]))
    assert list(suite.load(tmp_path).items()) == [
        (first, (MACHINE, 1, ["New"])),
        (second, (MACHINE, 5, entries)),
    ]


def test_a_page_keeps_its_own_text() -> None:
    text = "Before\n\n.. measured: ahead\n\nStale\n\n.. end of measured\n\nAfter\n"
    stored = {"lasso": suite.Measured(MACHINE, 1, [job((3,), (2,))])}
    new = "- **Coding many rows.** SPAMS is quicker: A job (1.5x)."
    assert pages.filled(text, stored) == text.replace("Stale", new)


@pytest.mark.parametrize(
    "page", pages.PAGES, ids=lambda path: str(path.relative_to(pages.ROOT))
)
def test_pages_have_the_stored_figures(page: Path) -> None:
    text = page.read_text("utf-8")
    assert pages.PART.search(text)
    assert pages.filled(text, suite.load()) == text


def test_the_manual_shows_every_table() -> None:
    text = (pages.ROOT / "docs" / "performance.rst").read_text("utf-8")
    shown = re.findall(r"\.\. measured: (\w+)", text)
    assert "levels" in shown
    assert set(pages.TABLES) - {"coarse", "fine"} <= set(shown)


def test_every_stored_file_is_of_a_listed_group() -> None:
    assert {path.stem for path in suite.RESULTS.glob("*.json")} <= set(suite.GROUPS)
