"""The stored form of an estimator's state, field by field, and its older forms.

A stored state holds the parameters, plain arrays and numbers. The names here are the
format: the working classes may change theirs freely.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._fit.buffer import Phase, Stream
from .._fit.edits import checksum
from .._refinement.replay import Reservoir
from .._refinement.steps import Refiner
from .._samples import Held
from .._selection.experts import Experts

# Raise this whenever the stored state changes, add a migration from the version before, and
# store a pickle of the new format beside the others in tests/pickles.
FORMAT_VERSION = 3

State = dict[str, Any]

# The parameters that format 1 lacks, with the values that keep its meaning.
_SINCE_FORMAT_1: State = {
    "penalty": "l0",
    "exchange": False,
    "keep": None,
    "max_candidates": None,
    "min_gain": 0.0,
    "normalize_atoms": True,
    "sum_to_one": False,
}
# The same, for what may not change in mid-stream.
_FIXED_SINCE_FORMAT_1: State = {
    "sum_to_one": False,
    "normalize_atoms": True,
    "keep": (),
    "max_candidates": None,
}


def stored_state(attributes: State) -> State:
    """Give what a pickle holds of an estimator's attributes."""
    state = {**attributes, "_format_version": FORMAT_VERSION}
    for name, (store, _) in _PARTS.items():
        if state.get(name) is not None:
            state[name] = store(state[name])
    return state


def restored_state(state: State, estimator: object) -> State:
    """Give an estimator's attributes from a stored state of any released format."""
    state = dict(state)
    version = state.pop("_format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {type(estimator).__name__} was pickled in format version {version}, "
            f"but this release of dictsel reads only up to {FORMAT_VERSION}. "
            "Upgrade dictsel to load it."
        )
    for older in range(version, FORMAT_VERSION):
        state = _MIGRATIONS[older](state, type(estimator))
    for name, (_, restore) in _PARTS.items():
        if state.get(name) is not None:
            state[name] = restore(state[name])
    return state


def _store_experts(experts: Experts) -> State:
    return {"scores": experts.scores, "gaps": experts.gaps}


def _restore_experts(state: State) -> Experts:
    return Experts(scores=state["scores"], gaps=state["gaps"])


def _store_refiner(refiner: Refiner) -> State:
    return {
        "atoms": refiner.atoms,
        "average": refiner.average,
        "slopes": refiner.slopes,
        "masses": refiner.masses,
        "ages": refiner.ages,
        "n_features": refiner.n_features,
        "ramp": refiner.ramp,
        "n_steps": refiner.n_steps,
        "price": refiner.price,
        "level": refiner.level,
    }


def _restore_refiner(state: State) -> Refiner:
    return Refiner(
        atoms=state["atoms"],
        average=state["average"],
        slopes=state["slopes"],
        masses=state["masses"],
        ages=state["ages"],
        n_features=state["n_features"],
        ramp=state["ramp"],
        n_steps=state["n_steps"],
        price=state["price"],
        level=state["level"],
    )


def _store_reservoir(reservoir: Reservoir) -> State:
    return {
        "rows": reservoir.rows,
        "units": reservoir.scales,
        "norms": reservoir.norms,
        "blocks": reservoir.blocks,
        "births": reservoir.births,
        "weights": reservoir.weights,
        "n_offered": reservoir.n_offered,
    }


def _restore_reservoir(state: State) -> Reservoir:
    return Reservoir(
        rows=state["rows"],
        scales=state["units"],
        norms=state["norms"],
        blocks=state["blocks"],
        births=state["births"],
        weights=state["weights"],
        n_offered=state["n_offered"],
    )


def _store_held(held: Held) -> State:
    return {"rows": held.rows, "blocks": held.blocks, "weights": held.weights}


def _restore_held(state: State) -> Held:
    return Held(rows=state["rows"], blocks=state["blocks"], weights=state["weights"])


def _store_stream(stream: Stream) -> State:
    return {
        "seed": stream.seed,
        "phase": stream.phase.value,
        "waiting": _store_held(stream.waiting),
        "recent": stream.recent,
        "n_learnt": stream.n_learnt,
        "reservoir": stream.reservoir and _store_reservoir(stream.reservoir),
        "first": stream.first and _store_held(stream.first),
    }


def _restore_stream(state: State) -> Stream:
    return Stream(
        seed=state["seed"],
        phase=Phase(state["phase"]),
        waiting=_restore_held(state["waiting"]),
        recent=state["recent"],
        n_learnt=state["n_learnt"],
        reservoir=state["reservoir"] and _restore_reservoir(state["reservoir"]),
        first=state["first"] and _restore_held(state["first"]),
    )


def _parameters(kind: type) -> set[str]:
    """Name the parameters of a class and of its bases, which a subclass may not pass on."""
    makers = (vars(base).get("__init__") for base in kind.__mro__)
    return {
        name for make in makers if make for name in inspect.signature(make).parameters
    }


def _from_format_1(state: State, kind: type) -> State:
    """Add the newer parameters, part experts from refiner, and name the stream's phase."""
    for name in _SINCE_FORMAT_1.keys() & _parameters(kind):
        state.setdefault(name, _SINCE_FORMAT_1[name])
    if (learning := state.pop("_learning", None)) is not None:
        experts = {"scores": learning["scores"], "gaps": learning["gaps"]}
        state["_experts"] = None if learning["scores"] is None else experts
        state["_refiner"] = learning["refiner"] and _by_atom(learning["refiner"])
    if "_stream" in state:
        stream = state["_stream"] = dict(state["_stream"])
        if stream.pop("warming"):
            stream["phase"] = "warming"
        elif state["_fixed"]["refine"]:
            stream["phase"] = "refining"
        else:
            stream["phase"] = "selecting" if stream["first"] is None else "young"
        stream["waiting"] = _unweighted(stream["waiting"], stream.pop("waiting_blocks"))
        stream["first"] = stream["first"] and _unweighted(*stream["first"])
        if reservoir := stream["reservoir"]:
            stream["reservoir"] = reservoir | {
                "weights": np.ones(len(reservoir["rows"]))
            }
        state["_fixed"] = state["_fixed"] | _FIXED_SINCE_FORMAT_1
        state["_labels"] = state["_candidate_rows"] = None
    return state


def _from_format_2(state: State, kind: type) -> State:
    """Add the newer parameters. A model's history of learning is not known."""
    for name, value in ("warm_start", False), ("forgetting", 1.0):
        if name in _parameters(kind):
            state.setdefault(name, value)
    if "_stream" in state:
        refined = state["_fixed"]["refine"]
        state["loss_curve_"], state["converged_"] = np.zeros(0), not refined
        state["_checksum"] = checksum(state["components_"])
    return state


def _by_atom(refiner: State) -> State:
    """Turn the sums A = W' W and B = W' X, of codes W, into each atom's parabola."""
    refiner = dict(refiner)
    A, B = refiner.pop("A"), refiner.pop("B")
    return refiner | {
        "slopes": B - A @ refiner["atoms"],
        "masses": np.diagonal(A).astype(np.float64),
        "level": np.inf,
    }


def _unweighted(rows: NDArray[np.floating], blocks: NDArray[np.intp]) -> State:
    return {"rows": rows, "blocks": blocks, "weights": np.ones(len(rows))}


_PARTS: dict[str, tuple[Callable[[Any], State], Callable[[State], Any]]] = {
    "_experts": (_store_experts, _restore_experts),
    "_refiner": (_store_refiner, _restore_refiner),
    "_stream": (_store_stream, _restore_stream),
}
_MIGRATIONS = {1: _from_format_1, 2: _from_format_2}
