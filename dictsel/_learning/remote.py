"""Codes a batch where its rows live, for rows that are on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._coding.pursuit import OMP, ORMP, ORMP_SCREENED
from .._core.coding.codes import Codes
from .._samples import Samples
from .._utils.rows import take
from .objective import Objective


class Order(NamedTuple):
    """A step's unit atoms, level, engine's method and heat."""

    atoms: NDArray[np.floating]
    level: int
    method: int
    heat: float


def remote_coder(
    objective: Objective, samples: Samples, unit: float
) -> Callable[..., tuple[Codes, NDArray[np.float64], float]]:
    """Give a coder that sends out the atoms, and gathers the codes.

    With them come what a lasso took off each row's weights, and the loss's smoothness.
    """

    def code(
        atoms: NDArray[np.floating], origins: NDArray[np.intp], *step: Any
    ) -> tuple[Codes, NDArray[np.float64], float]:
        parts = samples.map_rows(
            _code_part, origins, objective, Order(atoms, *step), unit
        )
        first = parts[0][1]
        codes = Codes(
            len(origins),
            first["indices"].shape[1],
            atoms.dtype,
            np.ones(len(atoms)),
            n_gradient_features=first["gradients"].shape[1],
        )
        penalties = np.zeros(len(origins))
        for places, arrays in parts:
            penalties[places] = arrays.pop("penalties")
            for name, values in arrays.items():
                np.asarray(getattr(codes, name))[places] = values
        return codes, penalties, objective.problem.loss.smoothness

    return code


def _code_part(
    samples: Samples,
    places: NDArray[np.intp],
    objective: Objective,
    order: Order,
    unit: float,
) -> dict[str, Any]:
    if not len(places):
        return {}
    atoms, level, method, heat = order
    rows = (take(samples.X, places, np.float64) * (1 / unit)).astype(atoms.dtype)
    with samples.at_work(float(len(rows)) * atoms.size) as samples:
        if coder := objective.coder(atoms.shape, atoms.dtype, unit, samples.team):
            codes, penalties = coder.ask(atoms, rows, level, heat)
        else:
            pursuits = {
                each.method(objective.problem, len(atoms)): each
                for each in (ORMP_SCREENED, ORMP, OMP)
            }
            coding = objective.coding.posing(n_nonzero=level)
            coding = replace(coding, algorithm=pursuits[method], atom_ids=None)
            codes, penalties = (
                coding.encoder(atoms, samples.with_rows(rows)).code(rows),
                None,
            )
    names = "indices", "weights", "counts", "losses", "gradients"
    arrays = {name: np.asarray(getattr(codes, name)) for name in names}
    return arrays | {"penalties": 0.0 if penalties is None else penalties}
