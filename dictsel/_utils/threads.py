"""Lends joblib's threads to the kernels."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cache

from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import BACKENDS, get_active_backend
from threadpoolctl import ThreadpoolController

from .._core.team import Team

# Multiply-adds below which starting a thread costs more than it saves.
LEAST_SHARED_WORK = 3e7

# The backends whose count of jobs is one of this machine's cores, and not of a cluster's.
_LOCAL_BACKENDS = ("loky", "multiprocessing", "threading")

# Held while BLAS's limits are read and set. A fork waits for it, so that the child finds
# neither this lock nor threadpoolctl's own in the hands of a thread that is gone.
_blas_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_blas_lock.acquire,
        after_in_parent=_blas_lock.release,
        after_in_child=_blas_lock.release,
    )


@cache
def _blas_libraries() -> list[ThreadpoolController]:
    blas = ThreadpoolController().select(user_api="blas")
    return [blas.select(filepath=info["filepath"]) for info in blas.info()]


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread, in a block that must end in the thread where it began.

    BLAS threads spin for a while after each call, on the cores that the team needs, and
    sums would depend on their number.

    Some libraries keep a limit for each thread, and others one for the process, which
    threadpoolctl 3.8 lets only the thread that set it undo. So each job undoes its own.
    It leaves alone a library that has one thread already: that may be another job's
    limit, which this one would put back for good if it ended last.
    """
    limits = ExitStack()
    try:
        with _blas_lock:
            for library in _blas_libraries():
                if library.lib_controllers[0].get_num_threads() != 1:
                    limits.enter_context(library.limit(limits=1))
        yield
    finally:
        with _blas_lock:
            limits.close()


@contextmanager
def threads(n_jobs: int | None, work: float, calls_blas: bool = True) -> Iterator[Team]:
    """Give a team for a job of about `work` multiply-adds.

    joblib looks for results only every 10 ms, longer than a round takes. So one call
    starts helpers for the whole job, from a thread that nobody waits for. The caller
    works as well, and finishes alone if joblib grants no threads.
    """
    team = Team(n_threads(n_jobs) if work >= LEAST_SHARED_WORK else 1)
    with single_threaded_blas() if calls_blas else nullcontext():
        try:
            if team.size > 1:
                recruiter = threading.Thread(
                    target=_recruit, args=(team,), name="dictsel"
                )
                with suppress(RuntimeError):  # No thread can start.
                    recruiter.start()
            yield team
        finally:
            team.close()


def n_threads(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as joblib does, whether or not it could start processes.

    Threads far beyond the cores would only take memory.
    """
    if n_jobs is None:
        local = type(get_active_backend()[0]) in map(BACKENDS.get, _LOCAL_BACKENDS)
        n_jobs = effective_n_jobs(None) if local else 1
    if n_jobs < 0:
        return int(max(cpu_count() + 1 + n_jobs, 1))
    return int(min(n_jobs, 4 * (os.cpu_count() or 1)))


def _recruit(team: Team) -> None:
    # No thread can start at the system's limit, or once the interpreter is shutting down.
    # A pool that has started only some then fails to clean up, with an AttributeError.
    with suppress(RuntimeError, AttributeError):
        Parallel(n_jobs=team.size - 1, require="sharedmem", batch_size=1)(
            delayed(team.serve)(member) for member in range(1, team.size)
        )
