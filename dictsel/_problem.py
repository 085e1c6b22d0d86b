"""What a code must satisfy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ._utils.checks import COUNT, check
from .constraints import Constraint
from .losses import Loss, SquaredError


class Coupling(ABC):
    """How a constraint ties rows together, and all that follows from it.

    The defaults are for rows that are not tied at all. The subclasses and their table are
    in ``_couplings``, above the shards and encoders that they name.
    """

    kind: ClassVar[str]
    shard: ClassVar[type[Any]]  # Holds the supports during a selection.
    independent = True  # Whether a block chooses its atoms whatever the others do.
    separable = True  # Whether it does so at least once an atom has its price.
    rowwise = True  # Whether a single row does.
    unrestricted = False  # Whether any s atoms make a feasible support.
    scalable = True  # Whether scaling all rows leaves the supports as they are.
    swappable = False  # Whether the kernel that swaps atoms applies the constraint.
    takes_complex = False  # Whether rows and atoms may be complex.
    screenable = False  # Whether a row may choose within a short list of the atoms.
    anonymous = (
        True  # Whether any atom is as good to it as another, so that new ones may join.
    )
    n_price_rows = 0  # The rows that a stream keeps, to set the price of an atom.

    def __init__(self, constraint: Constraint | None = None) -> None:
        self.constraint = constraint

    @property
    def names(self) -> list[str]:
        """The constraint's name, for messages, if there is one."""
        return [] if self.constraint is None else [self.constraint._family]

    @abstractmethod
    def encoder(self, atoms: NDArray[np.floating], coding: Any, samples: Any) -> Any:
        """Give the encoder of a matching pursuit."""

    def in_engine(self, problem: Problem) -> bool:
        """Tell whether that encoder runs the engine's own pursuit, which has a ridge."""
        return False

    def check(self, problem: Problem) -> None:
        """Refuse a problem that the constraint does not go with."""
        if problem.ridge and not self.scalable:
            raise ValueError(f"ridge does not go with {self.names[0]}. Leave it as 0.")

    def check_fit(self) -> None:
        """Refuse to select or learn atoms, where the constraint is only for coding."""
        return

    def labels(self, ids: NDArray[np.intp]) -> NDArray[np.intp] | None:
        """Give the number of each of these atoms' group, if codes take whole groups."""
        return None

    def read_blocks(self, labels: Any, n_rows: int) -> NDArray[np.intp] | None:
        """Turn the user's block labels into numbers."""
        if labels is not None:
            raise ValueError(
                "blocks has a meaning only with constraint=BlockSparsity()."
            )
        return None

    def check_weighted(self) -> None:
        """Refuse sample weights, where the constraint cannot be told of them."""
        if not self.separable:
            raise ValueError(
                f"sample_weight does not go with {self.names[0]}. "
                "Repeat or drop rows instead."
            )

    def blocks(self, numbers: NDArray[np.intp]) -> NDArray[np.intp] | None:
        """Give the block numbers of some rows, if they have a meaning."""
        return None

    def oracle(
        self, rows: NDArray[np.floating], ids: NDArray[np.intp]
    ) -> Callable[[int, NDArray[np.integer]], bool] | None:
        """Give a test of whether a row may have some atoms, if the kernels need one."""
        return None

    def find_prices(
        self, atoms: NDArray[np.floating], coding: Any, samples: Any
    ) -> NDArray[np.float64] | None:
        """Give the prices at which the samples average 1, 2, ... atoms."""
        return None

    def price(self, prices: NDArray[np.float64] | None, n_nonzero: int) -> float:
        """Give the price of an atom at a sparsity level, from those that were found."""
        return 0.0

    def limits(self, encoder: Any, X: Any) -> NDArray[np.intc] | None:
        """Give the most atoms for each row, where no price keeps them to the rules."""
        return None


@dataclass(frozen=True)
class Problem:
    """The sparsity level, constraint, loss, mask, sign rule and ridge."""

    n_nonzero: int
    coupling: Coupling
    loss: Loss = field(default_factory=SquaredError)
    missing: bool = False
    positive: bool = False
    # Whether weights add up to one. They are then `positive` too.
    fractions: bool = False
    ridge: float = 0.0  # The loss includes half of this times a code's squared norm.

    def __post_init__(self) -> None:
        object.__setattr__(self, "fractions", bool(self.fractions))
        if self.fractions:
            object.__setattr__(self, "positive", True)
            self.check_swappable("sum_to_one=True")
        object.__setattr__(self, "ridge", float(self.ridge))
        if self.ridge and not self.loss._quadratic:
            raise ValueError(
                f"ridge does not go with {self.loss._family}. Leave it as 0."
            )
        self.coupling.check(self)

    @property
    def swappable(self) -> bool:
        """Whether the kernel that swaps atoms takes it."""
        return self.coupling.swappable and self.loss._quadratic

    def check_swappable(self, name: str) -> None:
        """Refuse, in the name of an option, what the kernel that swaps atoms lacks."""
        clash = [] if self.coupling.swappable else self.coupling.names
        if clash := clash + ([] if self.loss._quadratic else [self.loss._family]):
            raise ValueError(
                f"{name} does not go with {' and '.join(clash)}. It takes the squared "
                "error, with constraint=None or MatroidSparsity(groups, caps)."
            )

    @property
    def constraint(self) -> Constraint | None:
        """The user's constraint."""
        return self.coupling.constraint

    @property
    def least_squares(self) -> bool:
        """Whether the weights on a support are those of plain least squares."""
        return self.loss._quadratic and not (self.missing or self.positive)

    @property
    def shares_gram(self) -> bool:
        """Whether one Gram matrix of the atoms decides the weights of every row."""
        return self.loss._quadratic and not (self.missing or self.fractions)

    def capacity(self, n_atoms: int, n_features: int) -> int:
        """Give the most atoms that one sample can have."""
        n_features += self.fractions  # Their sum is one more equation.
        limit: int | None = self.n_nonzero
        if self.constraint is not None:
            limit = self.constraint.max_support(self.n_nonzero)
            if limit is not None:
                check(limit, "constraint.max_support(n_nonzero_coefs)", COUNT)
        if self.ridge and limit is not None:  # No atom then depends on others.
            n_features = n_atoms
        return max(
            1, min(n_atoms, n_features, n_atoms if limit is None else int(limit))
        )

    def groups(self, atom_ids: NDArray[np.intp]) -> dict[str, NDArray[np.intp]]:
        """Give the kernels' ``groups`` and ``caps`` for these candidates, if any."""
        return {} if self.constraint is None else self.constraint._groups(atom_ids)

    def extras(self) -> list[str]:
        """Name what takes the weights beyond plain least squares."""
        named = {
            self.loss._family: not self.loss._quadratic,
            "allow_missing=True": self.missing,
            "positive_code=True": self.positive and not self.fractions,
            "sum_to_one=True": self.fractions,
            "ridge": self.ridge > 0,
        }
        return [name for name, present in named.items() if present]

    def check_candidates(self, n_candidates: int | None) -> None:
        """Refuse a constraint that does not fit this many atoms, or automatic ones."""
        if self.constraint is not None:
            self.constraint._check_candidates(n_candidates)


def sparsity_level(
    shape: tuple[int, ...], *wishes: int | None, fractions: bool = False
) -> int:
    """Give the first wish that is set, or scikit-learn's default, for (k, d) atoms.

    By default, `fractions` may use all atoms: their signs make them sparse.
    """
    default = shape[0] if fractions else max(shape[1] // 10, 1)
    wish = next((s for s in wishes if s is not None), default)
    return int(min(shape[0], shape[1] + fractions, wish))


def row_losses(
    loss: Loss, rows: NDArray[np.float64], sums: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Give the loss of each row's known entries, beside its weighted sum of atoms."""
    values, known = np.zeros(rows.shape), ~np.isnan(rows)
    if known.any():
        values[known] = loss.evaluate(rows[known], sums[known])[0]
    return values.sum(axis=1)
