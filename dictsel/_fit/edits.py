"""Lets a stream go on from atoms that the user has put in ``components_``."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.atoms import nonnegative, unit_rows
from .config import Config
from .model import Model


def checksum(atoms: Any) -> int:
    """Give a number that changes with any edit of the atoms, on any machine alike."""
    return zlib.crc32(np.ascontiguousarray(atoms, "<f8").data)


def going_on_from(atoms: NDArray[np.floating], model: Model, config: Config) -> Model:
    """Put the atoms in the model's place. A zero one keeps the place's old atom."""
    if model.learnt is None:
        raise ValueError(
            "components_ was changed, but this stream only selects among its candidates, so "
            "it cannot go on from other atoms. Set it back, or start afresh with refine=True."
        )
    n_kept = len(config.kept)
    if not np.allclose(atoms[:n_kept], model.candidates[model.indices[:n_kept]]):
        raise ValueError(
            "components_ was changed in an atom of keep. Set that atom back."
        )
    if config.positive_dict:
        atoms = nonnegative(atoms, config.problem.positive)
    unit, norms = unit_rows(atoms)
    old = model.learnt
    unit[norms == 0] = old.result[norms == 0]
    return model.moved_to(old.placed_at(unit), config)
