"""Selection among named candidates: its methods on the panel, and its variants."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import kmedoids
import numpy as np
from contenders import fit, model, share_left, standard
from harness import (
    BRIEF_TURN,
    Job,
    Report,
    Row,
    Run,
    Side,
    Target,
    Timed,
    duration,
    take_turn,
)
from panel import PANEL, TITLES, Dataset
from workload import N_NONZERO_COEFS, N_SAMPLES, Array

from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity

GREEDY, MEDOIDS = "dictsel, Greedy", "k-medoids"
METHODS = {
    "dictsel": {},
    GREEDY: {"method": "replacement_greedy"},
    "dictsel, paper's rule": {"smoothness": "coherence"},
    "dictsel, SDS_MA": {"method": "sds_ma"},
}
DEAREST = "activations-1024"  # It takes half a minute for each seed.
NEAR_GREEDY = Target("error", GREEDY, 1.03, goal=1)


def selection(run: Run) -> Report:
    """Compare the default with the other methods, and with k-medoids."""
    yield (
        "Means over five seeds, but one where k is 1,024. Errors are held out, by ORMP. The "
        "sets of 200 rows select among those alone, with k = 32 and s = 4."
    )
    times = []
    names = ["digits"] if run.quick else [name for name in TITLES if name in PANEL]
    for name in run.sets or names:
        sides = _sides(
            [PANEL[name](seed) for seed in run.trials(1 if name == DEAREST else 5)]
        )
        yield Job(
            "selection", TITLES[name], sides, [NEAR_GREEDY, Target("error", MEDOIDS, 1)]
        )
        times.append([sides[who].seconds for who in ("dictsel", GREEDY)])
    ratio = np.divide(*np.sum(times, axis=0))
    yield Row("The default's time on all these, over Greedy's", ratio, "x", ("<=", 0.5))

    for name in () if run.sets else ("patches", "digits"):
        sets = [PANEL[name](seed) for seed in run.trials()]
        sets = [d._replace(X=d.X[:200], candidates=d.X[:200], k=32, s=4) for d in sets]
        yield Job("selection", f"200 {name}", _sides(sets), [NEAR_GREEDY])
        sets = [data._replace(positive=True) for data in sets]
        yield Job("", f"200 {name}, non-negative", _sides(sets), [NEAR_GREEDY])


def _sides(sets: list[Dataset]) -> dict[str, Side]:
    figures = defaultdict(list)
    for data in sets:
        shared = {"candidates": data.candidates, "positive_code": data.positive}
        calls = {
            who: fit(data.X, data.k, data.s, **shared, **options)
            for who, options in METHODS.items()
        } | {MEDOIDS: partial(_medoids, data)}
        # Non-negative codes are only a further check of the default.
        for who in ("dictsel", GREEDY) if data.positive else calls:
            seconds, atoms = take_turn(calls[who], BRIEF_TURN).best
            figures[who].append((seconds, data.error(atoms)))
    return {who: Side(*np.mean(trials, axis=0)) for who, trials in figures.items()}


def _medoids(data: Dataset) -> Array:
    pool = data.candidates[data.candidates.any(axis=1)]
    pool /= np.linalg.norm(pool, axis=1, keepdims=True)
    distances = 1 - np.clip(pool @ pool.T, -1, 1) ** 2
    return pool[kmedoids.fasterpam(distances, data.k, random_state=0, n_cpu=1).medoids]


def variants(run: Run) -> Report:
    """Time constraints, masks, signs and losses against the plain problem."""
    yield (
        "Each figure is a time over that of the plain problem. Missing entries are 30% "
        "of all, the logistic loss fits the signs of the pixels, and group caps allow "
        "2 atoms from each eighth of the candidates. The error is that of the variant's "
        "own codes on its training rows (for missing entries, on the complete rows)."
    )
    X, atoms, _ = standard(run.size(N_SAMPLES, 1000))
    groups = np.arange(len(atoms)) * 8 // len(atoms)
    caps = MatroidSparsity(groups=groups, caps=N_NONZERO_COEFS // 4)
    for name, constraint, blocks, limit in (
        ("Blocks of 4", BlockSparsity(), np.arange(len(X)) // 4, 3),
        ("Group caps", caps, None, 3),
        ("Average sparsity", AverageSparsity(), None, 10),
    ):
        plain, variant = (
            model(candidates=atoms, constraint=c) for c in (None, constraint)
        )
        base, timed = run.race(
            partial(plain.fit, X), partial(variant.fit, X, blocks=blocks), turns=2
        )
        rebuilt = variant.inverse_transform(variant.transform(X, blocks=blocks))
        yield _over_plain(f"{name}: fit", timed, base, limit, share_left(X, rebuilt))

    for name, rows, truth, options in _problems(X):
        plain = model(candidates=atoms, sparse_output=True)
        variant = model(candidates=atoms, sparse_output=True, **options)
        fits = run.race(partial(variant.fit, rows), partial(plain.fit, X), turns=2)
        codes = run.race(
            partial(variant.transform, rows), partial(plain.transform, X), turns=2
        )
        left = share_left(truth, variant.inverse_transform(codes[0].result))
        yield _over_plain(f"{name}: fit", *fits, 15, left)
        yield _over_plain(f"{name}: coding", *codes, 15, left)


def _problems(X: Array) -> Iterator[tuple[str, Array, Array, dict[str, Any]]]:
    """Yield a name, the rows to fit, the rows to rebuild, and the parameters."""
    hidden = np.random.default_rng(0).random(X.shape) < 0.3
    signs = (X > 0).astype(np.float64)
    yield "Missing entries", np.where(hidden, np.nan, X), X, {"allow_missing": True}
    yield "Non-negative codes", X, X, {"positive_code": True}
    yield "Huber", X, X, {"loss": "huber"}
    yield "Logistic", signs, signs, {"loss": "logistic"}


def _over_plain(
    name: str, timed: Timed, plain: Timed, limit: float, left: float
) -> Row:
    return Row(
        name,
        timed.seconds / plain.seconds,
        "x",
        ("<=", limit),
        f"{duration(timed.seconds)}, error {left:.4f}; plain {duration(plain.seconds)}",
    )
