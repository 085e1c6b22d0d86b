from typing import Any

from numpy.typing import NDArray

from ..atoms import Atoms

class Rule:
    guarded: bool
    eager: bool
    positive: bool
    masked: bool
    smoothness: float
    price: float
    mean_error: float
    ridge: float

class Supports:
    n_rows: int
    n_blocks: int
    n_chunks: int
    capacity: int
    pitch: int
    largest_block: int
    # Typed memoryviews.
    starts: Any
    chunks: Any
    support: Any
    sizes: Any
    weakest: Any
    weights: Any
    inverses: Any
    losses: Any
    energies: Any
    floors: Any
    outsides: Any
    counts: Any
    weakest_costs: Any
    gradients: Any
    samples: Any
    masks: Any
    correlations: Any
    norms: Any
    gains: Any
    adds: Any
    drops: Any
    offered_costs: Any
    stored_correlations: Any
    stored_gains: Any
    totals: Any
    sums: Any
    def __init__(
        self,
        atoms: Atoms,
        starts: NDArray[Any],
        chunks: NDArray[Any],
        capacity: int,
        *,
        inverses: bool,
        refits: bool,
        masked: bool,
    ) -> None: ...
