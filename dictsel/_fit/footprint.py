"""The memory that a fit or a stream takes beside X, by what a user can do about it.

The counts of copies are those at the peak, which ``benchmarks/groups/memory.py`` measures.
"""

from __future__ import annotations

import numpy as np

from .._coding.compiled import SLAB_FACTOR
from .._learning.replay import rows_held
from .._samples import Samples
from .._selection.review import rows_drawn
from .._utils.memory import check_memory, scratch_bytes
from .._utils.rows import SLAB_ENTRIES
from .config import FEWER_ATOMS, Config, atom_bytes

# A row's norm, chance and loss, and for each non-zero its code and a compressed copy.
ROW_BYTES, NONZERO_BYTES = 96, 28
# Float64 copies of a candidate: as given, with unit norms, and packed for the kernels.
CANDIDATE_COPIES = 6
PADDED_ATOMS = 64  # The kernels fill up a dictionary to a multiple of this, twice over.
# Float64 copies of a step's rows: those from which the start is made, and a batch with its
# check.
START_COPIES, STEP_COPIES = 2, 2
HELD_COPIES = 3  # A stream's rows before a batch, with it, and in the course of a step.

FEWER_ROWS = "Lower n_nonzero_coefs, or give the rows to partial_fit in batches."
SMALLER_STEPS = "Lower batch_size, n_components or the number of features."
FEWER_CANDIDATES = "Give fewer candidates, or lower n_components."
FEWER_EXEMPLARS = (
    'With candidates="data" every row is a candidate. Set max_candidates, pass a sample '
    "of the rows as candidates, or lower n_components."
)


def check_room(config: Config, samples: Samples, stream: bool = False) -> None:
    """Refuse a job that cannot fit, before any row is read, and name its largest part.

    A shard counts its supports and correlations itself, once it knows their number.
    """
    (n_rows, d), k = samples.shape, config.n_components
    row, automatic = float(d * samples.dtype.itemsize), config.kind == "auto"
    per_row = float(ROW_BYTES + NONZERO_BYTES * min(config.problem.n_nonzero, k, d))
    if not (config.refine and (automatic or stream)):
        per_row += row  # The residuals.
    parts = {FEWER_ROWS: n_rows * per_row}
    if automatic or config.refine:
        parts[FEWER_ATOMS] = atom_bytes(k, d)
        parts[SMALLER_STEPS] = _step_bytes(config, samples, stream)
    if config.kind == "data":
        n_candidates = min(n_rows, config.max_candidates or n_rows)
        n_candidates = max(n_candidates, stream * config.pool_size(n_rows))
        parts[FEWER_EXEMPLARS] = _pool_bytes(n_candidates, d, k)
    elif config.kind == "array":
        shape = getattr(config.candidates, "shape", ())
        parts[FEWER_CANDIDATES] = _pool_bytes(shape[0] if shape else k, d, k)
    fixed = scratch_bytes(samples.shape) + 2 * 8.0 * PADDED_ATOMS * d
    if isinstance(samples.X, np.ndarray) and samples.X.dtype != samples.dtype:
        # Cast to be coded.
        fixed += 2 * 8.0 * min(n_rows * d, SLAB_FACTOR * SLAB_ENTRIES)
    if stream and (config.reviews or config.pool_size(n_rows)):
        n_held = rows_drawn(config.pool_size(n_rows) or k, d)
        fixed += (HELD_COPIES + 1) * n_held * row  # And their residuals.
    check_memory(fixed + sum(parts.values()), max(parts, key=parts.__getitem__))


def _pool_bytes(n_candidates: int, n_features: int, n_components: int) -> float:
    chosen = min(n_components, n_candidates)
    return 8.0 * n_candidates * (CANDIDATE_COPIES * n_features + chosen)


def _step_bytes(config: Config, samples: Samples, stream: bool) -> float:
    """Give what the rows take that are drawn for steps, or held for them."""
    (n_rows, d), objective = samples.shape, config.objective()
    settings, shape = objective.settings, (config.n_components, d)
    n_first, n_drawn = settings.start_rows(shape), config.step_rows(d)
    if not stream:
        # Few passes make for small steps, though not for a small check.
        in_a_step = config.schedule.max_iter * n_rows / settings.steps_a_pass
        n_drawn = int(min(n_drawn, n_rows, max(in_a_step, settings.step_rows(shape))))
    if not config.only_learns:
        n_first = n_drawn
    n_bytes = 8.0 * d * (START_COPIES * n_first + STEP_COPIES * config.refine * n_drawn)
    if stream and config.refine:
        n_held = rows_held(objective, shape)
        return n_bytes + HELD_COPIES * 2.0 * n_held * d * samples.dtype.itemsize
    # Rows that are fetched for several steps take the room that the last coding takes later.
    return n_bytes
