"""The atoms at which learning begins: training rows, with a little noise."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .._utils.atoms import (
    nonnegative,
    unit_rows,
)
from .batches import Source
from .objective import Objective

MOST_DIRECTIONS = 16  # If more share the energy, none of them dwarfs the rest.


def drawn_rows(
    source: Source, n_rows: int, objective: Objective
) -> NDArray[np.float64]:
    """Draw different rows in random order. Give what a zero code leaves to explain in them.

    Their second moments estimate those of all rows. A missing entry takes the mean of its
    column.
    """
    sample = source.sample(n_rows)
    order = source.rng.permutation(len(sample.indices))
    rows = sample.rows[sample.indices[order]].astype(np.float64)
    rows -= objective.problem.loss.predict(np.zeros_like(rows[:1]))
    if objective.problem.missing:
        known = ~np.isnan(rows)
        means = np.sum(rows, axis=0, where=known) / np.maximum(known.sum(axis=0), 1)
        rows = np.where(known, rows, means)
    rows *= np.sqrt(sample.weights[order])[:, None]
    return rows[rows.any(axis=1)]


def first_atoms(
    given: NDArray[np.float64], n_atoms: int, source: Source, objective: Objective
) -> NDArray[np.float64]:
    """Give the `given` atoms, with new ones after them and in place of any that is zero."""
    atoms = np.zeros((n_atoms, given.shape[1]))
    atoms[: len(given)] = given
    empty = np.flatnonzero(~atoms.any(axis=1))
    if not len(empty):
        return atoms
    settings = objective.settings
    rows = drawn_rows(source, settings.start_rows(atoms.shape), objective)
    axes, rows = deflated(rows, len(empty) // 2)
    if objective.positive_dict:  # What is left of a row could not be an atom.
        rows = drawn_rows(source, len(empty), objective)
    new = unit_rows(source.rng.standard_normal((len(empty), atoms.shape[1])))[0]
    rows = unit_rows(rows[: len(empty)])[0]
    new[: len(rows)] = rows + settings.noise * new[: len(rows)]
    atoms[empty] = within_signs(np.vstack([axes, new])[: len(empty)], objective)
    return atoms


def deflated(
    rows: NDArray[np.float64], most: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give the few directions that dwarf the rest, and the rows without them.

    They are offsets, of all rows or of a class, or sentinels. A pursuit could not tell apart
    atoms that shared one, and several atoms that added up to one would be lost to the other
    rows. Each is fitted to the rows that lie along the largest row left. They end with the last
    one that takes most of the energy that was left.
    """
    axes: list[NDArray[np.float64]] = []
    found, energies = (
        (np.zeros((0, rows.shape[1])), rows),
        np.einsum("ij,ij->i", rows, rows),
    )
    most = min(most, rows.shape[1] - 1, MOST_DIRECTIONS)
    rounding = np.finfo(np.float64).eps ** 1.5 * energies.sum()
    while len(axes) < most and (total := energies.sum()) > rounding:
        axis = rows[energies.argmax()]
        for _ in range(2):
            weights = rows @ (axis / np.linalg.norm(axis))
            along = np.flatnonzero(2 * weights**2 > energies)
            axis = weights[along] @ rows[along]
        axes.append(axis / np.linalg.norm(axis))
        weights = rows[along] @ axes[-1]
        if MOST_DIRECTIONS * (weights @ weights) < total:
            break
        rows = rows.copy()
        rows[along] -= np.outer(weights, axes[-1])
        energies[along] = np.einsum("ij,ij->i", rows[along], rows[along])
        if 2 * energies.sum() < total:
            found = np.array(axes), rows
    return found[0], found[1][found[1].any(axis=1)]


def within_signs(
    atoms: NDArray[np.float64], objective: Objective
) -> NDArray[np.float64]:
    """Give unit atoms that obey the sign rule."""
    if objective.positive_dict:
        atoms = np.asarray(nonnegative(atoms, objective.problem.positive), np.float64)
        atoms[~atoms.any(axis=1)] = 1
    return unit_rows(atoms)[0]
