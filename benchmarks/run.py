"""Measure dictsel beside its peers, and write the verdicts and the manual's tables.

Install with ``pip install -e ".[benchmarks,activations]"``, and run on an idle machine. Each
group is stored as soon as it ends, and the pages are then written from all that is stored.
"""

import argparse
import sys
import textwrap
import time
import traceback
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import machine
import pages
import suite
from harness import MISSED, Entry, Row, Run


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the groups that the command line names. One that fails does not stop the others."""
    options = _parse(arguments)
    if options.pages:
        pages.write()
        return 0

    run = Run(options.quick, options.sets, options.seeds, options.only)
    folder = options.output or (suite.RESULTS if run.is_whole else None)
    machine.prepare(run.size(machine.N_THREADS, 1))
    facts, entries, failed = machine.describe(), [], []
    for name, fact in facts.items():
        print(f"{name + ':':<20}{fact}")
    for name in options.groups or suite.GROUPS:
        try:
            measured = _measure(name, run, facts)
        except Exception:
            traceback.print_exc()
            failed.append(name)
            continue
        entries += measured.entries
        if folder is not None:
            suite.save(folder, name, measured)
        if folder == suite.RESULTS:
            pages.write()

    rows = pages.rows_of(entries)
    print("", pages.tally(rows), sep="\n")
    print(*(_line(row) for row in rows if row.verdict == MISSED), sep="\n")
    if run.quick:
        print("The sizes were not those stated, so the verdicts mean nothing.")
    if failed:
        print(f"These groups failed: {', '.join(failed)}.")
    return bool(failed)


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="groups:\n"
        + "\n".join(
            f"  {name:<18}{group.subject}" for name, group in suite.GROUPS.items()
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help="default: all")
    parser.add_argument("--pages", action="store_true", help="only write the pages")
    parser.add_argument(
        "--output", type=Path, metavar="FOLDER", help="store there, and write no pages"
    )
    part = parser.add_argument_group(
        "partial runs, which are stored only under --output"
    )
    part.add_argument(
        "--quick", action="store_true", help="try the code at small sizes"
    )
    part.add_argument("--sets", nargs="+", default=(), help="only these of the panel")
    part.add_argument("--seeds", nargs="+", type=int, default=(), help="only these")
    part.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="of against_release, only the jobs with this text in their names",
    )
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.groups if name not in suite.GROUPS]:
        parser.error(f"no group {unknown[0]!r}: choose among {', '.join(suite.GROUPS)}")
    return options


def _measure(name: str, run: Run, facts: dict[str, str]) -> suite.Measured:
    print(f"\n{name}", flush=True)
    start, entries = time.perf_counter(), []
    for entry in getattr(import_module(f"groups.{suite.GROUPS[name].module}"), name)(
        run
    ):
        _show(entry)
        entries.append(entry)
    seconds = time.perf_counter() - start
    print(f"  ({seconds:.0f} s)", flush=True)
    return suite.Measured(facts, seconds, entries)


def _show(entry: Entry) -> None:
    if isinstance(entry, str):
        print(textwrap.indent(textwrap.fill(entry, 110), "  "))
    for row in pages.rows_of([entry]):
        print(_line(row) + f"\n      {row.detail}" * bool(row.detail), flush=True)


def _line(row: Row) -> str:
    name, figure, limit, verdict, _ = row.cells()
    return f"  {name:<72} {figure:>12} {limit:>22}  {verdict}".rstrip()


if __name__ == "__main__":
    sys.exit(main())
