"""Textbook NumPy versions of the selection methods and coders: slow, and plain to check.

Rows of X are samples, NaN is a missing entry, and rows of `atoms` have unit norm. Gains
are twice a fall in the loss. Every weight comes from a fresh fit, and every total from a
fresh sum. Selections give their `indices`, the loss after each atom, and the supports.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

from dictsel.constraints import AverageSparsity, Offer
from dictsel.losses import SquaredError

SQUARED_ERROR = SquaredError()


class Fit(NamedTuple):
    """Some rows on one support. `residuals` is minus the loss's gradient by entry."""

    support: list
    weights: np.ndarray
    residuals: np.ndarray
    loss: float


class Selection(NamedTuple):
    indices: list
    errors: np.ndarray
    supports: list


def best_weights(y, atoms, loss=SQUARED_ERROR, positive=False):
    """Minimise one sample's loss, plus its ridge, over the weights of these atoms."""
    seen = ~np.isnan(y)
    y, atoms = y[seen], atoms[:, seen]
    if not len(atoms):
        return np.zeros(0)
    if isinstance(loss, SquaredError):
        if positive:
            return nnls(atoms.T, y)[0]
        return np.linalg.lstsq(atoms.T, y, rcond=None)[0]

    def objective(w):
        value, gradient, _ = loss.evaluate(y, w @ atoms)
        return value.sum() + loss.ridge * w @ w / 2, atoms @ gradient + loss.ridge * w

    return minimize(
        objective,
        np.zeros(len(atoms)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * len(atoms) if positive else None,
        options={"ftol": 1e-15, "gtol": 1e-9},
    ).x


def fit(rows, atoms, support, loss=SQUARED_ERROR, positive=False):
    """Fit rows on a support, which under a sign rule loses the atoms that no row weighs."""
    support = list(support)
    if isinstance(loss, SquaredError) and not positive and not np.isnan(rows).any():
        chosen = atoms[support]
        weights = np.linalg.solve(chosen @ chosen.T, chosen @ rows.T).T
        residuals = rows - weights @ chosen
        return Fit(support, weights, residuals, np.vdot(residuals, residuals) / 2)
    weights = np.array([best_weights(y, atoms[support], loss, positive) for y in rows])
    value, gradient, _ = loss.evaluate(np.nan_to_num(rows), weights @ atoms[support])
    seen, used = ~np.isnan(rows), weights.any(axis=0)
    return Fit(
        [atom for atom, weighed in zip(support, used, strict=True) if weighed],
        weights[:, used],
        -gradient * seen,
        value[seen].sum() + loss.ridge * (weights**2).sum() / 2,
    )


def outside(atoms, support):
    """Give each atom's squared norm outside the span of a support."""
    basis = np.linalg.qr(atoms[support].T)[0]
    return ((atoms - atoms @ basis @ basis.T) ** 2).sum(axis=1)


def _ratio(top, bottom):
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-10)


def _units(n_rows, blocks):
    labels = np.arange(n_rows) if blocks is None else np.asarray(blocks)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _without(support, position):
    return [atom for j, atom in enumerate(support) if j != position]


class Supports:
    """The supports of all units (rows, or blocks of rows), and their replacements."""

    def __init__(
        self,
        X,
        atoms,
        s,
        *,
        constraint=None,
        blocks=None,
        loss=SQUARED_ERROR,
        positive=False,
    ):
        self.X, self.atoms, self.s = np.asarray(X, float), np.asarray(atoms, float), s
        self.constraint, self.loss, self.positive = constraint, loss, positive
        self.units = _units(len(X), blocks)
        self.width = s
        if constraint is not None:
            self.width = constraint.max_support(s) or min(self.atoms.shape)
        self.fits = [self.fit(u, []) for u in range(len(self.units))]
        self.by_sample = constraint is None or constraint._coupling in (
            "caps",
            "oracle",
            "blocks",
        )
        self.least_squares = (
            isinstance(loss, SquaredError) and not positive and not np.isnan(X).any()
        )

    def fit(self, u, support):
        rows = self.X[self.units[u]]
        return fit(rows, self.atoms, support, self.loss, self.positive)

    @property
    def error(self):
        return sum(f.loss for f in self.fits)

    def table(self, prices):
        """Tabulate ``prices(u, fit)`` for every unit: the gain of adding each atom, and
        the cost of each drop, either for all atoms or as one row for each."""
        shape = len(self.atoms), len(self.fits)
        gains, costs = np.zeros(shape), np.full((*shape, self.width), np.inf)
        for u, f in enumerate(self.fits):
            gains[:, u], costs[:, u, : len(f.support)] = prices(u, f)
            gains[f.support, u] = 0
        return gains, costs

    def plans(self, gains, costs, atoms):
        """Give, for each of these atoms, the best replacement's gain, adds and drops."""
        if self.constraint is None:
            gains, costs = gains[atoms], costs[atoms]
            full = np.isfinite(costs[..., -1])
            net = gains - np.where(full, costs.min(axis=2), 0)
            drops = np.where((net > 0) & full, costs.argmin(axis=2), -1)
            return list(zip(net.clip(0).sum(axis=1), net > 0, drops, strict=True))
        held = np.full((len(self.fits), self.width), -1)
        for u, f in enumerate(self.fits):
            held[u, : len(f.support)] = f.support
        plans = []
        for a in atoms:
            offer = Offer(a, gains[a], costs[a], held, self.X, self.s)
            add, drop = self.constraint.best_replacement(offer)
            paid = costs[a, drop >= 0, drop[drop >= 0]].sum()
            plans.append((gains[a] @ add - paid, add & (gains[a] > 0), drop))
        return plans

    def replaced(self, atom, gains, costs):
        """Give the fits after the best replacement with an atom."""
        _, add, drop = self.plans(gains, costs, [atom])[0]
        return [
            self.fit(u, _without(f.support, drop[u]) + [atom] * int(add[u]))
            if add[u] or drop[u] >= 0
            else f
            for u, f in enumerate(self.fits)
        ]

    def may_swap(self, f):
        return len(f.support) == self.width or self.constraint is not None

    def exact(self, u, f, atoms=None):
        """Price additions and swaps by refitting."""
        gains = np.zeros(len(self.atoms))
        costs = np.zeros((len(self.atoms), len(f.support)))
        for a in range(len(self.atoms)) if atoms is None else atoms:
            if a not in f.support:
                added = self.fit(u, f.support + [a]).loss
                gains[a] = 2 * (f.loss - added) * (added < f.loss * (1 - 1e-12))
                for j in range(len(f.support) * self.may_swap(f)):
                    swapped = self.fit(u, _without(f.support, j) + [a]).loss
                    costs[a, j] = 2 * (swapped - added)
        return gains, costs

    def projected(self, u, f):
        """Give what `exact` does for least squares, for all atoms at once."""
        rows = self.X[self.units[u]]

        def errors_with_each_atom(support):
            r = fit(rows, self.atoms, support).residuals
            energy = ((r @ self.atoms.T) ** 2).sum(axis=0)
            return (r**2).sum() - _ratio(energy, outside(self.atoms, support))

        added = errors_with_each_atom(f.support)
        costs = np.zeros((len(self.atoms), len(f.support)))
        for j in range(len(f.support) * self.may_swap(f)):
            costs[:, j] = errors_with_each_atom(_without(f.support, j)) - added
        costs[f.support] = 0
        return (f.residuals**2).sum() - added, costs

    def estimated(self, M):
        """Tabulate Replacement OMP's prices, with each atom's norm on the entries seen."""

        def prices(u, f):
            norms = ~np.isnan(self.X[self.units[u]]) @ self.atoms.T**2
            c = f.residuals @ self.atoms.T
            c = c.clip(0) if self.positive else c
            costs = (f.weights**2 * norms[:, f.support]).sum(axis=0)
            return _ratio(c**2, norms).sum(axis=0) / M, M * costs

        return self.table(prices)

    def modelled(self, u, f):
        """Give what the default rule takes a block's loss for: by row and atom, the
        correlations and the curvatures; and v and H without the mask."""
        c = f.residuals @ self.atoms.T
        norms = ~np.isnan(self.X[self.units[u]]) @ self.atoms.T**2
        v = np.maximum(
            outside(self.atoms, f.support), self.loss.ridge / self.loss.smoothness
        )
        H = np.linalg.inv(self.atoms[f.support] @ self.atoms[f.support].T)
        M = self.loss.smoothness + self.loss.ridge
        return c.clip(0) if self.positive else c, M * norms, v, H

    def ranked(self, u, f):
        """Give the prices by which the default rule ranks atoms."""
        c, curvatures, v, H = self.modelled(u, f)
        costs = (f.weights**2 * curvatures[:, f.support]).sum(axis=0) / np.diag(H)
        return _ratio(c**2, curvatures * v).sum(axis=0), costs / 2

    def worthwhile(self, atom):
        """Give the fits after the default rule's swaps: those that clear a bar, and gain."""
        mean_error = 2 * self.error / len(self.fits)

        def prices(u, f):
            bar = max(0, min(5 * mean_error, 15 * 2 * f.loss)) / max(
                self.X.shape[1], 64
            )
            c, curvatures, v, H = self.modelled(u, f)
            c, curvature, v = c[:, [atom]], curvatures[:, [atom]], v[atom]
            if len(f.support) == self.width:
                nearest = np.max((self.atoms[f.support] @ self.atoms[atom]) ** 2)
                guess = min(len(H) / np.trace(H), 0.7 * (1 - nearest))
                least = (bar + self.ranked(u, f)[1].min()) * guess
                if _ratio(c**2, curvature).sum() <= least:
                    return 0, 0
            b, steps = (
                H @ self.atoms[f.support] @ self.atoms[atom],
                _ratio(c, curvature * v),
            )
            costs = (curvature * (f.weights - b * steps) ** 2).sum(axis=0)
            return (c * steps).sum(), costs / (np.diag(H) + b**2 / max(v, 1e-10)) + bar

        pairs = zip(self.fits, self.replaced(atom, *self.table(prices)), strict=True)
        return [min(pair, key=lambda f: f.loss) for pair in pairs]

    def select(self, k, ranking, commit=None, repeats=False):
        """Run k rounds. With `repeats`, a best atom that is already chosen is applied
        once for free, and the round goes on to the best new one."""
        chosen, errors = [], []

        def take_best(index, atoms):
            prices = ranking(index)
            atom = atoms[np.argmax([plan[0] for plan in self.plans(*prices, atoms)])]
            self.fits = commit(atom) if commit else self.replaced(atom, *prices)
            return atom

        for index in range(k):
            everything = list(range(len(self.atoms)))
            new = [atom for atom in everything if atom not in chosen]
            atom = take_best(index, everything if repeats else new)
            chosen.append(take_best(index, new) if atom in chosen else atom)
            errors.append(self.error)
        supports = [None] * len(self.X)
        for rows, f in zip(self.units, self.fits, strict=True):
            for row in rows:
                supports[row] = sorted(f.support)
        return Selection(chosen, np.array(errors), supports)


def coherence(atoms):
    return np.abs(np.triu(atoms @ atoms.T, 1)).max()


def replacement_omp(X, atoms, k, s, smoothness="auto", **problem):
    """Replacement OMP. The keywords are those of `Supports`."""
    state = Supports(X, atoms, s, **problem)
    curvature = state.loss.smoothness + state.loss.ridge
    if smoothness != "auto":
        M = 1 + coherence(state.atoms) if isinstance(smoothness, str) else smoothness
        power = 0.5 if smoothness == "decay" else 0
        return state.select(
            k,
            lambda index: state.estimated(curvature * M / (index + 1) ** power),
            repeats=smoothness == "coherence",
        )
    if state.by_sample:
        found = state.select(
            k, lambda index: state.table(state.ranked), state.worthwhile
        )
        return _caught_up(found, state, problem)

    bold = curvature * (1 if isinstance(state.constraint, AverageSparsity) else 0.7)

    def with_veto(atom):
        for caution in (1, 2, 4, 8):
            fits = state.replaced(atom, *state.estimated(bold * caution))
            if sum(f.loss for f in fits) <= state.error:
                return fits
        return state.fits

    return state.select(k, lambda index: state.estimated(bold), with_veto)


def _caught_up(found, state, problem):
    """End on OMP's codes, if they leave less loss than the rounds' supports."""
    atoms = np.zeros_like(state.atoms)
    atoms[found.indices] = state.atoms[found.indices]
    used = pursuit(state.X, atoms, state.s, **problem) != 0
    supports = [np.flatnonzero(used[rows].any(axis=0)) for rows in state.units]
    loss = sum(state.fit(u, support).loss for u, support in enumerate(supports))
    if loss >= 0.999 * found.errors[-1]:
        return found
    return Selection(
        found.indices,
        np.append(found.errors[:-1], loss),
        list(map(np.flatnonzero, used)),
    )


def replacement_greedy(X, atoms, k, s, **problem):
    """Replacement Greedy. The keywords are those of `Supports`."""
    state = Supports(X, atoms, s, **problem)
    prices = state.projected if state.least_squares else state.exact
    known = {}

    def remembered(u, f):
        if (key := (u, *f.support)) not in known:
            known[key] = prices(u, f)
        return known[key]

    return state.select(k, lambda index: state.table(remembered), repeats=True)


def sds_ma(X, atoms, k, s, *, blocks=None, average=False, max_nonzero=None):
    """Greedy on the sum of the largest squared correlations that the constraint allows.

    The errors are those of least squares on the atoms that are counted.
    """
    X, atoms = np.asarray(X, float), np.asarray(atoms, float)
    units = _units(len(X), blocks)
    squares = np.array([((X[rows] @ atoms.T) ** 2).sum(axis=0) for rows in units])

    def counted(dictionary):
        values = squares[:, dictionary]
        ranks = np.argsort(np.argsort(-values, axis=1), axis=1)
        values = values * (ranks < ((max_nonzero or k) if average else s))
        if average and values.size > s * len(X):
            values = values * (values >= np.sort(values, axis=None)[-s * len(X)])
        return values

    chosen, errors, supports = [], [], [None] * len(X)
    for _ in range(k):
        new = [atom for atom in range(len(atoms)) if atom not in chosen]
        # Summed exactly, so that loud rows do not round the quiet ones away.
        old = (-counted(chosen)).ravel().tolist()
        gains = [math.fsum([*counted(chosen + [a]).ravel(), *old]) for a in new]
        chosen.append(new[np.argmax(gains)])
        errors.append(0.0)
        for rows, values in zip(units, counted(chosen), strict=True):
            support = sorted(np.array(chosen)[values > 0].tolist())
            errors[-1] += fit(X[rows], atoms, support).loss
            for row in rows:
                supports[row] = support
    return Selection(chosen, np.array(errors), supports)


def sds_omp(X, atoms, k, s):
    """Greedy on the error that OMP leaves, run for every sample and candidate."""
    X, atoms = np.asarray(X, float), np.asarray(atoms, float)

    def error(dictionary):
        return ((X - omp(X, atoms[dictionary], s) @ atoms[dictionary]) ** 2).sum() / 2

    chosen, errors = [], []
    for _ in range(k):
        new = [atom for atom in range(len(atoms)) if atom not in chosen]
        left = [error(chosen + [atom]) for atom in new]
        chosen.append(new[np.argmin(left)])
        errors.append(min(left))
    codes = omp(X, atoms[chosen], s)
    supports = [sorted(np.array(chosen)[code != 0].tolist()) for code in codes]
    return Selection(chosen, np.array(errors), supports)


def omp(X, atoms, s, max_error=0.0):
    """Code each row by orthogonal matching pursuit, under the squared error."""
    codes = np.zeros((len(X), len(atoms)))
    for y, code in zip(X, codes, strict=True):
        support, residual = [], y
        while len(support) < min(s, len(atoms)) and residual @ residual > max_error:
            scores = np.abs(atoms @ residual)
            scores[support] = -1
            support.append(scores.argmax())
            code[support] = np.linalg.lstsq(atoms[support].T, y, rcond=None)[0]
            residual = y - code[support] @ atoms[support]
    return codes


def ormp(X, atoms, s, max_error=0.0):
    """Code each row by trying every atom at each step, and keeping the best fit."""
    codes = np.zeros((len(X), len(atoms)))
    for y, code in zip(X[:, None], codes, strict=True):
        best = fit(y, atoms, [])
        while len(best.support) < min(s, len(atoms)) and 2 * best.loss > max_error:
            new = [atom for atom in range(len(atoms)) if atom not in best.support]
            fits = [fit(y, atoms, best.support + [atom]) for atom in new]
            best = min(fits, key=lambda f: f.loss)
        code[best.support] = best.weights[0]
    return codes


def pursuit(
    X,
    atoms,
    s,
    *,
    ormp=False,
    constraint=None,
    blocks=None,
    loss=SQUARED_ERROR,
    positive=False,
    price=0.0,
    max_error=0.0,
):
    """Code by OMP or ORMP under any loss, mask, sign rule and per-sample constraint.

    An atom's score is its squared correlation with the gradient, over its squared norm on
    the entries seen: for ORMP, that of its part outside the support's span. A unit stops
    at an atom that gains less than `price`, or once its rows' mean squared residual is at most
    `max_error`.
    """
    codes = np.zeros((len(X), len(atoms)))
    for rows in _units(len(X), blocks):
        f = fit(X[rows], atoms, [], loss, positive)
        while len(f.support) < s and (f.residuals**2).sum(axis=1).mean() > max_error:
            scores = np.zeros(len(atoms))
            for y, residual in zip(X[rows], f.residuals, strict=True):
                c = (atoms @ residual).clip(0 if positive else -np.inf)
                scores += _ratio(c**2, outside(atoms * ~np.isnan(y), f.support * ormp))
            for a in range(len(atoms)):
                if a in f.support or not (
                    constraint is None
                    or constraint.is_feasible([f.support + [a]], s, X[rows[:1]])
                ):
                    scores[a] = 0
            if scores.max() < 1e-14:
                break
            after = fit(X[rows], atoms, f.support + [scores.argmax()], loss, positive)
            if 2 * (f.loss - after.loss) <= price:
                break
            f = after
        codes[np.ix_(rows, f.support)] = f.weights
    return codes


def screened(X, atoms, s, length=128, share=0.25, most=10, faded=0.01):
    """Code by ORMP within lists of the strongest atom of each class modulo `length`."""
    codes = np.zeros((len(X), len(atoms)))
    for y, code in zip(X[:, None], codes, strict=True):
        f = fit(y, atoms, [])
        while len(f.support) < s:
            strengths = np.abs(atoms @ f.residuals[0])
            listed = [m + length * strengths[m::length].argmax() for m in range(length)]
            stale = (1 - share) * f.loss
            least = None
            for _ in range(min(most, s - len(f.support))):
                squares = (atoms @ f.residuals[0]) ** 2
                pick = listed[
                    _ratio(squares, outside(atoms, f.support))[listed].argmax()
                ]
                least = least or faded * squares[pick]
                if squares[pick] < least:
                    break
                f = fit(y, atoms, [*f.support, pick])
                if f.loss < stale:
                    break
        code[f.support] = f.weights
    return codes


def least_error(y, atoms, positive=False, fractions=False):
    """Give one row's least squared error on all these atoms, by trying each active set."""
    seen = ~np.isnan(y)
    y, atoms = y[seen], atoms[:, seen]
    if not fractions:
        return np.sum((y - best_weights(y, atoms, positive=positive) @ atoms) ** 2)
    errors = []
    for size in range(1, len(atoms) + 1):
        for first, *rest in map(np.array, combinations(atoms, size)):
            edges = np.reshape(rest, (-1, len(y))) - first
            w = best_weights(y - first, edges)
            if w.min(initial=0) >= 0 and w.sum() <= 1:
                errors.append(np.sum((y - first - w @ edges) ** 2))
    return min(errors)


def best_errors(X, atoms, s, **rules):
    """Give each row's squared error on its best support, by enumeration."""
    supports = [atoms[list(support)] for support in combinations(range(len(atoms)), s)]
    return np.array(
        [min(least_error(y, part, **rules) for part in supports) for y in X]
    )
