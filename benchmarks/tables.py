"""The manual's tables of times and errors, and the README's pick of their rows.

It needs only the standard library. A table is stored as a CSV file of finished cells.
"""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
MEASURED = ROOT / "docs" / "measured"
README = ROOT / "README.rst"
START = ".. benchmarks/field.py writes from here"
END = ".. to here."

# The README's name for a row, its table, and its name there.
HEADLINES = (
    ("Learn until the error is 5.5%", "reach", "5.5%"),
    ("Learn until the error is 5.25%", "reach", "5.25%"),
    ("Learn to the end", "learning", "Patches"),
    ("Learn under an L1 penalty (objective)", "penalty", "Patches, alpha = 0.1"),
    ("Select among 1,024 named atoms", "learning", "Patches, 1,024 named candidates"),
    ("Code a patch by OMP", "coding", "OMP, float32"),
    ("Code a patch by ORMP", "coding", "ORMP, float32"),
    ("Code a patch by the lasso (objective)", "coding", "Lasso, float32"),
    (
        "Learn 1,024 atoms for activations",
        "large",
        "Learn to the end, k = 1,024, s = 8",
    ),
    ("Transform a single patch by ORMP", "small", "Code 1 row by transform"),
    ("The same by sparse_encode", "small", "Code 1 row by sparse_encode"),
    ("Learn 16 atoms from 100 patches", "small", "Learn, T = 100, k = 16, s = 3"),
)

Cells = list[str]


class Outcome(NamedTuple):
    """One library's time for a job, and what it left. Less is better in both."""

    seconds: float
    error: float | None = None
    is_share: bool = True  # Or else the value of an objective.


def cells(job: str, outcomes: Sequence[Outcome | str]) -> Cells:
    """Write a row, with the least time and the least error in bold.

    They are compared as printed, so figures that look the same are marked the same.
    """
    measured = [each for each in outcomes if isinstance(each, Outcome)]
    errors = [each for each in measured if each.error is not None]
    least = set()
    if len(outcomes) - outcomes.count("") > 1 and measured:
        least.add(_time(min(measured, key=lambda each: each.seconds)))
        least.update(map(_error, sorted(errors, key=lambda each: each.error or 0)[:1]))

    def cell(outcome: Outcome | str) -> str:
        if isinstance(outcome, str):
            return outcome
        parts = filter(None, (_time(outcome), _error(outcome)))
        return ", ".join(f"**{part}**" if part in least else part for part in parts)

    return [job, *map(cell, outcomes)]


def _time(outcome: Outcome) -> str:
    """Give two digits, which is all that a shared machine repeats."""
    seconds = float(f"{outcome.seconds:.2g}")
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    size, unit = next((pair for pair in units if seconds >= pair[0]), units[-1])
    value = seconds / size
    return f"{value:.{(value < 9.95) + (value < 0.995)}f} {unit}"


def _error(outcome: Outcome) -> str:
    if outcome.error is None:
        return ""
    if outcome.is_share:
        return f"{100 * outcome.error:#.3g}%"
    return f"{outcome.error:#.4g}".rstrip(".")


def write(path: Path, rows: Sequence[Sequence[str]]) -> None:
    """Store a table."""
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


def read(path: Path) -> Mapping[str, Cells]:
    """Give a stored table's rows, by their first cell."""
    with path.open(encoding="utf-8", newline="") as file:
        return {first: rest for first, *rest in csv.reader(file)}


def with_headlines(readme: str, folder: Path = MEASURED) -> str:
    """Give the README with the stored figures between its two markers."""
    rows = [["Job", "dictsel", "SPAMS", "scikit-learn"]]
    for job, table, name in HEADLINES:
        rows.append([job, *read(folder / f"{table}.csv")[name]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["=" * width for width in widths]
    lines = [
        "  ".join(map(str.ljust, row, widths)).rstrip()
        for row in (rule, rows[0], rule, *rows[1:], rule)
    ]
    (processor,) = read(folder / "machine.csv")["Processor"]
    block = "\n\n".join([START, "\n".join(lines), f"Processor: {processor}.", END])
    text, count = re.subn(f"(?s){re.escape(START)}.*{re.escape(END)}", block, readme)
    if count != 1:
        raise ValueError(f"The README must have the comments {START!r} and {END!r}.")
    return text
