"""Finds atoms that are of little use, and residuals that would do better in their place."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._utils.atoms import cosine_bands, nonnegative, unit_rows

RARE = 0.2  # An atom is replaced if its use is at most this share of the median,
TWIN = 0.97  # or if its cosine with an earlier atom is above this.
N_CHALLENGERS = 12  # The new atoms that challenge the others,
N_WORST_ROWS = 256  # and the worst rows that are asked.
# A challenger's gain leaves out what the other atoms gain by moving afterwards.
OPTIMISM = 2
N_REFITS = 3  # Times that a challenger is fitted to the rows that would take it.
UNLIKE = 0.5  # Challengers that enter together have cosines below this.
SPREAD = 0.35  # At 0.5 the atoms would form a tight frame.
# A direction with less of the atoms' largest energy is not in their span.
FAINTEST = 1e-6

Nearest = tuple[NDArray[np.intp], NDArray[np.floating]]


def nearest(atoms: NDArray[np.floating], signed: bool) -> Nearest:
    """Give each unit atom's nearest other atom, and their cosine."""
    neighbours, largest = [], []
    for cosines in cosine_bands(atoms, signed):
        neighbours.append(cosines.argmax(axis=1))
        largest.append(cosines[np.arange(len(cosines)), neighbours[-1]])
    return np.concatenate(neighbours), np.concatenate(largest)


def poor_atoms(near: Nearest, use: NDArray[np.number]) -> NDArray[np.intp]:
    """Find the rare atoms, and the twins of earlier ones."""
    neighbours, cosines = near
    twin = (cosines > TWIN) & (neighbours < np.arange(len(use)))
    return np.flatnonzero(twin | (use <= RARE * np.sort(use)[(len(use) - 1) // 2]))


def spread(atoms: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give unit atoms like these, which cover all directions of their span more evenly."""
    energies, axes = np.linalg.eigh(atoms.T @ atoms)
    factors = np.maximum(energies, FAINTEST * energies[-1]) ** -SPREAD
    return unit_rows(atoms @ (axes * factors) @ axes.T)[0]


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
        places = indices + len(atoms) * np.arange(len(new))[:, None, None]
        shares = np.bincount(
            places.ravel(), (products * weights).ravel(), len(new) * len(atoms)
        )
        shares = shares.reshape(len(new), -1).astype(new.dtype)
        pulls = products.sum(axis=1) @ residuals + shares @ atoms
    new = directions(pulls, positive_code, positive_dict)
    return new, (gains.sum(axis=1) - gains.max(axis=1)) * new.any(axis=1)


def costs(near: Nearest, use: NDArray[np.number], n_kept: int) -> NDArray[np.floating]:
    """Estimate what losing each atom would cost.

    `use` is an atom's squared weights, of which its nearest neighbour could take a part.
    """
    estimates = use * (1 - np.minimum(near[1], 1) ** 2)
    estimates[:n_kept] = np.inf
    return np.asarray(estimates)


def trades(
    near: Nearest,
    use: NDArray[np.number],
    spares: NDArray[np.floating],
    gains: NDArray[np.floating],
    n_kept: int,
) -> tuple[list[int], list[int]]:
    """Pair atoms with unlike spares that would gain more than losing the atoms costs."""
    neighbours, prices = near[0], costs(near, use, n_kept)
    lost: list[int] = []
    won: list[int] = []
    for spare in np.argsort(-gains, kind="stable").tolist():
        atom = int(prices.argmin())
        if not OPTIMISM * gains[spare] > prices[atom]:
            break
        if (np.abs(spares[won] @ spares[spare]) < UNLIKE).all():
            lost.append(atom)
            won.append(spare)
            prices[[atom, neighbours[atom]]] = np.inf
    return lost, won
