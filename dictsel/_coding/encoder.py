"""How rows are to be coded, and the one factory of encoders."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import get_config

from .._core.team import Team
from .._problem import Problem
from .._samples import Samples
from .._utils.memory import check_memory
from .._utils.rows import any_complex, float_type


class Encoding(NamedTuple):
    """Codes, dense or CSR, and each row's loss if the encoder knows it."""

    codes: Any
    losses: Any


class Encoder(ABC):
    """Atoms of any norm, made ready to code rows like the `samples`, on their threads."""

    def __init__(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> None:
        if atoms.shape[1:] != samples.shape[1:]:  # The kernels trust their shapes.
            raise ValueError(
                f"Atoms of shape {atoms.shape} cannot code X of {samples.shape}."
            )
        self.dictionary, self.coding, self.problem = atoms, coding, coding.problem
        self.dtype, self.team = samples.dtype, samples.team

    def on(self, team: Team) -> Any:
        """Give an encoder for other threads, which shares only what never changes."""
        other = copy(self)
        other.team = team
        return other

    @abstractmethod
    def encode(self, samples: Samples, sparse_output: bool = True) -> Encoding:
        """Code the rows of an array, a memory map or a sparse matrix."""

    def tally(self, samples: Samples) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """Code the samples. Give how many of them use each atom, and the loss of each."""
        codes, losses = self.encode(samples)
        lengths, k = np.diff(codes.indptr), len(self.dictionary)
        return count_uses(codes.indices, lengths, samples.weights, k), losses


class Algorithm(ABC):
    """A coding algorithm: what it accepts, and its encoder."""

    name: str
    takes_alpha = False

    @property
    @abstractmethod
    def pursuit(self) -> Algorithm:
        """The algorithm that counts atoms, for masks, bounds and scores: perhaps itself."""

    @abstractmethod
    def check(self, problem: Problem, max_error: float | None) -> None:
        """Refuse a problem or an error bound that the algorithm does not take."""

    @abstractmethod
    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Any:
        """Make the encoder."""

    @abstractmethod
    def encode(
        self,
        atoms: NDArray[np.floating],
        coding: Coding,
        samples: Samples,
        sparse_output: bool,
    ) -> Encoding:
        """Check the values of the samples, start any threads, and code them."""

    def is_direct(self, problem: Problem) -> bool:
        """Tell whether the encoder's ``fill`` alone does all that `encode` does."""
        return False

    def check_complex(self, problem: Problem) -> None:
        """Refuse complex rows or atoms, unless the algorithm takes them in this problem."""
        self.refuse(["complex data"])

    def refuse(self, clash: list[str]) -> None:
        """Raise an error that names what the algorithm does not go with, if anything."""
        if clash:
            raise ValueError(
                f"The coding algorithm {self.name!r} does not go with "
                f"{' and '.join(clash)}. Use 'omp' or 'ormp'."
            )


@dataclass(frozen=True)
class Coding:
    """The problem, the algorithm, and when to stop.

    A pursuit stops at a row once its squared error (twice its loss) is at most `max_error`,
    or its next atom would gain less than `price`. Without a price, rows that share a budget
    spend it exactly. `atom_ids` are the numbers by which the constraint knows the atoms, if
    not their positions. `options` are those of :func:`~dictsel.sparse_encode` that only
    some algorithms read.
    """

    problem: Problem
    algorithm: Algorithm
    max_error: float | None = None
    price: float | None = None
    atom_ids: NDArray[np.intp] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def encoder(self, atoms: NDArray[np.floating], samples: Samples) -> Any:
        """Make the atoms ready to code rows like these, whose values are checked."""
        self.check_types(atoms, samples)
        return self.algorithm.encoder(atoms, self, samples)

    def encode(
        self, atoms: NDArray[np.floating], samples: Samples, sparse_output: bool = True
    ) -> Encoding:
        """Check the values of the samples, and code them."""
        self.check_types(atoms, samples)
        return self.algorithm.encode(atoms, self, samples, sparse_output)

    def check_types(self, atoms: NDArray[Any], samples: Samples) -> None:
        """Refuse complex atoms or samples, where they do not go with the rest."""
        if any_complex(atoms, samples):
            self.algorithm.check_complex(self.problem)

    def at_work(
        self, atoms: NDArray[np.floating], samples: Samples
    ) -> AbstractContextManager[Samples]:
        """Give the samples with the threads to code them."""
        calls_blas = not self.algorithm.is_direct(self.problem)
        return samples.at_work(self.work(atoms.shape, samples.shape[0]), calls_blas)

    def work(self, shape: tuple[int, ...], n_rows: int) -> float:
        """Give about the multiply-adds of coding rows on atoms of this shape.

        They are the product, twice that for the steps, and the Gram rows.
        """
        k, d = shape
        return (3.0 * n_rows + min(k / 2, n_rows * self.problem.n_nonzero)) * k * d

    def n_rows(self, samples: Samples) -> float:
        """Give how many rows an encoder made for these will code, to repay its set-up."""
        return samples.shape[0]

    def posing(self, **changes: Any) -> Coding:
        """Give the same coding for a changed problem."""
        return replace(self, problem=replace(self.problem, **changes))

    def by_pursuit(self) -> Coding:
        """Give the coding that counts atoms."""
        return replace(self, algorithm=self.algorithm.pursuit)

    def for_values(self, samples: Samples) -> Coding:
        """Check the values of the samples, and drop the mask if nothing is missing."""
        extent = samples.extent()
        extent.check(self.problem)
        return self.posing(missing=extent.missing)

    def priced_from(self, prices: NDArray[np.float64] | None) -> Coding:
        """Take the price for this sparsity level, where the constraint needs one."""
        price = self.problem.coupling.price(prices, self.problem.n_nonzero)
        return replace(self, price=price)


def usage_and_loss(
    atoms: NDArray[np.floating], coding: Coding, samples: Samples
) -> tuple[NDArray[np.intp], float]:
    """Code all rows, wherever they are. Give the number that use each atom, and the loss."""
    usages, losses = zip(*samples.map(_usage_and_loss, atoms, coding), strict=True)
    return sum(usages[1:], usages[0]), sum(losses)


def _usage_and_loss(
    samples: Samples, atoms: NDArray[np.floating], coding: Coding
) -> tuple[NDArray[np.intp], float]:
    with coding.at_work(atoms, samples) as samples:
        usage, losses = coding.encoder(atoms, samples).tally(samples)
    return usage, float((losses * samples.counts).sum())


def count_uses(
    indices: Any, lengths: Any, weights: NDArray[np.float64] | None, n_atoms: int
) -> NDArray[Any]:
    """Count each atom in codes of these lengths, laid end to end, by the rows' weights."""
    by_entry = None if weights is None else np.repeat(weights, lengths)
    return np.bincount(indices, by_entry, n_atoms)


def as_configured(codes: Any) -> Any:
    """Give sparse codes the type that scikit-learn's ``sparse_interface`` names."""
    if (
        not isinstance(codes, np.ndarray)
        and get_config().get("sparse_interface") == "sparray"
    ):
        return sparse.csr_array(codes)
    return codes


def check_room_for_codes(X: Any, n_columns: int, sparse_output: bool) -> None:
    """Refuse codes that cannot fit in memory, before any row is read."""
    if sparse_output:
        # With a single non-zero, and the row's bounds and loss.
        check_memory(24.0 * X.shape[0], "Code fewer rows at a time.")
    else:
        check_memory(
            float(X.shape[0]) * n_columns * float_type(X).itemsize,
            "Code fewer rows at a time, or set sparse_output=True.",
        )
