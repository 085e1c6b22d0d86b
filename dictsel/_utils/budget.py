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
    budget: int,
) -> Reallocation:
    """Share out the unused budget, and the place of each sample's weakest atom.

    `costs` are those of the weakest atoms, and zero for empty supports. Each place goes
    to the largest of the pooled gains and costs. A sample at `capacity` can hold only one
    of its two, so it enters the larger.
    """
    n_samples = len(gains)
    used, full = sizes > 0, sizes == capacity
    n_places = budget - int(sizes.sum()) + int(np.count_nonzero(used))
    swaps = full & (gains > costs)
    pool = np.concatenate([np.where(swaps, gains, costs), np.where(full, 0, gains)])

    price = 0.0
    if n_places < np.count_nonzero(pool):
        price = np.partition(pool, len(pool) - n_places)[len(pool) - n_places]
    kept = pool > price
    if price > 0:
        kept[np.flatnonzero(pool == price)[: n_places - np.count_nonzero(kept)]] = True

    add = kept[n_samples:] | (swaps & kept[:n_samples])
    drop = used & (swaps | ~kept[:n_samples])
    return Reallocation(add, drop, float(gains @ add - costs @ drop), float(price))
