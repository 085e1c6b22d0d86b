"""The methods that the three selection estimators share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._coding.pursuit import Coding
from .._fit.buffer import Stream, check_unchanged, fixed_for_stream
from .._fit.config import Config, loss_of
from .._fit.offline import Model, fit_model
from .._fit.online import advance
from .._fit.progress import Progress
from .._samples import Samples
from .._state import VersionedMixin, transaction
from .._transform import CodingMixin
from .._validation import check_blocks, check_parameters, check_samples
from ..constraints import Constraint
from ..losses import Loss
from .score import mean_log_likelihood

Self = TypeVar("Self", bound="BaseSelection")


class BaseSelection(VersionedMixin, CodingMixin, BaseEstimator):
    """Dictionary selection by the ``method`` that a subclass gives."""

    method: str

    # Under metadata routing, Pipeline.score always passes on sample_weight, even None, and
    # fails unless the last step knows the name. Weights that are given are still refused.
    __metadata_request__score = {"sample_weight": None}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_nonzero_coefs: int | None = None,
        candidates: ArrayLike | str | Callable[[Any], ArrayLike] = "auto",
        refine: bool | str = "auto",
        smoothness: float | str = "auto",
        constraint: Constraint | None = None,
        loss: Loss | str = "squared_error",
        allow_missing: bool = False,
        positive_code: bool = False,
        positive_dict: bool = False,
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
        transform_alpha: float | None = None,
        transform_max_iter: int = 1000,
        split_sign: bool = False,
        sparse_output: bool = False,
        alpha: float = 1,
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
        self.refine = refine
        self.smoothness = smoothness
        self.constraint = constraint
        self.loss = loss
        self.allow_missing = allow_missing
        self.positive_code = positive_code
        self.positive_dict = positive_dict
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
        self.alpha = alpha
        self.fit_algorithm = fit_algorithm
        self.code_init = code_init
        self.n_jobs = n_jobs
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def fit(self: Self, X: ArrayLike, y: Any = None, *, blocks: Any = None) -> Self:
        """Select a dictionary for the samples.

        If it fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples. A memory map or a sparse matrix is read a slab at a time.
        y : None
            Ignored.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        self
        """
        with transaction(self):
            source, config = self._read(X, blocks, reset=True)
            config.check_room(source.shape, source.dtype.itemsize)
            self._fit(source, config)
        return self

    def _read(self, X: Any, blocks: Any, reset: bool) -> tuple[Samples, Config]:
        samples = check_samples(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        config = self._config(samples.shape)
        blocks = check_blocks(blocks, samples.shape[0], config.problem)
        return Samples(samples, blocks), config

    def _config(self, shape: tuple[int, int]) -> Config:
        config = Config.of(self, shape)
        # So that a long fit does not end in a transform that is refused.
        self._make_pursuit((config.n_components, shape[1]), config.problem.loss)
        return config

    def _n_atoms(self, n_features: int) -> int:
        return int(self.n_components or n_features)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _fit(self, source: Samples, config: Config) -> None:
        seed = self._seed()
        with Progress(config.n_components, self.verbose, self.callback) as progress:
            model = fit_model(source, config, seed, progress)
        stream = Stream.after_fit(source, seed)
        if config.problem.priced:
            stream = stream.remembering(source.X)
        self._adopt(model, stream, config, source.X)
        self.n_steps_ = 0 if model.refiner is None else model.refiner["n_steps"]
        self.n_samples_seen_ = source.shape[0]

    def _has_online_form(self) -> bool:
        if self.method == "sds_omp":
            raise AttributeError("SDS_OMP has no online form. Use another method.")
        return True

    @available_if(_has_online_form)
    def partial_fit(
        self: Self, X: ArrayLike, y: Any = None, *, blocks: Any = None
    ) -> Self:
        """Learn from one more batch, of any size. After `fit`, carry on from that fit.

        If it fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The batch. A constraint holds within it.
        y : None
            Ignored.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        self
        """
        with transaction(self):
            first = not hasattr(self, "components_")
            source, config = self._read(X, blocks, reset=first)
            if first and not config.refine:
                config.check_room(source.shape, source.dtype.itemsize)
            if first:
                self.n_steps_ = self.n_samples_seen_ = 0
                warming = config.kind == "auto" or config.refine
                model, stream = None, Stream.start(source, self._seed(), warming)
            else:
                model, stream = self._model(), Stream(**self._stream)
                check_unchanged(self._fixed, model, source, config)
            model, stream = advance(model, stream, source, config, self.n_samples_seen_)
            self._adopt(model, stream, config, stream.recent)
            self.n_steps_ += 1
            self.n_samples_seen_ += source.shape[0]
            with Progress(callback=self.callback) as progress:
                progress.streamed(self.components_, self.error_[-1], self.n_steps_)
        return self

    def _adopt(self, model: Model, stream: Stream, config: Config, rows: Any) -> None:
        """Take on a model's attributes. The `rows` set the price of an atom."""
        self.components_ = model.components
        self.candidates_ = model.candidates
        self.selected_indices_ = model.indices
        self.error_ = model.errors
        self.atom_usage_ = model.usage
        self.n_components_ = len(model.components)
        self.n_iter_ = len(model.errors)
        self._scale = model.scale
        self._learning: dict[str, Any] = {
            "scores": model.scores,
            "gaps": model.gaps,
            "refiner": model.refiner,
        }
        self._stream = vars(stream)
        self._fixed = fixed_for_stream(config)
        self._calibrate(rows, self.components_, self._pursuit())

    def _model(self) -> Model:
        return Model(
            self.components_,
            self.candidates_,
            self.selected_indices_,
            self.error_,
            self.atom_usage_,
            self._scale,
            **self._learning,
        )

    @property
    def loss_(self) -> Loss:
        """The loss, with its defaults set from the training data."""
        check_is_fitted(self, "components_")
        return loss_of(self.loss)._resolved(self._scale, self.n_features_in_)

    def _pursuit(self) -> Coding:
        """Read the transform parameters."""
        if self.constraint is not None:
            self.constraint._check_candidates(len(self.candidates_))
        return self._make_pursuit(
            self.components_.shape,
            self.loss_,
            self.n_nonzero_coefs,
            self.selected_indices_,
        )

    def _check_fitted_samples(self, X: Any) -> Any:
        check_is_fitted(self, "components_")
        check_parameters(vars(self))
        samples = check_samples(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return samples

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
        samples = self._check_fitted_samples(X)
        alpha = self.alpha if self.transform_alpha is None else self.transform_alpha
        return self._code(samples, self.components_, self._pursuit(), alpha, blocks)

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
        return self.loss_.predict(self._rebuild(X, self.components_))

    def score(self, X: ArrayLike, y: Any = None, *, blocks: Any = None) -> float:
        """Give the mean log-likelihood of the samples, by which to choose k and s.

        Unlike the reconstruction error, it charges for each atom that a code names. It
        uses OMP codes, or ORMP codes if that is the `transform_algorithm`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples, which should be held out from `fit`.
        y : None
            Ignored.
        blocks : array-like of shape (n_samples,), default=None
            Each row's block, under :class:`~dictsel.constraints.BlockSparsity`.

        Returns
        -------
        float
            Higher is better.
        """
        samples = self._check_fitted_samples(X)
        pursuit = self._priced(self._pursuit())
        return mean_log_likelihood(
            samples, self.components_, pursuit, self.n_jobs, blocks
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.components_) * (1 + self.split_sign)
