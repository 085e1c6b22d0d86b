"""The three selection estimators, and their shared documentation."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from ..constraints import Constraint
from ..losses import Loss
from .base import BaseSelection
from .signature import SelectionSignature
from .state import public

_PARAMETERS = """n_components : int, default=None
        The number k of atoms to choose. None means `n_features`.{method}
    n_nonzero_coefs : int, default=None
        The number s of atoms for each sample. It and `transform_n_nonzero_coefs` each
        fall back on the other, and then on a tenth of `n_features`, or under `sum_to_one` on
        all atoms. It is clipped to ``min(n_components, n_features)``.
    candidates : array-like, "data", callable or "auto", default="auto"
        The atoms to choose from: an array of shape (n_candidates, n_features) with rows
        of any norm; ``"data"`` for the training rows; a function from X to such an
        array; or ``"auto"`` for principal axes, cosines and some training rows. A stream
        renews its pool of rows, and calls a function only on its first batch. Under ``"auto"``,
        refinement starts from drawn rows, and selects only for `exchange` or `min_gain`.
    max_candidates : int, default=None
        With ``"data"``, draw a pool of only this many rows, so that time is linear in the
        samples. In a stream, None means the largest of 1,024, ``4 * n_components`` and the
        rows of the first call.
    refine : bool or "auto", default="auto"
        Whether the chosen atoms then move to fit the data. ``"auto"`` refines only
        automatic candidates, and not under a custom constraint.
    smoothness : "auto", "coherence", "decay" or float, default="auto"
        Replacement OMP's M; no effect on the other methods. ``"coherence"`` is the
        theorem's 1 + coherence, and ``"decay"`` divides that by the root of the round's
        number. ``"auto"`` is dictsel's own rule. It has no theorem, but usually leaves less
        error, and no round raises the loss.
    constraint : Constraint, default=None
        From :mod:`dictsel.constraints`. None allows each sample s atoms.
    loss : "squared_error", "huber", "logistic" or Loss, default="squared_error"
        See :mod:`dictsel.losses`.
    allow_missing : bool, default=False
        Whether NaN marks a missing entry, which the loss then leaves out.
    positive_code : bool, default=False
        Whether codes must be non-negative, in `fit` and in `transform`.
    positive_dict : bool, default=False
        Whether atoms must be non-negative. Signed candidates are then refused.
    exchange : bool or "auto", default="auto"
        Whether, after the rounds, chosen atoms give way to better candidates until none
        does. It never raises the loss. True is refused in `partial_fit`. ``"auto"`` makes only
        the cheapest moves, where the default rule selects among similar candidates: in `fit`,
        and in a stream's reviews.
    keep : list of indices or labels, or a mask, default=None
        Candidates that come first and stay: refinement does not move them either. Labels
        are those of a data frame's index. With automatic candidates, rows of `dict_init`.
    min_gain : float, default=0.0
        Stop short of `n_components` at an atom that would gain less than this share of the
        zero code's loss. Refused in `partial_fit`.
    normalize_atoms : bool, default=True
        If False, atoms keep the norms of their candidates, so codes are in those units.
    sum_to_one : bool, default=False
        Whether codes are fractions of the candidates as they are given: non-negative, and
        adding up to one. It implies ``normalize_atoms=False``, and needs named candidates
        that are not refined.
    dict_init : array-like of shape (n_atoms, n_features), default=None
        With refinement and at most `n_components` rows, the first atoms at which learning
        starts, in their order. Otherwise they join the automatic candidates. Refused with
        named ones.
    warm_start : bool, default=False
        Whether `fit` goes on from ``components_``, also toward a larger `n_components`. That
        needs automatic candidates and refinement, without `exchange` or `min_gain`.
    max_iter : int, default=1000
        The most refinement passes over the data in `fit`. No effect without refinement.
    tol : float, default=1e-3
        Refinement stops once annealing is over, and a step lowers the loss of a fixed sample by
        less than this share. Annealing takes longer for each digit. No effect without
        refinement, or in `partial_fit`.
    max_no_improvement : int, default=10
        The fewest steps over which that fall is measured. None means 10, and with ``tol=0``
        runs all `max_iter` passes.
    batch_size : int, default=256
        The rows in a refinement step, held between ``max(4 * n_components, 256)`` and
        twice that. Few rows come in smaller steps, as do all if `max_iter` would leave fewer
        than 30. Beyond 8,192 features the 256 falls in proportion, to 64 at least, to save
        memory. No effect with named candidates that are not refined.
    shuffle : bool, default=True
        Whether the rows drawn for refinement go to its steps at random, or in turn. No
        effect without refinement, or in `partial_fit`.
    online_policy : {{"leader", "hedge"}}, default="leader"
        How `partial_fit` names an atom for each slot: the best so far, or a draw by
        exponential weights, which has a regret bound. No effect in `fit`, or under
        refinement.
    online_rate : "auto" or float, default="auto"
        Hedge's learning rate, for gains in units of squared error. ``"auto"`` is
        AdaHedge's. No effect unless hedge runs.
    forgetting : float, default=1.0
        In `partial_fit`, the factor by which each new row discounts earlier ones: 0.999
        remembers about 1,000 rows. No effect in `fit`.
    pickle_rows : bool, default=False
        Whether the pickle of a stream holds the rows that it would learn from again, and so
        resumes to the bit. Without them, pickling a young stream takes as long as a short fit.
    transform_algorithm : str, default="auto"
        ``"auto"`` is ``"omp"``, but ``"ormp_swap"`` where selected atoms are similar,
        and ``"ormp"`` where learned ones are.
        ``"omp"`` adds the atom most correlated with the residual, and ``"ormp"`` the
        one that lowers the error most. ``"ormp_swap"`` improves on that by swaps, and
        ``"ormp_screened"`` saves time among thousands of atoms, at about OMP's error.
        ``"lasso_lars"`` and ``"lasso_cd"`` both give the lasso's optimum. ``"threshold"``
        and ``"lars"`` run in scikit-learn. These four take no constraint and no other loss.
    transform_n_nonzero_coefs : int, default=None
        The s of `transform`, for OMP, ORMP and ``"lars"``.
    transform_max_error : float, default=None
        OMP and ORMP stop at a row once its squared residual (twice its loss) is this
        small, or at `transform_n_nonzero_coefs` if that is set. No effect on the others.
    transform_alpha : float or array-like of shape (n_components,), default=None
        The lasso's penalty, for all atoms or for each, or the threshold. None means
        `alpha`. No effect on the others.
    transform_max_iter : int, default=1000
        No effect: the lasso always runs to its optimum.
    split_sign : bool, default=False
        Whether to give the positive and the negative parts in separate columns.
    sparse_output : bool, default=False
        Whether `transform` returns a CSR matrix.
    penalty : {{"auto", "l0", "l1"}}, default="auto"
        What refinement minimises. ``"l0"``: the loss with s atoms a sample. ``"l1"``:
        scikit-learn's objective, half the squared error plus `alpha` times the L1 norm
        of the codes; s then shapes only the selection that it starts from. ``"auto"``
        is ``"l1"`` where `alpha` is given, `n_nonzero_coefs` is not, refinement runs,
        and there is no constraint and no other loss.
    alpha : float, default=None
        The weight of the L1 penalty, and the default of `transform_alpha`. None means 1.
        If it is given and neither uses it, fitting warns.
    ridge : float, default=0.0
        Adds ``ridge / 2 * ||code||^2`` to the objective of the L1 fit, which makes it the
        elastic net's, and to that of `transform`. Other fits refuse it.
    fit_algorithm : {{"lars", "cd"}}, default="lars"
        No effect. It is accepted so that scripts for scikit-learn run.
    code_init : array-like, default=None
        No effect. It is accepted so that scripts for scikit-learn run.
    n_jobs : int, default=None
        The number of threads, as in joblib. It does not change the result.
    callback : callable, default=None
        Called after each chosen atom, each pass and each batch of a stream. It gets a dict
        of ``"stage"`` (``"selection"``, ``"exchange"``, ``"refinement"`` or ``"stream"``),
        ``"n_iter"``, ``"error"`` and ``"dictionary"`` (the atoms so far). In `fit`, a true
        result ends refinement with the best atoms so far. A selection always runs to its end.
    verbose : bool or int, default=False
        Whether `fit` shows a progress bar. No effect in `partial_fit`.
    random_state : int, RandomState instance or None, default=None
        Seeds drawn and automatic candidates, refinement and hedge. No effect otherwise.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms, in the order chosen, with unit norms unless asked otherwise. With named
        candidates, and without refinement or exchange, the first j are the fit for k = j,
        for any j of at least s. The manual has an exception, from 1,024 atoms with s > 8.
    candidates_ : ndarray of shape (n_candidates, n_features)
        The candidates in their own order, with the same norms. A zero row stays zero.
        Automatic ones that are refined are only `dict_init` and the learnt atoms.
    candidate_rows_ : ndarray of shape (n_candidates,)
        With ``"data"``, each candidate's row number in X, or in the whole stream.
    selected_indices_ : ndarray of shape (n_components,)
        Distinct indices into `candidates_`. Duplicates of a chosen atom come last.
    selected_labels_ : ndarray of shape (n_components,)
        Their labels, where the candidates are the rows of a data frame with an index.
    error_ : ndarray
        The training loss (half the squared residual, for the squared error) after each
        round of selection, and then after each pass of exchange and of refinement: an entry
        for each that ran. Under refinement, all but the last are the least so far on a sample,
        and the passes count an L1 penalty too. In a stream it is that of the last batch:
        after each slot, or under refinement a single entry.
    loss_curve_ : ndarray
        The mean loss of a row at each check of refinement: in `fit` on a fixed sample, from
        the start on, and in a stream on each of the last 1,000 batches. Otherwise empty.
    converged_ : bool
        Whether `fit` stopped because the loss was flat, and not at `max_iter` or for a
        callback. False in a stream that refines, and True where atoms are only selected.
    atom_usage_ : ndarray of shape (n_components,)
        How many training samples use each atom, counted by their weights. In a stream, of
        the last batch.
    loss_ : Loss
        The loss, with its defaults set from the training data.
    transform_algorithm_ : str
        The algorithm that `transform` uses.
    n_components_ : int
        The number of atoms.
    n_iter_ : int
        The passes of refinement in `fit`. Where atoms are only selected, the length of
        `error_`.
    n_steps_ : int
        The batches taken: the refinement steps of `fit`, plus calls of `partial_fit`.
    n_samples_seen_ : int
        The rows seen.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them."""

_METHOD = """
    method : str, default="replacement_omp"
        ``"replacement_omp"``, ``"replacement_greedy"``, ``"sds_ma"`` or ``"sds_omp"``."""

_Class = TypeVar("_Class", bound=type)


def _documented(method: str = "") -> Callable[[_Class], _Class]:
    def fill(cls: _Class) -> _Class:
        if cls.__doc__:
            text = inspect.cleandoc(_PARAMETERS.format(method=method))
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{parameters}", text)
        if "__init__" not in vars(cls):
            # Python names a function by this in its complaint of a mistyped keyword.
            shared = vars(SelectionSignature)["__init__"]
            own = FunctionType(
                shared.__code__, shared.__globals__, None, shared.__defaults__
            )
            own.__kwdefaults__, own.__annotations__ = (
                shared.__kwdefaults__,
                shared.__annotations__,
            )
            own.__qualname__ = f"{cls.__name__}.__init__"
            setattr(cls, "__init__", own)  # noqa: B010
        return cls

    return fill


@public
@_documented()
class ReplacementOMPDictionary(BaseSelection):
    """Dictionary selection by Replacement OMP, or dictionary learning.

    Each round adds the candidate with the largest estimated gain, and each sample may
    swap one of its atoms for the new one. The default rule is dictsel's own variant of
    Replacement OMP, and has no guarantee. ``smoothness="coherence"`` is the rule of Fujii
    and Soma (2018). Both take every constraint, loss, mask and sign rule.

    With named `candidates`, the result is k of them, unchanged. With the default,
    automatic ones, this is a dictionary learner: the atoms start at drawn rows, and move
    freely.

    The manual's page :doc:`/parameters` groups the parameters by purpose.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import ReplacementOMPDictionary
    >>> X = np.array([[0.0, 2.0, 0.0], [0.0, 0.0, 1.0], [0.0, 3.0, 0.1]])
    >>> model = ReplacementOMPDictionary(2, n_nonzero_coefs=1, candidates=np.eye(3))
    >>> model.fit(X).selected_indices_
    array([1, 2])
    >>> model.transform(X)
    array([[2., 0.],
           [0., 1.],
           [3., 0.]])
    """

    method = "replacement_omp"


@public
@_documented()
class ReplacementGreedyDictionary(BaseSelection):
    """Dictionary selection by Replacement Greedy: exact gains, at more cost.

    Each round adds the atom that lowers the loss most when each sample makes its best
    swap for it. Losses other than the squared error have no closed form for that gain,
    and suit only small problems here.

    With named `candidates`, the result is k of them, unchanged. With the default,
    automatic ones, the atoms start at drawn rows, and move freely.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import ReplacementGreedyDictionary
    >>> X = np.array([[1.0, 0.0], [1.0, 0.1], [0.0, 2.0]])
    >>> model = ReplacementGreedyDictionary(2, n_nonzero_coefs=1, candidates="data")
    >>> model.fit(X).selected_indices_
    array([2, 1])
    """

    method = "replacement_greedy"


@public
@_documented(_METHOD)
class SparseDictionarySelection(BaseSelection):
    """Dictionary selection by either replacement method, or by the SDS baselines.

    SDS_MA takes the atoms to be orthogonal, and SDS_OMP reruns OMP for each candidate
    (Krause and Cevher, 2010). SDS_OMP has no `partial_fit`. ``"replacement_omp"`` runs
    dictsel's own variant of that method, unless `smoothness` is set.

    With named `candidates`, the result is k of them, unchanged. With the default,
    automatic ones, the atoms start at drawn rows, and move freely.

    Parameters
    ----------
    {parameters}

    Examples
    --------
    >>> import numpy as np
    >>> from dictsel import SparseDictionarySelection
    >>> X = np.array([[0.0, 2.0, 0.0], [0.0, 0.0, 1.0], [0.0, 3.0, 0.1]])
    >>> model = SparseDictionarySelection(2, method="sds_ma", candidates=np.eye(3))
    >>> model.fit(X).selected_indices_
    array([1, 2])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = "replacement_omp",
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
        shared = {k: v for k, v in locals().items() if k not in ("self", "method")}
        BaseSelection.__init__(self, **shared)
        self.method = method
