"""A frozen coder, for servers, hooks and loops."""

from __future__ import annotations

from copy import deepcopy
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._coding.algorithms import ALGORITHMS
from .._coding.direct import Direct
from .._coding.encoder import Coding
from .._coding.kept import KeptCoding
from .._couplings import coupling_of
from .._problem import Problem
from .._samples import Samples
from .._utils.arrays import check_columns, check_signals, columns_of
from .._utils.rows import read_only
from .columns import (
    as_columns,
    check_room_for_columns,
    check_signs,
    from_columns,
    typed_like,
)
from .formats import State, restored_state, stored_state
from .labels import by_label, labels_of
from .state import public


@public
class PreparedCoder:
    """A frozen copy of a model's atoms and transform parameters, ready to code.

    Get one from ``prepare()`` of a fitted estimator or a :class:`SparseCoder`. It gives the
    same codes as `transform`, up to rounding, but lays out the atoms and computes their Gram
    matrix only once for each float type: at once for that of the atoms, and at the first call
    for the other. Any number of threads may call it together. Later changes to the model do
    not reach it.

    Its pickle holds the atoms and the parameters, and loading it repeats the set-up.

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import SparseCoder
    >>> coder = SparseCoder(2 * np.eye(3), transform_n_nonzero_coefs=2).prepare()
    >>> codes = coder.encode([[3.0, 0.1, -2.0]])
    >>> codes
    array([[ 1.5,  0. , -1. ]])
    >>> coder.decode(codes)
    array([[ 3.,  0., -2.]])
    """

    _state: State
    _coding: KeptCoding
    _direct: Direct | None
    _tables: dict[Any, Any]
    _typed_atoms: dict[Any, NDArray[np.floating]]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise TypeError(
            "A PreparedCoder comes from prepare(), as in SparseCoder(atoms).prepare()."
        )

    @property
    def components_(self) -> NDArray[np.floating]:
        """The atoms, of shape (n_components, n_features). They cannot be written to."""
        return read_only(self._state["atoms"])

    def encode(self, X: ArrayLike, *, blocks: Any = None) -> Any:
        """Code the samples, as the model's `transform` does.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples, real or complex. If the model knew the features' names, a data
            frame must have them.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_components)
            The codes, whatever ``set_output`` says. There are twice as many columns under
            `split_sign`.
        """
        state, coding = self._state, self._coding
        split_sign, sparse_output = state["split_sign"], state["sparse_output"]
        codes = None
        if blocks is None and self._direct and self._direct.takes(X):
            codes = self._direct.encode(X, self._tables_for(X))
        if codes is None:
            rows, atoms = self._check(X), state["atoms"]
            check_signs(split_sign, rows, atoms)
            check_room_for_columns(rows, len(atoms), split_sign, sparse_output)
            numbers = coding.problem.coupling.read_blocks(
                by_label(blocks, "blocks", labels_of(X)), rows.shape[0]
            )
            samples = Samples(rows, numbers, state["n_jobs"])
            codes = coding.encode(atoms, samples, sparse_output).codes
        return as_columns(codes, split_sign)

    def decode(self, codes: ArrayLike) -> NDArray[np.floating]:
        """Rebuild samples from their codes, as the model's `inverse_transform` does.

        Parameters
        ----------
        codes : {array-like, sparse matrix} of shape (n_samples, n_components)
            Codes, as `encode` gives them.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The reconstructions: under the logistic loss, probabilities.
        """
        atoms, typed = self._state["atoms"], self._typed_atoms
        weights = from_columns(codes, "codes", atoms.shape, self._state["split_sign"])
        if weights.dtype not in typed:
            typed[weights.dtype] = typed_like(atoms, weights)
        return self._coding.problem.loss.predict(weights @ typed[weights.dtype])

    def _tables_for(self, X: Any) -> Any:
        if X.dtype not in self._tables:
            self._tables[X.dtype] = self._encoder(X).tables
        return self._tables[X.dtype]

    def _encoder(self, X: NDArray[np.floating]) -> Any:
        """Give the kept encoder for rows of this type, which the first call makes."""
        atoms, samples = self._state["atoms"], Samples(X, n_jobs=self._state["n_jobs"])
        with samples.at_work(self._coding.work(atoms.shape, len(atoms))) as busy:
            return self._coding.encoder(atoms, busy)

    def _check(self, X: Any) -> Any:
        rows, d = check_signals(X), self._state["atoms"].shape[1]
        if rows.shape[1] != d:
            raise ValueError(
                f"X has {rows.shape[1]} features, but this coder's atoms have {d}."
            )
        names, columns = self._state["feature_names"], columns_of(X)
        named = columns and all(isinstance(column, str) for column in columns)
        if names is not None and named and columns != list(names):
            raise ValueError(
                "The columns of X must be those that the model knew, in the same order. "
                "Reorder them, or pass numpy.asarray(X)."
            )
        if (theirs := self._state["atom_columns"]) is not None:
            check_columns(SimpleNamespace(columns=theirs), "dictionary", X)
        return rows

    def __getstate__(self) -> State:
        return stored_state(self._state)

    def __setstate__(self, state: State) -> None:
        self._set_up(restored_state(state, self))

    def _set_up(self, state: State) -> None:
        problem = Problem(
            state["n_nonzero"],
            coupling_of(state["constraint"]),
            state["loss"],
            state["allow_missing"],
            state["positive_code"],
            state["sum_to_one"],
            state["ridge"],
        )
        coding = KeptCoding(
            problem,
            ALGORITHMS[state["algorithm"]],
            state["max_error"],
            state["price"],
            state["atom_ids"],
            state["options"],
        )
        atoms, direct = state["atoms"], None
        check_signs(state["split_sign"], atoms, atoms)
        if coding.algorithm.is_direct(problem) and not np.iscomplexobj(atoms):
            direct = Direct(
                coding, atoms.shape, state["sparse_output"], state["n_jobs"]
            )
        vars(self).update(
            _state=state, _coding=coding, _direct=direct, _tables={}, _typed_atoms={}
        )
        self._encoder(atoms[:1])

    def __setattr__(self, name: str, value: Any = None) -> NoReturn:
        raise AttributeError(
            f"A PreparedCoder is frozen. Set {name} on the model, and call prepare() again."
        )

    __delattr__ = __setattr__

    def __repr__(self) -> str:
        k, d = self._state["atoms"].shape
        return f"<PreparedCoder: {self._state['algorithm']!r} on {k} atoms of {d} features>"


def prepared(model: Any, atoms: NDArray[np.floating], coding: Coding) -> PreparedCoder:
    """Freeze a copy of a model's atoms and coding. These names are the stored format."""
    problem = coding.problem
    state = {
        "atoms": atoms,
        "algorithm": coding.algorithm.name,
        "n_nonzero": problem.n_nonzero,
        "constraint": problem.constraint,
        "loss": problem.loss,
        "allow_missing": problem.missing,
        "positive_code": problem.positive,
        "sum_to_one": problem.fractions,
        "ridge": problem.ridge,
        "max_error": coding.max_error,
        "price": coding.price,
        "atom_ids": coding.atom_ids,
        "options": dict(coding.options),
        "split_sign": model.split_sign,
        "sparse_output": model.sparse_output,
        "n_jobs": model.n_jobs,
        "feature_names": getattr(model, "feature_names_in_", None),
        "atom_columns": columns_of(model._given_atoms()),
    }
    coder = object.__new__(PreparedCoder)
    coder._set_up(deepcopy(state))
    return coder
