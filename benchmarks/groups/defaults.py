"""What selection finds and costs by default, and what exchange adds, beside release 0.2."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import jobs
import numpy as np
from harness import RELEASE, Job, Report, Row, Run, Side, Target, Timed, duration
from panel import PANEL, Dataset, materials
from release import in_release

GREEDY = {"method": "replacement_greedy"}


def defaults(run: Run) -> Report:
    """Measure the default fit among named candidates."""
    yield "Times and errors are means over five seeds. Errors are held out, by ORMP."
    seeds = run.trials()
    yield from _planted(run, seeds)
    yield from _standard(run, seeds)
    yield from _exemplars(run, seeds)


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
        timed = run.race(_job(data)(), _job(data, **GREEDY)(), turns=1)
        truth = (
            data.candidates[:k] / np.linalg.norm(data.candidates[:k], axis=1)[:, None]
        )
        found += np.sum((truth @ timed[0].result.T).max(axis=1) > 1 - 1e-12)
        wanted, times = wanted + k, times + [each.seconds for each in timed]
    name = "5, 10 or 15 planted among 900 spectra"
    share, detail = 100 * found / wanted, f"{found} of {wanted}"
    yield Row(f"{name}: found", share, "%", (">=", 95), detail, goal=100)
    yield Row(
        f"{name}: time over Greedy's", times[0] / times[1], "x", ("<=", 5), goal=1
    )


def _standard(run: Run, seeds: Sequence[int]) -> Report:
    figures = []
    for seed in seeds:
        data = _load(run, "standard", seed)
        figures.append([(t.seconds, data.error(t.result)) for t in _race(run, data, 2)])
    ours, old = np.mean(figures, axis=0)
    sides = {"dictsel": Side(*ours), RELEASE: Side(*old)}
    targets = Target("speed", RELEASE, 1.4, goal=3), Target("error", RELEASE, 1)
    yield Job("", "The default rule on patches", sides, targets)


def _exemplars(run: Run, seeds: Sequence[int]) -> Report:
    times, errors = [], []
    for seed in seeds:
        data = _load(run, "spectra", seed)
        full = _race(run, data, 1, exchange=True)
        plain = run.race(_job(data, exchange=False)(), turns=2)
        times.append([t.seconds for t in (*_race(run, data, 2), *full, *plain)])
        errors.append([data.error(t.result) for t in full])
    auto, old_default, full, old_full, plain = np.mean(times, axis=0)
    detail = f"{duration(auto)} against {duration(old_default)}"
    name = "Exemplars of spectra: the default's time over 0.2's"
    yield Row(name, auto / old_default, "x", ("<=", 3), detail, goal=1)
    detail = (
        f"{duration(full)} against {duration(plain)}; 0.2 took {duration(old_full)}"
    )
    name = "With exchange=True: time over the selection's"
    yield Row(name, full / plain, "x", ("<=", 25), detail, goal=10)
    ratio = np.divide(*np.mean(errors, axis=0))
    yield Row("With exchange=True: error over 0.2's", ratio, "x", ("<=", 1.005))
