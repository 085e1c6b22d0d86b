"""Release 0.2, built once in the cache, and timed in a process of its own.

Ratios to the peers move with the processor, so speed targets also name this release. The
build needs the repository's history, Cython, setuptools and a compiler.
``python benchmarks/release.py`` makes it ahead of its first use.

The worker imports this module before it sets up BLAS, so it must not import NumPy.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import machine
from harness import CACHE, Elsewhere, Turn, take_turn
from threadpoolctl import threadpool_limits

COMMIT = "f3908d5"
REPOSITORY = Path(__file__).parents[1]

# It does a job's set-up and gives the call to time. It travels to the worker as a pickle.
Setup = Callable[[], Callable[[], Any]]

_keys = count()
_calls: dict[int, Callable[[], Any]] = {}  # In the worker: those that are set up.


def build() -> Path:
    """Give the folder of the built release. A build that fails leaves nothing behind."""
    folder = CACHE / f"release-{COMMIT}-{sys.implementation.cache_tag}"
    if not folder.exists():
        print(f"Building release 0.2 in {folder}", file=sys.stderr, flush=True)
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            archive, source = Path(scratch, "source.zip"), Path(scratch, "source")
            _run(REPOSITORY, "git", "archive", f"--output={archive.resolve()}", COMMIT)
            shutil.unpack_archive(archive, source)
            _run(source, sys.executable, "setup.py", "build_ext", "--inplace")
            source.rename(folder)
    return folder


@contextmanager
def in_release(job: Setup) -> Iterator[Elsewhere]:
    """Set a job up in the release, and give its call for `Run.race`.

    In each turn, its BLAS has as many threads as this process's.
    """
    worker, key = _worker(), next(_keys)
    worker.submit(_set_up, key, job).result()
    try:
        yield Elsewhere(
            lambda: worker.submit(_take_turn, key, machine.blas_threads()).result()
        )
    finally:
        worker.submit(_forget, key).result()


def _run(folder: Path, *command: str) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(
            f"Cannot build release 0.2, since `{' '.join(command)}` failed:\n{done.stderr}"
        )


@cache
def _worker() -> ProcessPoolExecutor:
    worker = ProcessPoolExecutor(1, mp_context=get_context("spawn"))
    worker.submit(_start, build()).result()
    return worker


def _start(folder: Path) -> None:
    sys.path.insert(0, str(folder))
    machine.prepare()
    import dictsel

    if not Path(dictsel.__file__).resolve().is_relative_to(folder.resolve()):
        raise RuntimeError(
            f"The worker imported {dictsel.__file__}, not from {folder}."
        )


def _set_up(key: int, job: Setup) -> None:
    _calls[key] = job()


def _take_turn(key: int, n_threads: int) -> Turn:
    with threadpool_limits(n_threads, user_api="blas"):
        return take_turn(_calls[key])


def _forget(key: int) -> None:
    del _calls[key]


if __name__ == "__main__":
    print(build())
