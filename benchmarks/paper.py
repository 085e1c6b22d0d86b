"""Repeat the experiments of Fujii and Soma (NeurIPS 2018), and add an online one.

Our curves are plotted beside the published points in paper_curves.csv. The poster gives
8 x 8 patches, four bases and s = 5; the other settings here are inferred or our own.
"""

import argparse
import csv
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import dictlearn
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits
from workload import OTHER, STANDARD, Array, bases, patches

from dictsel import SparseDictionarySelection, sparse_encode
from dictsel.constraints import AverageSparsity

S = 5
N_ITER = 20  # of K-SVD and MOD
N_STREAMED, BATCH_SIZE, ONLINE_K = 5000, 25, 20
TIE = 0.01  # two errors within this share of each other count as level

# Each method's key in paper_curves.csv, its name in the plots, and its parameters.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "SDS_MA": ("SDS_MA", {"method": "sds_ma"}),
    "SDS_OMP": ("SDS_OMP", {"method": "sds_omp"}),
    "RG": ("Replacement Greedy", {"method": "replacement_greedy"}),
    "RepOMP": ('Replacement OMP, "coherence"', {"smoothness": "coherence"}),
    "RepOMPd": ('Replacement OMP, "decay"', {"smoothness": "decay"}),
    "auto": ('Replacement OMP, "auto" (ours)', {"smoothness": "auto"}),
    "MOD": ("MOD", {"fit_algorithm": "mod"}),
    "KSVD": ("K-SVD", {"fit_algorithm": "ksvd"}),
}
PANELS = {
    "residual_synthetic": "error on planted data",
    "residual_real": "error on photographs",
    "time_synthetic": "CPU seconds on planted data",
}

# By panel and method, the value at each k.
Curves = dict[str, dict[str, dict[int, float]]]


class Experiment(NamedTuple):
    """One row of the poster's plots. The planted dictionary has the largest size."""

    n_samples: int
    sizes: range
    methods: tuple[str, ...]
    constraint: AverageSparsity | None = None


EXPERIMENTS = {
    "T100": Experiment(
        100, range(1, 21), ("SDS_MA", "SDS_OMP", "RG", "RepOMP", "auto")
    ),
    "T1000": Experiment(
        1000, range(10, 101, 10), ("SDS_MA", "RepOMP", "RepOMPd", "auto", "MOD", "KSVD")
    ),
    "average": Experiment(
        1000,
        range(10, 101, 10),
        ("SDS_MA", "RepOMP", "RepOMPd", "auto"),
        AverageSparsity(max_nonzero=8),
    ),
}


def planted(n_samples: int, n_atoms: int, seed: int) -> Array:
    """Mix S of `n_atoms` random candidates in each row, with Gaussian weights."""
    rng = np.random.default_rng(seed)
    atoms = rng.choice(bases(), n_atoms, replace=False)
    supports = rng.random((n_samples, n_atoms)).argsort(axis=1)[:, :S]
    return np.einsum("ts,tsd->td", rng.normal(size=(n_samples, S)), atoms[supports])


def photographs(n_samples: int, seed: int) -> Array:
    """Draw mean-free patches of unit norm from twelve photographs."""
    X = patches(2 * n_samples, seed=seed, images=STANDARD + OTHER)
    X = X[X.any(axis=1)][:n_samples]
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def error(X: Array, atoms: Array, constraint: AverageSparsity | None = None) -> float:
    """Give the share of energy that OMP codes leave."""
    options = {"n_nonzero_coefs": min(S, len(atoms)), "constraint": constraint}
    codes = sparse_encode(X, atoms, algorithm="omp", **options)
    return float(np.sum((X - codes @ atoms) ** 2) / np.sum(X**2))


def dictionaries(
    method: str, X: Array, experiment: Experiment, seed: int
) -> Iterator[tuple[int, Array, float | None]]:
    """Yield each size, the atoms, and the seconds if that size had a fit of its own."""
    options, sizes = METHODS[method][1], experiment.sizes
    if "fit_algorithm" in options:
        make = partial(dictlearn.DictionaryLearning, max_iter=N_ITER, random_state=seed)
        for k in _half_and_whole(sizes):
            learner = make(k, n_nonzero_coefs=S, dict_init=X[:k], **options)
            seconds = _cpu_seconds(learner, X)
            yield k, learner.components_, seconds
    else:
        selector = SparseDictionarySelection(
            sizes[-1],
            n_nonzero_coefs=S,
            candidates=bases(),
            constraint=experiment.constraint,
            **options,
        )
        seconds = _cpu_seconds(selector, X)
        for k in sizes:  # the first k atoms are the selection for k
            yield k, selector.components_[:k], seconds if k == sizes[-1] else None


def _half_and_whole(sizes: Sequence[int]) -> list[int]:
    return [sizes[len(sizes) // 2 - 1], sizes[-1]]


def _cpu_seconds(estimator: Any, X: Array) -> float:
    start = time.process_time()
    estimator.fit(X)
    return time.process_time() - start


def measure(experiment: Experiment, n_trials: int) -> Curves:
    """Give the mean held-out errors and times."""
    T, found = experiment.n_samples, defaultdict(list)
    for seed in range(n_trials):
        for data, rows in (
            ("synthetic", planted(2 * T, experiment.sizes[-1], seed)),
            ("real", photographs(2 * T, seed)),
        ):
            X, held_out = np.split(rows, 2)
            for method in experiment.methods:
                for k, atoms, seconds in dictionaries(method, X, experiment, seed):
                    left = error(held_out, atoms, experiment.constraint)
                    found[f"residual_{data}", method, k].append(left)
                    if seconds is not None:
                        found[f"time_{data}", method, k].append(seconds)
    curves: Curves = defaultdict(lambda: defaultdict(dict))
    for (panel, method, k), values in found.items():
        curves[panel][method][k] = float(np.mean(values))
    return curves


def published(name: str) -> Curves:
    """Read the authors' points for one experiment."""
    lines = Path(__file__).with_name("paper_curves.csv").read_text().splitlines()
    curves: Curves = defaultdict(lambda: defaultdict(dict))
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        if row["experiment"] == name:
            curves[row["panel"]][row["method"]][int(row["k"])] = float(row["value"])
    return curves


def summarise(ours: Curves, theirs: Curves) -> None:
    """Print both orders of the methods, and the pairs on which they differ."""
    for panel, title in PANELS.items():
        if panel not in theirs:
            continue
        sizes = list(theirs[panel]["SDS_MA"])
        for k in sizes[-1:] if "time" in panel else _half_and_whole(sizes):
            here, there = (
                {method: curve[k] for method, curve in curves[panel].items()}
                for curves in (ours, theirs)
            )
            print(f"  {title}, k = {k}")
            print(f"    paper: {_ranking(there)}\n    ours:  {_ranking(here)}")
            pairs = list(combinations(there, 2))
            signs = {pair: _sign(here, *pair) * _sign(there, *pair) for pair in pairs}
            opposed = [f"{a}/{b}" for (a, b), sign in signs.items() if sign < 0]
            alike = sum(_sign(here, *pair) == _sign(there, *pair) for pair in pairs)
            print(
                f"    {alike} of {len(pairs)} pairs agree, "
                f"{len(pairs) - alike - len(opposed)} are level on one side only; "
                f"reversed: {', '.join(opposed) or 'none'}"
            )


def _ranking(values: dict[str, float]) -> str:
    return ", ".join(
        f"{name} {values[name]:.3g}" for name in sorted(values, key=values.get)
    )


def _sign(values: dict[str, float], a: str, b: str) -> int:
    gap = values[a] - values[b]
    return 0 if abs(gap) <= TIE * max(values[a], values[b]) else int(np.sign(gap))


def plot(ours: Curves, theirs: Curves, path: Path) -> None:
    """Draw the published errors above ours, with one colour for each method."""
    figure = Figure(figsize=(8.5, 6.6), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey="col")
    for axes, source, curves in zip(
        grid, ("Paper", "Here"), (theirs, ours), strict=True
    ):
        for ax, panel in zip(
            axes, ("residual_synthetic", "residual_real"), strict=True
        ):
            for method, curve in curves[panel].items():
                name = METHODS[method][0]
                style = {"MOD": "+", "KSVD": "x"}.get(method, ".-")
                colour = f"C{list(METHODS).index(method)}"
                points = list(curve), list(curve.values())
                ax.plot(
                    *points, style, color=colour, label=name, linewidth=1, markersize=6
                )
            ax.set(title=f"{source}: {PANELS[panel]}", xlabel="atoms, k")
            ax.locator_params(axis="x", integer=True, steps=[1, 2, 5, 10])
    _save(figure, ax, path)


def online(n_trials: int, path: Path) -> None:
    """Print and plot the held-out error of each policy along a stream."""
    # For gains in [0, 1], which rows of unit norm give.
    rate = np.sqrt(8 * np.log(len(bases())) / N_STREAMED)
    policies: dict[str, dict[str, Any]] = {
        "leader": {"online_policy": "leader"},
        "hedge, AdaHedge's rate": {"online_policy": "hedge"},
        "hedge, textbook rate": {"online_policy": "hedge", "online_rate": rate},
    }
    sources: dict[str, Callable[..., Array]] = {
        "residual_synthetic": partial(planted, n_atoms=ONLINE_K),
        "residual_real": photographs,
    }
    seen = [25, 50, 100, 250, 500, 1000, 2500, N_STREAMED]
    figure = Figure(figsize=(8.5, 3.8), layout="constrained")
    for ax, (panel, draw) in zip(figure.subplots(1, 2), sources.items(), strict=True):
        found = defaultdict(list)
        for seed in range(n_trials):
            rows = draw(N_STREAMED + 1000, seed=seed)
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            X, held_out = np.split(rows, [N_STREAMED])
            make = partial(
                SparseDictionarySelection,
                ONLINE_K,
                n_nonzero_coefs=S,
                candidates=bases(),
                random_state=seed,
            )
            for name, options in policies.items():
                learner, errors = make(**options), []
                for batch in np.split(X, N_STREAMED // BATCH_SIZE):
                    if learner.partial_fit(batch).n_samples_seen_ in seen:
                        errors.append(error(held_out, learner.components_))
                found[name].append(errors)
            offline = error(held_out, make().fit(X).components_)
            found["offline fit"].append([offline] * len(seen))
        print(f"  {PANELS[panel]}, after {seen} rows")
        for name, trials in found.items():
            mean = np.mean(trials, axis=0)
            print(f"    {name:<24}" + "".join(f"{v:8.4f}" for v in mean))
            ax.semilogx(seen, mean, "-" if name in policies else "k:", label=name)
        ax.set(title=f"Online: {PANELS[panel]}", xlabel="rows seen")
    _save(figure, ax, path)


def _save(figure: Figure, labelled: Axes, path: Path) -> None:
    for ax in figure.axes:
        ax.set_ylabel("share of energy left")
        ax.grid(alpha=0.3)
    figure.legend(
        *labelled.get_legend_handles_labels(), loc="outside lower center", ncols=3
    )
    figure.savefig(path, dpi=85)
    print(f"  (plotted in {path})", flush=True)


def main() -> None:
    """Run the experiments that the command line names."""
    names = [*EXPERIMENTS, "online"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="EXPERIMENT",
        help=f"{', '.join(names)} (default: all)",
    )
    parser.add_argument(
        "--trials",
        type=int,
        default=10,
        help="trials to average (default: 10; the paper: 20). T1000, where K-SVD and MOD "
        "are slow, makes 3 for every 10",
    )
    parser.add_argument(
        "--output", type=Path, default=Path(), metavar="FOLDER", help="for the pictures"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in names]:
        parser.error(f"no experiment {unknown[0]!r}: choose among {', '.join(names)}")
    if options.trials < 1:
        parser.error("--trials must be at least 1")
    options.output.mkdir(parents=True, exist_ok=True)

    threadpool_limits(1)
    for name in options.names or names:
        n_trials = (
            math.ceil(3 * options.trials / 10) if name == "T1000" else options.trials
        )
        print(f"{name}, means of {n_trials} trials", flush=True)
        path = options.output / f"paper_{name.lower()}.png"
        if name == "online":
            online(n_trials, path)
        else:
            ours, theirs = measure(EXPERIMENTS[name], n_trials), published(name)
            summarise(ours, theirs)
            plot(ours, theirs, path)


if __name__ == "__main__":
    main()
