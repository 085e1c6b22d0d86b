"""Refuses jobs that cannot fit in memory."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np

# Any machine has room for this many bytes, so smaller jobs do not ask.
ALWAYS_FITS = 2**26


def memory_size() -> float:
    """Give the bytes that this process may use at most, or infinity if unknown."""
    try:
        size = float(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    except (AttributeError, ValueError):
        return np.inf
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            size = min(size, float(Path("/sys/fs/cgroup", limit).read_text()))
    return size


def check_memory(n_bytes: float, remedy: str) -> None:
    """Refuse a job whose own arrays cannot fit in memory."""
    if n_bytes > ALWAYS_FITS and n_bytes > memory_size():
        raise MemoryError(
            f"This job needs {n_bytes / 2**30:,.1f} GiB for its own arrays, but there are "
            f"only {memory_size() / 2**30:,.1f} GiB of memory. {remedy}"
        )
