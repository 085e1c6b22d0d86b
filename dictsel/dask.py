"""Fit and transform on Dask arrays, whose rows stay on the workers.

This module needs the ``dask`` extra: ``pip install "dask[array,distributed]"``.
"""

from __future__ import annotations

import copy
import pickle
from typing import Any, TypeVar

import numpy as np
from sklearn import config_context, get_config
from sklearn.utils.validation import validate_data

try:
    import cloudpickle
    import dask
    import dask.array as da
    from distributed import Client, get_client
except ImportError as error:
    raise ImportError(
        "dictsel.dask needs the packages of the 'dask' extra. Install them with: "
        'pip install "dask[array,distributed]"'
    ) from error
from ._couplings import coupling_of
from ._dask.cluster import Cluster
from ._dask.part import join_columns
from ._dask.samples import ClusterSamples
from ._estimators.base import BaseSelection
from ._estimators.coder import SparseCoder
from ._estimators.parameters import check_parameters
from ._estimators.state import transaction
from ._selection.methods import METHODS
from ._utils.arrays import check_samples, check_type
from ._utils.rows import float_type

__all__ = ["fit", "transform"]

_Model = TypeVar("_Model", bound=BaseSelection)


def fit(
    model: _Model,
    X: da.Array,
    client: Client | None = None,
    *,
    sample_weight: Any = None,
) -> _Model:
    """Fit a model to a Dask array, as ``model.fit`` would to the array in memory.

    Each worker keeps the supports of its rows. In a round it is sent the index of an
    atom, and returns a gain for each candidate. If a worker is lost, another one takes
    over its rows and replays the rounds. If the fit fails or is interrupted, the model
    stays as it was and the workers are freed.

    Parameters
    ----------
    model : ReplacementOMPDictionary, ReplacementGreedyDictionary or \
SparseDictionarySelection
        The estimator, which is fitted in place. Each worker uses as many threads as Dask
        gave it, so `n_jobs` affects only what runs on the client.
    X : dask.array.Array of shape (n_samples, n_features)
        The samples, in NumPy or SciPy sparse blocks. Chunks may be uneven, of unknown
        size, or split along the columns. A chunk of rows goes to one worker, so make
        several for each.
    client : distributed.Client, default=None
        The cluster's client. None means the current one.
    sample_weight : array-like of shape (n_samples,), default=None
        How many times each row counts. The client holds these in memory.

    Returns
    -------
    model
        The same estimator, an ordinary fitted model that needs no cluster.

    Raises
    ------
    ValueError
        Before any work, for what cannot be distributed: ``method="sds_omp"``,
        ``exchange=True``, ``candidates="data"`` or a callable, ``AverageSparsity``,
        ``BlockSparsity`` and custom constraints.

    Notes
    -----
    Gains are summed in another order than in a local fit. So ``error_`` agrees to
    rounding, and only candidates that tie to within rounding can come out differently.

    Automatic candidates and refinement run on the client. They fetch each row's norm,
    and then the rows that they draw: ``max(4 * n_components, 512)`` to twice that for a
    step, however many rows X has. That is about the size of the sums that each worker
    would otherwise send for the step, or less. A large step is coded on the workers. That
    rounds differently, and so leads to other atoms of the same quality.

    Lost rows are computed again from the graph of X, which must give the same values.
    Scattered data has no graph, so losing it ends the fit.

    An oracle matroid, or Replacement Greedy with `positive_code`, asks the workers about
    many candidates in each round, one at a time.

    A worker needs memory for its blocks, about twice as much again, and scikit-learn's
    ``working_memory`` as it is set on the client. Dask cannot spill any of that to disk.

    Unless the client owns a ``LocalCluster``, each round passes through the scheduler.
    Where the workers are in reach, ``Client(..., direct_to_workers=True)`` is faster.

    Examples
    --------
    >>> import dask.array as da
    >>> import numpy as np
    >>> from distributed import Client
    >>> import dictsel.dask
    >>> X = da.from_array(np.array([[0, 2, 0], [0, 0, 1], [0, 3, 0.1]]), chunks=(2, 3))
    >>> model = dictsel.ReplacementOMPDictionary(2, candidates=np.eye(3))
    >>> with Client(n_workers=2, host="127.0.0.1", dashboard_address=None):
    ...     dictsel.dask.fit(model, X).selected_indices_
    array([1, 2])
    """
    if not isinstance(model, BaseSelection):
        raise TypeError(
            "model must be a ReplacementOMPDictionary, ReplacementGreedyDictionary or "
            f"SparseDictionarySelection, got {type(model).__name__}."
        )
    _check_array(X)
    _check_distributable(model)
    if not np.isnan(X.shape[1]):
        model._config(X.shape)
    cluster = Cluster(_check_client(client), X)
    with transaction(model), cluster.at_work():
        samples = ClusterSamples(cluster, model.n_jobs, sample_weight)
        outline = check_samples(np.broadcast_to(samples.dtype.type(0), samples.shape))
        validate_data(model, outline, reset=True, skip_check_array=True)
        model._fit(samples, model._config(samples.shape))
    return model


def transform(model: BaseSelection | SparseCoder, X: da.Array) -> da.Array:
    """Code a Dask array lazily, block by block, as ``model.transform`` would.

    It runs on any Dask scheduler, with one thread for each block. The model is copied,
    so later changes to it do not affect the result.

    Parameters
    ----------
    model : estimator
        A fitted selection estimator, or a :class:`~dictsel.SparseCoder`. Its `n_jobs`
        and ``set_output`` have no effect. A custom constraint is refused, because it
        may tie rows together. Under ``BlockSparsity``, each row is its own block.
    X : dask.array.Array of shape (n_samples, n_features)
        The samples, in NumPy or SciPy sparse blocks. Their values are checked when the
        result is computed.

    Returns
    -------
    dask.array.Array of shape (n_samples, n_components)
        The codes, in the row chunks of X: float32 for float32 X, and otherwise float64.
        There are twice as many columns under `split_sign`, and the blocks are CSR
        under `sparse_output`, of the type that scikit-learn's ``sparse_interface``
        names at this call.

    Examples
    --------
    >>> import dask.array as da
    >>> import numpy as np
    >>> import dictsel.dask
    >>> X = da.from_array(np.array([[3, 0.1, -2], [0, 1, 4]]), chunks=(1, 3))
    >>> coder = dictsel.SparseCoder(np.eye(3), transform_n_nonzero_coefs=1)
    >>> dictsel.dask.transform(coder, X).compute()
    array([[3., 0., 0.],
           [0., 0., 4.]])
    """
    if not isinstance(model, BaseSelection | SparseCoder):
        raise TypeError(
            "model must be a fitted selection estimator of dictsel or a SparseCoder, got "
            f"{type(model).__name__}."
        )
    _check_array(X)
    check_parameters(vars(model))
    if not coupling_of(model.constraint).separable:
        raise ValueError(
            "dictsel.dask.transform does not go with a custom constraint, which may tie "
            "the rows of different blocks together. Use model.transform on X in memory."
        )

    # Coding one row brings out the errors that do not depend on the values.
    coder, n_features = _for_coding(model), X.shape[1]
    if np.isnan(n_features):
        atoms = getattr(model, "components_", getattr(model, "dictionary", [[0]]))
        n_features = np.shape(atoms)[-1]
    # scikit-learn's settings belong to a thread, so each block is given the caller's.
    config = get_config() | {"transform_output": "default"}
    with config_context(**config):
        trial = coder.transform(np.zeros((1, n_features), float_type(X)))

    # One task holds the model, so that the graph has it once and not for each block.
    frozen = dask.delayed(cloudpickle.dumps(coder), pure=True)
    return da.blockwise(
        _code_block,
        "ik",
        X,
        "ij",
        new_axes={"k": trial.shape[1]},
        concatenate=False,
        meta=trial[:0, :0],
        token="dictsel-transform",
        frozen=frozen,
        empty=trial[:0],
        config=config,
    )


def _check_array(X: Any) -> None:
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X must be a Dask array, got {type(X).__name__}. Convert it with "
            "dask.array.from_array or a frame's to_dask_array, or use the model's own "
            "method."
        )
    check_type(X, "X")
    if X.ndim != 2:
        raise ValueError(
            f"X must be 2-D, with one row for each sample, but its shape is {X.shape}. "
            "Reshape it to (n_samples, n_features)."
        )
    if X.dtype.kind not in "biufO":
        raise TypeError(f"X must hold real numbers, but its dtype is {X.dtype}.")
    if 0 in X.shape[1:]:
        raise ValueError(
            f"X must have at least one feature, but its shape is {X.shape}."
        )


def _check_distributable(model: BaseSelection) -> None:
    check_parameters(vars(model))
    coupling, candidates = coupling_of(model.constraint), model.candidates
    name_them = 'Give an array of candidates, made from a sample of X, or "auto"'
    other_constraint = "Use constraint=None or MatroidSparsity"
    if not METHODS[model.method](model.smoothness).distributable:
        what, way_out = f"method={model.method!r}", "Use another method"
    elif isinstance(candidates, str) and candidates == "data":
        what, way_out = 'candidates="data", which makes an atom of every row', name_them
    elif not isinstance(model.exchange, str) and model.exchange:
        what, way_out = (
            "exchange=True, which keeps the codes of all rows",
            'Leave it at "auto"',
        )
    elif callable(candidates):
        what, way_out = "callable candidates, which need all of X at once", name_them
    elif not coupling.rowwise:
        what = f"{coupling.names[0]}, which ties rows on different workers together"
        way_out = other_constraint
    else:
        return
    raise ValueError(
        f"dictsel.dask.fit cannot distribute {what}. {way_out}, or call model.fit on X "
        "in memory."
    )


def _check_client(client: Any) -> Client:
    if client is None:
        try:
            client = get_client()
        except ValueError:
            raise ValueError(
                "dictsel.dask.fit needs a cluster, but no client is running. Start a "
                "distributed.Client, or pass one as client."
            ) from None
    if not isinstance(client, Client):
        raise TypeError(
            f"client must be a distributed.Client or None, got {type(client).__name__}."
        )
    if client.asynchronous or client.status != "running":
        state = "asynchronous" if client.asynchronous else client.status
        raise ValueError(
            f"client is {state}, but dictsel.dask.fit needs a running, blocking one. "
            "Start a new distributed.Client."
        )
    return client


def _for_coding(model: Any) -> Any:
    """Copy a model, without what is large or may not pickle and plays no part in coding."""
    coder = copy.copy(model)
    state = vars(coder)
    for name in "feature_names_in_", "_sklearn_output_config":
        state.pop(name, None)
    state["n_jobs"] = None
    if isinstance(coder, BaseSelection):
        coder.drop_training_state()
        state.update(
            candidates="auto", keep=None, callback=None, dict_init=None, code_init=None
        )
    return coder


def _code_block(
    pieces: list[Any], frozen: bytes, empty: Any, config: dict[str, Any]
) -> Any:
    block = join_columns(pieces)
    if block.shape[0] == 0:
        return empty
    with config_context(**config):
        return pickle.loads(frozen).transform(block.astype(empty.dtype, copy=False))
