"""The learner against release 0.2 and SPAMS: its default end, and its time to an error."""

import pickle
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import workload
from contenders import fit, minibatch, model, spams_fit
from harness import Report, Row, Run, duration, once, take_turn, with_goal
from jobs import fitting
from panel import FIVE_SEEDS, LEARNING_PANEL, Dataset, unequal
from release import in_release

from dictsel.metrics import match_atoms

from .streaming import _one_pass

SPAMS_BATCH = 512
SPAMS_STEPS = (1, 2, 4, 8, 15, 30, 60, 120, 240)
PASSES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 1000)
COARSE = 1.1  # A coarse level is this many times SPAMS's least error, and a fine one
FINE = 1.01  # this many.
SMALL_SETS = {"few": 1, "faces": 1, "stain": 2}  # With the speed that each should have.

Point = tuple[float, float]  # Mean seconds, and mean held-out error.


def _sets(run: Run, name: str) -> list[Dataset]:
    return [
        LEARNING_PANEL[name](seed) for seed in run.seeds or FIVE_SEEDS[: run.size(5, 1)]
    ]


def _signs(data: Dataset) -> dict[str, bool]:
    return {"positive_code": data.positive, "positive_dict": data.positive}


def _job(data: Dataset, seed: int, **options: Any) -> Callable[[], Callable[[], Any]]:
    return partial(
        fitting, data.X, data.k, data.s, random_state=seed, **_signs(data), **options
    )


def convergence(run: Run) -> Report:
    """Compare the default fit with that of release 0.2, on every set."""
    yield (
        "Means over five seeds. An error is the geometric mean of those held out, by OMP "
        "and by ORMP. The time has a limit only where the error is not 2% lower."
    )
    for name in run.sets or (["digits"] if run.quick else LEARNING_PANEL):
        trials = []
        for seed, data in enumerate(_sets(run, name)):
            with in_release(_job(data, seed)) as old:
                sides = run.race(_job(data, seed)(), old, turns=2, budget=0.5)
            trials.append(
                [(t, data.error(a, algorithm="omp"), data.error(a)) for t, a in sides]
            )
        ours, theirs = np.mean(trials, axis=0)
        seconds, omp, ormp = ours / theirs
        error, most = (
            (omp * ormp) ** 0.5,
            0.97 if name in ("standard", "words", "more words") else 1.01,
        )
        detail = f"by OMP {omp:.3f}x, by ORMP {ormp:.3f}x, which leaves {ours[2]:.4g}"
        yield Row(f"{name}: error", error, "x", ("<=", most), detail)
        detail = f"{duration(ours[0])}; release 0.2 {duration(theirs[0])}"
        yield Row(
            f"{name}: time", seconds, "x", ("<=", 1) if error > 0.98 else None, detail
        )
    for n_rows in (run.size(10_000, 1000), run.size(100_000, 2000)):
        found = []
        for seed in run.seeds or FIVE_SEEDS[: run.size(5, 1)]:
            data = unequal(seed, n_rows)
            found.append(match_atoms(data.candidates, _job(data, seed)()())[-1] > 0.95)
        name = f"Atoms of frequency 1 / rank found in {n_rows:,} rows"
        yield Row(name, 100 * np.mean(found), "%", (">=", 95))


def _point(sets: Sequence[Dataset], make: Callable[[Dataset, int], Any]) -> Point:
    timed = [take_turn(make(data, seed)).best for seed, data in enumerate(sets)]
    errors = [data.error(each.result) for data, each in zip(sets, timed, strict=True)]
    return float(np.mean([each.seconds for each in timed])), float(np.mean(errors))


def _ours(sets: Sequence[Dataset], goal: float) -> list[Point]:
    """Give fits of more and more passes, until one reaches an error."""
    points = []
    for n_passes in PASSES:
        points.append(
            _point(sets, lambda data, seed, n=n_passes: _job(data, seed, max_iter=n)())
        )
        if points[-1][1] <= goal:
            break
    return points


def _time_to(points: Iterable[Point], error: float) -> float:
    return min((seconds for seconds, left in points if left <= error), default=np.inf)


def _speed(
    name: str, peer: str, ours: float, theirs: float, error: float, least: float
) -> Row:
    reached = duration(ours) if ours < np.inf else "never"
    detail = f"error {error:.4g}: dictsel {reached}; {peer} {duration(theirs)}"
    return Row(name, theirs / ours, "x", (">=", least), detail)


def _spams(run: Run, sets: Sequence[Dataset]) -> list[Point]:
    """Give SPAMS's fits of more and more batches, under its best penalty on the first seed."""

    def train(data: Dataset, _: int, mode: int, share: float, n_steps: int) -> Any:
        size = float(np.sqrt(np.mean(np.sum(data.X**2, axis=1))))
        options = {"posAlpha": True, "posD": True} if data.positive else {}
        options |= {"mode": mode, "lambda1": share * size if mode == 2 else data.s}
        batch = min(SPAMS_BATCH, len(data.X))
        return spams_fit(data.X, data.k, iter=n_steps, batchsize=batch, **options)

    first, steps = sets[0], SPAMS_STEPS[: run.size(len(SPAMS_STEPS), 2)]
    penalties = [(2, 0.03), (2, 0.1), (2, 0.2)] + [(3, 0.0)] * (not first.positive)
    mode, share = min(
        penalties, key=lambda p: first.error(train(first, 0, *p, steps[-1] // 2)())
    )
    return [
        _point(sets, partial(train, mode=mode, share=share, n_steps=n)) for n in steps
    ]


def time_to_error(run: Run) -> Report:
    """Compare the quickest settings that reach the same error."""
    yield (
        "Means over five seeds, with held-out errors by ORMP. A time is that of a whole call: "
        "ours with the least ``max_iter`` that will do, and SPAMS's with the fewest of "
        f"1 to {SPAMS_STEPS[-1]} batches, at the best of four penalties. The coarse and "
        "the fine level are 10% and 1% above SPAMS's least error. On the three small sets the "
        "level is 1% above our default fit's error, or SPAMS's least if that is higher."
    )
    slow = ("activations-1024", "long", "more words")
    for name in run.sets or (
        ["digits"] if run.quick else [n for n in LEARNING_PANEL if n not in slow]
    ):
        sets = _sets(run, name)
        if len(sets[0].X) < 1000 and name not in SMALL_SETS:
            continue
        theirs = _spams(run, sets)
        least = min(error for _, error in theirs)
        levels, speed = {"coarse": COARSE * least, "fine": FINE * least}, 4
        if name in SMALL_SETS:
            default = _point(sets, lambda data, seed: _job(data, seed)())[1]
            levels, speed = {"our": max(FINE * default, least)}, SMALL_SETS[name]
        ours = _ours(sets, min(levels.values()))
        for label, error in levels.items():
            times = _time_to(ours, error), _time_to(theirs, error)
            title = f"{name}, {label} level: speed over SPAMS"
            yield _speed(
                title, "SPAMS", *times, error, 10 if name == "standard" else speed
            )
        if name == "standard":
            yield from _over_release(run, sets)


def _over_release(run: Run, sets: Sequence[Dataset]) -> Report:
    for label, options in ("after two passes", {"max_iter": 2}), ("at its end", {}):
        points = []
        for seed, data in enumerate(sets):
            with in_release(_job(data, seed, **options)) as old:
                ((seconds, atoms),) = run.race(old, turns=2)
            points.append((seconds, data.error(atoms)))
        seconds, error = np.mean(points, axis=0)
        ours = _time_to(_ours(sets, error), error)
        name = f"standard: speed to the error of release 0.2 {label}"
        yield from with_goal(_speed(name, "release 0.2", ours, seconds, error, 3), 6)


def _interrupted(model: Any, X: Any) -> Any:
    half = len(X) // 512 * 256
    _one_pass(lambda: model, X[:half])()
    return _one_pass(partial(pickle.loads, pickle.dumps(model)), X[half:])()


def learning_streams(run: Run) -> Report:
    """Measure streams of patches, and threads."""
    yield "Batches of 256 patches. Errors are held out, by ORMP, and means over five seeds."
    k, s, trials = workload.N_COMPONENTS, workload.N_NONZERO_COEFS, []
    for seed, data in enumerate(_sets(run, "standard")):
        X, make = (
            data.X[: run.size(len(data.X), 1000)],
            partial(model, random_state=seed),
        )
        long = workload.patches(run.size(200_000, 2000), seed=2 * seed)
        ours, peer = (
            take_turn(_one_pass(make, X)).best,
            once(_one_pass(minibatch(X), X)),
        )
        atoms = [
            ours.result,
            peer.result,
            _interrupted(make(), X),
            _one_pass(make, long)(),
            _interrupted(make(), long),
            fit(long, k, s, random_state=seed)(),
        ]
        trials.append([ours.seconds, peer.seconds, *map(data.error, atoms)])
    seconds, peer_seconds, whole, peer, resumed, stream, resumed_long, fitted = np.mean(
        trials, axis=0
    )
    name = "``partial_fit`` on 20,000 patches against scikit-learn"
    detail = f"dictsel {duration(seconds)}; scikit-learn {duration(peer_seconds)}"
    yield Row(f"{name}: speed", peer_seconds / seconds, "x", (">=", 100), detail)
    yield Row(f"{name}: error", whole / peer, "x", ("<=", 1))
    yield Row(
        "The same, pickled halfway without rows: error",
        resumed / whole,
        "x",
        ("<=", 1.01),
    )
    yield Row(
        "One pass of 200,000 patches over ``fit``: error",
        stream / fitted,
        "x",
        ("<=", 1.01),
    )
    name = "That stream, pickled halfway without rows: error"
    yield Row(name, resumed_long / stream, "x", ("<=", 1.01))

    two, one = run.race(fit(X, k, s), fit(X, k, s, n_jobs=1))
    detail = f"{duration(two.seconds)}; one thread {duration(one.seconds)}"
    yield Row(
        "``fit`` on two threads: speed",
        one.seconds / two.seconds,
        "x",
        (">=", 1.6),
        detail,
    )
