"""Show that a change to the code leaves every result as it was, to the bit.

Run ``python benchmarks/fingerprint.py record FILE`` with the old code installed, and then
``python benchmarks/fingerprint.py compare FILE`` with the new, on the same machine. It
digests the results, or the refusal, of each entry in the table of combinations, and of
refined fits, streams, coders, metrics and images. It uses public names alone.
"""

import argparse
import hashlib
import json
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from dictsel import (
    SparseCoder,
    SparseDictionarySelection,
    image,
    metrics,
    sparse_encode,
)
from dictsel.constraints import AverageSparsity, BlockSparsity, MatroidSparsity
from dictsel.losses import Loss

N_FEATURES, N_CANDIDATES, K, S = 16, 24, 8, 3
FLOATS = ("float64", "float32")
CODERS = ("omp", "ormp", "lasso_lars", "lasso_cd", "threshold", "lars")
METHODS: dict[str, dict[str, Any]] = {
    **{f"omp {M}": {"smoothness": M} for M in ("auto", "coherence", "decay", 0.5)},
    **{name: {"method": name} for name in ("replacement_greedy", "sds_ma", "sds_omp")},
}
ATTRIBUTES = ("components_", "selected_indices_", "error_", "atom_usage_", "n_steps_")
POOL = np.random.default_rng(0).standard_normal((N_CANDIDATES, N_FEATURES))

Job = Callable[[], list[Any]]


class PseudoHuber(Loss):
    """A loss of the user's own."""

    def evaluate(self, y: Any, z: Any) -> Any:
        root = np.hypot(1, z - y)
        return root - 1, (z - y) / root, root**-3


class SharedBudget(AverageSparsity):
    """A constraint of the user's own."""

    def best_replacement(self, offer: Any) -> Any:
        return super().best_replacement(offer)


def distinct_kinds(x: Any, atoms: Any) -> bool:
    """Allow one atom of each of four kinds."""
    return len(set(atoms % 4)) == len(atoms)


CONSTRAINTS = {
    "none": None,
    "caps": MatroidSparsity(np.arange(N_CANDIDATES) % 3, [1, 2, 1]),
    "oracle": MatroidSparsity(oracle=distinct_kinds),
    "blocks": BlockSparsity(),
    "average": AverageSparsity(),
    "capped": AverageSparsity(S + 1),
    "custom": SharedBudget(S + 1),
}
LOSSES = {name: name for name in ("squared_error", "huber", "logistic")}
PROBLEMS = list(product(CONSTRAINTS, [*LOSSES, "custom"], [False, True], [False, True]))


def setting(problem: Any, n_rows: int, dtype: str) -> tuple[Any, Any, dict[str, Any]]:
    """Give rows, their blocks and the estimator's parameters."""
    constraint, loss, missing, positive = problem
    rng = np.random.default_rng(n_rows)
    codes = rng.standard_normal((n_rows, N_CANDIDATES))
    X = (codes * (rng.random(codes.shape) < 0.1)) @ POOL / 4
    X += 0.05 * rng.standard_normal(X.shape)
    X = expit(X) if loss == "logistic" else X
    X[(rng.random(X.shape) < 0.15) & missing] = np.nan
    blocks = np.arange(n_rows) // 3 if constraint == "blocks" else None
    parameters = {
        "n_components": K,
        "n_nonzero_coefs": S,
        "candidates": POOL,
        "constraint": CONSTRAINTS[constraint],
        "loss": LOSSES.get(loss, PseudoHuber()),
        "allow_missing": missing,
        "positive_code": positive,
        "alpha": 0.1,
        "random_state": 0,
    }
    return X.astype(dtype), blocks, parameters


def part(blocks: Any, rows: slice) -> Any:
    """Give the blocks of some rows."""
    return None if blocks is None else blocks[rows]


def learn(
    problem: Any,
    n_rows: int,
    dtype: str,
    batch: int = 0,
    n_fitted: int = 0,
    **more: Any,
) -> list[Any]:
    """Fit, or fit some rows and stream the rest with a pickle between batches."""
    X, blocks, parameters = setting(problem, n_rows, dtype)
    model, results = SparseDictionarySelection(**parameters | more), []
    if n_fitted := n_fitted if batch else n_rows:
        model.fit(X[:n_fitted], blocks=part(blocks, slice(n_fitted)))
    for start in range(n_fitted, n_rows, batch or 1):
        rows = slice(start, start + batch)
        model = pickle.loads(pickle.dumps(model))
        model.partial_fit(X[rows], blocks=part(blocks, rows))
        results.append(model.error_)
    X, blocks = X[:20], part(blocks, slice(20))
    return [
        *results,
        *(getattr(model, name) for name in ATTRIBUTES),
        model.transform(X, blocks=blocks),
        model.score(X, blocks=blocks),
        metrics.explained_energy(model, X, blocks=blocks),
        metrics.neg_hidden_error(model, X, blocks=blocks),
    ]


def code(problem: Any, dtype: str, algorithm: str, bound: float | None) -> list[Any]:
    """Code on fixed atoms, through the function, the class and the images."""
    X, blocks, given = setting(problem, 70, dtype)
    shared = {name: given[name] for name in ("constraint", "allow_missing")}
    codes = sparse_encode(
        X,
        POOL,
        algorithm=algorithm,
        n_nonzero_coefs=None if bound else S,
        max_error=bound,
        positive=given["positive_code"],
        blocks=blocks,
        sparse_output=True,
        **shared,
    )
    coder = SparseCoder(
        POOL,
        transform_algorithm=algorithm,
        transform_n_nonzero_coefs=S,
        transform_max_error=bound,
        positive_code=given["positive_code"],
        split_sign=True,
        **shared,
    )
    picture = np.nan_to_num(X[:10, :10])
    return [
        codes.toarray(),
        coder.fit_transform(X, blocks=blocks),
        image.denoise(coder, picture),
        image.denoise(coder, picture, noise=0.3),
        image.inpaint(coder, picture, picture > 0.5),
    ]


def jobs() -> Iterator[tuple[Any, Job]]:
    """Give each job with its name."""
    for problem, dtype in product(PROBLEMS, FLOATS):
        in_python = problem[1] == "custom" or problem[0] in ("oracle", "custom")
        fit = partial(learn, problem, 6 if in_python else 40, dtype)
        for name, options in METHODS.items():
            yield (problem, dtype, name), partial(fit, **options)
        for name in CODERS:
            yield (problem, dtype, name), partial(fit, transform_algorithm=name)
            for bound in (None, 0.5) if problem[1] == "squared_error" else ():
                yield (
                    (problem, dtype, name, bound),
                    partial(code, problem, dtype, name, bound),
                )
        if (
            problem[1] != "custom"
            and (sum(problem[2:]) + (problem[1] != "squared_error")) < 2
        ):
            for name, job in long_jobs(problem, dtype, 15 if in_python else 1):
                yield (problem, dtype, name), job


def long_jobs(problem: Any, dtype: str, divisor: int) -> Iterator[tuple[str, Job]]:
    """Give refined fits, and streams that pass through each of their states."""
    for name, n_rows, options in [
        ("refined", 700, {"refine": True, "max_iter": 15}),
        ("automatic", 1500, {"candidates": "auto", "max_iter": 10}),
        ("few rows", 12, {"candidates": "auto", "max_iter": 30}),
        (
            "positive atoms",
            300,
            {"candidates": "auto", "positive_dict": True, "max_iter": 9},
        ),
        ("exemplars", 90, {"candidates": "data"}),
        ("leader", 4500, {"batch": 90}),
        ("leader after fit", 900, {"batch": 30, "n_fitted": 600, "forgetting": 0.999}),
        ("hedge", 300, {"batch": 60, "online_policy": "hedge"}),
        ("greedy stream", 60, {"batch": 12, "method": "replacement_greedy"}),
        (
            "sds_ma stream",
            150,
            {"batch": 30, "method": "sds_ma", "online_policy": "hedge"},
        ),
        ("exemplar stream", 150, {"batch": 30, "candidates": "data"}),
        ("automatic stream", 2400, {"batch": 99, "candidates": "auto"}),
        ("unrefined stream", 900, {"batch": 99, "candidates": "auto", "refine": False}),
        (
            "refined after fit",
            1500,
            {"batch": 300, "n_fitted": 600, "refine": True, "max_iter": 6},
        ),
    ]:
        sizes = {k: max(v // divisor, 3) for k, v in options.items() if k in SIZES}
        yield (
            name,
            partial(
                learn, problem, max(n_rows // divisor, 12), dtype, **options | sizes
            ),
        )


SIZES = ("batch", "n_fitted", "max_iter")


def digest(job: Job) -> str:
    """Hash a job's results. All refusals are alike."""
    try:
        results = job()
    except ValueError:
        return "refused"
    arrays = [np.asarray(result) for result in results]
    return hashlib.sha256(
        b"".join(a.dtype.str.encode() + a.tobytes() for a in arrays)
    ).hexdigest()


def main() -> None:
    """Record or compare, as the command line says."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("file", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    found = {str(name): digest(job) for name, job in jobs()}
    n_refused = sum(value.startswith("refused") for value in found.values())
    print(f"{len(found) - n_refused} results and {n_refused} refusals")
    if options.action == "record":
        options.file.write_text(json.dumps(found, indent=0))
        return
    recorded = json.loads(options.file.read_text())
    changed = [name for name in recorded if found.get(name) != recorded[name]]
    for name in changed:
        print(f"{name}\n    was {recorded[name]}\n    now {found.get(name)}")
    print(f"{len(changed)} of {len(recorded)} differ")
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
