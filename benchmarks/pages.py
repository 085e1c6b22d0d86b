"""Writes the verdicts, the manual's tables and the README's from the stored measurements.

It needs only the standard library. A page asks for a part by the comment ``.. measured: NAME``,
and what stands between that and ``.. end of measured`` is replaced.
"""

import math
import re
import statistics
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import suite
from harness import COLUMNS, MISSED, YARDSTICKS, Entry, Job, Row, Side

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.rst",
    ROOT / "docs" / "performance.rst",
    ROOT / "benchmarks" / "README.rst",
    suite.RESULTS / "README.rst",
]
PART = re.compile(r"(?ms)^(\.\. measured: (\w+)\n).*?^(\.\. end of measured)$")
WIDTH = 100
NEVER = "not reached"

# The tables that a job can name, and what the README calls each.
TABLES = {
    "fine": "Learning to within 1% of SPAMS's least error",
    "coarse": "Learning to within 10% of SPAMS's least error",
    "small": "Small fits, to within 1% of dictsel's error",
    "whole": "The default fit, beside SPAMS's best",
    "namesakes": "The default fit, beside scikit-learn's",
    "penalty": "The L1 fit",
    "streams": "Streams",
    "large": "Learning thousands of atoms",
    "selection": "Selection",
    "coding": "Coding many rows",
    "calls": "Coding a few rows",
    "regression": "OMP as a regressor",
    "restoring": "Restoration",
}
# A peer with this share less error is ahead: rounding and near-ties move it by less.
LESS_ERROR = 0.001
# One with this share more has about ours, since seeds move it by as much.
SAME_ERROR = 0.01


def write() -> None:
    """Bring every page up to date."""
    stored = suite.load()
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8"), stored), "utf-8")


def filled(text: str, stored: Mapping[str, suite.Measured]) -> str:
    """Give a page with each of its parts written afresh."""
    jobs = [e for each in stored.values() for e in each.entries if isinstance(e, Job)]
    parts = {name: _table(_of(jobs, name)) for name in TABLES} | {
        "summary": _summary(_of(jobs, "fine")),
        "levels": _levels(_of(jobs, "coarse"), _of(jobs, "fine")),
        "headlines": _headlines([job for job in jobs if job.headline]),
        "ahead": _ahead(jobs),
        "processor": _processor(stored),
        "machine": _machine(stored),
        "groups": _groups(stored),
        "verdicts": _verdicts(stored),
    }
    return PART.sub(
        lambda m: f"{m[1]}\n{parts[m[2]] or 'Not measured.'}\n\n{m[3]}", text
    )


def rows_of(entries: Iterable[Entry]) -> list[Row]:
    """Give the figures that are judged, without the notes."""
    rows: list[Row] = []
    for entry in entries:
        if not isinstance(entry, str):
            rows += entry.rows() if isinstance(entry, Job) else [entry]
    return rows


def tally(rows: Sequence[Row]) -> str:
    """Count the targets that were met and missed."""
    counts = Counter(row.verdict for row in rows if row.limit)
    return f"{counts.total() - counts[MISSED]} targets met, {counts[MISSED]} missed."


def cells(job: Job, columns: Sequence[str]) -> list[str]:
    """Write these sides of a job, with the least time and the best error in bold.

    They are compared as printed, so figures that look the same are marked the same.
    """
    shown = [job.sides[who] for who in columns if who in job.sides]
    best = set()
    if len(shown) > 1:
        best.add(_time(min(side.seconds or math.inf for side in shown)))
        if errors := [side.error for side in shown if side.error is not None]:
            best.add(
                _error((max if job.measure == "psnr" else min)(errors), job.measure)
            )

    def cell(side: Side) -> str:
        parts = filter(None, (_time(side.seconds), _error(side.error, job.measure)))
        return (
            ", ".join(f"**{part}**" if part in best else part for part in parts)
            or NEVER
        )

    return [cell(job.sides[who]) if who in job.sides else "" for who in columns]


def leads(job: Job) -> Iterator[tuple[str, str]]:
    """Yield each way in which a peer is ahead in a job, and by how much."""
    ours = job.ours
    for who, side in job.peers.items():
        excess = 0.0  # The share by which its error is above ours.
        if ours.error is not None and side.error is not None:
            psnr = job.measure == "psnr"
            ratio = (
                10 ** ((ours.error - side.error) / 10)
                if psnr
                else side.error / ours.error
            )
            excess = ratio - 1
            if excess < -LESS_ERROR:
                lead = f"{side.error - ours.error:.2f} dB" if psnr else f"{-excess:.1%}"
                yield f"{who} leaves less error", lead
        if side.seconds is not None and side.seconds < (ours.seconds or math.inf):
            how = f"{who} is quicker" + ", with more error" * (excess > SAME_ERROR)
            yield (
                how,
                _times(ours.seconds / side.seconds)
                if ours.seconds
                else "dictsel never gets there",
            )


def rst_table(rows: Iterable[Sequence[str]], header_rows: int = 1) -> str:
    """Lay out cells as a reStructuredText list table, which suits long ones."""
    lines = [".. list-table::", f"   :header-rows: {header_rows}", ""]
    for row in rows:
        for i, cell in enumerate(row):
            lines.append(f"   {' ' if i else '*'} - {cell}".rstrip())
    return "\n".join(lines) + "\n"


def _aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Lay out short cells as a table that is easy to read as text."""
    if not rows:
        return ""
    rule = ["=" * max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, row, map(len, rule))).rstrip()
        for row in (rule, header, rule, *rows, rule)
    )


def _of(jobs: Sequence[Job], table: str) -> list[Job]:
    return [job for job in jobs if job.table == table]


def _table(jobs: Sequence[Job]) -> str:
    sides = dict.fromkeys(who for job in jobs for who in job.sides)
    columns = [who for who in sides if who not in YARDSTICKS]
    return _aligned(
        ["Job", *columns], [[job.name, *cells(job, columns)] for job in jobs]
    )


def _headlines(jobs: Sequence[Job]) -> str:
    rows = []
    for job in jobs:
        ours, *theirs = cells(job, [next(iter(job.sides)), *job.peers])
        named = (f"{who} {cell}" for who, cell in zip(job.peers, theirs, strict=True))
        rows.append([job.headline, ours, "; ".join(named)])
    return _aligned(["Job", "dictsel", "Peers"], rows)


def _speed(job: Job) -> float:
    return job.sides["SPAMS"].seconds / (job.ours.seconds or math.inf)


def _levels(coarse: Sequence[Job], fine: Sequence[Job]) -> str:
    def figures(job: Job) -> list[str]:
        speed = _times(_speed(job)) if job.ours.seconds else ""
        return [*cells(job, ["dictsel", "SPAMS"]), speed]

    return _aligned(
        [
            "Data",
            "Within 1%: dictsel",
            "SPAMS",
            "Speed",
            "Within 10%: dictsel",
            "SPAMS",
            "Speed",
        ],
        [[a.name, *figures(a), *figures(b)] for a, b in zip(fine, coarse, strict=True)],
    )


def _summary(fine: Sequence[Job]) -> str:
    if not fine:
        return ""
    speeds = list(map(_speed, fine))
    return _wrapped(
        "dictsel learns to within 1% of SPAMS's least error sooner than SPAMS does on "
        f"**{sum(speed > 1 for speed in speeds)} of {len(speeds)} data sets**. Over all "
        f"{len(speeds)}, its median speed is **{_times(statistics.median(speeds))}** SPAMS's."
    )


def _ahead(jobs: Sequence[Job]) -> str:
    cases: dict[str, dict[str, list[str]]] = {
        table: defaultdict(list) for table in TABLES
    }
    for job in jobs:
        for how, lead in leads(job):
            cases[job.table][how].append(f"{job.name} ({lead})")
    bullets = []
    for table, ways in cases.items():
        if listed := [f"{how}: {'; '.join(ways[how])}." for how in sorted(ways)]:
            bullets.append(_wrapped(f"- **{TABLES[table]}.** {' '.join(listed)}", "  "))
    return "\n".join(bullets)


def _facts(stored: Mapping[str, suite.Measured]) -> dict[str, str]:
    """Join what is known of the machines, since groups may have run on several."""
    facts: dict[str, dict[str, None]] = defaultdict(dict)
    for measured in stored.values():
        for name, fact in measured.machine.items():
            facts[name][fact] = None
    return {name: "; or ".join(values) for name, values in facts.items()}


def _processor(stored: Mapping[str, suite.Measured]) -> str:
    return f"Processor: {_facts(stored)['Processor']}." if stored else ""


def _machine(stored: Mapping[str, suite.Measured]) -> str:
    return rst_table(_facts(stored).items(), header_rows=0).rstrip() if stored else ""


def _groups(stored: Mapping[str, suite.Measured]) -> str:
    minutes = {name: f"{each.seconds / 60:.1f}" for name, each in stored.items()}
    rows = [
        [f"``{name}``", group.subject, minutes.get(name, "")]
        for name, group in suite.GROUPS.items()
    ]
    return _aligned(["Group", "Measures", "Minutes"], rows)


def _verdicts(stored: Mapping[str, suite.Measured]) -> str:
    rows = {name: rows_of(measured.entries) for name, measured in stored.items()}
    parts = [tally([row for own in rows.values() for row in own])]
    if absent := [f"``{name}``" for name in suite.GROUPS if name not in stored]:
        parts.append(_wrapped(f"Not measured: {', '.join(absent)}."))
    for name, (facts, _, entries) in stored.items():
        origin = (
            f"dictsel {facts['dictsel']}, on {facts['Processor']}. {tally(rows[name])}"
        )
        notes = [origin, *(entry for entry in entries if isinstance(entry, str))]
        table = rst_table([COLUMNS, *(row.cells() for row in rows[name])]).rstrip()
        parts += [f"{name}\n{'-' * len(name)}", *map(_wrapped, notes), table]
    return "\n\n".join(parts)


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _times(ratio: float) -> str:
    """Give two digits of a ratio, or three where it would pass for 1."""
    decimals = 2 if ratio < 1.05 else 1 if ratio < 9.95 else 0
    return f"{ratio:,.{decimals}f}x"


def _time(seconds: float | None) -> str:
    """Give two digits, which is all that a shared machine repeats."""
    if seconds is None:
        return ""
    seconds = float(f"{seconds:.2g}")
    units = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
    size, unit = next((pair for pair in units if seconds >= pair[0]), units[-1])
    value = seconds / size
    return f"{value:.{(value < 9.95) + (value < 0.995)}f} {unit}"


def _error(error: float | None, measure: str) -> str:
    if error is None:
        return ""
    if measure == "share":
        return f"{100 * error:#.3g}".rstrip(".") + "%"
    return f"{error:.2f} dB" if measure == "psnr" else f"{error:#.4g}".rstrip(".")
