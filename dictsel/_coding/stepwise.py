"""The pursuit that refits at each step, for what the engine lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.atoms import Atoms
from .._core.coding.codes import Codes
from .._core.coding.stepwise import StepwiseCoder
from .._core.passes import BATCH_ROWS
from .._samples import Samples
from .._utils.atoms import unit_rows
from .._utils.rows import Blocks
from .compiled import CompiledEncoder, reciprocals
from .encoder import Coding
from .engine import EngineAlgorithm


class StepwiseEncoder(CompiledEncoder):
    """Any loss, mask, sign rule, block or matroid, with a refit at each step."""

    def __init__(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> None:
        super().__init__(atoms, coding, samples)
        assert isinstance(coding.algorithm, EngineAlgorithm)
        groups, (unit, norms) = self.problem.groups(self.ids), unit_rows(atoms)
        self.scales, self.ormp = reciprocals(norms), coding.algorithm.ormp
        self.atoms = Atoms(unit, np.float64, masked=self.problem.missing, **groups)

    def fill(
        self,
        codes: Codes,
        X: NDArray[np.floating],
        starts: NDArray[np.intp] | None,
        **stops: Any,
    ) -> None:
        """Run the kernel."""
        problem, team = self.problem, self.team
        blocks = Blocks.of(len(X)) if starts is None else Blocks(starts)
        chunks, loss = blocks.chunks(BATCH_ROWS), problem.loss._kernel(team)
        options: dict[str, Any] = stops | {
            "ormp": self.ormp,
            "masked": problem.missing,
            "positive": problem.positive,
            "oracle": problem.coupling.oracle(X, self.ids),
        }
        tasks = [
            StepwiseCoder(self.atoms, loss, X, codes, blocks.starts, chunks, **options)
            for _ in range(team.size)
        ]
        team.run(tasks, len(chunks) - 1)
