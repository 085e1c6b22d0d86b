"""What the memory guard expects of a job, beside what the job takes."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from harness import Report, Row, Run, in_fresh_process, peak_memory, reset_peak_memory
from scipy import sparse

from dictsel import ReplacementOMPDictionary
from dictsel._utils import memory as guard

LOOSEST = 3.0  # An estimate of more than this many peaks would refuse jobs that fit.


class Fit(NamedTuple):
    """A fit to Gaussian rows, which are sparse if they have a count of non-zeros."""

    shape: tuple[int, int]
    k: int
    options: dict[str, Any]
    row_nonzeros: int = 0
    n_candidates: int = 0
    batch_rows: int = 0  # Those of a call to `partial_fit`, or 0 for `fit`.


JOBS = {
    "Sparse": Fit((1000, 50_000), 2, {}, row_nonzeros=20),
    "Sparse, more atoms": Fit((1000, 20_000), 100, {}, row_nonzeros=20),
    "Wide": Fit((2000, 4000), 12, {}),
    "Wide, not refined": Fit((2000, 4000), 12, {"refine": False}),
    "Tall": Fit((1_000_000, 8), 8, {}),
    "Large k": Fit((10_000, 128), 4096, {}),
    "Large k, wide": Fit((3000, 2000), 512, {}),
    "Huber": Fit((2000, 4000), 12, {"loss": "huber"}),
    "L1": Fit((5000, 512), 1024, {"penalty": "l1", "alpha": 3.0}),
    "Stream": Fit((8000, 2000), 32, {}, batch_rows=500),
    "Stream, sparse": Fit((600, 50_000), 4, {}, row_nonzeros=20, batch_rows=100),
    "Stream, named": Fit((6000, 1000), 16, {}, n_candidates=500, batch_rows=500),
    "Named": Fit((20_000, 64), 32, {}, n_candidates=1024),
    "Named, sparse": Fit((1000, 20_000), 8, {}, row_nonzeros=20, n_candidates=200),
    "Exemplars": Fit((3000, 1000), 16, {"candidates": "data"}),
    "Exchange": Fit((1000, 2000), 8, {"exchange": True}, n_candidates=500),
}


def memory(run: Run) -> Report:
    """Run each job in a new process, and compare the largest estimate with the peak."""
    yield (
        "The peak is the rise in resident memory during the fit, with X in memory "
        "already. The estimate is the most that the fit asks the guard for. Rows are "
        "Gaussian and float64, with s = 2 and one pass; sparse ones have 20 non-zeros."
    )
    ratios = []
    for name, job in JOBS.items():
        if run.quick:
            shape = min(job.shape[0], 200), min(job.shape[1], 50)
            job = job._replace(shape=shape, k=min(job.k, 8))
        estimate, peak = in_fresh_process(_measure, job)
        ratios.append(estimate / peak)
        label = f"{name}, {job.shape[0]:,} x {job.shape[1]:,}, k = {job.k:,}"
        detail = f"an estimate of {estimate:,.0f} MB, for a peak of {peak:,.0f}"
        yield Row(label, ratios[-1], "x", (">=", 1), detail)
    yield Row("The loosest estimate", max(ratios), "x", ("<=", LOOSEST))


def _measure(job: Fit) -> tuple[float, float]:
    """Give the estimate and the peak, in megabytes."""
    fit, asked, check = _prepared(job), [0.0], guard.check_memory

    def recording(n_bytes: float, remedy: str) -> None:
        asked.append(n_bytes)
        check(n_bytes, remedy)

    for name, module in list(sys.modules.items()):
        if name.startswith("dictsel") and vars(module).get("check_memory") is check:
            module.check_memory = recording
    before = reset_peak_memory()
    fit()
    return max(asked) / 1e6, peak_memory() - before


def _prepared(job: Fit) -> Callable[[], None]:
    rng, (n_rows, d) = np.random.default_rng(0), job.shape
    if size := n_rows * job.row_nonzeros:
        places = np.arange(size) // job.row_nonzeros, rng.integers(d, size=size)
        X = sparse.csr_matrix((rng.standard_normal(size), places), job.shape)
    else:
        X = rng.standard_normal(job.shape)
    options = {"n_nonzero_coefs": 2, "max_iter": 1, "random_state": 0, **job.options}
    if job.n_candidates:
        options["candidates"] = rng.standard_normal((job.n_candidates, d))
    model = ReplacementOMPDictionary(job.k, n_jobs=2, **options)

    def fit() -> None:
        if not job.batch_rows:
            model.fit(X)
            return
        for start in range(0, n_rows, job.batch_rows):
            model.partial_fit(X[start : start + job.batch_rows])

    return fit
