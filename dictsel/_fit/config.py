"""An estimator's parameters, checked and resolved for data of a given shape."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._coding.encoder import Coding
from .._couplings import coupling_of
from .._learning.objective import Objective
from .._learning.settings import SETTINGS
from .._learning.stop import Schedule
from .._problem import Problem, sparsity_level
from .._selection.method import Method
from .._selection.methods import METHODS
from .._selection.plan import Plan
from .._utils.arrays import check_atoms
from .._utils.atoms import unit_rows
from .._utils.checks import at_least, check, one_of
from .._utils.memory import check_memory
from ..constraints import MatroidSparsity
from ..losses import Huber, Logistic, Loss, SquaredError
from .penalties import Penalty, penalty_of

LOSSES: dict[str, Callable[[], Loss]] = {
    "squared_error": SquaredError,
    "huber": Huber,
    "logistic": Logistic,
}
DEFAULT_PASSES = 1000  # The default of ``max_iter``: far more than a fit should need.
MAX_ATOMS = 2**48  # More fit in no memory, and would overflow the estimates.
# Float64 copies of an atom: moving, averaged, packed for the kernels, and four candidates.
ATOM_COPIES = 16
# The rows in a stream's pool: so many for each atom, and under "data" at least so many.
CANDIDATES_AN_ATOM, LEAST_CANDIDATES = 4, 1024
FEWER_ATOMS = "Lower n_components."


def atom_bytes(n_components: int, n_features: int) -> float:
    """Give what atoms take that are learnt, with their Gram matrix."""
    return 8.0 * n_components * (ATOM_COPIES * n_features + n_components)


def loss_of(parameter: str | Loss) -> Loss:
    """Give the object that the parameter ``loss`` stands for."""
    return LOSSES[parameter]() if isinstance(parameter, str) else parameter


def _pool_size(estimator: Any, n_components: int) -> int | None:
    """Read ``max_candidates``."""
    e = estimator
    if e.max_candidates is None:
        return None
    check(e.max_candidates, "max_candidates", at_least(n_components))
    if not one_of("data").test(e.candidates) or isinstance(
        e.constraint, MatroidSparsity
    ):
        raise ValueError(
            'max_candidates draws rows of X, so it needs candidates="data", and does not go '
            "with MatroidSparsity, which knows candidates by their index."
        )
    return int(e.max_candidates)


@dataclass(frozen=True)
class Config:
    """All that fitting needs to know of the parameters."""

    n_components: int
    problem: Problem
    method: Method
    candidates: Any
    dict_init: NDArray[np.float64]
    positive_dict: bool
    refine: bool
    schedule: Schedule
    online_policy: str
    online_rate: float | None
    forgetting: float
    penalty: Penalty
    own_units: bool  # Whether candidates and atoms keep the norms that they were given.
    min_gain: float
    exchange: bool
    may_exchange: bool  # Whether to exchange spans, if the candidates are crowded.
    max_candidates: int | None
    labels: NDArray[Any] | None = None  # Those of the user's atoms, if a data frame.
    kept: tuple[int, ...] = ()  # The candidates that come first and stay.

    @classmethod
    def of(cls, estimator: Any, shape: tuple[int, int]) -> Config:
        """Read an estimator's checked parameters, and refuse those that do not go together."""
        e = estimator
        k = int(e.n_components or shape[1])
        if k >= MAX_ATOMS:
            raise MemoryError(f"{k} atoms fit in no memory. Lower n_components.")
        level = sparsity_level(
            (k, shape[1]),
            e.n_nonzero_coefs,
            e._level_to_fall_back_on(),
            fractions=e.sum_to_one,
        )
        (coupling := coupling_of(e.constraint)).check_fit()
        problem = Problem(
            level,
            coupling,
            loss_of(e.loss),
            e.allow_missing,
            e.positive_code,
            e.sum_to_one,
        )
        method = METHODS[e.method](e.smoothness)
        method.check(problem)
        undecided = isinstance(e.exchange, str)
        if exchange := not undecided and bool(e.exchange):
            method.check_exchange(problem)

        automatic = isinstance(e.candidates, str) and e.candidates == "auto"
        if automatic:
            problem.check_candidates(None)
        refinable = problem.coupling.separable
        refine = (
            automatic and refinable if isinstance(e.refine, str) else bool(e.refine)
        )
        if refine and not refinable:
            raise ValueError(
                "refine=True does not go with a custom constraint. Use refine=False, or a "
                "constraint from dictsel.constraints."
            )
        if problem.fractions and (automatic or refine):
            raise ValueError(
                'sum_to_one=True does not go with refinement or candidates="auto", whose '
                "atoms have no units of their own. Name the candidates, and leave refine off."
            )
        own_units = problem.fractions or not e.normalize_atoms
        if automatic:
            check_memory(atom_bytes(k, shape[1]), FEWER_ATOMS)

        penalty = penalty_of(e, problem, refine)
        if e.n_nonzero_coefs is None:
            problem = replace(problem, n_nonzero=penalty.level(level))

        dict_init = np.zeros((0, shape[1]))
        if e.dict_init is not None:
            if not automatic:
                raise ValueError(
                    'dict_init joins the atoms of candidates="auto", so it does not go '
                    "with named candidates. Add its rows to those instead."
                )
            dict_init = check_atoms(e.dict_init, "dict_init", shape).astype(np.float64)

        max_iter = DEFAULT_PASSES if e.max_iter is None else int(e.max_iter)
        patience = None if e.max_no_improvement is None else int(e.max_no_improvement)
        return cls(
            k,
            problem,
            method,
            e.candidates,
            dict_init,
            bool(e.positive_dict),
            refine,
            Schedule(
                max_iter, float(e.tol), patience, bool(e.shuffle), int(e.batch_size)
            ),
            e.online_policy,
            None if isinstance(e.online_rate, str) else float(e.online_rate),
            float(e.forgetting),
            penalty,
            own_units,
            float(e.min_gain),
            exchange,
            undecided and problem.swappable and not (method.literal or refine),
            _pool_size(e, k),
        )

    def check_start(self, cause: str) -> None:
        """Refuse to begin at given atoms, where the atoms must be selected."""
        if not self._may_start:
            raise ValueError(
                f"{cause} does not go with named candidates, refine=False, exchange or "
                "min_gain. To hold on to selected atoms, pass selected_indices_ as keep."
            )

    def starting_from(self, atoms: NDArray[np.floating], cause: str) -> Config:
        """Have refinement begin at a model's atoms, whose kept ones come first."""
        self.check_start(cause)
        if len(atoms) > self.n_components:
            raise ValueError(
                f"{cause} cannot go from {len(atoms)} atoms to n_components="
                f"{self.n_components}. Set components_ to those that are to stay."
            )
        kept = tuple(range(len(self.kept)))
        return replace(self, dict_init=atoms.astype(np.float64), kept=kept)

    @property
    def kind(self) -> str:
        """The kind of candidates: "auto", "data", "callable" or "array"."""
        if isinstance(self.candidates, str):
            return self.candidates
        return "callable" if callable(self.candidates) else "array"

    @property
    def may_restart(self) -> bool:
        """Whether learning may try other starts: the user has given no atoms or candidates."""
        return self.only_learns and not len(self.dict_init)

    @property
    def only_learns(self) -> bool:
        """Whether learning begins at ``dict_init`` and at drawn rows, with no selection."""
        return self._may_start and len(self.dict_init) <= self.n_components

    @property
    def _may_start(self) -> bool:
        selects = self.exchange or self.min_gain > 0
        return self.refine and self.kind == "auto" and not selects

    @property
    def reviews(self) -> bool:
        """Whether a stream selects afresh at times, even if its rows are no candidates.

        Hedge would lose its regret bound, and a constraint that ties rows holds within a batch.
        """
        leads = self.online_policy == "leader" and self.problem.coupling.independent
        return leads and not self.refine

    def pool_size(self, n_rows: int) -> int:
        """Give how many rows may be candidates at once, in a stream that begins with these.

        It is 0 if the pool is fixed, as under a constraint that may know atoms by their index.
        """
        coupling, least = self.problem.coupling, CANDIDATES_AN_ATOM * self.n_components
        if self.max_candidates or self.refine:
            return self.max_candidates or 0
        if self.kind == "data" and coupling.anonymous and coupling.separable:
            return max(n_rows, least, LEAST_CANDIDATES)
        return least if self.kind == "auto" else 0

    def step_rows(self, n_features: int) -> int:
        """Give the rows in a full step of learning."""
        shape = self.n_components, n_features
        return SETTINGS.step_rows(shape, self.schedule.batch_size)

    def for_data(self, missing: bool, scale: float, n_features: int) -> Config:
        """Mask only if entries are missing, and give the loss the data's scale."""
        loss = self.problem.loss._resolved(scale, n_features)
        if loss is self.problem.loss and missing is self.problem.missing:
            return self
        return replace(self, problem=replace(self.problem, missing=missing, loss=loss))

    def check_streamable(self) -> None:
        """Refuse the options that need all rows at once."""
        if self.max_candidates and self.refine:
            raise ValueError(
                "In partial_fit, max_candidates does not go with refinement. Use fit, or "
                "leave max_candidates as None."
            )
        for name, value in ("exchange", self.exchange), ("min_gain", self.min_gain):
            if value:
                raise ValueError(
                    f"{name}={value} does not go with partial_fit, since it judges atoms on "
                    "all rows at once. Use fit, perhaps on a sample."
                )

    def in_units(self, atoms: NDArray[np.floating]) -> NDArray[np.float64]:
        """Give a float64 copy of the user's atoms, with the norms that the model shows."""
        return (
            np.array(atoms, np.float64, order="C")
            if self.own_units
            else unit_rows(atoms)[0]
        )

    def plan(self, pool: NDArray[Any], dtype: Any, exact: bool = True) -> Plan:
        """Set up a selection. Unless `exact`, the pool has been rounded since `in_units`."""
        if self.problem.fractions:
            pool = pool.astype(np.float64)
        elif self.own_units or not exact:
            pool = unit_rows(pool)[0]
        method = self.method
        return Plan.of(
            pool,
            self.n_components,
            self.problem,
            method.with_exact_gains(self.problem) if self.exchange else method,
            dtype,
            kept=self.kept,
            whole_codes=self.min_gain > 0,
        )

    def coding(self, indices: NDArray[np.intp] | None) -> Coding:
        """Give the coding by which the candidates at these indices are refined."""
        return self.penalty.coding(self.problem, indices)

    def objective(self, indices: NDArray[np.intp] | None = None) -> Objective:
        """Give what refining them minimises."""
        coding = self.coding(indices)
        return self.penalty.objective(
            coding, self.positive_dict, len(self.kept), SETTINGS
        )
