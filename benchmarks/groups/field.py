"""Error against time for every library, and the cases that are hard for dictsel."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import dictlearn
import numpy as np
from contenders import (
    Call,
    encode,
    error,
    fit,
    minibatch,
    outcome,
    share_left,
    spams_fit,
    spams_omp,
    standard,
)
from harness import Report, Row, Run, Timed, duration, once
from machine import N_THREADS
from matplotlib.figure import Figure
from workload import N_COMPONENTS, N_NONZERO_COEFS, OTHER, Array, patches

from dictsel.candidates import exemplars

CONTEST = ("won", "LOST")


class Point(NamedTuple):
    """One fit: its errors are on the training photographs and on others."""

    method: str
    effort: str
    seconds: float
    errors: tuple[float, float]


def field(run: Run) -> Report:
    """Trace each library's error against its time, then try the hard cases."""
    yield (
        "Everyone learns 256 atoms from 10,000 patches. The figure is the error on fresh "
        "patches of the same photographs; that on six other photographs is beside it. "
        "SPAMS and scikit-learn have the lasso penalty 0.1, and SPAMS also runs with "
        "codes of 8 atoms (``mode=3``). dictlearn starts from training patches, and its "
        "few iterations are far from convergence."
    )
    X, candidates, held_out = standard(run.size(10_000, 600))
    unseen = patches(len(X), seed=1, images=OTHER)
    points = []
    for method, effort, (seconds, atoms) in _fits(run, X, candidates):
        same, other = error(held_out, atoms), error(unseen, atoms)
        points.append(Point(method, effort, seconds, (same, other)))
        detail = f"{duration(seconds)}; other photographs {100 * other:.2f}%"
        yield Row(f"{method}, {effort}", 100 * same, "%", detail=detail)
    _plot(points, (run.output or Path()) / "field.png")
    yield from _contests(run, X, candidates, held_out)


def _fits(run: Run, X: Array, candidates: Array) -> Iterator[tuple[str, str, Timed]]:
    def efforts(*levels: int) -> tuple[int, ...]:
        return levels[: run.size(len(levels), 1)]

    calls: dict[tuple[str, str], Call] = {}
    for passes in efforts(1, 2, 4, 8):
        calls["dictsel", f"max_iter={passes}"] = fit(X, max_iter=passes)
    calls["dictsel", "default"] = fit(X)
    for name, method in (("OMP", "replacement_omp"), ("Greedy", "replacement_greedy")):
        call = fit(X, candidates=candidates, method=method)
        calls["dictsel without refinement", f"Replacement {name}"] = call
    for steps in efforts(10, 30, 100, 300, 1000):
        calls["SPAMS (lasso)", f"iter={steps}"] = spams_fit(X, iter=steps)
    for steps in efforts(10, 30, 100, 300):
        call = spams_fit(X, mode=3, lambda1=N_NONZERO_COEFS, iter=steps)
        calls["SPAMS (8 atoms)", f"iter={steps}"] = call
    times = run.race(*calls.values(), turns=3, budget=1.5)
    for (method, effort), timed in zip(calls, times, strict=True):
        yield method, effort, timed

    learner, seconds, rng = minibatch(X)(), 0.0, np.random.default_rng(0)
    marks = efforts(3, 10, 30, 80)
    for step in range(1, marks[-1] + 1):
        batch = X[rng.choice(len(X), 256, replace=False)]
        seconds += once(partial(learner.partial_fit, batch)).seconds
        if step in marks:
            yield "scikit-learn", f"{step} batches", Timed(seconds, learner.components_)

    start = exemplars(X, N_COMPONENTS, random_state=0)
    for name, algorithm in (("K-SVD", "ksvd"), ("MOD", "mod"), ("AK-SVD", "aksvd")):
        for steps in efforts(1, 3):
            learner = dictlearn.DictionaryLearning(
                N_COMPONENTS,
                fit_algorithm=algorithm,
                n_nonzero_coefs=N_NONZERO_COEFS,
                max_iter=steps,
                dict_init=start,
                random_state=0,
            )
            timed = Timed(once(partial(learner.fit, X)).seconds, learner.components_)
            yield f"dictlearn {name}", f"max_iter={steps}", timed


def _plot(points: list[Point], path: Path) -> None:
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    titles = ("Fresh patches of the same photographs", "Other photographs")
    for panel, (ax, title) in enumerate(
        zip(figure.subplots(1, 2), titles, strict=True)
    ):
        for method, members in groupby(points, lambda point: point.method):
            curve = [(point.seconds, 100 * point.errors[panel]) for point in members]
            style = {"dictsel": "o-", "dictsel without refinement": "D"}.get(
                method, ".--"
            )
            ax.semilogx(*zip(*curve, strict=True), style, label=method)
        ax.set(title=title, xlabel="time to fit (s)", ylabel="energy left (%)")
        ax.tick_params(which="minor", labelbottom=False)
        ax.grid(alpha=0.3)
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=90)
    print(f"  (plotted in {path})")


def _contests(run: Run, X: Array, candidates: Array, held_out: Array) -> Report:
    yield (
        "The last rows are not targets, but the cases that are hardest for dictsel, "
        "against SPAMS. An error is ours over theirs, and a speed their time over ours. "
        "SPAMS codes with the faster of one thread and two. Its penalties for s other "
        "than 8 are not tuned."
    )
    steps = run.size(300, 10)
    for name, k, s, rows, pool, penalty, effort in (
        (
            "Selection alone against learning",
            N_COMPONENTS,
            8,
            X,
            candidates,
            0.1,
            steps,
        ),
        ("Default fit, s = 2", N_COMPONENTS, 2, X, "auto", 0.3, steps),
        ("Default fit, s = 32", N_COMPONENTS, 32, X, "auto", 0.03, steps // 3),
        ("Default fit, T = 100, k = 16, s = 3", 16, 3, X[:100], "auto", 0.1, 10),
    ):
        ours, theirs = run.race(
            fit(rows, k, s, candidates=pool),
            spams_fit(rows, k, lambda1=penalty, iter=effort),
            budget=1,
        )
        left, of_ours = outcome("dictsel", ours, held_out, s)
        peer = f"SPAMS (lambda1={penalty}, iter={effort})"
        least, of_theirs = outcome(peer, theirs, held_out, s)
        detail = f"{of_ours}; {of_theirs}"
        yield Row(f"{name}: error", left / least, "x", ("<=", 1), detail, CONTEST)
        speed = theirs.seconds / ours.seconds
        yield Row(f"{name}: speed", speed, "x", (">=", 1), verdicts=CONTEST)

    atoms, few = fit(X)(), held_out[: run.size(1000, 100)]
    for name, rows, dictionary, s in (
        ("one row", few[np.argmax(few.std(axis=1)), None], atoms, N_NONZERO_COEFS),
        ("64 rows", few[:64], atoms, N_NONZERO_COEFS),
        ("s = 48", few, atoms, 48),
        ("k = 16, s = 2", held_out, atoms[:16], 2),
    ):
        ours = encode(rows, dictionary, s, algorithm="ormp")
        theirs = [spams_omp(rows, dictionary, s, n) for n in (1, N_THREADS)]
        yield _coding(
            f"ORMP, {name}", rows, dictionary, run.race(ours, *theirs, turns=3)
        )


def _coding(name: str, X: Array, atoms: Array, times: list[Timed]) -> Row:
    """Compare our time, which comes first, with the best of the others."""
    ours, theirs = times[0], min(times[1:], key=lambda timed: timed.seconds)
    detail = "; ".join(
        f"{who} {duration(seconds)}, error {share_left(X, codes @ atoms):.3g}"
        for who, seconds, codes in (
            ("dictsel", *ours),
            ("SPAMS", theirs.seconds, theirs.result.T),
        )
    )
    speed = theirs.seconds / ours.seconds
    return Row(f"{name}: speed", speed, "x", (">=", 1), detail, CONTEST)
