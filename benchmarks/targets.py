"""Measure dictsel against each of its targets, beside SPAMS and scikit-learn.

Install with ``pip install -e ".[benchmarks]"``, and run on an idle machine.
"""

import argparse
import time
from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import machine
from harness import Row, Run, as_rst, as_text, rst_table

# Each group is the function of that name in a module of the package `groups`.
GROUPS = {
    "selection": "selecting",
    "coding": "coding",
    "batches": "batches",
    "blocks": "batches",
    "single_rows": "single_rows",
    "one_signal": "single_rows",
    "vocabulary": "vocabulary",
    "vocabulary_batch": "vocabulary",
    "large_coding": "large_coding",
    "coding_costs": "large_coding",
    "against_release": "against_release",
    "scaling": "scaling",
    "methods": "selecting",
    "variants": "selecting",
    "learning": "learning",
    "thousand": "large_learning",
    "thousands": "large_learning",
    "convergence": "learner",
    "time_to_error": "learner",
    "learning_streams": "learner",
    "growth": "large_learning",
    "exemplars": "exemplars",
    "many_exemplars": "exemplars",
    "sorted_stream": "exemplars",
    "lasso": "lasso",
    "penalty": "lasso",
    "minibatch": "lasso",
    "fullbatch": "lasso",
    "streams": "streaming",
    "images": "streaming",
    "cluster": "scaling",
    "defaults": "defaults",
    "rule": "library",
    "planted": "library",
    "exchange": "library",
    "swapping": "library",
    "restoring": "restoring",
    "memory": "memory",
    "limits": "limits",
}

METHOD = (
    "Unless a row says otherwise: 20,000 mean-free 8 x 8 patches of photographs, 1,024 "
    "candidates, k = 256, s = 8, float64 and two threads. A product is the time of one "
    "``X @ candidates.T`` into a ready array. An error is the share of energy that OMP "
    "codes leave in held-out rows. The sides of a ratio run in turns, and each keeps "
    "its best of up to five; a call that takes over four seconds runs once. A goal is "
    "a harder limit than the target above it."
)
QUICK = "Quick run: the sizes are not those stated, and the verdicts mean nothing."


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the groups that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)} (default: all)"
    )
    parser.add_argument(
        "--quick", action="store_true", help="only try the code, at small sizes"
    )
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FOLDER",
        help="also write GROUP.rst for each group that runs, and machine.rst",
    )
    parser.add_argument("--sets", nargs="+", default=(), help="only these of the panel")
    parser.add_argument("--seeds", nargs="+", type=int, default=(), help="of the panel")
    parser.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="of against_release, only the jobs with this text in their names",
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.groups if name not in GROUPS]:
        parser.error(f"no group {unknown[0]!r}: choose among {', '.join(GROUPS)}")

    run = Run(options.quick, options.output, options.sets, options.seeds, options.only)
    machine.prepare(run.size(machine.N_THREADS, 1))
    facts, warning = machine.describe(), [QUICK] if run.quick else []
    for name, fact in facts.items():
        print(f"{name + ':':<20}{fact}")
    print("", *map(as_text, [METHOD, *warning]), sep="\n")
    _save(run, "machine", f"{rst_table(facts.items(), header_rows=0)}\n{METHOD}\n")

    # Groups can be run one by one, so each page names its own machine.
    origin = f"dictsel {facts['dictsel']}, on {facts['Processor']}."
    rows = []
    for name in options.groups or GROUPS:
        print(f"\n{name}", flush=True)
        start, entries = time.perf_counter(), []
        for entry in getattr(import_module(f"groups.{GROUPS[name]}"), name)(run):
            print(as_text(entry), flush=True)
            entries.append(entry)
        print(f"  ({time.perf_counter() - start:.0f} s)")
        _save(run, name, as_rst([origin, *warning, *entries]))
        rows += [entry for entry in entries if isinstance(entry, Row) and entry.limit]

    counts = Counter(row.verdict for row in rows)
    print("\n" + ", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    for row in rows:
        if row.verdict == row.verdicts[1]:
            print(as_text(row).splitlines()[0])


def _save(run: Run, name: str, text: str) -> None:
    if run.output is not None:
        run.output.mkdir(parents=True, exist_ok=True)
        (run.output / f"{name}.rst").write_text(text)


if __name__ == "__main__":
    main()
