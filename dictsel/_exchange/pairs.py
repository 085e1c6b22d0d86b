"""Prices the exchange of each chosen atom for each candidate, in one pass over the rows."""

import numpy as np
from numpy.typing import NDArray

from .._coding.compiled import supports_of
from .._coding.encoder import Coding
from .._coding.swapping import Searchable
from .._core.passes import BATCH_ROWS
from .._samples import Samples
from .._utils.rows import Blocks

# Each chunk of rows has a table of its own. Threads want many, and memory wants few.
MAX_CHUNKS, TABLE_ENTRIES = 16, 2**24


def n_tables(n_chosen: int, n_candidates: int) -> int:
    """Give the most chunks into which the rows are cut."""
    return int(np.clip(TABLE_ENTRIES // ((n_chosen + 1) * n_candidates), 2, MAX_CHUNKS))


def price_pairs(
    samples: Samples,
    pool: Searchable,
    chosen: NDArray[np.intp],
    supports: NDArray[np.intc],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Give twice the gain of each exchange, by slot and candidate, and the cost of each drop.

    The samples are dense, and their `supports` hold slots.
    """
    k, n, n_rows = len(chosen), len(pool.rows), samples.shape[0]
    chosen = np.asarray(chosen, np.intp)
    chunks = Blocks.of(n_rows).chunks(max(BATCH_ROWS, -(-n_rows // n_tables(k, n))))
    tables = np.zeros((len(chunks) - 1, k + 1, pool.atoms.width))
    costs = np.zeros((len(tables), k))
    held = np.append(chosen, -1)[supports].astype(np.intc)
    pool.with_rows_of(chosen).price_pairs(
        samples.X, samples.team, samples.counts, held, chosen, chunks, tables, costs
    )
    total = tables.sum(axis=0)[:, :n]
    return total[:k] + total[k], costs.sum(axis=0)


def drop_costs(
    samples: Samples, atoms: NDArray[np.float64], coding: Coding
) -> NDArray[np.float64]:
    """Code the rows, and give twice what they would lose without each atom."""
    slots, costs, counts = np.arange(len(atoms)), np.zeros(len(atoms)), samples.counts
    assert coding.atom_ids is not None
    pool = Searchable(atoms, coding.problem, coding.atom_ids)
    with coding.at_work(atoms, samples) as samples:
        encoder = coding.encoder(atoms, samples)
        for at, rows, _ in encoder.slabs(samples.X, None):
            slab = samples.with_rows(rows, weights=counts[at])
            costs += price_pairs(slab, pool, slots, supports_of(encoder.code(rows)))[1]
    return costs
