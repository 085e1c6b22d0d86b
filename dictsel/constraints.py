"""Sparsity constraints: which supports the samples may have.

Without a constraint, each sample uses at most ``n_nonzero_coefs`` atoms. Pass one of
these objects, or a subclass of :class:`Constraint`, as ``constraint=``.
"""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._utils.budget import reallocate
from ._utils.checks import COUNT, check
from ._utils.groups import number_groups, read_groups
from ._utils.plugins import PlugIn, owner

__all__ = [
    "AverageSparsity",
    "BlockSparsity",
    "Constraint",
    "GroupSparsity",
    "MatroidSparsity",
    "Offer",
    "Replacement",
]


@dataclass(frozen=True)
class Offer:
    """What one atom could do for each sample. The arrays are read-only.

    Attributes
    ----------
    atom : int
        The atom's index among the candidates.
    gains : ndarray of shape (n_samples,)
        What each sample gains by adding it.
    costs : ndarray of shape (n_samples, max_support)
        What it costs to drop the atom at each position of `supports`. Infinite where
        there is none.
    supports : ndarray of shape (n_samples, max_support)
        Each sample's atoms, as indices among the candidates, padded with -1.
    X : ndarray of shape (n_samples, n_features)
        The samples.
    n_nonzero_coefs : int
        The sparsity level s.
    """

    atom: int
    gains: NDArray[np.float64]
    costs: NDArray[np.float64]
    supports: NDArray[np.integer]
    X: NDArray[np.floating]
    n_nonzero_coefs: int


class Replacement(NamedTuple):
    """A change to the supports: each sample adds at most one atom and drops one.

    Attributes
    ----------
    add : ndarray of bool, of shape (n_samples,)
        Whether each sample takes the atom on offer.
    drop : ndarray of int, of shape (n_samples,)
        The position in its support of the atom that it gives up, or -1.
    """

    add: NDArray[np.bool_]
    drop: NDArray[np.integer]


class Constraint(PlugIn, ABC):
    """A p-replacement sparse family of supports. Subclass it to add your own.

    `best_replacement` alone decides the supports, which must stay feasible when any
    sample drops an atom. `is_feasible` is optional.

    Examples
    --------
    Each sample has at most s atoms, and keeps the ones that it took first:

    >>> import numpy as np
    >>> from dictsel.constraints import Constraint, Replacement
    >>> class FirstCome(Constraint):
    ...     def best_replacement(self, offer):
    ...         room = offer.supports[:, -1] < 0
    ...         return Replacement(room, np.full(len(room), -1))
    ...     def replacement_sparsity(self, n_components):
    ...         return n_components
    """

    _family = "a custom constraint"
    _coupling = "joint"  # How the family ties rows together: a key of COUPLINGS.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        rule = owner(cls, "best_replacement")
        if "_family" not in vars(rule):
            # A built-in's fast paths would pass over the rule of a subclass or mixin.
            cls._family, cls._coupling = Constraint._family, Constraint._coupling
        elif rule.__module__ == __name__ and rule is not Constraint:
            if owner(cls, "is_feasible") is not rule:
                warnings.warn(
                    f"{cls.__name__} overrides only is_feasible, which no fit or coder "
                    f"calls, so its supports are those of {rule.__name__}. Override "
                    "best_replacement to change them.",
                    stacklevel=3,  # Past ABCMeta, to the class statement.
                )

    @abstractmethod
    def best_replacement(self, offer: Offer) -> Replacement:
        """Find the feasible replacement with the largest gains less costs.

        Parameters
        ----------
        offer : Offer
            The gains, costs and present supports.

        Returns
        -------
        Replacement
            Who adds the atom, and who drops which.
        """

    def is_feasible(
        self, supports: Sequence[ArrayLike], n_nonzero_coefs: int, X: Any = None
    ) -> bool:
        """Tell whether the samples may have these supports.

        It is optional, and for your own checks: no fit or coder calls it.

        Parameters
        ----------
        supports : sequence of n_samples arrays
            Each sample's atoms, as indices among the candidates.
        n_nonzero_coefs : int
            The sparsity level s.
        X : array-like of shape (n_samples, n_features), default=None
            The samples, for a constraint that depends on them.

        Returns
        -------
        bool
        """
        raise NotImplementedError(f"{type(self).__name__} does not define is_feasible.")

    @abstractmethod
    def replacement_sparsity(self, n_components: int) -> int:
        """Give the family's p, on which the guarantee depends.

        Parameters
        ----------
        n_components : int
            The size k of the dictionary.

        Returns
        -------
        int
        """

    def max_support(self, n_nonzero_coefs: int) -> int | None:
        """Give the most atoms that one sample may have: by default, s.

        Parameters
        ----------
        n_nonzero_coefs : int
            The sparsity level s.

        Returns
        -------
        int or None
            None if there is no such limit.
        """
        return n_nonzero_coefs

    def _groups(self, atom_ids: NDArray[np.intp]) -> dict[str, NDArray[np.intp]]:
        """Give the kernels' ``groups`` and ``caps`` for these candidates, if any."""
        return {}

    def _check_candidates(self, n_candidates: int | None) -> None:
        """Refuse bad arguments. The count is None for candidates drawn from X."""
        return

    def _independent(self, sample: Any, atoms: NDArray[np.integer]) -> bool:
        """Tell whether one sample may have these atoms, if the family is by sample."""
        raise NotImplementedError


class MatroidSparsity(Constraint):
    """Each sample's support is an independent set of a matroid, of at most s atoms.

    Give either `groups` and `caps`, which run compiled, or `oracle`.

    Parameters
    ----------
    groups : array-like of str or of int, of shape (n_candidates,), default=None
        The group of each candidate: a string, or an integer from 0. For a coder, of each
        of its atoms.
    caps : int, mapping or array-like of int, default=None
        How many atoms a sample may take from each group, at least 1: one number for all,
        a mapping by label, or one for each group. Those are in the sorted order of the
        strings, or indexed by the integers.
    oracle : callable, default=None
        ``oracle(x, atoms)`` says whether the sample `x`, a row of X, may use the
        candidates whose indices are in the array `atoms`.

    Examples
    --------
    >>> from dictsel.constraints import MatroidSparsity
    >>> one_of_each = MatroidSparsity(groups=["a", "a", "b", "b"], caps=1)
    >>> one_of_each.is_feasible([[0, 2]], 2), one_of_each.is_feasible([[0, 1]], 2)
    (True, False)
    """

    def __init__(
        self,
        groups: ArrayLike | None = None,
        caps: ArrayLike | Mapping[Any, int] | None = None,
        *,
        oracle: Callable[[Any, NDArray[np.integer]], bool] | None = None,
    ) -> None:
        self.groups = groups
        self.caps = caps
        self.oracle = oracle
        if oracle is None and groups is not None and caps is not None:
            self._numbered()
        elif not callable(oracle) or groups is not None or caps is not None:
            raise ValueError(
                "MatroidSparsity takes either groups and caps, or a callable oracle."
            )

    @property
    def _coupling(self) -> str:  # type: ignore[override]
        return "caps" if self.oracle is None else "oracle"

    @property
    def _family(self) -> str:  # type: ignore[override]
        return "MatroidSparsity with " + (
            "groups" if self.oracle is None else "an oracle"
        )

    def _numbered(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Give each candidate's group, and each group's cap. A Series of caps is a mapping."""
        caps: Any = self.caps
        return number_groups(self.groups, dict(caps) if hasattr(caps, "keys") else caps)

    def _groups(self, atom_ids: NDArray[np.intp]) -> dict[str, NDArray[np.intp]]:
        if self._coupling != "caps":
            return {}
        labels, caps = self._numbered()
        return {"groups": labels[atom_ids], "caps": caps}

    def _check_candidates(self, n_candidates: int | None) -> None:
        if n_candidates is None:
            raise ValueError(
                "MatroidSparsity refers to candidates by their index, so it does not go "
                'with candidates="auto". Name the candidates.'
            )
        if self.oracle is None and (size := np.size(self.groups)) != n_candidates:  # type: ignore[arg-type]
            raise ValueError(
                f"groups has {size} entries, but there are "
                f"{n_candidates} candidates. Give one for each."
            )

    def _independent(self, sample: Any, atoms: NDArray[np.integer]) -> bool:
        return bool(self._test()(sample, atoms))

    def _test(self) -> Callable[[Any, NDArray[np.integer]], Any]:
        """Give the oracle, or one that counts the atoms of each group."""
        if self.oracle is not None:
            return self.oracle
        labels, caps = self._numbered()
        return lambda _, atoms: (
            np.bincount(labels[atoms], None, len(caps)) <= caps
        ).all()

    def best_replacement(self, offer: Offer) -> Replacement:
        """Let each sample make the cheapest swap that keeps its support independent."""
        add, independent = np.zeros(len(offer.gains), bool), self._test()
        drop = np.full(len(offer.gains), -1)
        room = offer.supports[:, -1] < 0
        cheapest = np.where(room, 0, offer.costs.min(axis=1))
        for t in np.flatnonzero(offer.gains > cheapest):
            support = offer.supports[t][offer.supports[t] >= 0]
            if room[t] and independent(offer.X[t], np.append(support, offer.atom)):
                add[t] = True
                continue
            for j in np.argsort(offer.costs[t], kind="stable"):
                if offer.costs[t, j] >= offer.gains[t]:
                    break
                swapped = support.copy()
                swapped[j] = offer.atom
                if independent(offer.X[t], swapped):
                    add[t], drop[t] = True, j
                    break
        return Replacement(add, drop)

    def is_feasible(
        self, supports: Sequence[ArrayLike], n_nonzero_coefs: int, X: Any = None
    ) -> bool:
        """Tell whether every support is independent. An oracle is given rows of X."""
        rows = [None] * len(supports) if X is None else X
        independent = self._test()
        return all(
            np.size(support) <= n_nonzero_coefs
            and independent(row, np.asarray(support, np.intp))
            for row, support in zip(rows, supports, strict=True)
        )

    def replacement_sparsity(self, n_components: int) -> int:
        """Give p = k."""
        return n_components


class BlockSparsity(Constraint):
    """The samples of a block use at most s atoms together.

    Methods that take X also take ``blocks=``, a label for each row. Where that is left
    out, each row is a block.

    Examples
    --------
    >>> from dictsel.constraints import BlockSparsity
    >>> BlockSparsity().is_feasible([[0], [1], [2]], 2, blocks=["a", "a", "b"])
    True
    """

    _family = "BlockSparsity"
    _coupling = "blocks"

    def best_replacement(self, offer: Offer) -> Replacement:
        """Swap for the cheapest atom. Each row of the offer sums up one block."""
        full = offer.supports[:, -1] >= 0
        add = offer.gains > np.where(full, offer.costs.min(axis=1), 0)
        return Replacement(add, np.where(add & full, offer.costs.argmin(axis=1), -1))

    def is_feasible(
        self,
        supports: Sequence[ArrayLike],
        n_nonzero_coefs: int,
        X: Any = None,
        *,
        blocks: Sequence[Any] | None = None,
    ) -> bool:
        """Tell whether no block, by the labels in `blocks`, uses more than s atoms."""
        used: dict[Any, set[int]] = {}
        labels = range(len(supports)) if blocks is None else blocks
        for label, support in zip(labels, supports, strict=True):
            used.setdefault(label, set()).update(np.asarray(support).tolist())
        return all(len(atoms) <= n_nonzero_coefs for atoms in used.values())

    def replacement_sparsity(self, n_components: int) -> int:
        """Give p = k."""
        return n_components


class GroupSparsity(Constraint):
    """Each sample uses at most s groups of atoms, and takes each of them whole.

    It is for OMP and ORMP in the coders and the regressors. Fits refuse it. OMP takes the group
    whose span holds most of the residual, and ORMP the one that lowers the error most.

    Parameters
    ----------
    groups : array-like of str or of int, of shape (n_components,)
        The group of each atom: a string, or an integer from 0. Groups may differ in size. Where
        a group's atoms depend on each other, it gets the smallest weights on its unit atoms.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import sparse_encode
    >>> from dictsel.constraints import GroupSparsity
    >>> pair = GroupSparsity(["a", "a", "b"])
    >>> sparse_encode([[2, 2, 2.5]], np.eye(3), algorithm="omp", constraint=pair)
    array([[2., 2., 0.]])
    """

    _family = "GroupSparsity"
    _coupling = "groups"
    _NO_REPLACEMENT = (
        "GroupSparsity takes whole groups, so it has no replacement of one atom."
    )

    def __init__(self, groups: ArrayLike) -> None:
        self.groups = groups
        self._numbered()

    def _numbered(self) -> NDArray[np.intp]:
        """Give each atom's group as a number from 0, with no gaps."""
        return np.unique(read_groups(self.groups)[0], return_inverse=True)[1]

    def _check_candidates(self, n_candidates: int | None) -> None:
        if (size := np.size(self.groups)) != n_candidates:
            raise ValueError(
                f"groups has {size} entries, but there are {n_candidates} atoms. Give one "
                "for each."
            )

    def best_replacement(self, offer: Offer) -> Replacement:
        """Refuse: no selection takes this family."""
        raise ValueError(self._NO_REPLACEMENT)

    def replacement_sparsity(self, n_components: int) -> int:
        """Refuse: no guarantee covers this family."""
        raise ValueError(self._NO_REPLACEMENT)

    def is_feasible(
        self, supports: Sequence[ArrayLike], n_nonzero_coefs: int, X: Any = None
    ) -> bool:
        """Tell whether no support touches more than s groups."""
        numbers = self._numbered()
        touched = (np.unique(numbers[np.asarray(each, np.intp)]) for each in supports)
        return all(len(groups) <= n_nonzero_coefs for groups in touched)

    def max_support(self, n_nonzero_coefs: int) -> int:
        """Give the atoms in the s largest groups."""
        return int(np.sort(np.bincount(self._numbered()))[-n_nonzero_coefs:].sum())


class AverageSparsity(Constraint):
    """All samples together use at most s atoms for each sample.

    ``transform`` must not depend on which rows come together, so it codes each row until
    the next atom gains less than a price. ``fit`` sets that price so that the training
    rows spend the budget, short of any atoms that tie at the price.
    :func:`~dictsel.sparse_encode` spends it exactly, on its rows.

    Parameters
    ----------
    max_nonzero : int, default=None
        The most atoms that one sample may have.

    Examples
    --------
    >>> from dictsel.constraints import AverageSparsity
    >>> AverageSparsity().is_feasible([[0, 1, 2], [3]], 2)
    True
    >>> AverageSparsity(max_nonzero=2).is_feasible([[0, 1, 2], [3]], 2)
    False
    """

    _family = "AverageSparsity"
    _coupling = "budget"

    def __init__(self, max_nonzero: int | None = None) -> None:
        if max_nonzero is not None:
            check(max_nonzero, "max_nonzero", COUNT)
        self.max_nonzero = max_nonzero

    def best_replacement(self, offer: Offer) -> Replacement:
        """Spend the budget on the largest gains and the dearest atoms, in linear time."""
        sizes = (offer.supports >= 0).sum(axis=1)
        add, dropping, _, _ = reallocate(
            offer.gains,
            np.where(sizes > 0, offer.costs.min(axis=1), 0),
            sizes,
            offer.supports.shape[1],
            offer.n_nonzero_coefs * len(sizes),
        )
        return Replacement(add, np.where(dropping, offer.costs.argmin(axis=1), -1))

    def is_feasible(
        self, supports: Sequence[ArrayLike], n_nonzero_coefs: int, X: Any = None
    ) -> bool:
        """Tell whether the supports keep to the budget and to `max_nonzero`."""
        sizes = [np.size(support) for support in supports]
        return sum(sizes) <= n_nonzero_coefs * len(sizes) and (
            self.max_nonzero is None or max(sizes, default=0) <= self.max_nonzero
        )

    def replacement_sparsity(self, n_components: int) -> int:
        """Give p = 2k - 1, or 3k - 1 with `max_nonzero`."""
        return (2 if self.max_nonzero is None else 3) * n_components - 1

    def max_support(self, n_nonzero_coefs: int) -> int | None:
        """Give `max_nonzero`."""
        return self.max_nonzero
