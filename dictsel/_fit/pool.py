"""The automatic candidates."""

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd

from .._utils.atoms import nonnegative, unit_rows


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
    atoms = np.vstack([_principal_axes(rows, rank), cosines])
    if positive_code or positive_dict:
        atoms = np.vstack([atoms, -atoms])
    n_rows = max(4 * n_components - len(atoms), n_components)
    atoms = unit_rows(np.vstack([atoms, rng.permutation(rows)[:n_rows]]))[0]
    if positive_dict:
        atoms = nonnegative(atoms, positive_code)
        atoms = unit_rows(atoms[np.linalg.norm(atoms, axis=1) > 1e-4])[0]
    filling = rng.standard_normal((max(n_components - len(atoms), 0), n_features))
    if len(filling):
        atoms = np.vstack(
            [atoms, unit_rows(abs(filling) if positive_dict else filling)[0]]
        )
    return atoms


def _principal_axes(rows: NDArray[np.float64], rank: int) -> NDArray[np.float64]:
    if len(rows) == 0:
        return rows
    rows = rows / np.abs(rows).max()
    if rows.shape[1] <= 256:
        energies, axes = np.linalg.eigh(rows.T @ rows)
        energies, axes = energies[::-1][:rank], axes.T[::-1][:rank]
    else:
        _, sizes, axes = randomized_svd(
            rows, min(rank, len(rows)), n_iter=1, random_state=0
        )
        energies = sizes**2
    axes = axes[energies > 1e-8 * energies[0]]
    # A sign that depends on the data alone, and not on rounding inside LAPACK.
    return axes * np.where(axes @ np.cos(np.arange(axes.shape[1])) < 0, -1, 1)[:, None]
