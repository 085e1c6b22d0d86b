"""Coding under average sparsity: the price at which rows spend a shared budget.

A row takes atoms until one would gain less than the price, so each atom has a highest
price at which the row still takes it. The budget goes to the highest of those.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.rows import spread
from .compiled import CompiledEncoder

SAMPLE_ROWS = 256  # Enough to estimate a price to within a few percent.


def calibrate(encoder: CompiledEncoder, X: Any) -> NDArray[np.float64]:
    """Give the price at which the rows of X average s atoms, for each s from 1 up.

    It is exact for the encoder's own s and below. The rest come from a sample of the rows.
    """
    prices, bids, _ = _auction(encoder, X)
    n_exact = min(encoder.problem.n_nonzero, encoder.capacity)
    prices[:n_exact] = _prices(bids, X.shape[0], n_exact)
    return prices


def joint_limits(encoder: CompiledEncoder, X: Any) -> NDArray[np.intc]:
    """Give how many atoms each row gets, when together they spend the budget exactly."""
    _, bids, rows = _auction(encoder, X)
    budget = encoder.problem.n_nonzero * X.shape[0]
    winners = rows[np.argsort(-bids, kind="stable")[:budget]]
    return np.bincount(winners, minlength=X.shape[0]).astype(np.intc)


def estimate_prices(encoder: CompiledEncoder, X: Any) -> NDArray[np.float64]:
    """Give what `calibrate` does, from a sample of the rows alone."""
    sample = spread(X, SAMPLE_ROWS, encoder.dtype)
    return _prices(_bids(encoder, sample, 0)[0], len(sample), encoder.capacity)


def _auction(
    encoder: CompiledEncoder, X: Any
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
    """Give estimated prices, and more bids than the budget with the row of each.

    Coding every row to the end is slow, so bids are gathered down to a low estimate.
    """
    prices = estimate_prices(encoder, X)
    s = encoder.problem.n_nonzero
    for least in (*prices[s + s // 4 :: s], 0.0):
        bids, rows = _bids(encoder, X, least)
        if len(bids) > s * X.shape[0] or least == 0:
            break
    return prices, bids, rows


def _bids(
    encoder: CompiledEncoder, X: Any, least: float
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    bids, owners = [], []
    for span, rows, _ in encoder.slabs(X):
        gains = np.asarray(encoder.code(rows, price=least, with_gains=True).gains)
        made = np.flatnonzero(gains > 0)
        bids.append(gains.ravel()[made])
        owners.append(span.start + made // encoder.capacity)
    return np.concatenate(bids), np.concatenate(owners)


def _prices(
    bids: NDArray[np.float64], n_rows: int, n_levels: int
) -> NDArray[np.float64]:
    """Give, for each s, a price halfway between the last bid served and the next."""
    bids = np.sort(bids)
    prices = np.zeros(n_levels)
    for level in range(min(n_levels, (len(bids) - 1) // n_rows)):
        refused = bids[-(level + 1) * n_rows - 1]
        served = np.searchsorted(bids, refused, side="right")
        prices[level] = (
            (refused + bids[served]) / 2 if served < len(bids) else 2 * refused
        )
    return prices
