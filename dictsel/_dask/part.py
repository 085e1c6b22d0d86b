"""What a worker holds during a fit: some blocks of rows, and their shard."""

from __future__ import annotations

import pickle
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import cloudpickle
import numpy as np
from joblib import parallel_config
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context, get_config

from .._samples import Samples
from .._selection.shards.base import Shards
from .._utils.arrays import check_samples, masked_as_nan
from .._utils.rows import take
from .._utils.threads import single_threaded_blas


def join_columns(pieces: list[Any]) -> Any:
    """Make one block of samples from those side by side. A lone one is not copied."""
    if len(pieces) == 1:
        block = pieces[0]
    elif any(sparse.issparse(piece) for piece in pieces):
        block = sparse.hstack(pieces, format="csr")
    else:
        block = np.hstack([masked_as_nan(piece) for piece in pieces])
    return check_samples(block) if block.shape[0] else block


def locate(
    starts: NDArray[np.intp], rows: NDArray[np.intp]
) -> Iterator[tuple[int, NDArray[np.intp], NDArray[np.intp]]]:
    """Give each block that holds some of `rows`, their places there, and in `rows`."""
    blocks = np.searchsorted(starts, rows, side="right") - 1
    order = np.argsort(blocks, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
        if len(places):
            block = int(blocks[places[0]])
            yield block, rows[places] - starts[block], places


class Stack:
    """Blocks of rows that read as one dense array, without being copied into one."""

    def __init__(self, blocks: list[Any], dtype: np.dtype[Any]) -> None:
        self.blocks, self.dtype = blocks, dtype
        self.starts = np.cumsum([0] + [block.shape[0] for block in blocks])
        self.shape = (int(self.starts[-1]), blocks[0].shape[1])

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> NDArray[np.floating]:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.shape[0]))
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        for block, inside, places in locate(self.starts, rows):
            out[_as_slice(places)] = take(
                self.blocks[block], _as_slice(inside), self.dtype
            )
        return out


def _as_slice(indices: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """Turn a run of indices into a slice, which spares a copy."""
    return (
        slice(indices[0], indices[-1] + 1) if (np.diff(indices) == 1).all() else indices
    )


def request(*calls: tuple[Any, ...]) -> bytes:
    """Pack calls of a `Part`, each a name and arguments, with this thread's settings."""
    return cloudpickle.dumps((get_config()["working_memory"], calls))


def answer(reply: bytes) -> Any:
    """Unpack the result of a request's last call, or raise the error that it met."""
    result, trace = pickle.loads(reply)
    if trace is not None:
        raise result from RuntimeError(f"On a Dask worker:\n{trace}")
    return result


class Part:
    """A Dask actor. It frees its threads when Dask drops it, even if the client died."""

    shard: Shards

    def __init__(
        self,
        blocks: list[Any],
        dtype: np.dtype[Any],
        n_threads: int,
        weights: NDArray[np.float64] | None = None,
    ) -> None:
        self.samples = Samples(Stack(blocks, dtype), None, n_threads, weights)
        self.resources = ExitStack()
        weakref.finalize(self, self.resources.close)

    def serve(self, message: bytes) -> bytes:
        """Carry out a `request`.

        An error goes into the reply, so that the client can tell it from a lost worker.
        """
        try:
            working_memory, calls = pickle.loads(message)
            # A worker is a daemon, in which joblib's default backend grants one job.
            # BLAS is held for each call, since a shard may be closed in another thread.
            with (
                single_threaded_blas(),
                config_context(working_memory=working_memory),
                parallel_config(backend="threading"),
            ):
                for name, *arguments in calls:
                    result = getattr(self, name)(*arguments)
            return pickle.dumps((result, None))
        except Exception as error:
            return cloudpickle.dumps((_portable(error), traceback.format_exc()))

    def weigh(self, weights: NDArray[np.float64]) -> None:
        """Give the rows their sample weights."""
        self.samples = Samples(self.samples.X, None, self.samples.n_jobs, weights)

    def take(self, rows: NDArray[np.intp]) -> NDArray[np.floating]:
        """Copy some rows, in their own float type."""
        return self.samples.X[rows]

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function on the samples."""
        return function(self.samples, *arguments)

    def apply_to_rows(self, call: tuple[Any, ...]) -> Any:
        """Call a function on the samples and the places of some, unless there are none."""
        function, places, *arguments = call
        return function(self.samples, places, *arguments) if len(places) else None

    def open_shard(self, make: Callable[[Samples], Shards], work_a_row: float) -> None:
        """Set up empty supports."""
        work = work_a_row * self.samples.shape[0]
        self.shard = self.resources.enter_context(self.samples.shards(make, work))

    def ask_shard(self, name: str, *arguments: Any) -> Any:
        """Call a method of the shard."""
        return getattr(self.shard, name)(*arguments)

    def close_shard(self) -> None:
        """Free the supports and the threads."""
        vars(self).pop("shard", None)  # A part that was just rebuilt has none.
        self.resources.close()


def _portable(error: Exception) -> Exception:
    """Give the error, or its words if it does not survive pickling."""
    try:
        return pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
