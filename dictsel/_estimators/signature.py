"""The parameters that the three selection estimators share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._fit.config import LOSSES
from .._utils.checks import one_of
from ..constraints import Constraint
from ..losses import Loss

Self = TypeVar("Self", bound="SelectionSignature")


class SelectionSignature(BaseEstimator):
    """Holds the parameters as they were given. ``parameters.py`` checks them."""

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
        exchange: bool | str = "auto",
        keep: Any = None,
        min_gain: float = 0.0,
        normalize_atoms: bool = True,
        sum_to_one: bool = False,
        dict_init: ArrayLike | None = None,
        warm_start: bool = False,
        max_iter: int | None = 1000,
        tol: float = 1e-3,
        max_no_improvement: int | None = 10,
        batch_size: int = 256,
        shuffle: bool = True,
        online_policy: str = "leader",
        online_rate: float | str = "auto",
        forgetting: float = 1.0,
        pickle_rows: bool = False,
        transform_algorithm: str = "auto",
        transform_n_nonzero_coefs: int | None = None,
        transform_max_error: float | None = None,
        transform_alpha: float | ArrayLike | None = None,
        transform_max_iter: int = 1000,
        split_sign: bool = False,
        sparse_output: bool = False,
        penalty: str = "auto",
        alpha: float | None = None,
        ridge: float = 0.0,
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
        self.warm_start = warm_start
        self.max_iter = max_iter
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.online_policy = online_policy
        self.online_rate = online_rate
        self.forgetting = forgetting
        self.pickle_rows = pickle_rows
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_max_error = transform_max_error
        self.transform_alpha = transform_alpha
        self.transform_max_iter = transform_max_iter
        self.split_sign = split_sign
        self.sparse_output = sparse_output
        self.penalty = penalty
        self.alpha = alpha
        self.ridge = ridge
        self.fit_algorithm = fit_algorithm
        self.code_init = code_init
        self.n_jobs = n_jobs
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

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
