"""Complex atoms and groups of atoms, as runs of real atoms that the engine takes whole.

A complex atom a is the real pair (a, ia), with the parts of each entry side by side. A group
is turned to its principal axes, which are orthogonal and have the same span. A ridge is the
same on those as on the atoms.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from .._core.coding.tables import AtomTables
from .._problem import Problem
from .._samples import Samples
from .._utils.rows import take
from .compiled import reciprocals
from .encoder import Coding, Encoding
from .engine import EngineAlgorithm, EngineEncoder, finite_unit_rows

# An axis with less than this share of the first one's energy is no part of a group's span. By
# the bytes of a real number, these are the engine's own limits for a dependent atom.
LEAST_SHARE = {4: 1e-4, 8: 1e-10}
# Under a ridge, weights stay small on any axis that is more than rounding.
LEAST_RIDGED_SHARE = 1e-14

Members = NDArray[np.intp]


class Recast:
    """The change to real, orthogonal runs of atoms, for rows and codes of one `dtype`.

    It changes nothing if those are real and there are no groups. Otherwise the runs have these
    `bounds`. With groups, ``axes @ atoms`` are their principal axes.
    """

    def __init__(self, n_atoms: int, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.real = np.zeros(0, dtype).real.dtype
        self.parts = self.dtype.itemsize // self.real.itemsize
        self.bounds = self.parts * np.arange(n_atoms + 1, dtype=np.intp)
        self.axes: Any = None

    def group(
        self,
        labels: Members,
        norms: NDArray[np.float64],
        cosines: Callable[[Members], NDArray[Any]],
        ridged: bool,
    ) -> None:
        """Find the axes. `cosines` gives the unit Gram matrix of each row of members."""
        order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
        firsts, ranks, parts = np.cumsum(sizes) - sizes, np.zeros_like(sizes), []
        least = LEAST_RIDGED_SHARE if ridged else LEAST_SHARE[self.real.itemsize]
        for size in np.unique(sizes[sizes > 0]):
            alike = np.flatnonzero(sizes == size)
            members = order[firsts[alike, None] + np.arange(size)]
            overlaps, factors = cosines(members), reciprocals(norms)[members]
            if ridged:
                own = norms[members] * reciprocals(norms[members].max(axis=1))[:, None]
                overlaps = overlaps * own[:, :, None] * own[:, None]
                factors = np.ones(members.shape)
            energies, vectors = np.linalg.eigh(overlaps)
            kept = energies > least * energies[:, -1:]
            kept[:, -1] = True
            ranks[alike] = kept.sum(axis=1)
            group, axis = np.nonzero(kept)
            weights = vectors[group, :, axis].conj() * factors[group]
            ends = size * np.arange(len(group) + 1)
            entries = weights.ravel(), members[group].ravel(), ends
            parts.append(
                (sparse.csr_matrix(entries, (len(group), len(labels))), alike[group])
            )
        matrices, owners = zip(*parts, strict=True)
        by_group = np.argsort(np.concatenate(owners), kind="stable")
        self.axes = sparse.vstack(matrices, format="csr")[by_group]
        self.bounds = self.parts * np.append(0, np.cumsum(ranks[ranks > 0])).astype(
            np.intp
        )

    def as_real(self, rows: NDArray[Any]) -> NDArray[np.floating]:
        """Give rows with the parts of their entries side by side, if codes are complex."""
        if self.parts == 1:
            return rows
        rows = np.require(rows, np.result_type(rows, np.complex64), ["C", "A"])
        return rows.view(rows.real.dtype)

    def capacity(self, problem: Problem, n_features: int) -> int:
        """Give the most real atoms in a code, on atoms with so many real features."""
        most = int(np.sort(np.diff(self.bounds))[-problem.n_nonzero :].sum())
        return most if problem.ridge else min(most, n_features)

    def method(self, coding: Coding) -> EngineAlgorithm:
        """Give the pursuit as it applies to runs, which are never screened."""
        pursuit = coding.algorithm
        assert isinstance(pursuit, EngineAlgorithm)
        return replace(pursuit, screened=False, raw=pursuit.raw and self.axes is None)

    def impose(self, tables: AtomTables, limit: int) -> None:
        """Have the tables' codes take up to `limit` whole runs, if there are any."""
        if self.parts > 1 or self.axes is not None:
            tables.group(self.bounds, limit, self.axes is None)

    def restored(self, codes: Any) -> Any:
        """Turn the engine's codes, dense or CSR, into those of the atoms."""
        if self.parts > 1:
            codes = _joined(codes, self.dtype)
        if self.axes is None:
            return codes
        codes = (codes @ self.axes).astype(self.dtype, copy=False)
        if sparse.issparse(codes):
            codes.sort_indices()
        return codes


def _joined(codes: Any, dtype: np.dtype[Any]) -> Any:
    """Give real codes' pairs of columns as complex ones."""
    if not sparse.issparse(codes):
        return np.ascontiguousarray(codes).view(dtype)
    shape, columns, ends = (
        (codes.shape[0], codes.shape[1] // 2),
        codes.indices,
        codes.indptr,
    )
    if not (ends & 1).any() and (columns[::2] ^ 1 == columns[1::2]).all():
        entries = codes.data.view(dtype), columns[::2] >> 1, ends >> 1
        return sparse.csr_matrix(entries, shape)
    # Some weight has a part of zero, which is not stored.
    values = codes.data * np.array([1, 1j], dtype)[columns & 1]
    codes = sparse.csr_matrix((values, columns >> 1, ends), shape)
    codes.sum_duplicates()
    return codes


class RecastEncoder(EngineEncoder):
    """Runs the engine on the real atoms that stand for complex ones, or for groups."""

    def __init__(self, atoms: NDArray[Any], coding: Coding, samples: Samples) -> None:
        problem, (k, d) = coding.problem, atoms.shape
        dtype = np.result_type(
            samples.dtype, np.complex64 if np.iscomplexobj(atoms) else bool
        )
        recast = self.recast = Recast(k, dtype)
        ids = np.arange(k) if coding.atom_ids is None else coding.atom_ids
        if (labels := problem.coupling.labels(ids)) is not None:
            wide = np.ascontiguousarray(atoms, np.result_type(atoms, np.float64))
            parts, norms = finite_unit_rows(wide.view(np.float64))
            unit = parts.view(wide.dtype)
            recast.group(
                labels,
                norms,
                lambda members: unit[members] @ unit[members].conj().swapaxes(1, 2),
                problem.ridge > 0,
            )
            atoms = recast.axes @ wide
        width = recast.parts * d
        like = np.broadcast_to(recast.real.type(0), (samples.shape[0], width))
        super().__init__(
            recast.as_real(atoms),
            replace(coding, algorithm=recast.method(coding)),
            Samples.on(samples.team, like),
            recast.capacity(problem, width),
            recast.parts > 1,
        )
        recast.impose(self.tables, problem.n_nonzero)

    def rows(self, X: Any, at: Any) -> NDArray[np.floating]:
        """Give some rows, with the parts of complex entries side by side."""
        return take(X, at, self.recast.dtype).view(self.dtype)

    def encode(self, samples: Samples, sparse_output: bool = True) -> Encoding:
        """Code the rows, and give the weights of the atoms themselves."""
        grouped = self.recast.axes is not None
        codes, losses = super().encode(samples, sparse_output or grouped)
        codes = self.recast.restored(codes)
        return Encoding(
            codes.toarray() if grouped and not sparse_output else codes, losses
        )
