"""Print time and held-out error for selection, learning and coding on each panel set.

Install with ``pip install -e ".[benchmarks,activations]"``, and run on an idle machine.
Each figure is a mean over the seeds, on two threads. An error is the share of the held-out
energy that ORMP codes leave, or for a coder its own codes on the learned atoms.
"""

import argparse
from collections import defaultdict
from functools import partial

import numpy as np
from harness import duration, once
from machine import N_THREADS
from panel import PANEL, SEEDS, Dataset

from dictsel import SparseDictionarySelection, sparse_encode

SELECTIONS = {
    "default rule": {},
    "the paper's rule": {"smoothness": "coherence"},
    "Replacement Greedy": {"method": "replacement_greedy"},
}
CODERS = ("omp", "ormp")


def measure(data: Dataset, seed: int) -> dict[str, tuple[float, float]]:
    """Give the seconds and the error of each job."""
    model = partial(
        SparseDictionarySelection,
        data.k,
        n_nonzero_coefs=data.s,
        n_jobs=N_THREADS,
        random_state=seed,
    )
    draw = partial(np.random.default_rng(seed).choice, replace=False)
    seconds, atoms = once(partial(draw, data.candidates, data.k))
    results = {"random candidates": (seconds, data.error(atoms))}
    models = {
        name: model(candidates=data.candidates, **options)
        for name, options in SELECTIONS.items()
    }
    for name, estimator in (models | {"learning": model()}).items():
        seconds, fitted = once(partial(estimator.fit, data.X))
        results[name] = seconds, data.error(fitted.components_)
    for name in CODERS:
        options = {"algorithm": name, "n_jobs": N_THREADS, "sparse_output": True}
        code = partial(sparse_encode, data.held_out, fitted.components_, **options)
        seconds = once(partial(code, n_nonzero_coefs=data.s)).seconds
        results[f"coding by {name}"] = (
            seconds,
            data.error(fitted.components_, **options),
        )
    return results


def main() -> None:
    """Survey the sets that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help=f"{', '.join(PANEL)} (default: all)")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    options = parser.parse_args()
    if unknown := set(options.sets) - set(PANEL):
        parser.error(f"no set {unknown.pop()!r}: choose among {', '.join(PANEL)}")
    for name in options.sets or PANEL:
        results = defaultdict(list)
        for seed in options.seeds:
            data = PANEL[name](seed)
            for job, figures in measure(data, seed).items():
                results[job].append(figures)
        print(
            f"{name}: {data.X.shape[0]:,} x {data.X.shape[1]} in {data.X.dtype}, "
            f"n = {len(data.candidates):,}, k = {data.k:,}, s = {data.s}"
        )
        greedy = np.mean(results["Replacement Greedy"], axis=0)[1]
        for job, figures in results.items():
            seconds, error = np.mean(figures, axis=0)
            print(
                f"  {job:<22}{duration(seconds):>9}   error {error:<10.4g}"
                f"{error / greedy:6.2f} of Greedy's",
                flush=True,
            )


if __name__ == "__main__":
    main()
