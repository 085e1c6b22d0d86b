"""The best replacement under average sparsity."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Reallocation(NamedTuple):
    """Who adds the atom and who drops their weakest; the gain; the least value kept."""

    add: NDArray[np.bool_]
    drop: NDArray[np.bool_]
    gain: float
    price: float


def reallocate(
    gains: NDArray[np.float64],
    costs: NDArray[np.float64],
    sizes: NDArray[np.integer],
    capacity: int,
    budget: float,
    counts: NDArray[np.float64] | None = None,
) -> Reallocation:
    """Share out the unused budget, and the place of each sample's weakest atom.

    `costs` are those of the weakest atoms, and zero for empty supports. Each place goes
    to the largest of the pooled gains and costs. A sample at `capacity` can hold only one
    of its two, so it enters the larger. It takes up as many places as it `counts`, or one.
    """
    n_samples = len(gains)
    used, full = sizes > 0, sizes == capacity
    swaps = full & (gains > costs)
    pool = np.concatenate([np.where(swaps, gains, costs), np.where(full, 0, gains)])

    if counts is None:
        n_places = int(budget) - int(sizes.sum()) + int(np.count_nonzero(used))
        kept, price = _largest(pool, n_places)
    else:
        room = budget - float(counts @ (sizes - used))
        kept, price = _heaviest(pool, np.tile(counts, 2), room)
        gains, costs = counts * gains, counts * costs

    add = kept[n_samples:] | (swaps & kept[:n_samples])
    drop = used & (swaps | ~kept[:n_samples])
    return Reallocation(add, drop, float(gains @ add - costs @ drop), float(price))


def _largest(
    pool: NDArray[np.float64], n_places: int
) -> tuple[NDArray[np.bool_], float]:
    """Mark the values that get a place, and give the least, or 0 if there is room."""
    price = 0.0
    if n_places < np.count_nonzero(pool):
        price = np.partition(pool, len(pool) - n_places)[len(pool) - n_places]
    kept = pool > price
    if price > 0:
        kept[np.flatnonzero(pool == price)[: n_places - np.count_nonzero(kept)]] = True
    return kept, price


def _heaviest(
    pool: NDArray[np.float64], counts: NDArray[np.float64], room: float
) -> tuple[NDArray[np.bool_], float]:
    """Do the same for values that each take up their count. Give the first one left out."""
    order = np.argsort(-pool, kind="stable")
    n_kept = np.searchsorted(np.cumsum(counts[order]), room * (1 + 1e-12), side="right")
    kept = pool > 0
    kept[order[n_kept:]] = False
    return kept, pool[order[n_kept]] if n_kept < len(pool) else 0.0
