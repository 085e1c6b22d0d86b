"""Selection from a library: the default rule, exchange, and coding among similar atoms."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
from contenders import encode, fit, model, share_left, standard
from harness import Report, Row, Run, duration, once
from machine import N_THREADS
from panel import FIVE_SEEDS, PANEL, SEEDS, Dataset, materials
from scipy.linalg import qr
from scipy.optimize import nnls
from workload import N_SAMPLES, Array

from dictsel import sparse_encode

GREEDY = {"method": "replacement_greedy"}
DEAREST = "activations-1024"  # It takes minutes for each seed.
MOST_POSITIVE_ROWS = 3000  # With more, Greedy takes minutes for non-negative codes.
ONE_SEED = f"Figures are means over three seeds, but {DEAREST} has one."


def _few_rows(name: str, seed: int) -> Dataset:
    """Select among 200 rows of a set, from those alone."""
    data = PANEL[name](seed)
    return data._replace(X=data.X[:200], candidates=data.X[:200], k=32, s=4)


RULE_PANEL = PANEL | {
    f"200 {name}": partial(_few_rows, name) for name in ("patches", "digits")
}


def _sets(
    run: Run, panel: dict[str, Any] = PANEL, usual: Sequence[int] = SEEDS
) -> Iterator[tuple[str, list[Dataset]]]:
    for name in run.sets or (["digits"] if run.quick else panel):
        seeds = run.seeds or (usual[:1] if name == DEAREST else usual)
        yield name, [panel[name](seed) for seed in seeds]


def _fit(data: Dataset, **options: Any) -> tuple[float, Any]:
    estimator = model(data.k, data.s, candidates=data.candidates, **options)
    return once(partial(estimator.fit, data.X))


def rule(run: Run) -> Report:
    """Compare the default's error with Replacement Greedy's on the panel."""
    yield (
        "An error here is that of ORMP on held-out rows. Figures are means over five seeds, "
        f"but {DEAREST} has one. The goal is 1. Only the smaller sets have non-negative codes."
    )
    for name, sets in _sets(run, RULE_PANEL, FIVE_SEEDS):
        for positive in (False, True)[: 1 + (len(sets[0].X) <= MOST_POSITIVE_ROWS)]:
            errors = [
                data._replace(positive=positive).error(
                    _fit(data, positive_code=positive, **options)[1].components_,
                )
                for data, options in product(sets, ({}, GREEDY))
            ]
            ours, greedy = np.reshape(errors, (-1, 2)).mean(axis=0)
            yield Row(
                f"{name}{', non-negative' * positive}: error over Greedy's",
                ours / greedy,
                "x",
                ("<=", 1.03),
                f"default {ours:.4g}; Greedy {greedy:.4g}",
            )


def planted(run: Run) -> Report:
    """Look for materials that were planted from a library of 900 spectra."""
    for label, options in {
        "Signed": {},
        "Non-negative": {"positive_code": True},
        "Fractions": {"sum_to_one": True},
    }.items():
        found, wanted, losses, times = 0, 0, [], []
        for k, seed in product((5, 10, 15)[: run.size(3, 1)], SEEDS):
            data = materials(seed, k)
            seconds, fitted = _fit(data, exchange=True, **options)
            truth = data._replace(candidates=data.candidates[:k])
            losses.append(
                fitted.error_[-1] / _fit(truth, exchange=True, **options)[1].error_[-1]
            )
            found, wanted = found + np.sum(fitted.selected_indices_ < k), wanted + k
            times.append(seconds)
        yield Row(f"{label}: materials found", 100 * found / wanted, "%", (">=", 95))
        yield Row(
            f"{label}: worst loss over the true atoms'", max(losses), "x", ("<=", 1.05)
        )
        yield Row(f"{label}: longest fit", max(times), " s", ("<", 2))


def exchange(run: Run) -> Report:
    """Compare exchange with Replacement Greedy, and with other ways to pick rows."""
    yield (
        "Both training losses are those of ormp_swap codes. The peers pick among the unit "
        "candidates, by their defaults, and skmatter counts with the better of CUR and FPS."
    )
    yield ONE_SEED
    for name, sets in _sets(run):
        losses, errors, seconds = [], [], 0.0
        for data in sets:
            timed, greedy = _fit(data, exchange=True), _fit(data, **GREEDY)
            both = timed[1].components_, greedy[1].components_
            training = data._replace(held_out=data.X)
            losses.append(
                [training.error(atoms, algorithm="ormp_swap") for atoms in both]
            )
            picks = _peers(data)
            errors.append([data.error(both[0]), *map(data.error, picks.values())])
            seconds += timed[0] / len(sets)
        ours, *theirs = np.mean(errors, axis=0)
        yield Row(
            f"{name}: training loss over Greedy's",
            float(np.divide(*np.mean(losses, axis=0))),
            "x",
            ("<=", 1),
            f"fit with exchange {duration(seconds)}",
        )
        listed = ", ".join(
            f"{peer} {e:.4g}" for peer, e in zip(picks, theirs, strict=True)
        )
        detail = f"exchange {ours:.4g}; {listed}"
        yield Row(
            f"{name}: error over the best peer's",
            ours / min(theirs),
            "x",
            ("<", 1),
            detail,
        )


def _peers(data: Dataset) -> dict[str, Array]:
    import kmedoids
    from apricot import FacilityLocationSelection
    from skmatter.sample_selection import CUR, FPS

    pool, k = data.candidates.astype(np.float64), data.k
    pool /= np.linalg.norm(pool, axis=1, keepdims=True)
    squares = np.clip(pool @ pool.T, -1, 1) ** 2
    facilities = FacilityLocationSelection(k, metric="precomputed", optimizer="lazy")
    picks = {
        "pivoted QR": qr(pool.T, mode="r", pivoting=True)[1][:k],
        "k-medoids": kmedoids.fasterpam(
            1 - squares, k, random_state=0, n_cpu=1
        ).medoids,
        "apricot": facilities.fit(squares).ranking,
        "FPS": FPS(n_to_select=k).fit(pool).selected_idx_,
    }
    if k < min(*pool.shape, 100):  # CUR needs a rank above k, and an SVD for each pick.
        picks["CUR"] = CUR(n_to_select=k).fit(pool).selected_idx_
    return {name: pool[indices] for name, indices in picks.items()}


def swapping(run: Run) -> Report:
    """Measure the coder that swaps, and coding under fractions."""
    for k in (5, 15, 30)[: run.size(3, 1)]:
        errors = np.zeros(3)
        for data in map(partial(materials, k=k), SEEDS):
            X, atoms = data.X, data.candidates[:k]
            codes = (encode(X, atoms, 3, algorithm=a)() for a in ("ormp_swap", "ormp"))
            errors += [
                *(np.sum((X - c @ atoms) ** 2) for c in codes),
                _best(X, atoms, 3),
            ]
        name = f"3 among {k} spectra: error over the best support's"
        yield Row(
            name,
            errors[0] / errors[2],
            "x",
            ("<=", 1.2),
            f"ORMP {errors[1] / errors[2]:.1f}x",
        )

    X, _, held_out = standard(run.size(N_SAMPLES, 1500))
    atoms = fit(X)()
    timed = run.race(
        *(encode(held_out, atoms, algorithm=a) for a in ("ormp_swap", "ormp"))
    )
    ours, ormp = (share_left(held_out, each.result @ atoms) for each in timed)
    detail = f"ormp_swap {duration(timed[0].seconds)}, error {ours:.4f}; "
    detail += f"ORMP {duration(timed[1].seconds)}, error {ormp:.4f}"
    yield Row(
        "Patches: less error than ORMP", 100 * (1 - ours / ormp), "%", (">=", 4), detail
    )
    yield Row(
        "Patches: time over ORMP's",
        timed[0].seconds / timed[1].seconds,
        "x",
        ("<=", 10),
    )

    for k in (5, 15, 30)[: run.size(3, 1)]:
        data = materials(0, k)
        X, atoms = np.tile(data.X, (run.size(20, 1), 1)), data.candidates[:k]
        options = {"algorithm": "omp", "n_nonzero_coefs": k, "n_jobs": N_THREADS}
        fractions, loop = run.race(
            partial(sparse_encode, X, atoms, sum_to_one=True, **options),
            partial(_nnls_loop, X, atoms),
        )
        gap = np.abs(fractions.result - loop.result).max()
        detail = f"{duration(fractions.seconds)} against {duration(loop.seconds)}"
        name = f"Fractions of {k} spectra"
        yield Row(
            f"{name}: against nnls",
            loop.seconds / fractions.seconds,
            "x",
            (">=", 20),
            detail,
        )
        yield Row(f"{name}: largest difference", 1e6 * gap, " ppm", ("<", 1))


def _best(X: Array, atoms: Array, s: int) -> float:
    """Give the squared error of each row's best support, by enumeration."""
    supports = np.array(list(combinations(range(len(atoms)), s)))
    bases = np.linalg.qr(atoms[supports].transpose(0, 2, 1))[0]
    return float(np.sum(X**2) - np.sum((X @ bases) ** 2, axis=2).max(axis=0).sum())


def _nnls_loop(X: Array, atoms: Array, weight: float = 1e5) -> Array:
    """Find fractions as users do: with a heavy equation for their sum."""
    matrix = np.vstack([atoms.T, np.full(len(atoms), weight)])
    rows = np.column_stack([X, np.full(len(X), weight)])
    return np.array([nnls(matrix, row)[0] for row in rows])
