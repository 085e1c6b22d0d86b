"""Exemplar selection among thousands of rows, offline and in a stream."""

import time
from functools import partial
from typing import Any

import numpy as np
import workload
from activations import activations
from contenders import fit, model, product
from harness import Report, Row, Run, duration, once
from panel import FIVE_SEEDS, STREAMS, Dataset

from dictsel.candidates import exemplars as drawn_exemplars


def _data(n_rows: int, n_candidates: int, k: int, s: int) -> Dataset:
    X, held_out = activations(n_rows, 2000)
    return Dataset(X, held_out, drawn_exemplars(X, n_candidates, random_state=0), k, s)


def exemplars(run: Run) -> Report:
    """Select 1,024 of 4,096 activations, beside Replacement Greedy."""
    yield "Activations in float32, with s = 8. An error is ORMP's, on held-out rows."
    k = run.size(1024, 16)
    data = _data(run.size(32_000, 400), 4 * k, k, 8)
    select = partial(fit, data.X, k, data.s, candidates=data.candidates)
    ours, greedy = once(select()), once(select(method="replacement_greedy"))
    errors = [data.error(atoms) for atoms in (ours.result, greedy.result)]
    name = "1,024 of 4,096, on 32,000 rows"
    detail = f"default {errors[0]:.4f}; Greedy {errors[1]:.4f}"
    yield Row(
        f"{name}: error over Greedy's", errors[0] / errors[1], "x", ("<=", 1.02), detail
    )
    ratio = ours.seconds / greedy.seconds
    detail = f"default {duration(ours.seconds)}; Greedy {duration(greedy.seconds)}"
    yield Row(f"{name}: time over Greedy's", ratio, "x", ("<=", 1 / 3), detail)


def many_exemplars(run: Run) -> Report:
    """Select 4,096 of 8,192 activations, for codes of 32 atoms."""
    k, times = run.size(4096, 40), []
    data = _data(run.size(16_000, 400), 2 * k, k, 32)

    def record(news: dict[str, Any]) -> None:
        times.append(time.perf_counter())

    (unit,) = run.race(product(data.X, data.candidates.astype(data.X.dtype)), turns=2)
    start = time.perf_counter()
    ours = once(fit(data.X, k, data.s, candidates=data.candidates, callback=record))
    name = "4,096 of 8,192, s = 32, on 16,000 rows"
    detail = (
        f"{duration(ours.seconds)}, error {data.error(ours.result):.4f}; a product "
        f"{duration(unit.seconds)}; random atoms {data.error(data.candidates[:k]):.4f}"
    )
    yield Row(name, ours.seconds / unit.seconds, " products", ("<=", 100), detail)
    yield Row(f"{name}: wait for the first atom", times[0] - start, " s")


def sorted_stream(run: Run) -> Report:
    """Stream rows class by class, with the rows for candidates."""
    yield (
        'Batches of 256 rows with ``candidates="data"``, against ``fit`` with the same '
        "parameters, as a mean over five seeds. The stream sees one class after another: "
        "photographs with ``max_candidates``, and digits without."
    )
    seeds = run.seeds or FIVE_SEEDS[: run.size(5, 1)]
    photographs = [_photographs(run, seed) for seed in seeds]
    digits = [STREAMS["sorted digits"](seed) for seed in seeds]
    yield _against_fit("Photographs", photographs, 6 * photographs[0].k)
    yield _against_fit("Digits", digits, None)


def _photographs(run: Run, seed: int) -> Dataset:
    X, held_out = (
        np.vstack(
            [
                workload.patches(
                    run.size(4000, 100), seed=2 * seed + i, images=(image,)
                )
                for image in workload.STANDARD
            ]
        )
        for i in (0, 1)
    )
    return Dataset(X, held_out, X, run.size(100, 10), 5)


def _against_fit(name: str, sets: list[Dataset], max_candidates: int | None) -> Row:
    errors, times = [], []
    for seed, data in enumerate(sets):
        X, sizes = data.X, (data.k, data.s)
        options = {"candidates": "data", "max_candidates": max_candidates}
        offline = once(fit(X, *sizes, random_state=seed, **options))
        stream = model(*sizes, random_state=seed, **options)
        start = time.perf_counter()
        for first in range(0, len(X), 256):
            stream.partial_fit(X[first : first + 256])
        times.append((time.perf_counter() - start, offline.seconds))
        errors.append([data.error(stream.components_), data.error(offline.result)])
    (ours, theirs), seconds = np.mean(errors, axis=0), np.mean(times, axis=0)
    detail = (
        f"{len(X):,} rows: stream {duration(seconds[0])}, error {ours:.4f}; "
        f"fit {duration(seconds[1])}, error {theirs:.4f}"
    )
    return Row(f"{name}: error over the fit's", ours / theirs, "x", ("<=", 1.1), detail)
