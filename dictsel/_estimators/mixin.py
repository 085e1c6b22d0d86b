"""Coding as the estimators and `SparseCoder` offer it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._coding.algorithms import coding_of
from .._coding.encoder import Coding
from .._couplings import coupling_of
from .._fit.config import MAX_ATOMS
from .._problem import Problem, sparsity_level
from .._samples import Samples, check_weights
from .._utils.arrays import check_samples
from ..losses import Loss
from .columns import (
    as_columns,
    check_room_for_columns,
    check_signs,
    from_columns,
    typed_like,
)
from .labels import by_label, coupling_by_label
from .parameters import check_parameters
from .prepared import PreparedCoder, prepared
from .state import transaction


class CodingMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """What a transformer with a dictionary does, given its transform parameters."""

    allow_missing: bool
    constraint: Any
    n_jobs: int | None
    positive_code: bool
    ridge: float
    sparse_output: bool
    split_sign: bool
    sum_to_one: bool
    transform_algorithm: str
    transform_max_error: float | None
    transform_max_iter: int
    transform_n_nonzero_coefs: int | None
    _prices: NDArray[np.float64] | None
    _check_samples = staticmethod(check_samples)

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, blocks: Any = None
    ) -> Any:
        """Fit to the samples, and code them as `transform` does.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts in `fit`. None means once.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_components)
            The codes. There are twice as many columns under `split_sign`.
        """
        check_parameters(vars(self))
        samples = self._check_samples(X)
        self._check_room(samples, self._n_atoms(samples.shape[1]))
        del samples  # It may be a copy.
        # A subclass written for scikit-learn takes no blocks.
        metadata = {} if blocks is None else {"blocks": blocks}
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        with transaction(self):
            return self.fit(X, y, **metadata, **weights).transform(X, **metadata)

    def prepare(self) -> PreparedCoder:
        """Give a frozen, thread-safe coder, which pays for its set-up only once.

        Returns
        -------
        PreparedCoder
            Its ``encode`` and ``decode`` do what `transform` and `inverse_transform` do now.
        """
        check_parameters(vars(self))
        atoms = self._atoms()
        return prepared(self, atoms, self._priced_coding(atoms))

    def _algorithm(self) -> str:
        """Give the name of the algorithm that `transform` uses."""
        return self.transform_algorithm

    def _given_atoms(self) -> Any:
        """Give the parameter that may be a data frame of atoms, whose columns X must match."""
        raise NotImplementedError

    def _n_atoms(self, n_features: int) -> int:
        """Give the number of atoms that there will be after `fit`."""
        raise NotImplementedError

    def _check_room(self, X: Any, n_atoms: int) -> None:
        check_room_for_columns(
            X, min(n_atoms, MAX_ATOMS), self.split_sign, self.sparse_output
        )

    def _atoms(self) -> NDArray[np.floating]:
        """Give the atoms to code on."""
        raise NotImplementedError

    def _coding(self, shape: tuple[int, ...]) -> Coding:
        """Read the transform parameters, for the model's atoms, which have this shape."""
        raise NotImplementedError

    def _read_coding(
        self,
        shape: tuple[int, ...],
        loss: Loss,
        alpha: Any,
        n_nonzero: int | None = None,
        atom_ids: NDArray[np.intp] | None = None,
        labels: NDArray[Any] | None = None,
    ) -> Coding:
        """Do that, with `n_nonzero` for the sparsity level to fall back on.

        `labels` are those of the candidates, to which a constraint refers.
        """
        if np.ndim(alpha) > 1:
            raise ValueError(
                "transform_alpha must be one number, or one for each atom. Only sparse_encode "
                "takes an alpha for each row too."
            )
        problem = Problem(
            sparsity_level(shape, n_nonzero, fractions=self.sum_to_one),
            coupling_by_label(self.constraint, labels),
            loss,
            self.allow_missing,
            self.positive_code,
            self.sum_to_one,
            self.ridge,
        )
        return coding_of(
            self._algorithm(),
            problem,
            shape,
            n_nonzero_coefs=self.transform_n_nonzero_coefs,
            max_error=self.transform_max_error,
            atom_ids=atom_ids,
            alpha=alpha,
            max_iter=self.transform_max_iter,
        )

    def _samples(
        self, X: Any, blocks: Any = None, weights: Any = None, labels: Any = None
    ) -> Samples:
        """Join checked rows to their blocks, their weights and the model's threads.

        Those are matched to the rows' `labels`, if both have any.
        """
        blocks = by_label(blocks, "blocks", labels)
        weights = by_label(weights, "sample_weight", labels)
        coupling, n_rows = coupling_of(self.constraint), X.shape[0]
        numbers = coupling.read_blocks(blocks, n_rows)
        samples = Samples(
            X, numbers, self.n_jobs, check_weights(weights, n_rows, numbers)
        )
        if samples.weights is not None:
            coupling.check_weighted()
        return samples

    def _calibrate(self, samples: Samples, atoms: NDArray[np.floating]) -> None:
        """Find the price of an atom on these rows, where the constraint needs one."""
        coding = self._coding(atoms.shape)
        self._prices = coding.problem.coupling.find_prices(atoms, coding, samples)

    def _priced_coding(self, atoms: NDArray[np.floating]) -> Coding:
        """Give the coding of `transform`, with the price that `fit` found."""
        return self._coding(atoms.shape).priced_from(getattr(self, "_prices", None))

    def _code(
        self, X: Any, atoms: NDArray[np.floating], blocks: Any, labels: Any = None
    ) -> Any:
        """Give what `transform` does, for checked rows."""
        k, coding = len(atoms), self._priced_coding(atoms)
        check_signs(self.split_sign, X, atoms)
        self._check_room(X, k)
        codes = coding.encode(
            atoms, self._samples(X, blocks, None, labels), self.sparse_output
        ).codes
        return as_columns(codes, self.split_sign)

    def _rebuild(self, codes: Any, dictionary: NDArray[np.floating]) -> NDArray[Any]:
        """Give the weighted sums of atoms that codes stand for."""
        codes = from_columns(codes, "X", dictionary.shape, self.split_sign)
        return codes @ typed_like(dictionary, codes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = isinstance(
            self.allow_missing, bool | np.bool_
        ) and bool(self.allow_missing)
        return tags
