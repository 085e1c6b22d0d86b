"""The stored form of an estimator's state, field by field, and its older forms.

A stored state holds the parameters, plain arrays and numbers. The names here are the
format: the working classes may change theirs freely.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._fit.buffer import Stream
from .._fit.config import CANDIDATES_AN_ATOM
from .._fit.edits import checksum
from .._learning.replay import Replay
from .._learning.step import Learnt
from .._samples import Held
from .._selection.draw import Draw
from .._selection.experts import Experts
from .._selection.review import Review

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
    if state.get("_stream") is not None and not state.get("pickle_rows"):
        state["_stream"], state["_learnt"] = state["_stream"].without_rows(
            state["_learnt"], state["_candidate_rows"]
        )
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


def _store_learnt(learnt: Learnt) -> State:
    return {
        "atoms": learnt.atoms,
        "average": learnt.average,
        "anchors": learnt.anchors,
        "ages": learnt.ages,
        "masses": learnt.masses,
        "pasts": learnt.pasts,
        "heat": float(learnt.heat),
        "precise": learnt.precise,
        "n_steps": learnt.n_steps,
    }


def _restore_learnt(state: State) -> Learnt:
    return Learnt(
        atoms=state["atoms"],
        average=state["average"],
        anchors=state["anchors"],
        ages=state["ages"],
        masses=state["masses"],
        pasts=state["pasts"],
        heat=state["heat"],
        precise=state["precise"],
        n_steps=state["n_steps"],
    )


def _store_replay(replay: Replay) -> State:
    return {
        "held": _store_held(replay.held),
        "reviewed": replay.reviewed,
        "fresh": replay.fresh,
        "credit": float(replay.credit),
        "n_gone": float(replay.n_gone),
        "thinned": replay.thinned,
        "n_annealed": replay.n_annealed,
        "algorithm": replay.algorithm,
    }


def _restore_replay(state: State) -> Replay:
    return replace(
        Replay.of(_restore_held(state["held"])),
        reviewed=state["reviewed"],
        fresh=state["fresh"],
        credit=state["credit"],
        n_gone=state["n_gone"],
        thinned=state["thinned"],
        n_annealed=state["n_annealed"],
        algorithm=state["algorithm"],
    )


def _store_held(held: Held) -> State:
    return {"rows": held.rows, "blocks": held.blocks, "weights": held.weights}


def _restore_held(state: State) -> Held:
    return Held(rows=state["rows"], blocks=state["blocks"], weights=state["weights"])


def _store_review(review: Review) -> State:
    return {
        "held": _store_held(review.draw.held),
        "numbers": review.draw.numbers,
        "sizes": review.draw.sizes,
        "priorities": review.draw.priorities,
        "reviewed": review.reviewed,
        "fresh": review.fresh,
    }


def _restore_review(state: State) -> Review:
    draw = Draw(
        held=_restore_held(state["held"]),
        numbers=state["numbers"],
        sizes=state["sizes"],
        priorities=state["priorities"],
    )
    return Review(draw=draw, reviewed=state["reviewed"], fresh=state["fresh"])


def _store_stream(stream: Stream) -> State:
    return {
        "seed": stream.seed,
        "waiting": _store_held(stream.waiting),
        "recent": stream.recent,
        "n_learnt": stream.n_learnt,
        "replay": stream.replay and _store_replay(stream.replay),
        "review": stream.review and _store_review(stream.review),
        "pool_size": stream.pool_size,
    }


def _restore_stream(state: State) -> Stream:
    return Stream(
        seed=state["seed"],
        waiting=_restore_held(state["waiting"]),
        recent=state["recent"],
        n_learnt=state["n_learnt"],
        replay=state["replay"] and _restore_replay(state["replay"]),
        review=state["review"] and _restore_review(state["review"]),
        pool_size=state["pool_size"],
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
    for name, value in (
        ("warm_start", False),
        ("forgetting", 1.0),
        ("pickle_rows", False),
        ("ridge", 0.0),
    ):
        if name in _parameters(kind):
            state.setdefault(name, value)
    if "atom_ids" in state:  # A prepared coder, which has no parameters.
        state["ridge"] = 0.0
    if "_stream" in state:
        refined = state["_fixed"]["refine"]
        state["loss_curve_"], state["converged_"] = np.zeros(0), not refined
        state["_best_algorithm"] = state["_pool_labels"] = None
        state["_checksum"] = checksum(state["components_"])
        refiner, stream = state.pop("_refiner"), state["_stream"]
        state["_learnt"] = refiner and _learnt_of(refiner, stream, state["_scale"])
        state["_stream"] = stream and _replaying(stream, refined)
        if stream and not refined:
            state |= _reviewing(state)
    return state


def _reviewing(state: State) -> State:
    """Where a stream held rows that stand for all, have it start again from them."""
    stream, pool_size = state["_stream"], state["_fixed"]["max_candidates"] or 0
    held = stream["first"] or stream["waiting"]
    if not (pool_size or stream["phase"] in ("young", "warming")):
        return {}
    if pool_size and (n_held := len(held["rows"])):
        # The rows were drawn by the old seed, so it cannot draw among them.
        stream = stream | {"seed": stream["seed"] + 1}
        held = held | {"weights": held["weights"] * state["n_samples_seen_"] / n_held}
    if stream["phase"] == "warming" and not pool_size:
        pool_size = CANDIDATES_AN_ATOM * state["n_components_"]
    review = _store_review(Review.of(Draw.none(_restore_held(held))))
    changes = {"waiting": held, "review": review, "pool_size": pool_size}
    return {"_stream": stream | changes, "_experts": None}


def _learnt_of(refiner: State, stream: State, scale: float) -> State:
    """Drop the padding, and put the masses in the data's units, by the size of an entry."""
    d, masses = refiner["n_features"], refiner["masses"]
    masses = masses * (d * scale**2 / (masses.sum() or 1))
    n_held = (stream["reservoir"] or {"n_offered": 0})["n_offered"]
    n_fitted = stream["n_learnt"] if stream["phase"] == "refining" and not n_held else 0
    return {
        "atoms": refiner["atoms"][:, :d].copy(),
        "average": refiner["average"][:, :d].copy(),
        "anchors": refiner["average"][:, :d].copy(),
        "ages": refiner["ages"],
        "masses": masses,
        "pasts": masses * n_fitted,
        "heat": 0.0,
        "precise": False,
        "n_steps": refiner["n_steps"],
    }


def _replaying(stream: State, refined: bool) -> State:
    """Turn the reservoir into a replay. The rows that wait are learnt with the next batch."""
    stream = stream | {"replay": None, "review": None, "pool_size": 0}
    reservoir, waiting = stream.pop("reservoir"), stream["waiting"]
    if not refined:
        return stream
    held = {name: values[:0] for name, values in waiting.items()}
    if reservoir:
        order = np.argsort(reservoir["blocks"], kind="stable")
        held = {
            "rows": (reservoir["rows"] * reservoir["units"][:, None])[order],
            "blocks": reservoir["blocks"][order],
            "weights": reservoir["weights"][order]
            * (reservoir["n_offered"] / len(order)),
        }
    n_gone = max(stream["n_learnt"] - len(held["rows"]), 0.0)
    replay = {
        "held": held,
        "reviewed": np.zeros(2),
        "fresh": np.zeros(2),
        "credit": 0.0,
        "n_gone": n_gone,
        "thinned": bool(len(held["rows"]) and n_gone),
        "n_annealed": 0,
        "algorithm": None,
    }
    return stream | {"replay": replay}


def _by_atom(refiner: State) -> State:
    """Take each atom's mass from the sums A = W' W, of codes W."""
    refiner = dict(refiner)
    A = refiner.pop("A")
    return refiner | {
        "masses": np.diagonal(A).astype(np.float64),
    }


def _unweighted(rows: NDArray[np.floating], blocks: NDArray[np.intp]) -> State:
    return {"rows": rows, "blocks": blocks, "weights": np.ones(len(rows))}


_PARTS: dict[str, tuple[Callable[[Any], State], Callable[[State], Any]]] = {
    "_experts": (_store_experts, _restore_experts),
    "_learnt": (_store_learnt, _restore_learnt),
    "_stream": (_store_stream, _restore_stream),
}
_MIGRATIONS = {1: _from_format_1, 2: _from_format_2}
