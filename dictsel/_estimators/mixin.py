"""Coding as the estimators and `SparseCoder` offer it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .._coding.algorithms import coding_of
from .._coding.encoder import Coding, as_configured, check_room_for_codes
from .._couplings import coupling_of
from .._fit.config import MAX_ATOMS
from .._problem import Problem, sparsity_level
from .._samples import Samples, check_weights
from .._utils.arrays import check_rows, check_samples
from .._utils.memory import check_memory
from ..losses import Loss
from .parameters import check_parameters
from .state import transaction


class CodingMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """What a transformer with a dictionary does, given its transform parameters."""

    allow_missing: bool
    constraint: Any
    n_jobs: int | None
    positive_code: bool
    sparse_output: bool
    split_sign: bool
    sum_to_one: bool
    transform_algorithm: str
    transform_max_error: float | None
    transform_max_iter: int
    transform_n_nonzero_coefs: int | None
    _prices: NDArray[np.float64] | None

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
        samples = check_samples(X)
        self._check_room(samples, self._n_atoms(samples.shape[1]))
        del samples  # It may be a copy.
        # A subclass written for scikit-learn takes no blocks.
        metadata = {} if blocks is None else {"blocks": blocks}
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        with transaction(self):
            return self.fit(X, y, **metadata, **weights).transform(X, **metadata)

    def _n_atoms(self, n_features: int) -> int:
        """Give the number of atoms that there will be after `fit`."""
        raise NotImplementedError

    def _check_room(self, X: Any, n_atoms: int) -> None:
        # Split codes are made from the signed ones, so both are held at once.
        n_columns = min(n_atoms, MAX_ATOMS) * (3 if self.split_sign else 1)
        check_room_for_codes(X, n_columns, self.sparse_output)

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
    ) -> Coding:
        """Do that, with `n_nonzero` for the sparsity level to fall back on."""
        problem = Problem(
            sparsity_level(shape, n_nonzero, fractions=self.sum_to_one),
            coupling_of(self.constraint),
            loss,
            self.allow_missing,
            self.positive_code or self.sum_to_one,
            bool(self.sum_to_one),
        )
        return coding_of(
            self.transform_algorithm,
            problem,
            shape,
            n_nonzero_coefs=self.transform_n_nonzero_coefs,
            max_error=self.transform_max_error,
            atom_ids=atom_ids,
            alpha=alpha,
            max_iter=self.transform_max_iter,
        )

    def _samples(self, X: Any, blocks: Any = None, weights: Any = None) -> Samples:
        """Join checked rows to their blocks, their weights and the model's threads."""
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

    def _code(self, X: Any, atoms: NDArray[np.floating], blocks: Any) -> Any:
        """Give what `transform` does, for checked rows."""
        k, coding = len(atoms), self._priced_coding(atoms)
        self._check_room(X, k)
        codes = coding.encode(atoms, self._samples(X, blocks), self.sparse_output).codes
        if not self.split_sign:
            return as_configured(codes)
        if self.sparse_output:
            codes = sparse.hstack([codes.maximum(0), (-codes).maximum(0)], format="csr")
            codes.eliminate_zeros()
            return as_configured(codes)
        parts = np.empty((len(codes), 2 * k), codes.dtype)
        np.maximum(codes, 0, out=parts[:, :k])
        np.subtract(parts[:, :k], codes, out=parts[:, k:])
        return parts

    def _rebuild(self, codes: Any, dictionary: NDArray[np.floating]) -> NDArray[Any]:
        """Give the weighted sums of atoms that codes stand for."""
        codes = check_rows(codes, "X")
        k = len(dictionary)
        if codes.shape[1] != k * (1 + self.split_sign):
            raise ValueError(
                "X must hold codes as transform gives them: a column for each atom, or "
                f"two under split_sign. Expected {k * (1 + self.split_sign)}, "
                f"got {codes.shape[1]}."
            )
        if self.split_sign:
            codes = codes[:, :k] - codes[:, k:]
        check_memory(
            float(codes.shape[0]) * dictionary.shape[1] * codes.dtype.itemsize,
            "Rebuild fewer rows at a time.",
        )
        return codes @ dictionary.astype(codes.dtype, copy=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = isinstance(
            self.allow_missing, bool | np.bool_
        ) and bool(self.allow_missing)
        return tags
