"""Times calls, and judges them against targets. It needs only the standard library."""

import math
import operator
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

RELATIONS = {"<": operator.lt, "<=": operator.le, ">=": operator.ge, ">": operator.gt}
PAUSE = 0.12  # seconds for which BLAS threads may go on spinning after a call
LEAST_TURN = 0.1  # seconds for which a quick call is repeated
BRIEF_TURN = 0.02  # and where a mean over seeds takes out the rest of the noise
COLUMNS = ("What", "Figure", "Target", "Result", "Measured")
MISSED = "MISSED"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "dictsel")


# The sides of a job that only give it a scale. The manual leaves them out.
RELEASE, PRODUCT, PASS = YARDSTICKS = "release 0.2", "a product", "a pass"


@dataclass(frozen=True)
class Row:
    """One figure. Its target may be such as ``("<=", 12)``, and a `goal` is a harder bound."""

    name: str
    figure: float
    unit: str
    limit: tuple[str, float] | None = None
    detail: str = ""
    goal: float | None = None

    @property
    def verdict(self) -> str:
        """Judge the unrounded figure. One that is not finite never passes."""
        if self.limit is None:
            return ""
        relation, bound = RELATIONS[self.limit[0]], self.limit[1]
        if not (math.isfinite(self.figure) and relation(self.figure, bound)):
            return MISSED
        return (
            "goal met"
            if self.goal is not None and relation(self.figure, self.goal)
            else "met"
        )

    def cells(self) -> tuple[str, ...]:
        """Give the text under each of the `COLUMNS`."""
        limit = f"{self.limit[0]} {self.limit[1]:.7g}{self.unit}" if self.limit else ""
        limit += "" if self.goal is None else f" (goal {self.goal:g})"
        decimals = sum(abs(self.figure) < bound for bound in (2, 10, 100))
        figure = f"{self.figure:,.{decimals}f}{self.unit}"
        return self.name, figure, limit, self.verdict, self.detail


class Side(NamedTuple):
    """One library's time for a job, and its error. With neither, it never got there."""

    seconds: float | None
    error: float | None = None


class Target(NamedTuple):
    """A bound on our side of a job, relative to an `other` side.

    The `kind` "speed" is the other's time over ours, and "time" is the inverse. "error" is ours
    over the other's, or for a PSNR ours less the other's.
    """

    kind: str
    other: str
    bound: float | None = None
    goal: float | None = None


@dataclass(frozen=True)
class Job:
    """One task, as measured for each side. Ours is the first.

    The verdicts come from its `targets`, and the manual shows it in a `table`. The README does
    too, if it has a `headline`. Its errors `measure` a "share" of the energy, an "objective",
    or a "psnr".
    """

    table: str
    name: str
    sides: Mapping[str, Side]
    targets: Sequence[Target] = ()
    measure: str = "share"
    headline: str = ""
    note: str = ""

    @property
    def ours(self) -> Side:
        """The side that is judged."""
        return next(iter(self.sides.values()))

    @property
    def peers(self) -> dict[str, Side]:
        """The sides of other libraries."""
        own = ("dictsel", *YARDSTICKS)
        return {
            who: side for who, side in self.sides.items() if not who.startswith(own)
        }

    def rows(self) -> Iterator[Row]:
        """Give a row for each target, or without any our speed over the second side."""
        listed = [f"{who} {self._figures(side)}" for who, side in self.sides.items()]
        detail = "; ".join(filter(None, [*listed, self.note]))
        name = f"{self.name} ({self.table})" if self.table else self.name
        for target in self.targets or [Target("speed", list(self.sides)[1])]:
            label, figure, unit, relation = self._against(target.kind, target.other)
            limit = None if target.bound is None else (relation, target.bound)
            yield Row(f"{name}: {label}", figure, unit, limit, detail, target.goal)
            detail = ""

    def _against(self, kind: str, who: str) -> tuple[str, float, str, str]:
        ours, other = self.ours, self.sides[who]
        if kind == "error" and self.measure == "psnr":
            return f"PSNR above {who}", ours.error - other.error, " dB", ">="
        if kind == "error":
            return f"error over {who}", ours.error / other.error, "x", "<="
        mine, theirs = (side.seconds or math.inf for side in (ours, other))
        if kind == "time":
            return f"time over {who}", mine / theirs, "x", "<="
        return f"speed over {who}", theirs / mine, "x", ">="

    def _figures(self, side: Side) -> str:
        taken = [] if side.seconds is None else [duration(side.seconds)]
        left = [] if side.error is None else [f"{side.error:#.4g}"]
        return ", ".join(taken + left) or "never"


# A group of benchmarks yields its jobs, other figures, and notes on how they were measured.
Entry = Job | Row | str
Report = Iterator[Entry]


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
    sets: Sequence[str] = ()  # Of the panel. Empty means all,
    seeds: Sequence[int] = ()  # and the usual five.
    only: str = ""  # Text in the name of each job to run, where a group lists its jobs.

    @property
    def is_whole(self) -> bool:
        """Whether each group measures all that it should, at its real sizes."""
        return not (self.quick or self.sets or self.seeds or self.only)

    def trials(self, n_seeds: int = 5) -> Sequence[int]:
        """Give the seeds to average over."""
        return self.seeds or range(self.size(n_seeds, 1))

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


def take_turn(call: Callable[[], Any], least: float = LEAST_TURN) -> Turn:
    """Time a call once, or again and again if it takes under `least` seconds."""
    best, spent = Timed(math.inf, None), 0.0
    while spent < least:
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
