"""What the selection methods are proven to achieve under the squared error.

The methods maximise the energy that sparse codes explain. Their guarantees, from
K. Fujii and T. Soma, "Fast greedy algorithms for dictionary selection with
generalized sparsity constraints" (NeurIPS 2018), give a share of the energy that the
best dictionary among the candidates would explain, and hold for all data. They are
worst cases, and say something only for candidates that are far from dependent.

As in the estimators, atoms are scaled to unit norm and zero rows are left out.
"""

import math
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._selection.methods import METHODS
from ._utils.arrays import check_rows, dense
from ._utils.atoms import cosine_bands, largest_cosine, unit_rows
from ._utils.checks import COUNT, NONE, check, instance_of, one_of
from .constraints import Constraint

__all__ = [
    "Guarantee",
    "RestrictedConstants",
    "approximation_ratio",
    "coherence",
    "restricted_constants",
]

_BATCH_ENTRIES = 2**20  # the most Gram entries held at once
_ENUMERATED_ENTRIES = 2_000_000  # the most entries in all the enumerated matrices
_ROUNDING = 1e-12  # eigenvalues closer than this cannot be told apart


@dataclass(frozen=True, kw_only=True)
class RestrictedConstants:
    """The result of :func:`restricted_constants`.

    Attributes
    ----------
    concavity : float
        The restricted strong concavity m, or a lower bound on it.
    smoothness : float
        The restricted smoothness M, or an upper bound on it.
    exact : bool
        True if both are the constants themselves, and False for bounds.
    """

    concavity: float
    smoothness: float
    exact: bool


@dataclass(frozen=True, kw_only=True)
class Guarantee:
    """The result of :func:`approximation_ratio`. Printing it gives `explanation`.

    Attributes
    ----------
    ratio : float or None
        The share of the optimum that the method is sure to reach. It is 0 if the
        bound is empty, and None if no theorem gives a constant.
    concavity, smoothness : float or None
        The m and M in the ratio's formula, or None if there is no formula.
    exact : bool
        True if `ratio` is the theorem's own value. False if it rests on bounds for
        the constants, so that it holds but may be too low, or if it is None.
    explanation : str
        The result and its conditions, in words.
    """

    ratio: float | None
    concavity: float | None
    smoothness: float | None
    exact: bool
    explanation: str

    def __str__(self) -> str:
        return self.explanation


def coherence(atoms: ArrayLike) -> float:
    """Compute the largest absolute cosine between two different atoms.

    Replacement OMP with ``smoothness="coherence"`` runs with M = 1 + coherence.
    Time grows with ``n_atoms**2``, and memory only with ``n_atoms``.

    Parameters
    ----------
    atoms : array-like of shape (n_atoms, n_features)
        Rows of any norm.

    Returns
    -------
    float
        From 0, for orthogonal atoms or a single one, to 1, if an atom repeats.

    Examples
    --------
    >>> from dictsel.theory import coherence
    >>> round(coherence([[1, 0], [0, 1], [3, 4]]), 6)
    0.8
    """
    return largest_cosine(_check_atoms(atoms))


def restricted_constants(atoms: ArrayLike, n_nonzero_coefs: int) -> RestrictedConstants:
    """Find the squared error's restricted concavity and smoothness constants.

    These are the largest m and the smallest M with
    ``m |w|^2 <= |w @ atoms|^2 <= M |w|^2`` for every w that has at most
    `n_nonzero_coefs` non-zeros: the extreme eigenvalues among the Gram matrices of
    that many atoms. m is 0 if some such set of atoms is linearly dependent.

    Parameters
    ----------
    atoms : array-like of shape (n_atoms, n_features)
        Rows of any norm.
    n_nonzero_coefs : int
        The number of non-zeros. It is clipped to the number of atoms.

    Returns
    -------
    RestrictedConstants
        The constants or bounds on them, and which of the two they are.

    Notes
    -----
    All subsets are tried if their number times ``n_nonzero_coefs**2`` is at most two
    million. Otherwise each bound is the better of two: Gershgorin's, from each atom's
    largest cosines, and the extreme eigenvalue for the whole set. One or two
    non-zeros always give exact constants.

    Examples
    --------
    >>> from dictsel.theory import restricted_constants
    >>> found = restricted_constants([[1, 0], [0, 1], [3, 4]], 2)
    >>> round(found.concavity, 6), round(found.smoothness, 6), found.exact
    (0.2, 1.8, True)
    """
    check(n_nonzero_coefs, "n_nonzero_coefs", COUNT)
    return _constants(_check_atoms(atoms), int(n_nonzero_coefs))


def approximation_ratio(
    atoms: ArrayLike,
    n_components: int,
    n_nonzero_coefs: int,
    *,
    method: str = "replacement_omp",
    constraint: Constraint | None = None,
) -> Guarantee:
    """Compute the share of the best explained energy that a method must reach.

    For Replacement OMP the result holds with ``smoothness="coherence"``, which runs
    with the theorem's M = 1 + coherence. Its other settings have no theorem.

    Parameters
    ----------
    atoms : array-like of shape (n_atoms, n_features)
        All the candidates, not only the chosen ones. Rows may have any norm.
    n_components : int
        The number k of atoms to choose.
    n_nonzero_coefs : int
        The number s of atoms for a sample. It is clipped to ``min(k, n_features)``.
    method : {"replacement_omp", "replacement_greedy", "sds_ma", "sds_omp"}, \
default="replacement_omp"
        The selection method.
    constraint : Constraint, default=None
        From :mod:`dictsel.constraints`. Its ``replacement_sparsity`` gives p, and its
        ``max_support`` (k, if that is None) takes the place of s in the constants.
        None allows s atoms for each sample, and has p = k.

    Returns
    -------
    Guarantee
        Its ``ratio`` is 0 if the bound is empty, as it is for dependent atoms, and
        None if there is no constant. Its ``explanation`` says why.

    Notes
    -----
    With m_j and M_j the :func:`restricted_constants` on j non-zeros:

    ================== ==================================== ==== ===
    Method             Ratio                                m    M
    ================== ==================================== ==== ===
    Replacement OMP    (m / M)^2 (1 - exp(-k M / (p m)))    m_2s M_2
    Replacement Greedy the same, with no constraint         m_2s M_2
    SDS_MA             (m / M) (1 - 1 / e), no constraint   m_s  M_s
    SDS_OMP            O(1 / k), with no constant
    ================== ==================================== ==== ===

    Examples
    --------
    >>> from dictsel.candidates import dct, overcomplete_dct
    >>> from dictsel.theory import approximation_ratio
    >>> round(approximation_ratio(dct(16), 8, 2).ratio, 3)
    0.632
    >>> print(approximation_ratio(overcomplete_dct(4), 6, 3))
    The bound is empty: some set of at most 6 atoms is linearly dependent, so m = 0.
    """
    check(method, "method", one_of(*METHODS))
    check(constraint, "constraint", NONE | instance_of(Constraint))
    check(n_components, "n_components", COUNT)
    check(n_nonzero_coefs, "n_nonzero_coefs", COUNT)
    unit = _check_atoms(atoms)
    if n_components > len(unit):
        raise ValueError(
            f"n_components={n_components} exceeds the {len(unit)} non-zero rows of "
            "atoms. Lower n_components, or pass all the candidates."
        )
    k = int(n_components)
    p, s = _read_constraint(constraint, k, int(n_nonzero_coefs))
    s = min(s, k, unit.shape[1])

    theorem = METHODS[method]("coherence").theorem
    if isinstance(theorem, str):
        return _no_constant(theorem)
    if constraint is not None and not theorem.covers_constraints:
        return _no_constant(
            f"no theorem covers method={method!r} with {type(constraint).__name__}. "
            "Only 'replacement_omp' has one under a constraint"
        )

    size = min(theorem.support_factor * s, len(unit))
    found = _constants(unit, size)
    m = found.concavity
    mu = largest_cosine(unit)
    M = 1 + mu if theorem.pairwise else found.smoothness
    dependent = size > unit.shape[1] or (size > 1 and mu >= 1 - _ROUNDING)
    exact = found.exact or dependent

    if m == 0:
        ratio = 0.0
        explanation = "The bound is empty: " + (
            f"some set of at most {size} atoms is linearly dependent, so m = 0."
            if exact
            else f"there are too many sets of {size} atoms to try, and at coherence "
            f"{mu:.3g} the bounds cannot show that they are all independent."
        )
    else:
        ratio = theorem.ratio(m / M, k / p)
        explanation = (
            f"method={method!r}{theorem.setting} reaches at least {ratio:.3g} of the optimum, "
            f"from {'exact' if exact else 'bounded'} constants m = {m:.3g} and "
            f"M = {M:.3g}."
        )
    return Guarantee(
        ratio=ratio, concavity=m, smoothness=M, exact=exact, explanation=explanation
    )


def _no_constant(reason: str) -> Guarantee:
    return Guarantee(
        ratio=None,
        concavity=None,
        smoothness=None,
        exact=False,
        explanation=f"There is no constant: {reason}.",
    )


def _read_constraint(constraint: Constraint | None, k: int, s: int) -> tuple[int, int]:
    """Give the constraint's p, and the most atoms that it allows one sample."""
    if constraint is None:
        return k, s
    p = constraint.replacement_sparsity(k)
    check(p, "constraint.replacement_sparsity(n_components)", COUNT)
    limit = constraint.max_support(s)
    if limit is None:
        limit = k
    check(limit, "constraint.max_support(n_nonzero_coefs)", COUNT)
    return int(p), int(limit)


def _check_atoms(atoms: ArrayLike) -> NDArray[np.float64]:
    unit, norms = unit_rows(dense(check_rows(atoms, "atoms")))
    if not norms.any():
        raise ValueError("atoms holds only zeros. Pass at least one non-zero row.")
    return unit[norms > 0]


def _constants(unit: NDArray[np.float64], size: int) -> RestrictedConstants:
    size = min(size, len(unit))
    if size <= 2:
        mu = largest_cosine(unit) if size == 2 else 0.0
        low, high, exact = 1 - mu, 1 + mu, True
    elif size == len(unit):
        (low, high), exact = _spectrum(unit), True
    elif math.comb(len(unit), size) * size**2 <= _ENUMERATED_ENTRIES:
        (low, high), exact = _enumerate(unit, size), True
    else:
        low, high, exact = _bound(unit, size)
    return RestrictedConstants(
        concavity=low if low > _ROUNDING else 0.0, smoothness=high, exact=exact
    )


def _spectrum(unit: NDArray[np.float64]) -> tuple[float, float]:
    """Give the extreme eigenvalues of the whole Gram matrix, without forming it."""
    values = np.linalg.svd(unit, compute_uv=False) ** 2
    return float(values[-1]) if len(values) == len(unit) else 0.0, float(values[0])


def _enumerate(unit: NDArray[np.float64], size: int) -> tuple[float, float]:
    """Give the extreme eigenvalues over the Gram matrices of all subsets."""
    gram = unit @ unit.T
    subsets = combinations(range(len(unit)), size)
    low = high = 1.0
    while batch := list(islice(subsets, max(1, _BATCH_ENTRIES // size**2))):
        index = np.array(batch)
        values = np.linalg.eigvalsh(gram[index[:, :, None], index[:, None, :]])
        low, high = min(low, float(values.min())), max(high, float(values.max()))
    return low, high


def _bound(unit: NDArray[np.float64], size: int) -> tuple[float, float, bool]:
    """Bound what `_enumerate` would give, and tell whether the bounds are tight."""
    # Gershgorin: an eigenvalue is no further from 1 than some row's off-diagonal sum.
    radius = mu = 0.0
    for band in cosine_bands(unit):
        band.partition(1 - size, axis=1)
        largest = band[:, 1 - size :]
        radius = max(radius, float(largest.sum(axis=1).max()))
        mu = max(mu, float(largest.max()))
    # Interlacing: a subset's eigenvalues lie between the whole set's extremes, and
    # the closest pair's, 1 - mu and 1 + mu, lie between those of a subset with it.
    low, high = _spectrum(unit)
    low, high = max(low, 1 - radius), min(high, 1 + radius)
    return low, high, low >= 1 - mu - _ROUNDING and high <= 1 + mu + _ROUNDING
