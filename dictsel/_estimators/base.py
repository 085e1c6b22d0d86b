"""The methods that the three selection estimators share."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._coding.algorithms import ALGORITHMS
from .._coding.encoder import Coding
from .._coding.prices import SAMPLE_ROWS
from .._fit.buffer import Stream, check_unchanged, fixed_for_stream
from .._fit.config import LOSSES, Config, loss_of
from .._fit.exemplars import fit_pooled
from .._fit.model import Model
from .._fit.offline import fit_model
from .._fit.online import advance
from .._fit.progress import Progress
from .._samples import Samples
from .._selection.methods import METHODS
from .._utils.arrays import check_atoms, check_columns, check_rows, check_samples, dense
from .._utils.checks import one_of
from ..constraints import Constraint, MatroidSparsity
from ..losses import Loss
from .labels import labels_of, read_keep
from .mixin import CodingMixin
from .parameters import check_parameters
from .score import mean_log_likelihood
from .state import VersionedMixin, transaction
from .training import TrainingStateMixin

Self = TypeVar("Self", bound="BaseSelection")


class BaseSelection(VersionedMixin, TrainingStateMixin, CodingMixin, BaseEstimator):
    """Dictionary selection by the ``method`` that a subclass gives."""

    method: str

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_nonzero_coefs: int | None = None,
        candidates: ArrayLike | str | Callable[[Any], ArrayLike] = "auto",
        max_candidates: int | None = None,
        refine: bool | str = "auto",
        smoothness: float | str = "auto",
        constraint: Constraint | None = None,
        loss: Loss | str = "squared_error",
        allow_missing: bool = False,
        positive_code: bool = False,
        positive_dict: bool = False,
        exchange: bool = False,
        keep: Any = None,
        min_gain: float = 0.0,
        normalize_atoms: bool = True,
        sum_to_one: bool = False,
        dict_init: ArrayLike | None = None,
        max_iter: int | None = 1000,
        tol: float = 1e-3,
        max_no_improvement: int | None = 10,
        batch_size: int = 256,
        shuffle: bool = True,
        online_policy: str = "leader",
        online_rate: float | str = "auto",
        forgetting: float = 1.0,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_max_error: float | None = None,
        transform_alpha: float | ArrayLike | None = None,
        transform_max_iter: int = 1000,
        split_sign: bool = False,
        sparse_output: bool = False,
        penalty: str = "auto",
        alpha: float | None = None,
        fit_algorithm: str = "lars",
        code_init: ArrayLike | None = None,
        n_jobs: int | None = None,
        callback: Callable[[dict[str, Any]], Any] | None = None,
        verbose: int = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.n_nonzero_coefs = n_nonzero_coefs
        self.candidates = candidates
        self.max_candidates = max_candidates
        self.refine = refine
        self.smoothness = smoothness
        self.constraint = constraint
        self.loss = loss
        self.allow_missing = allow_missing
        self.positive_code = positive_code
        self.positive_dict = positive_dict
        self.exchange = exchange
        self.keep = keep
        self.min_gain = min_gain
        self.normalize_atoms = normalize_atoms
        self.sum_to_one = sum_to_one
        self.dict_init = dict_init
        self.max_iter = max_iter
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.online_policy = online_policy
        self.online_rate = online_rate
        self.forgetting = forgetting
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_max_error = transform_max_error
        self.transform_alpha = transform_alpha
        self.transform_max_iter = transform_max_iter
        self.split_sign = split_sign
        self.sparse_output = sparse_output
        self.penalty = penalty
        self.alpha = alpha
        self.fit_algorithm = fit_algorithm
        self.code_init = code_init
        self.n_jobs = n_jobs
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self: Self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: Any = None,
        *,
        blocks: Any = None,
    ) -> Self:
        """Select a dictionary for the samples.

        If it fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A memory map or a sparse matrix is read a slab at a time.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. None means once.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        self
        """
        with transaction(self):
            samples, config = self._read(X, blocks, sample_weight, reset=True)
            config.check_room(samples.shape, samples.dtype.itemsize)
            self._fit(samples, config)
        return self

    def set_params(self: Self, **params: Any) -> Self:
        """Set parameters. A loss given by name becomes its object, if one of its own is set.

        Parameters
        ----------
        **params : dict
            Such as ``n_components`` or ``loss__threshold``.

        Returns
        -------
        self
        """
        loss = params.get("loss", getattr(self, "loss", None))
        if one_of(*LOSSES).test(loss) and any(
            name.startswith("loss__") for name in params
        ):
            params["loss"] = LOSSES[str(loss)]()
        return super().set_params(**params)

    def _read(
        self, X: Any, blocks: Any, weights: Any, reset: bool
    ) -> tuple[Samples, Config]:
        rows = check_samples(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        config = self._config(rows.shape, X, reset)
        return self._samples(rows, blocks, weights), config

    def _config(
        self, shape: tuple[int, int], X: Any = None, reset: bool = True
    ) -> Config:
        check_parameters(vars(self))
        config = Config.of(self, shape)
        # So that a long fit does not end in a transform that is refused.
        self._read_coding((config.n_components, shape[1]), config.problem.loss, None)
        frames = {"array": self.candidates, "data": X, "auto": self.dict_init}
        check_columns(self.candidates, "candidates", X)
        check_columns(self.dict_init, "dict_init", X)
        labels = labels_of(frames.get(config.kind)) if reset else self._labels
        kept = read_keep(self.keep, labels, config.n_components)
        return replace(config, labels=labels, kept=kept)

    def _n_atoms(self, n_features: int) -> int:
        return int(self.n_components or n_features)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _warn_of_idle_options(self, config: Config) -> None:
        if config.kind == "auto" and isinstance(self.refine, str) and not config.refine:
            warnings.warn(
                "A custom constraint rules out refinement, so the atoms are only selected "
                "among the automatic candidates, and leave more error. Name the candidates, "
                "or set refine=False to accept this.",
                stacklevel=4,
            )
        coder = ALGORITHMS[self.transform_algorithm]
        used = coder.takes_alpha and self.transform_alpha is None
        if self.alpha is not None and not (used or config.penalty.takes_alpha):
            warnings.warn(
                f"alpha={self.alpha} has no effect: this fit counts atoms, and transform "
                "does not use it. Leave alpha as None, or set penalty='l1'.",
                stacklevel=4,
            )

    def _fit(self, samples: Samples, config: Config) -> None:
        self._warn_of_idle_options(config)
        seed = self._seed()
        with Progress(config.n_components, self.verbose, self.callback) as progress:
            if config.max_candidates:
                model, stream = fit_pooled(samples, config, seed, progress)
            else:
                model = fit_model(samples, config, seed, progress)
                stream = Stream.after_fit(samples, config, seed)
        self._adopt(model, stream, config)
        self._calibrate(samples, self.components_)
        self.n_steps_ = 0 if model.refiner is None else model.refiner.n_steps
        self.n_samples_seen_ = samples.shape[0]

    def _has_online_form(self) -> bool:
        known = isinstance(self.method, str) and self.method in METHODS
        if known and not METHODS[self.method]("auto").online:
            raise AttributeError(
                f"{self.method.upper()} has no online form. Use another method."
            )
        return True

    @available_if(_has_online_form)
    def partial_fit(
        self: Self,
        X: ArrayLike,
        y: Any = None,
        sample_weight: Any = None,
        *,
        blocks: Any = None,
    ) -> Self:
        """Learn from one more batch, of any size. After `fit`, carry on from that fit.

        If it fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The batch. A constraint holds within it.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. None means once.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        self
        """
        with transaction(self):
            self._check_training_state("partial_fit")
            first = not hasattr(self, "_stream")
            samples, config = self._read(X, blocks, sample_weight, reset=first)
            config.check_streamable()
            if first and not config.refine:
                config.check_room(samples.shape, samples.dtype.itemsize)
            if first:
                self._warn_of_idle_options(config)
                self.n_steps_ = self.n_samples_seen_ = 0
                model, stream = None, Stream.start(samples, config, self._seed())
            else:
                model, stream = self._model(), self._stream
                check_unchanged(self._fixed, model, samples, config)
            model, stream = advance(
                model, stream, samples, config, self.n_samples_seen_
            )
            self._adopt(model, stream, config)
            # The price from a fit stands until the stream has rows enough to set its own.
            enough = min(self.n_samples_seen_ + samples.shape[0], SAMPLE_ROWS)
            if first or self._prices is None or len(stream.recent) >= enough:
                self._calibrate(samples.with_rows(stream.recent), self.components_)
            self.n_steps_ += 1
            self.n_samples_seen_ += samples.shape[0]
            with Progress(callback=self.callback) as progress:
                progress.streamed(self.components_, self.error_[-1], self.n_steps_)
        return self

    def _adopt(self, model: Model, stream: Stream, config: Config) -> None:
        """Take on a model's attributes."""
        self.components_ = model.components
        self.candidates_ = model.candidates
        self.selected_indices_ = model.indices
        self.error_ = model.errors
        self.atom_usage_ = model.usage
        self.n_components_ = len(model.components)
        self.n_iter_ = len(model.errors)
        self._scale = model.scale
        self._labels: NDArray[Any] | None = config.labels
        self._experts, self._refiner = model.experts, model.refiner
        self._stream: Stream = stream
        self._fixed = fixed_for_stream(config)
        self._candidate_rows = model.rows

    def _model(self) -> Model:
        return Model(
            self.components_,
            self.candidates_,
            self.selected_indices_,
            self.error_,
            self.atom_usage_,
            self._scale,
            self._experts,
            self._refiner,
            self._candidate_rows,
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
        rows = rows if self._candidate_rows is None else self._candidate_rows[rows]
        if rows.max() >= len(self._labels):
            raise AttributeError(
                "selected_labels_ knows only the labels of the first batch. Look up "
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
        return np.arange(self._count_candidates()) if rows is None else rows

    @property
    def loss_(self) -> Loss:
        """The loss, with its defaults set from the training data."""
        check_is_fitted(self, "components_")
        scale = getattr(self, "_scale", 0.0)  # `components_` may be set by hand.
        return loss_of(self.loss)._resolved(scale, np.shape(self.components_)[-1])

    def _atoms(self) -> NDArray[np.floating]:
        check_is_fitted(self, "components_")
        return dense(check_rows(self.components_, "components_"))

    def _coding(self, shape: tuple[int, ...]) -> Coding:
        alpha = self.alpha if self.transform_alpha is None else self.transform_alpha
        ids = getattr(self, "selected_indices_", None)
        if ids is not None and len(ids) != shape[0]:
            if isinstance(self.constraint, MatroidSparsity):
                raise ValueError(
                    f"components_ has {shape[0]} atoms, but selected_indices_, by which "
                    f"MatroidSparsity knows them, has {len(ids)}. Set both."
                )
            ids = None
        coding = self._read_coding(shape, self.loss_, alpha, self.n_nonzero_coefs, ids)
        coding.problem.check_candidates(self._count_candidates(shape[0]))
        return coding

    def _given_atoms(self) -> Any:
        return self.candidates

    def _check_fitted_samples(self, X: Any) -> Any:
        check_is_fitted(self, "components_")
        check_parameters(vars(self))
        rows = check_samples(X)
        validate_data(self, X, reset=False, skip_check_array=True)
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
        return self._code(self._check_fitted_samples(X), self._atoms(), blocks)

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
            self._samples(self._check_fitted_samples(X), blocks, sample_weight),
            self._atoms(),
        )
        return mean_log_likelihood(samples, atoms, self._priced_coding(atoms))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_) * (1 + self.split_sign)
