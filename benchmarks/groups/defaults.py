"""What selection finds and costs by default, and what exchange adds, beside release 0.2."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import jobs
import numpy as np
from harness import Report, Row, Run, Timed, duration, with_goal
from panel import FIVE_SEEDS, PANEL, Dataset, materials
from release import in_release

from groups.library import DEAREST, GREEDY


def defaults(run: Run) -> Report:
    """Measure the default fit among named candidates."""
    yield (
        "Times and errors are means over five seeds, except on the last two rows. An error "
        "here is that of ORMP on held-out rows."
    )
    seeds = run.seeds or FIVE_SEEDS[: run.size(5, 1)]
    yield from _planted(run, seeds)
    yield from _standard(run, seeds)
    yield from _exemplars(run, seeds)
    yield from _beside_greedy(run)


def _job(data: Dataset, **options: Any) -> Callable[[], Any]:
    return partial(
        jobs.fitting, data.X, data.k, data.s, candidates=data.candidates, **options
    )


def _load(run: Run, name: str, seed: int) -> Dataset:
    data = PANEL[name](seed)
    return data._replace(X=data.X[:300], k=12) if run.quick else data


def _race(run: Run, data: Dataset, turns: int, **options: Any) -> list[Timed]:
    """Time a fit in this tree and in the release."""
    job = _job(data, **options)
    with in_release(job) as release:
        return run.race(job(), release, turns=turns, budget=1.5)


def _planted(run: Run, seeds: Sequence[int]) -> Report:
    found, wanted, times = 0, 0, np.zeros(2)
    for k, seed in product((5, 10, 15)[: run.size(3, 1)], seeds):
        data = materials(seed, k)
        timed = run.race(_job(data)(), _job(data, **GREEDY)(), turns=2)
        truth = (
            data.candidates[:k] / np.linalg.norm(data.candidates[:k], axis=1)[:, None]
        )
        found += np.sum((truth @ timed[0].result.T).max(axis=1) > 1 - 1e-12)
        wanted, times = wanted + k, times + [each.seconds for each in timed]
    name = "5, 10 or 15 planted among 900 spectra"
    row = Row(
        f"{name}: found", 100 * found / wanted, "%", (">=", 95), f"{found} of {wanted}"
    )
    yield from with_goal(row, 100)
    row = Row(f"{name}: time over Greedy's", times[0] / times[1], "x", ("<=", 5))
    yield from with_goal(row, 1)


def _standard(run: Run, seeds: Sequence[int]) -> Report:
    figures = []
    for seed in seeds:
        data = _load(run, "standard", seed)
        figures.append([(t.seconds, data.error(t.result)) for t in _race(run, data, 3)])
    ours, old = np.mean(figures, axis=0)
    detail = f"{duration(ours[0])} against {duration(old[0])}"
    name = "The default rule on patches"
    row = Row(f"{name}: speed over 0.2's", old[0] / ours[0], "x", (">=", 1.4), detail)
    yield from with_goal(row, 3)
    detail = f"{ours[1]:.4g} against {old[1]:.4g}"
    yield Row(f"{name}: error over 0.2's", ours[1] / old[1], "x", ("<=", 1), detail)


def _exemplars(run: Run, seeds: Sequence[int]) -> Report:
    times, errors = [], []
    for seed in seeds:
        data = _load(run, "spectra", seed)
        full = _race(run, data, 1, exchange=True)
        plain = run.race(_job(data, exchange=False)(), turns=2)
        times.append([t.seconds for t in (*_race(run, data, 2), *full, *plain)])
        training = data._replace(held_out=data.X)
        errors.append(
            [
                (data.error(t.result), training.error(t.result, algorithm="ormp_swap"))
                for t in full
            ]
        )
    auto, old_default, full, old_full, plain = np.mean(times, axis=0)
    detail = f"{duration(auto)} against {duration(old_default)}"
    name = "Exemplars of spectra: the default's time over 0.2's"
    yield from with_goal(Row(name, auto / old_default, "x", ("<=", 3), detail), 1)
    detail = (
        f"{duration(full)} against {duration(plain)}; 0.2 took {duration(old_full)}"
    )
    name = "With exchange=True: time over the selection's"
    yield from with_goal(Row(name, full / plain, "x", ("<=", 25), detail), 10)
    held_out, training = np.divide(*np.mean(errors, axis=0))
    yield Row("With exchange=True: error over 0.2's", held_out, "x", ("<=", 1.005))
    yield Row("The same for ormp_swap on the training rows", training, "x")


def _beside_greedy(run: Run) -> Report:
    names = ["digits"] if run.quick else [name for name in PANEL if name != DEAREST]
    times = []
    for name in run.sets or names:
        data = _load(run, name, 0)
        timed = run.race(_job(data)(), _job(data, **GREEDY)(), turns=2, budget=1)
        times.append([each.seconds for each in timed])
    ours, greedy = np.transpose(times)
    name = f"Time over Greedy's, on the panel but {DEAREST}"
    yield Row(name, ours.sum() / greedy.sum(), "x", ("<=", 0.5))
    mean = float(np.exp(np.mean(np.log(ours / greedy))))
    yield Row("The same, as a geometric mean of the sets' ratios", mean, "x")
