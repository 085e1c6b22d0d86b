"""Measures rows, and draws them by their chances."""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY, isnan, sqrt
from libc.string cimport memmove
from libcpp.vector cimport vector

from .passes cimport Index, Passes, passes_for, start_of

# Odds this near to one count as sure, so that rounding leaves out none of as many equal
# things as there are draws.
cdef double NEARLY = 1 - 1e-9
# Up to this sum, and down to its inverse, float32 loses no square that matters.
cdef double SAFE_ENERGY = 1e25

cdef enum:
    GROUP = 8  # A draw passes over so many things at once, where it takes none of them.


def known_norms(const floating[:, ::1] X):
    """Give each row's norm to its own precision, over the entries that are not NaN."""
    cdef const Passes* own = passes_for(floating is float)
    cdef const Passes* passes = passes_for(False)
    cdef Index row, f, d = X.shape[1]
    cdef double total
    cdef vector[double] precise
    result = np.empty(X.shape[0])
    cdef double* norms = <double*>start_of(result)
    precise.resize(d)
    with nogil:
        for row in range(X.shape[0]):
            total = own.energy(&X[row, 0], d)
            if not 1 / SAFE_ENERGY < total < SAFE_ENERGY:
                for f in range(d):
                    precise[f] = 0 if isnan(X[row, f]) else X[row, f]
                total = passes.energy(precise.data(), d)
            norms[row] = sqrt(total)
    return result


cdef Index sum_groups(
    const double[::1] chances, double sure, double* sums, double* rest, double* top
) noexcept nogil:
    """Count the chances that are `sure`, and give the sum and the largest of the others.

    Each group gets its own sum, which is infinite if it has a sure thing.
    """
    cdef Index i, group, n = chances.shape[0], n_sure = 0, before
    cdef double total, most, whole = 0, largest = 0
    for group in range((n + GROUP - 1) // GROUP):
        total, most, before = 0, 0, n_sure
        for i in range(group * GROUP, min((group + 1) * GROUP, n)):
            if chances[i] < sure:
                total, most = total + chances[i], max(chances[i], most)
            else:
                n_sure += 1
        sums[group] = total if n_sure == before else INFINITY
        whole, largest = whole + total, max(most, largest)
    rest[0], top[0] = whole, largest
    return n_sure


def deal(
    const double[::1] chances, const double[::1] weights, double n_draws, Index n_batches,
    const double[::1] offsets,
):
    """Draw about `n_draws` different things for each batch, in proportion to their `chances`.

    Gives their indices, their `weights` over the odds of being drawn, and the batches' bounds.
    A thing whose odds would pass one is in every batch. The others are drawn at even steps
    along their cumulative odds, the first at ``offsets[0]``. Each run of draws is dealt out,
    one to a batch, and the next of the `offsets` says which batch begins. Those lie in [0, 1),
    and recur.
    """
    cdef Index i, b, at, group, n_sure, n = chances.shape[0], n_left = 0, run = 0, turn = 0
    cdef double rest, top, odds, point = offsets[0], sure = INFINITY, factor = 0
    cdef vector[double] sums = vector[double]((n + GROUP - 1) // GROUP)
    cdef vector[Index] ends = vector[Index](n_batches)
    n_draws = min(n_draws, n)
    cdef Index pitch = <Index>n_draws + 3
    table, shares = np.empty(n_batches * pitch, np.intp), np.empty(n_batches * pitch)
    bounds = np.zeros(n_batches + 1, np.intp)
    cdef Index* indices = <Index*>start_of(table)
    cdef double* out = <double*>start_of(shares)
    cdef Index* starts = <Index*>start_of(bounds)
    with nogil:
        while True:  # The sure things leave more draws for the others, so more become sure.
            n_sure = sum_groups(chances, sure, sums.data(), &rest, &top)
            if rest == 0 or n_sure >= n_draws:
                break
            factor = (n_draws - n_sure) / rest
            if top < NEARLY / factor:
                break
            sure = NEARLY / factor
        for group in range(<Index>sums.size()):
            if point >= factor * n_batches * sums[group]:
                point -= factor * n_batches * sums[group]
                continue
            for i in range(group * GROUP, min((group + 1) * GROUP, n)):
                if chances[i] >= sure:
                    for b in range(n_batches):
                        at = b * pitch + ends[b]
                        indices[at], out[at] = i, weights[i]
                        ends[b] += ends[b] < pitch - 1
                    continue
                odds = factor * chances[i]
                point -= odds * n_batches
                while point < 0:
                    if n_left == 0:
                        n_left, run = n_batches, (run + 1) % offsets.shape[0]
                        turn = <Index>(offsets[run] * n_batches)
                    b, turn = turn, (turn + 1 if turn + 1 < n_batches else 0)
                    at = b * pitch + ends[b]
                    indices[at], out[at] = i, weights[i] / odds
                    ends[b] += ends[b] < pitch - 1
                    point, n_left = point + 1, n_left - 1
        for b in range(n_batches):
            starts[b + 1] = starts[b] + ends[b]
            memmove(indices + starts[b], indices + b * pitch, ends[b] * sizeof(Index))
            memmove(out + starts[b], out + b * pitch, ends[b] * sizeof(double))
    return table[:starts[n_batches]], shares[:starts[n_batches]], bounds
