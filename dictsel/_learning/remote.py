"""Codes a batch where its rows live, for rows that are on a cluster."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.coding.codes import Codes
from .._samples import Samples
from .._utils.rows import take
from .objective import Answer, Coder, Objective, Question


def remote_coder(objective: Objective, samples: Samples, unit: float) -> Coder:
    """Give a coder that sends out the atoms, and gathers the codes."""

    def code(question: Question) -> Answer:
        atoms, rows = question.atoms, question.rows
        order = question._replace(rows=rows[:0], origins=question.origins[:0])
        parts = samples.map_rows(_code_part, question.origins, objective, order, unit)
        first = parts[0][1]
        codes = Codes(
            len(rows),
            first["indices"].shape[1],
            rows.dtype,
            np.ones(len(atoms)),
            n_gradient_features=first["gradients"].shape[1],
        )
        penalties = np.zeros(len(rows))
        for places, arrays in parts:
            penalties[places] = arrays.pop("penalties")
            for name, values in arrays.items():
                np.asarray(getattr(codes, name))[places] = values
        return Answer(codes, penalties, objective.problem.loss.smoothness)

    return code


def _code_part(
    samples: Samples,
    places: NDArray[np.intp],
    objective: Objective,
    question: Question,
    unit: float,
) -> dict[str, Any]:
    rows = (take(samples.X, places, np.float64) * (1 / unit)).astype(
        question.atoms.dtype
    )
    with samples.at_work(float(len(rows)) * question.atoms.size) as samples:
        codes, penalties, _ = objective.coder(samples, unit)(
            question._replace(rows=rows)
        )
    names = "indices", "weights", "counts", "losses", "gradients"
    arrays = {name: np.asarray(getattr(codes, name)) for name in names}
    return arrays | {"penalties": 0.0 if penalties is None else penalties}
