"""The learner on the panel: its time to an error, and its default end."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from contenders import EFFORTS, quicker_blas, spams_fits
from harness import BRIEF_TURN, RELEASE, Job, Report, Row, Run, Side, Target, take_turn
from jobs import fitting
from panel import LEARNING_PANEL, TITLES, Dataset, unequal
from release import Setup, in_release

from dictsel.metrics import match_atoms

SPAMS_BATCH = 512
SPAMS_STEPS = (1, 2, 4, 8, 15, 30, 60, 120, 240)
LEVELS = {"fine": 1.01, "coarse": 1.1}  # Times the least error of SPAMS.
SMALL_SETS = {"few": 1, "faces": 1, "stain": 2}  # With the speed that each should have.
SLOW = ("activations-1024", "long", "more words")  # SPAMS would take minutes on each.
WIDE = ("activations", "words", "tf-idf")  # And seconds on these.


def _job(data: Dataset, seed: int, **options: Any) -> Setup:
    options |= {"positive_code": data.positive, "positive_dict": data.positive}
    return partial(fitting, data.X, data.k, data.s, random_state=seed, **options)


def _sets(run: Run, name: str, n_seeds: int = 5) -> dict[int, Dataset]:
    sets = {seed: LEARNING_PANEL[name](seed) for seed in run.trials(n_seeds)}
    if run.quick:
        return {seed: data._replace(X=data.X[:1000]) for seed, data in sets.items()}
    return sets


def time_to_error(run: Run) -> Report:
    """Compare the quickest settings that reach the same error."""
    yield (
        "Means over five seeds, or two on the widest sets. The manual's page on performance "
        "has the method."
    )
    names = ["standard", "few"] if run.quick else [n for n in TITLES if n not in SLOW]
    for name in run.sets or names:
        yield from _to_levels(run, name, _sets(run, name, 2 if name in WIDE else 5))


def _to_levels(run: Run, name: str, sets: dict[int, Dataset]) -> Report:
    title, first = TITLES[name], next(iter(sets.values()))
    steps = SPAMS_STEPS[: run.size(len(SPAMS_STEPS), 2)]
    dtype, options = _best_for_spams(first, steps[-1] // 2)
    sets = {seed: data._replace(X=data.X.astype(dtype)) for seed, data in sets.items()}
    choice = quicker_blas(
        first.X.astype(dtype), first.k, **options, iter=steps[-1] // 2
    )
    theirs = [
        _point(
            sets,
            lambda data, _, n=n: spams_fits(data.X, data.k, **options, iter=n)[choice],
        )
        for n in steps
    ]
    best = min(theirs, key=lambda side: side.error)
    default = _point(sets, lambda data, seed: _job(data, seed)())
    ours = _Efforts(sets, default)

    is_large = name not in SMALL_SETS and len(first.X) >= 1000
    target = Target("speed", "SPAMS", 10 if name == "standard" else 4, goal=30)
    for table, factor in LEVELS.items():
        level = factor * best.error
        sides = {"dictsel": ours.reach(level), "SPAMS": _quickest(theirs, level)}
        note = f"{table} level {level:.4g}, in {dtype}"
        yield Job(table, title, sides, [target] * is_large, note=note)
    targets = [Target("error", "SPAMS")]
    yield Job("whole", title, {"dictsel": default, "SPAMS": best}, targets)

    if name in SMALL_SETS:
        level = max(LEVELS["fine"] * default.error, best.error)
        sides = {"dictsel": ours.reach(level), "SPAMS": _quickest(theirs, level)}
        target = Target("speed", "SPAMS", SMALL_SETS[name], goal=3)
        yield Job("small", title, sides, [target], note=f"our own level {level:.4g}")
    if name == "standard":
        for label, limit in ("after two passes", {"max_iter": 2}), ("at its end", {}):
            old = _released(run, sets, limit)
            sides = {"dictsel": ours.reach(old.error), RELEASE: Side(old.seconds)}
            targets, note = (
                [Target("speed", RELEASE, 3, goal=6)],
                f"level {old.error:.4g}",
            )
            yield Job(
                "", f"{title}, to the error of 0.2 {label}", sides, targets, note=note
            )


def _best_for_spams(data: Dataset, n_steps: int) -> tuple[str, dict[str, Any]]:
    """Give its best penalty, and float32 unless that costs it 1% of error."""
    size = float(np.sqrt(np.mean(np.sum(data.X**2, axis=1))))
    shared: dict[str, Any] = {"batchsize": min(SPAMS_BATCH, len(data.X))}
    penalties = [{"mode": 2, "lambda1": share * size} for share in (0.03, 0.1, 0.2)]
    if data.positive:
        shared |= {"posAlpha": True, "posD": True}
    else:
        penalties.append({"mode": 3, "lambda1": data.s})

    def error(dtype: str, penalty: dict[str, Any]) -> float:
        X = data.X.astype(dtype)
        return data.error(spams_fits(X, data.k, iter=n_steps, **shared, **penalty)[0]())

    errors = [error(data.X.dtype.name, penalty) for penalty in penalties]
    best = penalties[np.argmin(errors)]
    if data.X.dtype == np.float32 or error("float32", best) <= LEVELS["fine"] * min(
        errors
    ):
        return "float32", shared | best
    return "float64", shared | best


def _point(sets: dict[int, Dataset], make: Callable[[Dataset, int], Any]) -> Side:
    """Give the mean time of a fit, and its mean error."""
    figures = []
    for seed, data in sets.items():
        seconds, atoms = take_turn(make(data, seed), BRIEF_TURN).best
        figures.append((seconds, data.error(atoms)))
    return Side(*np.mean(figures, axis=0))


def _quickest(points: Iterable[Side], level: float) -> Side:
    return Side(min((p.seconds for p in points if p.error <= level), default=None))


class _Efforts:
    """Our fits of more and more work, each made when it is first needed."""

    def __init__(self, sets: dict[int, Dataset], default: Side) -> None:
        self.sets, self.default, self.points = sets, default, []

    def reach(self, level: float) -> Side:
        """Give the least time to an error. The default fit counts too."""
        for effort in EFFORTS[len(self.points) :]:
            if _quickest(self.points, level).seconds:
                break
            self.points.append(
                _point(
                    self.sets,
                    lambda data, seed, effort=effort: _job(data, seed, **effort)(),
                )
            )
        return _quickest([*self.points, self.default], level)


def _released(run: Run, sets: dict[int, Dataset], options: dict[str, Any]) -> Side:
    figures = []
    for seed, data in sets.items():
        with in_release(_job(data, seed, **options)) as old:
            ((seconds, atoms),) = run.race(old, turns=2)
        figures.append((seconds, data.error(atoms)))
    return Side(*np.mean(figures, axis=0))


def convergence(run: Run) -> Report:
    """Compare the default fit with that of release 0.2, on every set."""
    yield (
        "Means over five seeds, but two where k is 1,024 or s is 32. An error is the geometric "
        "mean of those held out, by OMP and by ORMP. The time has a target only where the "
        "error is not 2% lower."
    )
    for name in run.sets or (["digits"] if run.quick else TITLES):
        trials = []
        for seed, data in _sets(run, name, 2 if name in SLOW[:2] else 5).items():
            with in_release(_job(data, seed)) as old:
                sides = run.race(_job(data, seed)(), old, turns=1)
            trials.append(
                [(t, data.error(a, algorithm="omp"), data.error(a)) for t, a in sides]
            )
        ours, old = (
            Side(seconds, (omp * ormp) ** 0.5)
            for seconds, omp, ormp in np.mean(trials, axis=0)
        )
        most = 0.97 if name in ("standard", "words", "more words") else 1.01
        time = (1, 0.5) if ours.error > 0.98 * old.error else ()
        targets = Target("error", RELEASE, most, 0.9), Target("time", RELEASE, *time)
        note = "by OMP {:.3f}x, by ORMP {:.3f}x".format(
            *np.divide(*np.mean(trials, axis=0))[1:]
        )
        yield Job("", TITLES[name], {"dictsel": ours, RELEASE: old}, targets, note=note)
    for n_rows in (run.size(10_000, 1000), run.size(100_000, 2000)):
        found = []
        for seed in run.trials():
            data = unequal(seed, n_rows)
            found.append(match_atoms(data.candidates, _job(data, seed)()())[-1] > 0.95)
        name = f"Atoms of frequency 1 / rank found in {n_rows:,} rows"
        yield Row(name, 100 * np.mean(found), "%", (">=", 95), goal=100)
