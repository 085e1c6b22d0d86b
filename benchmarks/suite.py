"""The list of benchmarks, and their stored measurements. It needs only the standard library."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from harness import Entry, Job, Row, Side, Target

RESULTS = Path(__file__).parent / "results"


class Group(NamedTuple):
    """The module of `groups` that has the function of this name, and what that measures."""

    module: str
    subject: str


# In the order in which they run: those behind the README's figures are first.
GROUPS = {
    "time_to_error": Group(
        "learner", "The time to an error on the panel, and whole fits"
    ),
    "patches": Group("coding", "OMP and ORMP on many patches; blocks; dense codes"),
    "lasso": Group("coding", "The lasso, and fractions"),
    "single_rows": Group("single_rows", "Calls on one row or a few"),
    "namesakes": Group(
        "namesakes", "The default fit and the L1 fit, beside scikit-learn"
    ),
    "streams": Group("streaming", "``partial_fit``, for learning and for selection"),
    "thousand": Group("large_learning", "Learning 1,024 atoms for activations"),
    "restoring_costs": Group(
        "restoring", "Denoising's time beside BM3D; large pictures"
    ),
    "denoising": Group("restoring", "Denoised photographs beside BM3D's"),
    "inpainting": Group("restoring", "Filled gaps beside scikit-image's"),
    "selection": Group("selecting", "The selection methods on the panel"),
    "defaults": Group(
        "defaults", "What selection finds and costs by default, and exchange"
    ),
    "convergence": Group("learner", "The default fit against release 0.2; rare atoms"),
    "large_coding": Group("large_coding", "Coding activations among 4,096 atoms"),
    "vocabulary": Group("large_coding", "Coding token vectors among 50,000"),
    "one_signal": Group("single_rows", "One long signal among 20,000 atoms"),
    "regressors": Group("family", "OMP as a regressor, beside scikit-learn"),
    "elastic_net": Group("family", "A ridge, and an alpha for each row and atom"),
    "complex_signals": Group("family", "Complex OMP, and directions of arrival"),
    "thousands": Group("large_learning", "Learning 4,096 atoms for activations"),
    "growth": Group("scaling", "Time and memory at ten times each size; two threads"),
    "against_release": Group(
        "against_release", "Every coder and method against release 0.2"
    ),
    "restoring": Group("restoring", "Estimates and maps of noise; video; wide holes"),
    "variants": Group("selecting", "Constraints, masks, signs and losses"),
    "memory": Group("memory", "The memory guard's estimates"),
    "cluster": Group("cluster", "Two Dask workers against two threads"),
}


class Measured(NamedTuple):
    """One run of a group: its machine, the seconds that it took, and what it yielded."""

    machine: dict[str, str]
    seconds: float
    entries: list[Entry]


def save(folder: Path, name: str, measured: Measured) -> None:
    """Store a group, with an entry on each line."""
    entries = ",\n".join(json.dumps(each, default=_plain) for each in measured.entries)
    head = (
        f'"machine": {json.dumps(measured.machine)},\n"seconds": {measured.seconds:.0f}'
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(
        f'{{{head},\n"entries": [\n{entries}\n]}}\n', "utf-8"
    )


def load(folder: Path = RESULTS) -> dict[str, Measured]:
    """Give the groups that have been stored, in the order of the list."""
    found = {}
    for name in GROUPS:
        if (path := folder / f"{name}.json").exists():
            machine, seconds, entries = json.loads(path.read_text("utf-8")).values()
            found[name] = Measured(machine, seconds, list(map(_entry, entries)))
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, Job | Row):
        given = [
            f.name for f in fields(value) if getattr(value, f.name) is not f.default
        ]
        return {name: getattr(value, name) for name in given}
    return value.item()  # A scalar of NumPy's.


def _entry(stored: Any) -> Entry:
    if isinstance(stored, str):
        return stored
    if "sides" not in stored:
        return Row(**stored | {"limit": tuple(stored.get("limit", ())) or None})
    sides = {who: Side(*side) for who, side in stored["sides"].items()}
    targets = tuple(Target(*target) for target in stored.get("targets", ()))
    return Job(**stored | {"sides": sides, "targets": targets})
