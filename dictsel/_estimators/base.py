"""How the three selection estimators learn: ``fit`` and ``partial_fit``."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from .._coding.algorithms import ALGORITHMS
from .._coding.prices import SAMPLE_ROWS
from .._fit.buffer import Stream, check_unchanged
from .._fit.config import DEFAULT_PASSES, Config
from .._fit.edits import checksum, going_on_from
from .._fit.footprint import check_room
from .._fit.online import advance, begin
from .._fit.progress import Listener, Progress
from .._fit.refining import opening
from .._samples import Samples
from .._selection.methods import METHODS
from .._utils.arrays import check_atoms, check_columns, check_samples
from .callbacks import CallbackSupportMixin, listening, with_callbacks
from .fitted import FittedSelection
from .labels import coupling_by_label, labels_of, read_keep
from .parameters import check_parameters
from .state import transaction

Self = TypeVar("Self", bound="BaseSelection")


class BaseSelection(CallbackSupportMixin, FittedSelection):
    """Dictionary selection by the ``method`` that a subclass gives."""

    method: str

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
            check_room(config, samples)
            self._fit(samples, config)
        return self

    def _read(
        self, X: Any, blocks: Any, weights: Any, reset: bool
    ) -> tuple[Samples, Config]:
        rows = check_samples(X)
        self._check_features(X, reset)
        config = self._config(rows.shape, X, reset)
        return self._samples(rows, blocks, weights, labels_of(X)), config

    def _config(
        self, shape: tuple[int, int], X: Any = None, reset: bool = True
    ) -> Config:
        check_parameters(vars(self))
        config = Config.of(self, shape)
        # So that a long fit does not end in a transform that is refused.
        self._read_coding((config.n_components, shape[1]), config.problem.loss, None)
        frames: dict[str, Any] = {
            "array": self.candidates,
            "data": X,
            "auto": self.dict_init,
        }
        check_columns(self.candidates, "candidates", X)
        check_columns(self.dict_init, "dict_init", X)
        labels = labels_of(frames.get(config.kind)) if reset else self._labels
        given = (
            np.shape(frames.get(config.kind, 0))
            if reset and self.keep is not None
            else ()
        )
        kept = read_keep(self.keep, labels, config.n_components, *given[:1])
        coupling = coupling_by_label(self.constraint, labels)
        problem = replace(config.problem, coupling=coupling)
        return replace(config, problem=problem, labels=labels, kept=kept)

    def _level_to_fall_back_on(self) -> int | None:
        return self.transform_n_nonzero_coefs

    def _atoms_for(self, samples: Samples) -> Any:
        return check_atoms(self.components_, "components_", samples.shape)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _warn_of_idle_options(self, config: Config, stacklevel: int) -> None:
        if config.kind == "auto" and isinstance(self.refine, str) and not config.refine:
            warnings.warn(
                "A custom constraint rules out refinement, so the atoms are only selected "
                "among the automatic candidates, and leave more error. Name the candidates, "
                "or set refine=False to accept this.",
                stacklevel=stacklevel,
            )
        coder = ALGORITHMS[self._algorithm()]
        used = coder.takes_alpha and self.transform_alpha is None
        if self.alpha is not None and not (used or config.penalty.takes_alpha):
            warnings.warn(
                f"alpha={self.alpha} has no effect: this fit counts atoms, and transform "
                "does not use it. Leave alpha as None, or set penalty='l1'.",
                stacklevel=stacklevel,
            )

    def _warn_of_a_poor_end(self, samples: Samples, config: Config) -> None:
        if config.penalty.takes_alpha and not self.atom_usage_.any():
            if (most := samples.norms().max()) > 0:
                warnings.warn(
                    "Every code is zero, so nothing was learnt. alpha must be below "
                    f"{most:.4g}, the largest norm of a row, and well below a typical one.",
                    stacklevel=5,
                )
        ran_out = (
            config.refine and self.n_iter_ == config.schedule.max_iter == DEFAULT_PASSES
        )
        if ran_out and config.schedule.tol > 0 and not self.converged_:
            warnings.warn(
                f"The loss was still falling after max_iter={DEFAULT_PASSES} passes. Raise "
                "max_iter or tol.",
                ConvergenceWarning,
                stacklevel=5,
            )

    @with_callbacks
    def _fit(self, samples: Samples, config: Config) -> None:
        self._warn_of_idle_options(config, stacklevel=5)
        if self.warm_start:
            config.check_start("warm_start=True")
        if self.warm_start and hasattr(self, "components_"):
            config = config.starting_from(self._atoms_for(samples), "warm_start=True")
        with listening(self, getattr(samples, "X", None)) as listener:
            self._learn(samples, config, listener)
        self._warn_of_a_poor_end(samples, config)

    def _learn(
        self, samples: Samples, config: Config, listener: Listener | None
    ) -> None:
        seed, k = self._seed(), config.n_components
        with Progress(k, self.verbose, self.callback, listener) as progress:
            model, stream = begin(samples, config, seed, progress)
        self._label_pool(model, config, None, first=True)
        self._adopt(model, stream, config)
        self._calibrate(samples, self.components_)
        self.n_steps_ = 0 if model.learnt is None else model.learnt.n_steps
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
            if first:
                check_room(config, samples, stream=True)
                self._warn_of_idle_options(config, stacklevel=4)
                self.n_steps_ = self.n_samples_seen_ = 0
                model, stream = None, Stream.start(samples, config, self._seed())
                if hasattr(self, "components_"):
                    atoms = self._atoms_for(samples)
                    given = config.starting_from(atoms, "Setting components_")
                    model = opening(samples, given, stream.seed)
            else:
                model, stream = self._model(), self._stream
                check_unchanged(self._fixed, model, samples, config)
                if checksum(atoms := self._atoms_for(samples)) != self._checksum:
                    model = going_on_from(atoms, model, config)
            model, stream = advance(
                model, stream, samples, config, self.n_samples_seen_
            )
            self._label_pool(model, config, X, first)
            same = not first and np.array_equal(model.components, self.components_)
            self._adopt(model, stream, config, same and not config.refine)
            # The price from a fit stands until the stream has rows enough to set its own.
            enough = min(self.n_samples_seen_ + samples.shape[0], SAMPLE_ROWS)
            if not config.problem.coupling.n_price_rows:
                self._prices = None
            elif first or self._prices is None or len(stream.recent) >= enough:
                self._calibrate(samples.with_rows(stream.recent), self.components_)
            self.n_steps_ += 1
            self.n_samples_seen_ += samples.shape[0]
            with Progress(callback=self.callback) as progress:
                progress.streamed(self.components_, self.error_[-1], self.n_steps_)
        return self
