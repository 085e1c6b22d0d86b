"""Lends joblib's threads to the kernels."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController

from .._core.team import Team

# Multiply-adds below which starting a thread costs more than it saves.
LEAST_SHARED_WORK = 3e7


class _BlasLimit:
    """Holds BLAS to one thread while any job runs, in whichever thread it began.

    BLAS threads spin for a while after each call, on the cores that the team needs, and
    sums would depend on their number.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_jobs = 0
        self.limiter: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if self.n_jobs == 0:
                self.limiter = _controller().limit(limits=1, user_api="blas")
            self.n_jobs += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.n_jobs -= 1
            if self.n_jobs == 0:
                self.limiter.restore_original_limits()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


_single_threaded_blas = _BlasLimit()


@contextmanager
def threads(n_jobs: int | None, work: float) -> Iterator[Team]:
    """Give a team for a job of about `work` multiply-adds.

    joblib looks for results only every 10 ms, longer than a round takes. So one call
    starts helpers for the whole job, from a thread that nobody waits for. The caller
    works as well, and finishes alone if joblib grants no threads.
    """
    team = Team(_n_threads(n_jobs) if work >= LEAST_SHARED_WORK else 1)
    with _single_threaded_blas:
        try:
            if team.size > 1:
                threading.Thread(target=_recruit, args=(team,), name="dictsel").start()
            yield team
        finally:
            team.close()


def _n_threads(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as joblib does, whether or not it could start processes.

    Threads far beyond the cores would only take memory.
    """
    if n_jobs is None:
        n_jobs = effective_n_jobs(None)
    if n_jobs < 0:
        return int(max(cpu_count() + 1 + n_jobs, 1))
    return int(min(n_jobs, 4 * (os.cpu_count() or 1)))


def _recruit(team: Team) -> None:
    # No thread can start once the interpreter is shutting down.
    with suppress(RuntimeError):
        Parallel(n_jobs=team.size, require="sharedmem", batch_size=1)(
            delayed(team.serve)(member) for member in range(1, team.size)
        )
