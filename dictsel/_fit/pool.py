"""The pool of candidates: the user's, or automatic ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._learning.batches import Source
from .._learning.start import deflated, drawn_rows
from .._samples import Samples
from .._utils.arrays import check_atoms
from .._utils.atoms import nonnegative, principal_axes, unit_rows
from .._utils.rows import read_only, take
from .config import Config


def automatic_candidates(
    rows: NDArray[np.floating],
    n_components: int,
    rng: np.random.Generator,
    *,
    positive_code: bool,
    positive_dict: bool,
) -> NDArray[np.float64]:
    """Give about four unit atoms for each component, and never fewer than one.

    They are the principal axes of some training rows, cosines, and the rows themselves.
    """
    rows = rows[rows.any(axis=1)].astype(np.float64)
    n_features = rows.shape[1]
    rank = min(n_components, n_features)
    cosines = np.cos(
        np.outer(np.arange(rank), np.arange(n_features) + 0.5) * np.pi / n_features
    )
    atoms = np.vstack([principal_axes(rows, rank), cosines])
    if positive_code or positive_dict:
        atoms = np.vstack([atoms, -atoms])
    n_rows = max(4 * n_components - len(atoms), n_components)
    if not (positive_code or positive_dict):
        axes, rows = deflated(rows, n_components // 2)
        atoms = np.vstack([axes, atoms])
    atoms = unit_rows(np.vstack([atoms, rng.permutation(rows)[:n_rows]]))[0]
    return _filled(atoms, n_components, rng, positive_code, positive_dict)


def _filled(
    atoms: NDArray[np.float64],
    n_components: int,
    rng: np.random.Generator,
    positive_code: bool,
    positive_dict: bool,
) -> NDArray[np.float64]:
    """Hold unit atoms to the sign rule, and add random ones if they are too few."""
    n_features = atoms.shape[1]
    if positive_dict:
        atoms = np.asarray(nonnegative(atoms, positive_code), np.float64)
        atoms = unit_rows(atoms[np.linalg.norm(atoms, axis=1) > 1e-4])[0]
    filling = rng.standard_normal((max(n_components - len(atoms), 0), n_features))
    if len(filling):
        atoms = np.vstack(
            [atoms, unit_rows(abs(filling) if positive_dict else filling)[0]]
        )
    return atoms


def named_candidates(samples: Samples, config: Config) -> NDArray[np.float64]:
    """Give the user's candidates with the norms that the model shows."""
    atoms = config.candidates
    if config.kind == "data":
        atoms = take(samples.X, slice(None), samples.dtype)
        if config.problem.missing:
            atoms = np.nan_to_num(atoms)
        if not samples.counts.all():
            if config.problem.fractions:
                raise ValueError(
                    "A zero sample_weight does not go with sum_to_one=True and "
                    'candidates="data". Drop those rows.'
                )
            atoms = atoms * (samples.counts > 0)[:, None]  # A zero row is never chosen.
    elif config.kind == "callable":
        X = samples.X
        if isinstance(X, np.ndarray):
            X = read_only(take(X, slice(None), samples.dtype))
        atoms = atoms(X)
    pool = config.in_units(check_atoms(atoms, "candidates", samples.shape))

    # Among fractions, a zero atom has a meaning: shade, say.
    usable = pool.any(axis=1) | config.problem.fractions
    check_kept(config.kept, usable)
    if (n_usable := np.count_nonzero(usable)) < config.n_components:
        raise ValueError(
            f"n_components={config.n_components} is more than the {n_usable} non-zero "
            f"candidates (n_samples={samples.shape[0]}). Lower n_components, or give more "
            "candidates."
        )
    if config.positive_dict and pool.min() < 0:
        raise ValueError(
            "positive_dict=True does not go with candidates that have negative entries. "
            'Give non-negative candidates, or use candidates="auto".'
        )
    config.problem.check_candidates(len(pool))
    return pool


def drawn_candidates(source: Source, config: Config) -> NDArray[np.float64]:
    """Give ``dict_init``, and the automatic candidates for a draw of the rows."""
    problem, n_rows = config.problem, config.step_rows(source.samples.shape[1])
    pool = automatic_candidates(
        drawn_rows(source, n_rows, config.objective()),
        config.n_components,
        source.rng,
        positive_code=problem.positive,
        positive_dict=config.positive_dict,
    )
    return np.vstack([given_atoms(config), pool])


def check_kept(kept: tuple[int, ...], usable: Any) -> None:
    """Refuse to keep a candidate that is not there, or is zero."""
    for atom in kept:
        if not (atom < len(usable) and usable[atom]):
            raise ValueError(
                f"keep names candidate {atom}, which is zero or not among the {len(usable)}. "
                'With candidates="auto", it names rows of dict_init.'
            )


def given_atoms(config: Config) -> NDArray[np.float64]:
    """Give ``dict_init``, within the sign rule."""
    given = config.in_units(config.dict_init)
    check_kept(config.kept, given.any(axis=1))
    if config.positive_dict and len(given):
        if given[list(config.kept)].min(initial=0) < 0:
            raise ValueError(
                "keep names an atom with negative entries, under positive_dict."
            )
        given = config.in_units(nonnegative(given, config.problem.positive))
    return given
