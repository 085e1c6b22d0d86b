"""A pursuit as a regression: dense codes and their paths, from atoms or from their products."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.coding.codes import Codes
from .._core.coding.tables import AtomTables
from .._core.team import Team
from .._samples import Samples
from .._utils.memory import check_memory
from .._utils.threads import threads
from .compiled import reciprocals
from .encoder import Coding
from .recast import Recast, RecastEncoder

# An error within this many roundings of its bound counts as meeting it.
ERROR_ROUNDINGS = 16


class Regression(NamedTuple):
    """Each row's code, its number of atoms or groups, and any codes on the way there.

    A row whose `path` ends early keeps its last code. `short` says whether some row ran out of
    useful atoms before its limit or its error bound, and `unmet` whether one missed that bound.
    """

    codes: NDArray[Any]
    sizes: NDArray[np.intp]
    path: NDArray[Any] | None
    short: bool
    unmet: bool


def regress(
    atoms: NDArray[Any],
    rows: NDArray[Any],
    coding: Coding,
    with_path: bool,
    n_jobs: int | None,
) -> Regression:
    """Code finite rows, on atoms that it checks. Under BlockSparsity they are one block."""
    with coding.at_work(atoms, Samples(rows, n_jobs=n_jobs)) as samples:
        encoder = RecastEncoder(atoms, coding, samples)
        job = _Job(
            encoder.tables, encoder.recast, coding, encoder.capacity, samples.team
        )
        return job.solve(encoder.rows(rows, slice(None)), with_path)


def regress_on_products(
    gram: NDArray[Any],
    cov: NDArray[Any],
    energies: NDArray[np.float64] | None,
    coding: Coding,
    with_path: bool,
) -> Regression:
    """Do that from ``atoms @ atoms.conj().T``, ``rows @ atoms.conj().T`` and any energies."""
    problem, k = coding.problem, len(gram)
    # Under a sign rule, float32 may leave a row undecided.
    dtype = np.result_type(
        gram,
        np.complex64 if np.iscomplexobj(cov) else bool,
        np.float64 if problem.positive else bool,
    )
    recast = Recast(k, dtype)
    if (labels := problem.coupling.labels(np.arange(k))) is not None:
        norms = np.sqrt(gram.diagonal().real, dtype=np.float64)
        unit = gram * np.outer(reciprocals(norms), reciprocals(norms))
        recast.group(
            labels,
            norms,
            lambda members: unit[members[:, :, None], members[:, None]],
            problem.ridge > 0,
        )
        adjoint = recast.axes.conj().T
        gram, cov = recast.axes @ gram @ adjoint, cov @ adjoint
    check_memory(
        (8.0 if recast.parts > 1 else 1.0) * gram.size * recast.real.itemsize,
        "Use fewer features.",
    )
    if recast.parts > 1:
        gram = recast.as_real(np.hstack([gram, 1j * gram]).reshape(-1, len(gram)))
    squares = np.maximum(gram.diagonal(), 0, dtype=np.float64) + problem.ridge
    tables = AtomTables.of_gram(gram, reciprocals(np.sqrt(squares)), recast.real)
    recast.impose(tables, problem.n_nonzero)

    wide = np.ascontiguousarray(cov, np.result_type(dtype, np.float64))
    products = wide.view(np.float64) * tables.scales
    # Without a bound, the energy only says what is rounding, and a rough one will do.
    norms = np.hypot.reduce(products, axis=1) if energies is None else np.sqrt(energies)
    rows = np.column_stack([products, np.abs(norms)]).astype(recast.real, order="C")
    work = float(rows.size) * problem.n_nonzero**2
    with threads(None, work, calls_blas=False) as team:
        capacity = recast.capacity(problem, len(gram))
        return _Job(tables, recast, coding, capacity, team).solve(rows, with_path)


class _Job(NamedTuple):
    tables: AtomTables
    recast: Recast
    coding: Coding
    capacity: int
    team: Team

    def solve(self, rows: NDArray[np.floating], with_path: bool) -> Regression:
        problem, bound = self.coding.problem, self.coding.max_error
        n_levels = with_path * min(problem.n_nonzero, self.capacity)
        found = self._code(rows, -np.inf if bound is None else bound, None, n_levels)
        assert found.dense is not None
        errors, scales = 2 * np.asarray(found.losses), self.tables.scales
        if bound is not None and (idle := ~found.dense.any(axis=1)).any():
            if problem.coupling.rowwise or idle.all():
                # As in scikit-learn, the bound is first looked at after one step.
                self.recast.impose(self.tables, 1)
                first = np.ones(idle.sum(), np.intc)
                found.dense[idle] = self._code(rows[idle], -np.inf, first, 0).dense
        codes = self.recast.restored(found.dense)
        sizes = self._sizes(codes)
        short, unmet = sizes < problem.n_nonzero, np.False_
        if bound is not None:
            # An error is the row's energy less what the atoms hold, and has that rounding.
            held = np.abs(found.dense / np.where(scales > 0, scales, 1)).sum(axis=1)
            errors -= ERROR_ROUNDINGS * np.finfo(rows.dtype).eps * held**2.0
            unmet = (errors if problem.coupling.rowwise else errors.mean()) > bound
            short &= unmet
        path = None
        if with_path:
            levels = found.path[:, : sizes.max()]
            path = self.recast.restored(levels.reshape(-1, levels.shape[2]))
            path = path.reshape(*levels.shape[:2], codes.shape[1])
            if (
                levels.size < found.path.size
            ):  # A view would hold all the unused levels.
                path = path.copy()
            for steps, code, size in zip(path, codes, sizes, strict=True):
                steps[max(size - 1, 0) :] = code
        return Regression(codes, sizes, path, bool(short.any()), bool(unmet.any()))

    def _code(
        self,
        rows: NDArray[np.floating],
        max_error: float,
        limits: NDArray[np.intc] | None,
        n_levels: int,
    ) -> Codes:
        problem, scales = self.coding.problem, self.tables.scales
        shape = len(rows), len(scales)
        check_memory(float(rows.itemsize) * shape[0] * shape[1], "Use fewer targets.")
        dense = np.empty(shape, rows.dtype)
        codes = Codes(
            len(rows), self.capacity, rows.dtype, scales, dense=dense, n_levels=n_levels
        )
        starts = None if problem.coupling.rowwise else np.array([0, len(rows)], np.intp)
        pursuit = self.recast.method(self.coding)
        stops: dict[str, Any] = {"max_error": max_error, "price": 0, "limits": limits}
        method = pursuit.method(problem, len(scales))
        if not self.tables.code(
            rows, codes, starts, self.team, method, problem.positive, **stops
        ):
            raise ValueError(
                f"The targets are too large for {rows.dtype}. Rescale them."
            )
        return codes

    def _sizes(self, codes: NDArray[Any]) -> NDArray[np.intp]:
        coupling, used = self.coding.problem.coupling, codes != 0
        if not coupling.rowwise:
            return np.full(len(codes), used.any(axis=0).sum())
        if (labels := coupling.labels(np.arange(codes.shape[1]))) is None:
            return used.sum(axis=1)
        return np.array([len(np.unique(labels[row])) for row in used])
