"""``partial_fit``: its speed, its error beside ``fit``, and what a long stream holds."""

import pickle
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice, pairwise
from typing import Any

import numpy as np
from contenders import (
    BATCH_SIZE,
    TUNED_PENALTY,
    fit,
    model,
    one_pass,
    sklearn_options,
    standard,
)
from harness import (
    Job,
    Report,
    Row,
    Run,
    Side,
    Target,
    duration,
    in_fresh_process,
    once,
    peak_memory,
    reset_peak_memory,
)
from panel import LEARNING_PANEL, PANEL, STREAMS, TITLES, Dataset
from sklearn.decomposition import MiniBatchDictionaryLearning
from workload import N_SAMPLES, Array, patches

PEER, DEFAULT_PEER = "scikit-learn", "scikit-learn by LARS"
PICKLED_AFTER = 0.05, 0.15, 0.3, 0.5, 0.65, 0.85
# Small batches, and enough of them, let the smallest sets be cut at different times.
SMALL_BATCH, FEWEST_BATCHES = 100, 7


def streams(run: Run) -> Report:
    """Stream patches in batches."""
    yield (
        f"Batches have {BATCH_SIZE} rows. Errors are held out, by ORMP. Those over another of "
        "our own are means over five seeds or more, and the rest is for the first. The peer is "
        "``MiniBatchDictionaryLearning(alpha=0.1)``, as it runs fastest, and with its default "
        "solver, LARS, in float64. The targets for speed are against the latter."
    )
    sets = {seed: PANEL["standard"](seed) for seed in run.trials()}
    if run.quick:
        sets = {
            seed: data._replace(X=data.X[:1024], k=32) for seed, data in sets.items()
        }
    yield from _beside_sklearn(run, next(iter(sets.values())))
    yield from _beside_fit(run, sets)
    yield from _resumed(run)
    for name, label, pool in (
        ("sorted photographs", "Photographs", 600),
        ("sorted digits", "Digits", None),
    ):
        options = {"candidates": "data", "max_candidates": pool}
        errors = [_both(STREAMS[name](seed), seed, **options) for seed in run.trials()]
        yield _ratio(
            f"{label} class by class, rows for candidates: over ``fit``", errors, 1.1
        )

    candidates = standard(run.size(N_SAMPLES, 1000))[1]
    for kind, atoms, n_rows in (
        ("learning", "auto", 500_000),
        ("selecting", candidates, 50_000),
    ):
        seconds, growth = in_fresh_process(_long, run.size(n_rows, 1000), atoms)
        name = f"{n_rows:,} rows, {kind}: the second half adds to the peak memory"
        yield Row(name, growth, " MB", ("<=", 10), f"in {duration(seconds)}")


def _beside_sklearn(run: Run, data: Dataset) -> Report:
    def side(make: Any, X: Array, turns: int = 1) -> Side:
        ((seconds, atoms),) = run.race(one_pass(make, X), turns=turns)
        return Side(seconds, data.error(atoms))

    X, shared = data.X.astype(np.float32), {"alpha": TUNED_PENALTY, "random_state": 0}
    rows, options = sklearn_options(X, fit(X, data.k)(), **shared)
    make = partial(MiniBatchDictionaryLearning, data.k)
    peers = {
        PEER: side(partial(make, **options), rows),
        DEFAULT_PEER: side(partial(make, n_jobs=options["n_jobs"], **shared), data.X),
    }
    sides = {"dictsel": side(partial(model, data.k), X, 3), **peers}
    targets = Target("speed", DEFAULT_PEER, 100, 400), Target("error", PEER, 1)
    yield Job(
        "streams",
        "Learning",
        sides,
        targets,
        headline="Learn from one pass of a stream",
    )
    named = side(partial(model, data.k, candidates=data.candidates), X, 2)
    # The peer moves its atoms, so only the times compare.
    sides = {"dictsel": named} | {
        who: Side(each.seconds) for who, each in peers.items()
    }
    targets = [Target("speed", DEFAULT_PEER, 15, 50)]
    yield Job("streams", "Selecting among 1,024 candidates", sides, targets)


def _beside_fit(run: Run, sets: dict[int, Dataset]) -> Report:
    long, resumed, named = [], [], []
    for seed, data in sets.items():
        many = data._replace(X=patches(run.size(200_000, 2000), seed=2 * seed))
        make = partial(model, data.k, data.s, random_state=seed)
        parted, whole = map(many.error, _interrupted(make(), many.X, [0.5]))
        long.append((whole, many.error(make().fit(many.X).components_)))
        resumed.append((parted, whole))
        named.append(_both(data, seed, candidates=data.candidates))
    yield _ratio("One pass of 200,000 patches: error over ``fit``", long, 1.01, goal=1)
    name = "200,000 patches, pickled halfway without rows: over no pickle"
    yield _ratio(name, resumed, 1.01)
    yield _ratio("20,000 patches, named candidates: error over ``fit``", named, 1.03)


def _resumed(run: Run) -> Report:
    """Pickle shuffled streams without their rows, and give the worst time to do so."""
    for name, n_seeds in (
        ("standard", 5),
        ("patches", 20),
        ("digits", 60),
        ("spectra", 20),
        ("ecg", 200),
        ("unequal", 80),  # Each atom that is missed about doubles the error.
        ("stain", 20),
        ("peaks", 20),
        ("few", 100),
    ):
        errors = []
        for seed in run.trials(n_seeds):
            data = LEARNING_PANEL[name](seed)
            # Some sets were shuffled by the seed itself, which twice over leaves a pattern.
            X = np.random.default_rng([seed, 1]).permutation(data.X)
            X = X[: run.size(N_SAMPLES, 600)]
            signs = dict.fromkeys(["positive_code", "positive_dict"], data.positive)
            make = partial(model, data.k, data.s, random_state=seed, **signs)
            size = min(SMALL_BATCH, len(X) // FEWEST_BATCHES)
            ends = _interrupted(make(), X, PICKLED_AFTER, size)
            errors.append([*map(data.error, ends)])
        *others, whole = np.log(errors).T
        excess = np.array(others) - whole
        ratios = dict(zip(PICKLED_AFTER, np.exp(excess.mean(axis=1)), strict=True))
        noise = excess.std(axis=1).max() / np.sqrt(len(errors))
        each = ", ".join(f"{ratio:.3f} after {at:.0%}" for at, ratio in ratios.items())
        title = (
            f"{TITLES[name]}, pickled without rows at the worst time: over no pickle"
        )
        detail = (
            f"{each}; standard errors up to {noise:.3f}; "
            f"{len(errors)} seeds, batches of {size}"
        )
        yield Row(title, max(ratios.values()), "x", ("<=", 1.01), detail)


def _both(data: Dataset, seed: int, **options: Any) -> tuple[float, float]:
    """Give the errors of a stream and of a fit."""
    make = partial(model, data.k, data.s, random_state=seed, **options)
    return data.error(one_pass(make, data.X)()), data.error(
        make().fit(data.X).components_
    )


def _ratio(name: str, errors: list, most: float, goal: float | None = None) -> Row:
    ours, other = np.mean(errors, axis=0)
    return Row(
        name, ours / other, "x", ("<=", most), f"{ours:.4g} against {other:.4g}", goal
    )


def _interrupted(
    learner: Any, X: Array, shares: Sequence[float], size: int = BATCH_SIZE
) -> list[Array]:
    """Give the last atoms after a pickle at each share, and then those after none."""
    cuts = [max(round(share * len(X) / size), 1) * size for share in shares]
    ends = []
    for first, cut in pairwise([0, *cuts]):
        one_pass(lambda: learner, X[first:cut], size)()
        resumed = partial(pickle.loads, pickle.dumps(learner))
        ends.append(one_pass(resumed, X[cut:], size)())
    return [*ends, one_pass(lambda: learner, X[cuts[-1] :], size)()]


def _long(n_rows: int, candidates: Array | str) -> tuple[float, float]:
    """Give the seconds of a stream, and the megabytes that its second half adds."""
    batches = cycle(np.split(patches(400 * BATCH_SIZE), 400))
    learner, seconds, peaks = model(candidates=candidates), 0.0, []
    reset_peak_memory()
    for _ in range(2):
        for batch in islice(batches, -(-n_rows // (2 * BATCH_SIZE))):
            seconds += once(partial(learner.partial_fit, batch)).seconds
        peaks.append(peak_memory())
    return seconds, peaks[1] - peaks[0]
