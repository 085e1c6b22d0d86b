"""A pool of training rows: the atoms in use, and the rows of highest priority in a draw.

A model's `rows` number its candidates, in rising order. Automatic ones are not rows. They have
negative numbers, and stay until the next review.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from .._learning.batches import Source
from .._samples import Samples
from .._selection.draw import Draw
from .._utils.atoms import unit_rows
from .config import Config
from .model import Model
from .offline import fit_model
from .pool import check_kept, drawn_candidates
from .progress import Progress


def fit_exemplars(
    samples: Samples, config: Config, draw: Draw, seed: int, progress: Progress
) -> Model:
    """Select on all rows, among all of them or else among ``max_candidates``."""
    if not config.max_candidates:
        model = fit_model(samples, config, seed, progress)
        return replace(model, rows=np.arange(samples.shape[0]))
    check_kept(config.kept, samples.counts > 0)
    kept, offered = np.array(config.kept, np.intp), _usable(draw, config)
    rows = _pool_rows(kept, draw, offered, config.max_candidates)
    if len(rows) < config.n_components:
        raise ValueError(
            f"n_components={config.n_components} is more than the {len(rows)} non-zero rows "
            "that there are to choose from. Lower n_components, or give more rows."
        )
    config = among(np.nan_to_num(samples.take(rows)), rows, config)
    return replace(fit_model(samples, config, seed, progress), rows=rows)


def among(
    pool: NDArray[np.floating], rows: NDArray[np.intp] | None, config: Config
) -> Config:
    """Name a pool as the candidates. If it is of sorted `rows`, find the kept ones in it."""
    kept = config.kept
    if rows is not None and config.kind == "data":
        kept = tuple(np.searchsorted(rows, kept).tolist())
    return replace(config, candidates=pool, kept=kept)


def with_automatic(
    model: Model | None, samples: Samples, config: Config, seed: int
) -> tuple[NDArray[np.floating], NDArray[np.intp]]:
    """Give automatic candidates for the samples, then the model's rows, and their numbers."""
    rng = np.random.default_rng(seed)
    source = Source(samples, samples.norms(), config.objective(), rng)
    pool = drawn_candidates(source, config).astype(samples.dtype)
    rows = np.arange(-len(pool), 0)
    if model is None or model.rows is None:
        return pool, rows
    real = model.rows >= 0
    return np.vstack([pool, model.candidates[real]]), np.append(rows, model.rows[real])


def renewed(
    model: Model, draw: Draw, first: int, config: Config, pool_size: int
) -> Model:
    """Let the rows from number `first` on into the pool. They have no scores yet."""
    assert model.rows is not None
    old, chosen = model.rows, model.rows[model.indices]
    offered = _usable(draw, config) & (
        (draw.numbers >= first) | np.isin(draw.numbers, old)
    )
    if config.positive_dict:
        offered &= ~(draw.held.rows < 0).any(axis=1)
    automatic = old[old < 0]
    staying = np.union1d(chosen, automatic)
    rows = _pool_rows(staying, draw, offered, pool_size + len(automatic))
    if np.array_equal(rows, old):
        return model
    places = np.searchsorted(old, rows).clip(max=len(old) - 1)
    new = old[places] != rows
    order = np.argsort(draw.numbers, kind="stable")
    drawn = order[np.searchsorted(draw.numbers[order], rows[new])]
    candidates = model.candidates[places]
    atoms = np.nan_to_num(draw.held.rows[drawn])
    candidates[new] = unit_rows(atoms)[0] if len(automatic) else config.in_units(atoms)
    return replace(
        model,
        candidates=candidates,
        indices=np.searchsorted(rows, chosen),
        experts=model.experts and model.experts.among(places, new),
        rows=rows,
    )


def _usable(draw: Draw, config: Config) -> NDArray[np.bool_]:
    """Mark the rows that can be atoms. Among fractions, a zero one can."""
    rows = draw.held.rows
    return np.asarray(((rows > 0) | (rows < 0)).any(axis=1) | config.problem.fractions)


def _pool_rows(
    staying: NDArray[np.intp], draw: Draw, offered: NDArray[np.bool_], size: int
) -> NDArray[np.intp]:
    """Give the rows that stay, and as many of the highest others as there is room for."""
    others = offered & ~np.isin(draw.numbers, staying)
    ranked = draw.numbers[others][np.argsort(-draw.priorities[others], kind="stable")]
    return np.sort(np.append(staying, ranked)[:size])
