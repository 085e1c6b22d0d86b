"""Exemplar selection from a pool of at most ``max_candidates`` training rows.

Each row has a random priority that follows from its number and its weight. The rows of highest
priority are a fair draw from all rows so far, however they were cut into batches.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import murmurhash3_32

from .._samples import Held, Samples
from .._utils.rows import take
from .buffer import Stream
from .config import Config
from .model import Model
from .offline import fit_model
from .pool import check_kept
from .progress import Progress

# A stream judges its candidates on this many times as many rows, and on at least so many.
ROWS_A_CANDIDATE, LEAST_ROWS = 4, 4096
STALE_SHARE = 1 / 16  # It selects afresh once this share of those rows is new.


def fit_pooled(
    samples: Samples, config: Config, seed: int, progress: Progress
) -> tuple[Model, Stream]:
    """Draw the pool, and select from it on all rows."""
    samples.extent().check(config.problem)
    usable = _usable(samples)
    numbers = _ranked(usable, samples.counts[usable], seed, 1.0)
    rows = _pool_rows(_kept_rows(samples, config), numbers, config)
    model = _fit(samples, samples.take(rows), rows, config.kept, config, seed, progress)
    stream = Stream.after_fit(model, samples, config, seed)
    if config.refine:
        return model, stream
    held = _held(samples, np.sort(numbers[: _n_held(config)]), 0)
    return model, replace(stream, waiting=held, n_learnt=float(samples.shape[0]))


def advance_pooled(
    model: Model | None, stream: Stream, samples: Samples, config: Config, n_seen: int
) -> tuple[Model, Stream]:
    """Let a batch into the held rows. If enough are new, renew the pool and select afresh."""
    seed, size = stream.seed, _n_held(config)
    usable = _usable(samples)
    fresh = _ranked(n_seen + usable, samples.counts[usable], seed, config.forgetting)
    fresh = fresh[:size] - n_seen
    held = stream.waiting.joined(_held(samples, np.sort(fresh), n_seen))
    numbers = _ranked(held.blocks, held.weights, seed, config.forgetting)[:size]
    held = held.part(np.searchsorted(held.blocks, np.sort(numbers)))
    stream = replace(stream.matured(config), waiting=held)
    if model is None:
        staying = _kept_rows(samples, config)
        atoms: NDArray[np.floating] = samples.take(staying)
    elif np.count_nonzero(held.blocks >= stream.n_learnt) > STALE_SHARE * held.n_rows:
        assert model.rows is not None
        staying, atoms = model.rows[model.indices], model.components
    else:
        return model, stream
    rows = _pool_rows(staying, numbers, config)
    drawn = ~np.isin(rows, staying)
    pool = np.empty((len(rows), samples.shape[1]))
    pool[drawn] = held.rows[np.searchsorted(held.blocks, rows[drawn])]
    pool[np.searchsorted(rows, staying)] = atoms
    sample = samples.with_rows(held.rows, None, held.weights)
    kept = staying[: len(config.kept)].tolist()
    model = _fit(sample, pool, rows, kept, config, seed, Progress())
    return model, replace(stream, n_learnt=float(n_seen + samples.shape[0]))


def _fit(
    samples: Samples,
    pool: NDArray[np.float64],
    rows: NDArray[np.intp],
    kept: Sequence[int],
    config: Config,
    seed: int,
    progress: Progress,
) -> Model:
    """Fit with the `pool` for candidates, which are the sorted `rows` of the data."""
    if len(rows) < config.n_components:
        raise ValueError(
            f"n_components={config.n_components} is more than the {len(rows)} non-zero rows "
            "that there are to choose from. Lower n_components, or give more rows."
        )
    places = tuple(np.searchsorted(rows, kept).tolist())
    config = replace(config, candidates=np.nan_to_num(pool), kept=places)
    return replace(fit_model(samples, config, seed, progress), rows=rows, experts=None)


def _usable(samples: Samples) -> NDArray[np.intp]:
    return np.flatnonzero((samples.norms() > 0) & (samples.counts > 0))


def _kept_rows(samples: Samples, config: Config) -> NDArray[np.intp]:
    check_kept(config.kept, samples.counts > 0)
    return np.array(config.kept, np.intp)


def _n_held(config: Config) -> int:
    return max(ROWS_A_CANDIDATE * (config.max_candidates or 0), LEAST_ROWS)


def _held(samples: Samples, rows: NDArray[np.intp], n_seen: int) -> Held:
    """Copy some rows, each as a block that has its number in the stream."""
    return Held(
        take(samples.X, rows, samples.dtype), n_seen + rows, samples.counts[rows]
    )


def _pool_rows(
    staying: NDArray[np.intp], ranked: NDArray[np.intp], config: Config
) -> NDArray[np.intp]:
    """Give the rows that stay, and as many of the highest others as the pool has room for."""
    others = ranked[~np.isin(ranked, staying)]
    return np.sort(np.append(staying, others)[: config.max_candidates])


def _ranked(
    numbers: NDArray[np.intp],
    weights: NDArray[np.float64],
    seed: int,
    forgetting: float,
) -> NDArray[np.intp]:
    """Sort rows by priority. Gumbel noise makes that a draw by what is left of each weight."""
    hashed = murmurhash3_32((numbers % 2**31).astype(np.int32), seed, positive=True)
    gumbel = -np.log(-np.log((hashed + 0.5) / 2**32))
    return numbers[
        np.argsort(
            numbers * np.log(forgetting) - np.log(weights) - gumbel, kind="stable"
        )
    ]
