"""What a fitted selection estimator shows, and how it codes and scores."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted, validate_data

from .._coding.encoder import Coding
from .._couplings import coupling_of
from .._fit.buffer import Stream, fixed_for_stream
from .._fit.config import Config, loss_of
from .._fit.edits import checksum
from .._fit.model import History, Model
from .._problem import Problem
from .._selection.plan import are_crowded
from .._utils.arrays import check_atoms, check_columns, check_rows, check_samples, dense
from ..constraints import MatroidSparsity
from ..losses import Loss
from .direct import transform_directly
from .labels import by_label, labels_of, pool_labels
from .mixin import CodingMixin
from .parameters import check_parameters
from .score import mean_log_likelihood
from .signature import SelectionSignature
from .state import VersionedMixin
from .training import TrainingStateMixin


class FittedSelection(
    VersionedMixin, TrainingStateMixin, CodingMixin, SelectionSignature
):
    """The attributes that a fit sets, and the methods that read them."""

    n_samples_seen_: int
    _pool_labels: NDArray[Any] | None

    def _adopt(
        self, model: Model, stream: Stream, config: Config, same_atoms: bool = False
    ) -> None:
        """Take on a model's attributes."""
        self.components_ = model.components
        self.candidates_ = model.candidates
        self.selected_indices_ = model.indices
        self.error_ = model.errors
        self.atom_usage_ = model.usage
        self.n_components_ = len(model.components)
        history = model.history or History(len(model.errors), np.zeros(0), True)
        self.n_iter_, self.loss_curve_, self.converged_ = history
        self._scale = model.scale
        self._labels: NDArray[Any] | None = config.labels
        self._experts, self._learnt = model.experts, model.learnt
        self._stream: Stream = stream
        self._fixed = fixed_for_stream(config)
        self._candidate_rows = model.rows
        if not same_atoms:
            self._checksum = checksum(model.components)
            selected = not config.refine and config.problem.swappable
            crowded = selected and are_crowded(model.components, config.problem)
            self._best_algorithm = "ormp_swap" if crowded else model.algorithm

    def _label_pool(self, model: Model, config: Config, X: Any, first: bool) -> None:
        """Give the rows of a drawn pool their labels, before the model is adopted."""
        if model.rows is None or config.labels is None or config.kind != "data":
            self._pool_labels = None
        elif first:
            self._pool_labels = config.labels[model.rows]
        else:
            self._pool_labels = pool_labels(
                model.rows,
                self.candidate_rows_,
                self._pool_labels,
                self.n_samples_seen_,
                labels_of(X),
            )

    def _model(self) -> Model:
        history = History(self.n_iter_, self.loss_curve_, self.converged_)
        return Model(
            self.components_,
            self.candidates_,
            self.selected_indices_,
            self.error_,
            self.atom_usage_,
            self._scale,
            self._experts,
            self._learnt,
            self._candidate_rows,
            history if self._learnt else None,
            self._best_algorithm if self._learnt else None,
        )

    @property
    def selected_labels_(self) -> NDArray[Any]:
        """The labels of the chosen candidates, where those are the rows of a data frame."""
        check_is_fitted(self, "components_")
        if self._labels is None or self._fixed["candidates"] == "auto":
            raise AttributeError(
                "selected_labels_ needs candidates that are a data frame with an index."
            )
        rows = self.selected_indices_
        if self._pool_labels is not None:
            return self._pool_labels[rows]
        rows = rows if self._candidate_rows is None else self._candidate_rows[rows]
        if rows.max() >= len(self._labels):
            raise AttributeError(
                "selected_labels_ needs every batch to be a data frame. Look up "
                "candidate_rows_[selected_indices_] in the whole stream."
            )
        return self._labels[rows]

    @property
    def candidate_rows_(self) -> NDArray[np.intp]:
        """With ``candidates="data"``, each candidate's row number in X or in the stream."""
        check_is_fitted(self, "_fixed")
        if self._fixed["candidates"] != "data":
            raise AttributeError('candidate_rows_ needs candidates="data".')
        rows = self._candidate_rows
        if rows is None:
            return np.arange(self._count_candidates())
        return np.asarray(rows, np.intp)

    @property
    def transform_algorithm_(self) -> str:
        """The algorithm that `transform` uses."""
        check_is_fitted(self, "components_")
        return self._algorithm()

    def _algorithm(self) -> str:
        if not isinstance(name := self.transform_algorithm, str) or name != "auto":
            return name
        if not (best := vars(self).get("_best_algorithm")):
            return "omp"
        # The loss or the constraint may have been set since the fit.
        problem = Problem(1, coupling_of(self.constraint), loss_of(self.loss))
        return str(best) if problem.swappable else "omp"

    @property
    def loss_(self) -> Loss:
        """The loss, with its defaults set from the training data."""
        check_is_fitted(self, "components_")
        scale = getattr(self, "_scale", 0.0)  # `components_` may be set by hand.
        return loss_of(self.loss)._resolved(scale, np.shape(self.components_)[-1])

    def _n_atoms(self, n_features: int) -> int:
        return int(self.n_components or n_features)

    def _atoms(self) -> NDArray[np.floating]:
        check_is_fitted(self, "components_")
        return dense(check_rows(self.components_, "components_"))

    def _coding(self, shape: tuple[int, ...]) -> Coding:
        alpha = self.alpha if self.transform_alpha is None else self.transform_alpha
        if hasattr(alpha, "index") and hasattr(self, "selected_labels_"):
            alpha = by_label(alpha, "transform_alpha", self.selected_labels_)
        ids = getattr(self, "selected_indices_", None)
        if ids is not None and len(ids) != shape[0]:
            if isinstance(self.constraint, MatroidSparsity):
                raise ValueError(
                    f"components_ has {shape[0]} atoms, but selected_indices_, by which "
                    f"MatroidSparsity knows them, has {len(ids)}. Set both."
                )
            ids = None
        labels = getattr(self, "_labels", None)
        coding = self._read_coding(
            shape, self.loss_, alpha, self.n_nonzero_coefs, ids, labels
        )
        coding.problem.check_candidates(self._count_candidates(shape[0]))
        return coding

    def _given_atoms(self) -> Any:
        return self.candidates

    def _check_features(self, X: Any, reset: bool) -> None:
        """Note or compare the width and the column names of X."""
        if type(X) is np.ndarray and not (reset or hasattr(self, "feature_names_in_")):
            if X.shape[1] == getattr(self, "n_features_in_", None):
                return  # The search for names takes as long as coding a hundred rows.
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _check_fitted_samples(self, X: Any) -> Any:
        check_is_fitted(self, "components_")
        check_parameters(vars(self))
        rows = check_samples(X)
        self._check_features(X, reset=False)
        check_atoms(self.components_, "components_", rows.shape)
        check_columns(self.candidates, "candidates", X)
        return rows

    def transform(self, X: ArrayLike, *, blocks: Any = None) -> Any:
        """Code the samples, with the transform parameters as they are now.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A memory map or a sparse matrix is read a slab at a time.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples, n_components)
            The codes. There are twice as many columns under `split_sign`.
        """
        codes = None
        if (
            blocks is None
            and isinstance(self.loss, str)
            and self.loss == "squared_error"
        ):
            atoms = getattr(self, "components_", None)
            codes = transform_directly(self, X, atoms, self.n_nonzero_coefs)
        if codes is None:
            codes = self._code(
                self._check_fitted_samples(X), self._atoms(), blocks, labels_of(X)
            )
        return codes

    def inverse_transform(self, X: ArrayLike) -> NDArray[np.floating]:
        """Rebuild samples from their codes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_components)
            Codes, as `transform` gives them.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The reconstructions: under the logistic loss, probabilities.
        """
        check_is_fitted(self, "components_")
        return self.loss_.predict(self._rebuild(X, self._atoms()))

    def score(
        self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: Any = None,
        *,
        blocks: Any = None,
    ) -> float:
        """Give the mean log-likelihood of the samples, by which to choose k and s.

        Unlike the reconstruction error, it charges for each atom that a code names. It
        uses the `transform_algorithm` if that is a pursuit, and otherwise OMP.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples, which should be held out from `fit`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. None means once.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        float
            Higher is better.
        """
        samples, atoms = (
            self._samples(
                self._check_fitted_samples(X), blocks, sample_weight, labels_of(X)
            ),
            self._atoms(),
        )
        return mean_log_likelihood(samples, atoms, self._priced_coding(atoms))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_) * (1 + self.split_sign)
