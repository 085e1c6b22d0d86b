"""Finds atoms that are of little use, and residuals that would do better in their place."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._utils.atoms import nonnegative, unit_rows

RARE = 0.2  # An atom is replaced if its use is at most this share of the median,
TWIN = 0.97  # or if its cosine with an earlier atom is above this.
N_CHALLENGERS = 12  # The new atoms that challenge the others,
N_WORST_ROWS = 256  # and the worst rows that are asked.
# A challenger's gain leaves out what the other atoms gain by moving afterwards.
OPTIMISM = 2
N_REFITS = 3  # Times that a challenger is fitted to the rows that would take it.
UNLIKE = 0.5  # Challengers that enter together have cosines below this.


def nearest(
    atoms: NDArray[np.floating], signed: bool
) -> tuple[NDArray[np.intp], NDArray[np.floating]]:
    """Give each unit atom's nearest other atom, and their cosine."""
    cosines = atoms @ atoms.T
    if not signed:
        np.abs(cosines, out=cosines)
    np.fill_diagonal(cosines, 0)
    neighbours = cosines.argmax(axis=1)
    return neighbours, cosines[np.arange(len(atoms)), neighbours]


def poor_atoms(
    atoms: NDArray[np.floating], use: NDArray[np.floating], signed: bool
) -> NDArray[np.intp]:
    """Find the rare atoms, and the twins of earlier ones."""
    neighbours, cosines = nearest(atoms, signed)
    twin = (cosines > TWIN) & (neighbours < np.arange(len(atoms)))
    return np.flatnonzero(twin | (use <= RARE * np.median(use)))


def directions(
    residuals: NDArray[np.floating], positive_code: bool, positive_dict: bool
) -> NDArray[np.floating]:
    """Turn residuals into unit atoms that obey the sign rule. A zero row stays zero."""
    if positive_dict:
        residuals = nonnegative(residuals, positive_code)
    return unit_rows(residuals)[0].astype(residuals.dtype)


def challengers(
    atoms: NDArray[np.floating],
    indices: NDArray[np.integer],
    weights: NDArray[np.floating],
    residuals: NDArray[np.floating],
    cuts: NDArray[np.floating],
    positive_code: bool,
    positive_dict: bool,
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Fit new atoms to the worst rows, given first, and give them with their gains.

    A row would trade its atom a, of weight w, for the atom b and gain (b . (r + w a))^2
    - w^2. Half of the challengers start from a residual r, and find an atom that is missing.
    Half start from r + w a, for the atoms whose rows fit worst, and split an atom that
    stands for two. The row that gains most is left out, as it may be the one that
    a challenger came from. Under a lasso, the product first loses the row's entry of `cuts`.
    """
    sizes = np.linalg.norm(residuals, axis=1)[:, None] * (weights != 0)
    blame = np.bincount(indices.ravel(), sizes.ravel(), len(atoms))
    seeds = list(residuals[: N_CHALLENGERS // 2])
    for atom in np.argsort(-blame, kind="stable")[: N_CHALLENGERS // 2]:
        rows, places = np.nonzero((indices == atom) & (sizes > 0))
        if len(rows):
            # A typical row, since the very worst are those that the coder got wrong.
            row, place = rows[len(rows) // 3], places[len(rows) // 3]
            seeds.append(residuals[row] + weights[row, place] * atoms[atom])
    pulls = np.array(seeds)

    indices, weights = indices.T.copy(), weights.T.copy()
    for _ in range(N_REFITS):
        new = directions(pulls, positive_code, positive_dict)
        # By challenger, place in the support, and row.
        products = (new @ atoms.T)[:, indices] * weights + (new @ residuals.T)[:, None]
        products -= products.clip(-cuts, cuts)
        if positive_code:
            np.maximum(products, 0, out=products)
        offers = products**2 - weights**2
        gains = np.maximum(offers.max(axis=1), 0)
        products *= offers == gains[:, None]
        shares = np.zeros((len(new), len(atoms)), new.dtype)
        for share, part in zip(shares, products * weights, strict=True):
            share[:] = np.bincount(indices.ravel(), part.ravel(), len(atoms))
        pulls = products.sum(axis=1) @ residuals + shares @ atoms
    new = directions(pulls, positive_code, positive_dict)
    return new, (gains.sum(axis=1) - gains.max(axis=1)) * new.any(axis=1)


def trades(
    atoms: NDArray[np.floating],
    use: NDArray[np.number],
    spares: NDArray[np.floating],
    gains: NDArray[np.floating],
    signed: bool,
) -> tuple[list[int], list[int]]:
    """Pair atoms with unlike spares that would gain more than losing the atoms costs.

    `use` is an atom's squared weights, of which its nearest neighbour could take a part.
    """
    neighbours, cosines = nearest(atoms, signed)
    costs = use * (1 - np.minimum(cosines, 1) ** 2)
    lost: list[int] = []
    won: list[int] = []
    for spare in np.argsort(-gains, kind="stable").tolist():
        atom = int(costs.argmin())
        if not OPTIMISM * gains[spare] > costs[atom]:
            break
        if (np.abs(spares[won] @ spares[spare]) < UNLIKE).all():
            lost.append(atom)
            won.append(spare)
            costs[[atom, neighbours[atom]]] = np.inf
    return lost, won
