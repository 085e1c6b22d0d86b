"""The matching pursuits: OMP, ORMP, screened ORMP, and ORMP with swaps."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._problem import Problem
from .._samples import Samples
from .._utils.rows import any_complex
from .compiled import encode_unchecked
from .encoder import Algorithm, Coding, Encoding
from .engine import EngineAlgorithm, EngineEncoder
from .holes import HoleEncoder
from .padded import PaddedEncoder
from .recast import RecastEncoder
from .swapping import SwapEncoder


class MatchingPursuit(EngineAlgorithm):
    """Adds the atom most correlated with the residual, or under `ormp` the best one."""

    @property
    def pursuit(self) -> Algorithm:
        """Itself."""
        return self

    def check(self, problem: Problem, max_error: float | None) -> None:
        """Refuse an error bound where rows cannot stop on their own."""
        if max_error is not None and not problem.coupling.separable:
            raise ValueError(
                f"An error bound does not go with {problem.coupling.names[0]}. Leave the "
                "bound as None, or use a constraint from dictsel.constraints."
            )

    def check_complex(self, problem: Problem) -> None:
        """Refuse all but least squares, perhaps with a ridge, blocks or groups."""
        clash = [] if problem.coupling.takes_complex else problem.coupling.names
        if clash := clash + replace(problem, ridge=0.0).extras():
            raise ValueError(
                f"Complex data does not go with {' and '.join(clash)}. It takes the squared "
                "error, with constraint=None, BlockSparsity or GroupSparsity."
            )

    def is_direct(self, problem: Problem) -> bool:
        """Tell whether the kernel checks the values, and nothing ties the rows."""
        return _is_plain(problem)

    def encoder(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Any:
        """Make the encoder."""
        if any_complex(atoms, samples):
            return RecastEncoder(atoms, coding, samples)
        if coding.problem.missing and coding.problem.coupling.separable:
            return HoleEncoder(atoms, coding, samples)
        return self.kernel(atoms, coding, samples)

    def kernel(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Any:
        """Make the encoder that suits the constraint."""
        problem = coding.problem
        if problem.ridge and not problem.coupling.in_engine(problem):
            return PaddedEncoder(atoms, coding, samples)
        # Where the swaps start from ORMP, one kernel for both keeps them never worse.
        if problem.fractions or (
            self.ormp and problem.swappable and not _is_plain(problem)
        ):
            return SwapEncoder(atoms, coding, samples, swaps=False)
        return problem.coupling.encoder(atoms, coding, samples)

    def encode(
        self,
        atoms: NDArray[np.floating],
        coding: Coding,
        samples: Samples,
        sparse_output: bool,
    ) -> Encoding:
        """Check the values of the samples, start the threads, and code them."""
        if not self.checks_values(coding.problem):
            samples.extent().check(coding.problem)
        work = coding.work(atoms.shape, samples.shape[0])
        return encode_unchecked(atoms, coding, samples, sparse_output, work)

    def checks_values(self, problem: Problem) -> bool:
        """Tell whether the kernel notices bad values, which saves a pass over X."""
        blocks = problem.least_squares and problem.coupling.unrestricted
        return not problem.missing and (
            _is_plain(problem) or blocks or problem.fractions
        )


def _is_plain(problem: Problem) -> bool:
    return problem.constraint is None and problem.shares_gram


class SwappingPursuit(MatchingPursuit):
    """Goes on from ORMP's support to a better one, by adding, dropping and swapping."""

    def check(self, problem: Problem, max_error: float | None) -> None:
        """Refuse what the kernel lacks."""
        problem.check_swappable(f"The coding algorithm {self.name!r}")

    def check_complex(self, problem: Problem) -> None:
        """Refuse."""
        self.refuse(["complex data"])

    def is_direct(self, problem: Problem) -> bool:
        """Say no, since the range of the values needs a check."""
        return False

    def checks_values(self, problem: Problem) -> bool:
        """Say no, since the kernel does not rescale rows."""
        return False

    def kernel(
        self, atoms: NDArray[np.floating], coding: Coding, samples: Samples
    ) -> Any:
        """Make the encoder."""
        if coding.problem.ridge:
            return PaddedEncoder(atoms, coding, samples)
        encoder = SwapEncoder(atoms, coding, samples, swaps=True)
        if _is_plain(coding.problem):
            # ORMP has a kernel of its own here. At near ties, and under a sign rule, it may
            # end on other atoms than the search.
            encoder.opening = EngineEncoder(
                atoms, replace(coding, algorithm=ORMP), samples
            )
        return encoder


OMP, ORMP = MatchingPursuit("omp", False), MatchingPursuit("ormp", True)
ORMP_SCREENED = MatchingPursuit("ormp_screened", True, screened=True)
ORMP_SWAP = SwappingPursuit("ormp_swap", True)
