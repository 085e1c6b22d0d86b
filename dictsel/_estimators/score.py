"""The log-likelihood behind ``score``.

Reconstruction error always prefers more atoms and more non-zeros. A likelihood does not,
because a code must also name its atoms and state their weights.

Take a row with d known entries and energy E, whose code has m of the k atoms, leaves the
energy r and explains q = E - r. Its weights and its residual are Gaussian, with two
variances of the row's own. Integrating a variance out, evenly over its logarithm, gives n
values of energy x the log-density::

    J(x, n) = log Gamma(n / 2) - n / 2 * log(pi * x),    J(x, 0) = 0

So no variance is estimated, a loud or badly coded row cannot sway the others, and a change
of scale shifts all models' scores alike. The row is either coded or plain noise, at even
odds, so that flat patches of a photograph do not pay for atoms that they do not need::

    coded = J(q, m) + J(r, d - m) - log log(1 / FLOOR) - log C(k, m) + log P(m)
    plain = J(E, d)
    score = the mean over the rows of log(exp(coded) / 2 + exp(plain) / 2)

q and r are at least ``FLOOR * E``, and the third term spreads their ratio over that range
(it goes if m is 0 or d). P(m) is 1/2 for the most atoms allowed, and even over the smaller
counts. Non-negative weights add m log 2. A zero row scores 0.

The rows of a block name their atoms once, and are coded or plain together. Under the
Huber loss, energies are twice the loss. Any other loss is taken for a negative
log-likelihood, which fixes the noise's variance at 1. With energies again twice the loss::

    coded = -r / 2 - m / 2 * log(max(q / m, 1)) - min(q, m) / 2 - log C(k, m) + log P(m)
    plain = -E / 2

Only the code that the pursuit finds is counted, not all the others, so the score is a
means to compare dictionaries on the same rows and not a normalised density.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import gammaln

from .._coding.encoder import Coding
from .._problem import Problem, row_losses
from .._samples import Samples
from .._utils.rows import slabs, take
from ..losses import Huber, Loss

# A residual with less than this share of its row's energy counts as an exact fit.
FLOOR = 1e-10

_Floats = NDArray[np.float64]


def mean_log_likelihood(
    samples: Samples, dictionary: NDArray[np.floating], coding: Coding
) -> float:
    """Code the samples by a pursuit with no ridge, and give their mean log-likelihood."""
    X, problem, n_rows = samples.X, replace(coding.problem, ridge=0.0), samples.shape[0]
    codes = coding.by_pursuit().posing(ridge=0.0).encode(dictionary, samples).codes
    codes.eliminate_zeros()
    sizes, atoms = np.diff(codes.indptr), dictionary.astype(np.float64)
    coded, plain = np.empty((2, n_rows))
    live = np.empty(n_rows, bool)
    for slab in slabs(X):
        coded[slab], plain[slab], live[slab] = _densities(
            take(X, slab, np.float64), codes[slab] @ atoms, sizes[slab], problem.loss
        )
    if problem.positive:
        coded += np.log(2) * sizes

    counts = samples.counts
    total = counts.sum()
    if (labels := samples.blocks) is not None:
        members = sparse.csr_matrix((np.ones(n_rows), (labels, np.arange(n_rows))))
        sizes = np.diff((members @ abs(codes)).indptr)
        coded, plain = members @ (coded * live), members @ (plain * live)
        live, counts = members @ live > 0, members @ counts / np.bincount(labels)
    coded += _log_prior(sizes, dictionary.shape, problem)
    return float(
        np.sum(counts[live] * (np.logaddexp(coded, plain)[live] - np.log(2))) / total
    )


def _log_prior(
    sizes: NDArray[Any], shape: tuple[int, ...], problem: Problem
) -> _Floats:
    """Give the log-probability of each support: of its size, and then of its atoms."""
    k, most = shape[0], problem.capacity(*shape)
    choices = gammaln(k + 1) - gammaln(sizes + 1) - gammaln(k - sizes + 1)
    return -choices - np.log(np.where(sizes >= most, 2, 2 * most))


def _densities(
    rows: _Floats, sums: _Floats, m: NDArray[Any], loss: Loss
) -> tuple[_Floats, _Floats, NDArray[np.bool_]]:
    """Give each row's log-density given its support and as noise, and if it counts."""
    known = ~np.isnan(rows)
    d, unit = known.sum(axis=1), np.ones(len(rows))
    if loss._quadratic:
        # The coder takes rows whose squares would overflow or vanish.
        unit = np.fmax.reduce(np.abs(rows), axis=1, initial=0)
        unit[unit == 0] = 1
        rows, sums = rows / unit[:, None], sums / unit[:, None]
    energy = 2 * row_losses(loss, rows, np.zeros_like(sums))
    left = 2 * row_losses(loss, rows, sums)

    if not (loss._quadratic or isinstance(loss, Huber)):
        gain = np.maximum(energy - left, 0)
        weights = m * np.log(np.maximum(gain / np.maximum(m, 1), 1)) + np.minimum(
            gain, m
        )
        return -(left + weights) / 2, -energy / 2, d > 0

    live = energy > 0
    energy, m = np.where(live, energy, 1), np.minimum(m, d)
    share = np.clip(left / energy, FLOOR, 1 - FLOOR)
    scale = -d * (np.log(energy) / 2 + np.log(unit))
    ratio = np.log(np.log(1 / FLOOR)) * ((m > 0) & (m < d))
    coded = _any_variance(1 - share, m) + _any_variance(share, d - m) - ratio
    return scale + coded, scale + _any_variance(1.0, d), live


def _any_variance(energy: _Floats | float, n: NDArray[Any]) -> _Floats:
    """Give J: the log-density of n Gaussian values, their variance integrated out."""
    return np.where(
        n > 0, gammaln(np.maximum(n, 1) / 2) - n / 2 * np.log(np.pi * energy), 0
    )
