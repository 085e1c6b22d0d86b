"""Times, judges and reports. It needs only the standard library."""

import math
import operator
import os
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

RELATIONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge, ">": operator.gt}
PAUSE = 0.12  # seconds for which BLAS threads may go on spinning after a call
LEAST_TURN = 0.1  # seconds for which a quick call is repeated
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "dictsel")


@dataclass(frozen=True)
class Row:
    """One figure, with its limit if it has one, such as ``("<=", 12)``."""

    name: str
    figure: float
    unit: str
    limit: tuple[str, float] | None = None
    detail: str = ""
    verdicts: tuple[str, str] = ("met", "MISSED")

    @property
    def verdict(self) -> str:
        """Judge the unrounded figure. One that is not finite never passes."""
        if self.limit is None:
            return ""
        relation, bound = self.limit
        passed = math.isfinite(self.figure) and RELATIONS[relation](self.figure, bound)
        return self.verdicts[0 if passed else 1]

    def cells(self) -> tuple[str, ...]:
        """Give the text under each of the `COLUMNS`."""
        limit = f"{self.limit[0]} {self.limit[1]:g}{self.unit}" if self.limit else ""
        decimals = sum(abs(self.figure) < bound for bound in (2, 10, 100))
        figure = f"{self.figure:,.{decimals}f}{self.unit}"
        return self.name, figure, limit, self.verdict, self.detail


def with_goal(row: Row, goal: float) -> tuple[Row, Row]:
    """Give a row that has a target, and its figure again under a harder bound."""
    return row, Row(f"{row.name}, goal", row.figure, row.unit, (row.limit[0], goal))


COLUMNS = ("What", "Figure", "Limit", "Result", "Measured")

# A group of benchmarks yields its rows, and notes on how they were measured.
Report = Iterator[Row | str]


class Timed(NamedTuple):
    """The best time of a call, and what it returned."""

    seconds: float
    result: Any


class Turn(NamedTuple):
    """The best of the calls in one turn, and the seconds that they all took."""

    best: Timed
    spent: float


class Elsewhere(NamedTuple):
    """A call that another process times, so that reaching that process costs nothing."""

    take_turn: Callable[[], Turn]


@dataclass(frozen=True)
class Run:
    """The options of a run."""

    quick: bool = False
    output: Path | None = None
    sets: Sequence[str] = ()  # Of the panel. None means all,
    seeds: Sequence[int] = ()  # and the usual three.
    only: str = ""  # Text in the name of each job to run, where a group lists its jobs.

    def size(self, full: int, quick: int) -> int:
        """Choose between the real size and one that only tries the code."""
        return quick if self.quick else full

    def race(
        self, *calls: Callable[[], Any] | Elsewhere, turns: int = 5, budget: float = 4.0
    ) -> list[Timed]:
        """Time the calls in turns, so that all meet the same noise, and keep the best.

        A call that has used its `budget` of seconds sits out the remaining turns.
        """
        best = [Timed(math.inf, None)] * len(calls)
        spent = [0.0] * len(calls)
        for _ in range(self.size(turns, 1)):
            for i, call in enumerate(calls):
                if spent[i] >= budget:
                    continue
                time.sleep(0 if self.quick else PAUSE)
                elsewhere = isinstance(call, Elsewhere)
                turn = call.take_turn() if elsewhere else take_turn(call)
                spent[i] += turn.spent
                best[i] = fastest(best[i], turn.best)
        return best


def take_turn(call: Callable[[], Any]) -> Turn:
    """Time a call once, or again and again if it is quick."""
    best, spent = Timed(math.inf, None), 0.0
    while spent < LEAST_TURN:
        timed = once(call)
        spent += timed.seconds
        if timed.seconds < best.seconds:
            best = timed
    return Turn(best, spent)


def fastest(*timings: Timed) -> Timed:
    """Give the timing that took the least."""
    return min(timings, key=lambda timed: timed.seconds)


def once(call: Callable[[], Any]) -> Timed:
    """Time one call."""
    start = time.perf_counter()
    result = call()
    return Timed(time.perf_counter() - start, result)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function where no earlier work has left memory behind."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def reset_peak_memory() -> float:
    """Start a new peak, and give the resident megabytes now. It needs Linux."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_memory()


def peak_memory() -> float:
    """Give the peak of this process's resident megabytes. It needs Linux."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def duration(seconds: float) -> str:
    """Write a time with three digits, in a fitting unit."""
    for unit, size in (("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def as_text(entry: Row | str) -> str:
    """Lay out a row or a note for a terminal."""
    if isinstance(entry, str):
        return textwrap.fill(entry, 110, initial_indent="  ", subsequent_indent="  ")
    name, figure, limit, verdict, detail = entry.cells()
    line = f"  {name:<64} {figure:>15} {limit:>16}  {verdict}".rstrip()
    return f"{line}\n      {detail}" if detail else line


def as_rst(entries: Sequence[Row | str]) -> str:
    """Lay out a group as its notes and one table."""
    notes = [textwrap.fill(entry, 88) for entry in entries if isinstance(entry, str)]
    rows = [entry.cells() for entry in entries if isinstance(entry, Row)]
    return "\n\n".join([*notes, rst_table([COLUMNS, *rows])])


def rst_table(rows: Iterable[Sequence[str]], header_rows: int = 1) -> str:
    """Lay out cells as a reStructuredText list table."""
    lines = [".. list-table::", f"   :header-rows: {header_rows}", ""]
    for row in rows:
        for i, cell in enumerate(row):
            lines.append(f"   {' ' if i else '*'} - {cell}".rstrip())
    return "\n".join(lines) + "\n"
