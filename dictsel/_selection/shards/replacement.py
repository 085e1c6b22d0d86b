"""The shard of the replacement methods and of SDS_MA."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config

from ..._core.atoms import Chosen
from ..._core.passes import BATCH_ROWS, byte_rows, length_of, pitch_of, stride_of
from ..._core.selection.exact import ExactGain
from ..._core.selection.fitters import LeastSquaresFitter
from ..._core.selection.gains import Gain
from ..._core.selection.refitter import Refitter
from ..._core.selection.steps import Steps
from ..._core.selection.supports import Rule, Supports
from ..._samples import FLOAT32_RANGE, Samples
from ..._utils.memory import check_memory, scratch_bytes, spare_bytes
from ..._utils.rows import Blocks, slabs, take
from ..plan import Plan
from .base import Report

# The share of a row's energy by which its gains may be off.
ROUNDING = {"float32": 1e-5, "float64": 1e-11}
# Totals are worth counting again once this many times the present energy has been in them.
MAX_TURNOVER = 32
# Stored correlations get at least this share of `working_memory`, however large the rest of
# the job. A row without them costs a product with all candidates whenever it changes.
LEAST_STORED = 0.5
# Where a method allows, the totals of float64 rows are kept in float32, in half the time. They
# only rank: supports, losses and near ties stay in float64. It ends once the loss is this share
# of the zero code's, since what is left may then need atoms that float32 cannot tell apart.
ROUGH_LOSS = 1e-3
# It takes a copy of the candidates, which so many rows for each feature repay in memory.
ROUGH_ROWS = 4
# Its `ROUNDING`, over the most that was seen on the panel. Each near tie costs several rounds.
ROUGH_ROUNDING = 2e-6
LIGHT_ROWS = 256  # The rows whose work outweighs a chunk's sums under any method.


class Shard:
    """Supports under a constraint that the kernels apply by themselves.

    The rows are cut into chunks whose bounds depend on the data alone. Each chunk keeps
    its own totals, and these are summed in order, so threads cannot change the result.
    """

    applies_constraint = True

    def __init__(self, samples: Samples, plan: Plan) -> None:
        problem, method, X, team = plan.problem, plan.method, samples.X, samples.team
        self.plan, self.gain = plan, method.gain(problem)
        self.blocks = blocks = Blocks.of(X.shape[0], samples.blocks)
        self.n_rows, self.n_features = X.shape[0], plan.candidates.shape[1]
        self.weights = samples.weights
        self.counts = samples.counts[blocks.rows(slice(None))]  # In the order held.
        self.n_blocks = float(self.counts[blocks.starts[:-1]].sum())
        fitter = method.fitter(problem)
        refits = fitter is Refitter
        inverses = fitter is LeastSquaresFitter or self.gain.needs_inverses
        light = not (refits or self.gain.is_stored)
        chunks = blocks.chunks(_chunk_rows(self.n_rows, light))
        rough = plan.ranks_roughly and self.n_rows >= ROUGH_ROWS * self.n_features
        self.stored_bytes = self._plan_memory(
            len(chunks), team.size, refits, inverses, rough
        )

        self.atoms = self.ranked = atoms = self._chosen(plan.dtype)
        self.fit = fit = Supports(
            atoms,
            blocks.starts,
            chunks,
            plan.capacity,
            inverses=inverses,
            refits=refits,
            masked=problem.missing,
        )
        self.rows = np.asarray(fit.samples if refits else fit.gradients)
        self.rows = self.rows.view(plan.dtype)[:, : self.n_features]
        for slab in slabs(X):
            self.rows[slab] = plan.read(X, blocks.rows(slab))
        np.asarray(fit.counts)[:] = self.counts[blocks.starts[:-1]]

        self.rule = rule = Rule()
        rule.guarded = method.guarded and problem.coupling.independent
        rule.eager = method.shares_opening(problem)
        rule.positive, rule.masked = problem.positive, problem.missing
        rule.smoothness, rule.ridge = 1, problem.loss.ridge / problem.loss.smoothness

        loss = problem.loss._kernel(team)
        self.fitters = [fitter(fit, atoms, rule, loss) for _ in range(team.size)]
        self.steps = Steps(self._gains(), team)
        self.steps.start()
        self.least_rough_loss = ROUGH_LOSS * self.steps.loss
        if rough and self._fits_float32():
            self.ranked = self._chosen(np.dtype(np.float32))
            self.steps.gains = self._gains()
        self.rounding = ROUNDING[plan.dtype.name]
        self.counting = False
        self.behind = False  # Whether atoms of the opening wait to be handed out.

    def _chosen(self, dtype: np.dtype[Any]) -> Chosen:
        plan, problem = self.plan, self.plan.problem
        options = {"masked": problem.missing, **problem.groups(plan.ids)}
        return Chosen(plan.candidates, dtype, plan.n_components, **options)

    def _gains(self) -> list[Gain]:
        return [self.gain(fitter, self.ranked) for fitter in self.fitters]

    def _fits_float32(self) -> bool:
        energies = np.asarray(self.fit.energies)
        squares = np.array([energies.max(), (energies * self.counts).max()])
        return bool(
            FLOAT32_RANGE**-2 < squares.min() <= squares.max() < FLOAT32_RANGE**2
        )

    @property
    def n_stored(self) -> int:
        """The rows whose correlations are stored."""
        row = (
            self.ranked.stride * self.ranked.dtype.itemsize * (1 + self.gain.is_stored)
        )
        return min(self.n_rows, int(self.stored_bytes / row))

    def _plan_memory(
        self, n_chunks: int, n_threads: int, refits: bool, inverses: bool, rough: bool
    ) -> float:
        """Refuse a job that cannot fit, and give the bytes for stored correlations.

        With them, the job takes about twice the size of X plus ``working_memory``.
        """
        plan, capacity = self.plan, self.plan.capacity
        n, k, itemsize = len(plan.candidates), plan.n_components, plan.dtype.itemsize
        row = length_of(self.n_features) * itemsize
        wide_row = stride_of(n, plan.dtype) * itemsize
        batch = max(BATCH_ROWS, int(np.diff(self.blocks.starts).max()))
        needed = (
            self.n_rows * row * (1 + refits + plan.problem.missing)
            + self.n_rows * (12 * capacity * (1 + refits) + 100)
            + len(self.blocks) * 8 * capacity * pitch_of(capacity) * inverses
            + 8 * n * (5 * self.n_features + k + n_chunks)
            + 8 * k * k
            + rough * (16 * n * self.n_features + 4 * k * (n + 2 * k))
            + wide_row * (k + n_threads * batch * (1 + plan.problem.missing))
        )
        allowed = get_config()["working_memory"] * 2**20
        spare = 0.9 * allowed + min(0, 2 * self.n_rows * row - needed)
        stored_row = wide_row * (1 + self.gain.is_stored)
        needed += scratch_bytes((self.n_rows, self.n_features))
        stored = spare_bytes(
            min(max(spare, LEAST_STORED * allowed), self.n_rows * stored_row), needed
        )
        check_memory(
            needed + stored,
            "Lower n_nonzero_coefs, n_components or the number of candidates, or give "
            "the rows to partial_fit in batches.",
        )
        return stored

    def recount(self, smoothness: float) -> Report:
        """Count the totals for Replacement OMP's M, and from now on keep them."""
        self._catch_up()
        if self._outgrows_rough():
            self._renew_gains()
        if first := not self.counting:
            stride, dtype = self.ranked.stride, self.ranked.dtype
            # The old ones go first, so that the two are never held at once.
            self.fit.stored_correlations = byte_rows(0, stride, dtype)
            self.fit.stored_gains = byte_rows(0, stride, dtype)
            self.fit.stored_correlations = byte_rows(self.n_stored, stride, dtype)
            n_blocks = min(self.n_stored, len(self.blocks)) * self.gain.is_stored
            self.fit.stored_gains = byte_rows(n_blocks, stride, dtype)
        self.counting = True
        self.rule.smoothness = smoothness
        return self._count(afresh=first)

    def use_exact_gains(self, exact: bool) -> Report:
        """Change to Replacement Greedy's gains. It may be undone before the next commit."""
        self.gain = ExactGain if exact else self.plan.method.gain(self.plan.problem)
        self._renew_gains()
        return self.recount(self.rule.smoothness)

    def _renew_gains(self) -> None:
        """Have the next count start from nothing, in the plan's own float type."""
        self.ranked, self.counting = self.atoms, False
        self.atoms.choose([])
        self.steps.gains = self._gains()

    def _outgrows_rough(self) -> bool:
        return self.ranked is not self.atoms and self.steps.loss < self.least_rough_loss

    def _count(self, afresh: bool) -> Report:
        self.steps.recount(afresh)
        return self._report()

    def _report(self) -> Report:
        steps, scale = self.steps, 1 / self.rule.smoothness
        rounding = self.rounding if self.ranked is self.atoms else ROUGH_ROUNDING
        totals = steps.totals(self.atoms.count, scale)
        return Report(totals, rounding * steps.drift * scale, steps.loss)

    def sharpen(self) -> Report:
        """Count the totals again, if they have gathered rounding errors."""
        energies = np.maximum(self.fit.energies, np.abs(self.fit.losses))
        least = np.linalg.norm(self.counts * energies)
        if self.steps.drift > MAX_TURNOVER * least:
            return self._count(afresh=True)
        return self._report()

    def evaluate(self, atom: int) -> float:
        """Compute one candidate's gain afresh."""
        self._catch_up()
        self.atoms.try_out(atom)
        return self.steps.evaluate(atom)

    def commit(self, atom: int, mean_error: float) -> Report:
        """Let the samples take an atom."""
        self.atoms.choose([atom], with_gram=False)
        self.ranked.choose([atom])
        self.rule.mean_error = mean_error
        if self.counting:
            self._replace(atom)
            if self._outgrows_rough():
                return self.recount(self.rule.smoothness)
        else:
            self.behind = True
        return self._report()

    def _catch_up(self) -> None:
        if self.behind:
            self.steps.share()
            self.behind = False

    def _replace(self, atom: int) -> None:
        self.steps.commit(atom)

    def scatter(self) -> NDArray[np.float64]:
        """Compute X' X."""
        total = np.zeros((self.n_features, self.n_features))
        for slab in slabs(self.rows):
            rows = take(self.rows, slab, np.float64)
            if self.weights is not None:
                rows = rows * np.sqrt(self.counts[slab, None])
            total += rows.T @ rows
        return total

    def supports(self) -> NDArray[np.integer]:
        """Give each row's atoms with a weight, padded with -1."""
        self._catch_up()
        fit, lengths = self.fit, np.diff(self.blocks.starts)
        held = np.arange(fit.capacity) < np.asarray(fit.sizes)[:, None]
        supports = np.repeat(np.where(held, fit.support, -1), lengths, axis=0)
        noise = np.repeat(np.sqrt(fit.floors), lengths)[:, None]
        weights = np.asarray(fit.weights)
        supports[(weights <= noise) & (weights >= -noise)] = -1
        if self.blocks.order is not None:
            supports[self.blocks.order] = supports.copy()
        return supports

    def usage(self) -> NDArray[np.intp]:
        """Count the samples that use each candidate."""
        return count_usage(self.supports(), self.atoms.count, self.weights)


def _chunk_rows(n_rows: int, light: bool) -> int:
    """Give the rows of a chunk. Threads want many chunks, but each costs a sum a round.

    If a row's work is `light`, that sum costs as much as dozens of rows.
    """
    least = LIGHT_ROWS if light else max(min(n_rows // 8, LIGHT_ROWS), 32)
    return min(max(n_rows // 16, least), 4096)


def count_usage(
    supports: NDArray[np.integer], n_atoms: int, weights: NDArray[np.float64] | None
) -> NDArray[Any]:
    """Count each atom in supports that are padded with -1, by the rows' weights if any."""
    counts = np.zeros(n_atoms + 1, np.intp if weights is None else np.float64)
    for slab in slabs(supports):
        each = None if weights is None else np.repeat(weights[slab], supports.shape[1])
        counts += np.bincount(supports[slab].ravel() + 1, each, n_atoms + 1)
    return counts[1:]
