"""Exchanges atoms so that their span holds the rows, as if each row could use them all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.passes import tolerance_of
from .._samples import Samples
from .._selection.plan import Plan
from .._utils.atoms import unit_rows
from .._utils.rows import slabs

# A swap must gain this share of the energy outside the span,
LEAST_GAIN = 1e-6
# and this share of all energy, which is the rounding of X' X.
ROUNDING = 1e-14
SWAPS_AN_ATOM = 4  # Swaps end sooner than this, but for rounding.


def scatter_of(samples: Samples, plan: Plan) -> NDArray[np.float64]:
    """Compute X' X by the weights, with each entry a mean over the rows that know it."""
    parts = samples.map(_sums, plan)
    products, shares = (sum(field) for field in zip(*parts, strict=True))
    return products / np.where(shares > 0, shares, 1)


def _sums(samples: Samples, plan: Plan) -> tuple[Any, Any]:
    """Give some rows' part of X' X, and the weight of the rows that know each entry."""
    d, weights = plan.candidates.shape[1], samples.counts
    products = np.zeros((d, d))
    shares: Any = 0.0
    for slab in slabs(samples.X):
        rows, counts = (
            plan.read(samples.X, slab).astype(np.float64),
            weights[slab, None],
        )
        if plan.problem.missing:
            known = ~np.isnan(rows)
            rows[~known] = 0
            shares = shares + (counts * known).T @ known
        else:
            shares += counts.sum()
        rows *= np.sqrt(counts)
        products += rows.T @ rows
    return products, shares


def best_span(
    scatter: NDArray[np.float64],
    candidates: NDArray[np.float64],
    chosen: NDArray[np.intp],
    allowed: NDArray[np.bool_],
    n_kept: int,
) -> NDArray[np.intp]:
    """Make the best swap until none lowers the energy outside the span, given X' X.

    Let u_j be the unit vector by which atom j leaves the span of the others, and p a
    candidate's part outside the span of all. In place of j, the candidate brings the
    direction p + (a . u_j) u_j, and the span gains the energy along that, less that along u_j.
    """
    chosen, scattered = chosen.copy(), candidates @ scatter
    for _ in range(SWAPS_AN_ATOM * len(chosen)):
        basis, triangle = np.linalg.qr(candidates[chosen].T)
        duals = unit_rows(np.linalg.pinv(triangle) @ basis.T)[0]
        inside, scattered_basis = candidates @ basis, basis.T @ scatter
        outside = candidates - inside @ basis.T
        scattered_outside = scattered - inside @ scattered_basis
        along, held = (
            duals @ candidates.T,
            np.sum(duals @ scatter * duals, axis=1)[:, None],
        )
        energy = np.einsum("ij,ij->i", scattered_outside, outside) + along * (
            2 * duals @ scattered_outside.T + along * held
        )
        norms = np.einsum("ij,ij->i", outside, outside) + along**2
        usable = allowed & (norms > tolerance_of(np.float64))
        usable[:n_kept] = usable[:, chosen] = False
        gains = np.divide(energy, norms, out=np.zeros_like(energy), where=usable) - held
        slot, atom = np.unravel_index(gains.argmax(), gains.shape)
        left = np.trace(scatter) - np.sum(scattered_basis * basis.T)
        if gains[slot, atom] <= LEAST_GAIN * abs(left) + ROUNDING * np.trace(scatter):
            break
        chosen[slot] = atom
    return chosen
