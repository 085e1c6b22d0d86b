"""Rows that a user's constraint may tie together in any way."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._coding.encoder import Coding, Encoder, Encoding
from .._problem import Coupling
from .._samples import Samples
from .._selection.greedy import Rounds
from .._selection.methods.default import DefaultRule
from .._selection.plan import Plan
from .._selection.shards.negotiated import NegotiatedShard
from .._utils.atoms import unit_rows

# The most times that each atom is offered, on average,
MAX_OFFERS = 4
# and the share of the loss that it must gain to be offered again.
LEAST_GAIN = 1e-9


class JointEncoder(Encoder):
    """Runs the default rule on the atoms, any of which may recur, while the loss falls."""

    def encode(self, samples: Samples, sparse_output: bool = True) -> Encoding:
        """Code all rows together."""
        unit, norms = unit_rows(self.dictionary)
        k = len(unit)
        plan = Plan.of(
            unit, k, self.problem, DefaultRule(), np.float64, self.coding.atom_ids
        )
        shard = plan.shard(samples)
        rounds = Rounds(shard, plan)
        rounds.begin(0)
        allowed = plan.distinct.copy()
        for _ in range(MAX_OFFERS * k):
            if not allowed.any():
                break
            atom, before = rounds.best(allowed), rounds.report.loss
            if rounds.evaluate(atom) <= 0:
                break
            rounds.commit(atom)
            allowed[atom] = rounds.report.loss < before - LEAST_GAIN * abs(before)

        supports = shard.supports()
        rows, positions = np.nonzero(supports >= 0)
        atoms = supports[rows, positions]
        weights = np.asarray(shard.fit.weights)[rows, positions] / norms[atoms]
        codes = sparse.csr_matrix(
            (weights.astype(self.dtype), (rows, atoms)), shape=(samples.shape[0], k)
        )
        return Encoding(
            codes if sparse_output else codes.toarray(), np.array(shard.fit.losses)
        )


class Joint(Coupling):
    """Nothing is known but the constraint's ``best_replacement``."""

    kind = "joint"
    shard = NegotiatedShard
    independent = separable = rowwise = scalable = False

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Encoder:
        """Give the encoder that codes all rows together."""
        return JointEncoder(atoms, coding, samples)
