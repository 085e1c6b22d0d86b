"""The state of a shard, which its threads share: each writes to its own chunks."""

import numpy as np

from ..passes import aligned, byte_rows, pitch_of


cdef class Rule:
    """The numbers and signs that reach the loops of a round.

    guarded
        Whether a change that would not lower the loss is refused.
    eager
        Whether a support with room takes an atom even for no gain, so that all samples
        share their first atoms.
    smoothness
        M, times the loss's largest curvature.
    price
        What each atom added costs, under average sparsity.
    ridge
        The loss's penalty on the weights.
    mean_error
        The squared error of the average block.
    """


cdef class Supports:
    """Supports, weights and gradients, and the planned change to them.

    A block is a run of rows that share a support. Most often it is a single row.
    ``starts`` bounds the blocks in rows, and ``chunks`` bounds the chunks in blocks.
    A block's gains and loss enter the sums ``counts`` times: that is its sample weight.
    ``outsides`` is the harmonic mean of its atoms' squared norms outside one another.
    A gradient row is minus the loss's gradient: for the squared error, the residual.
    """

    def __init__(
        self, atoms, starts, chunks, Index capacity, *,
        bint inverses, bint refits, bint masked,
    ):
        self.starts = starts
        self.chunks = chunks
        self.n_blocks = n_blocks = len(starts) - 1
        self.n_chunks = len(chunks) - 1
        self.n_rows = n_rows = starts[n_blocks]
        self.largest_block = np.diff(starts).max()
        self.capacity = capacity
        self.pitch = pitch_of(capacity)

        self.support = aligned(n_blocks, capacity, np.intc, False)
        self.support[:] = -1
        self.sizes, self.weakest, self.drops = np.zeros((3, n_blocks), np.intc)
        self.weights = aligned(n_rows, capacity, np.float64)
        self.inverses = aligned(n_blocks * inverses, capacity * self.pitch, np.float64)
        self.losses, self.energies, self.correlations = np.zeros((3, n_rows))
        self.floors, self.weakest_costs, self.gains = np.zeros((3, n_blocks))
        self.outsides, self.counts = np.ones((2, n_blocks))
        self.gradients = byte_rows(n_rows, atoms.length, atoms.dtype)
        self.samples = byte_rows(n_rows * refits, atoms.n_features, atoms.dtype)
        self.masks = byte_rows(n_rows * masked, atoms.length, atoms.dtype)
        self.norms = np.zeros(n_rows * masked)

        self.adds = np.zeros(n_blocks, np.uint8)
        self.offered_costs = np.zeros((0, capacity))
        self.trial_support = np.zeros((n_blocks * refits, capacity), np.intc)
        self.trial_sizes = np.zeros(n_blocks * refits, np.intc)
        self.trial_weights = np.zeros((n_rows * refits, capacity))

        self.stored_correlations = self.stored_gains = byte_rows(0, 1, np.uint8)
        self.totals = aligned(self.n_chunks, atoms.width, np.float64)
        self.sums = aligned(self.n_chunks, 8, np.float64)
