"""Exchanges atoms so that their span holds the rows, as if each row could use them all."""

import numpy as np
from numpy.typing import NDArray

from .._core.passes import tolerance_of
from .._utils.atoms import unit_rows

# A swap must gain this share of the energy outside the span,
LEAST_GAIN = 1e-6
# and this share of all energy, which is the rounding of X' X.
ROUNDING = 1e-14
SWAPS_AN_ATOM = 4  # Swaps end sooner than this, but for rounding.


def best_span(
    scatter: NDArray[np.float64],
    candidates: NDArray[np.float64],
    chosen: NDArray[np.intp],
    allowed: NDArray[np.bool_],
    n_kept: int,
) -> tuple[NDArray[np.intp], float]:
    """Make the best swap until none lowers the energy outside the span, given X' X.

    Gives the atoms, and the share of that energy which they save.

    Let u_j be the unit vector by which atom j leaves the span of the others, and p a
    candidate's part outside the span of all. In place of j, the candidate brings the
    direction p + (a . u_j) u_j, and the span gains the energy along that, less that along u_j.
    """
    chosen, scattered, lefts = chosen.copy(), candidates @ scatter, []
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
        lefts.append(max(left, ROUNDING * np.trace(scatter)))
        if gains[slot, atom] <= LEAST_GAIN * abs(left) + ROUNDING * np.trace(scatter):
            break
        chosen[slot] = atom
    return chosen, float(1 - lefts[-1] / lefts[0]) if lefts[0] else 0.0
