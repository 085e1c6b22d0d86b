"""Refuses jobs that cannot fit in memory."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from sklearn import get_config

from .rows import SLAB_ENTRIES

# Any machine has room for this many bytes, so smaller jobs do not ask.
ALWAYS_FITS = 2**26
LIBRARY_BYTES = (
    2**24
)  # What BLAS, the threads and the allocator take beside the arrays.

_PROCESS, _CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


def memory_size() -> float:
    """Give the bytes that this process may use at most, or infinity if unknown."""
    return min(_machine_size(), *_cgroup_limits(), *_room_under_ulimits(), np.inf)


def _machine_size() -> float:
    if sys.platform == "win32":
        # A MEMORYSTATUSEX: its own length in bytes, and then the size of physical memory.
        status = (ctypes.c_uint64 * 8)(64)
        known = ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return float(status[1]) if known else np.inf
    try:
        return float(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    except (AttributeError, ValueError):
        return np.inf


def _cgroup_limits() -> Iterator[float]:
    """Give the limits of this process's control group, and of each group around it."""
    paths = {"": "/", "memory": "/"}  # By controller. Version 2 names none.
    with suppress(OSError):
        for line in (_PROCESS / "cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            paths |= dict.fromkeys(controllers.split(","), path)
    for controller, name in ("", "memory.max"), ("memory", "memory.limit_in_bytes"):
        group = Path(paths[controller].lstrip("/"))
        for level in group, *group.parents:
            with suppress(OSError, ValueError):  # It is not mounted here, or is "max".
                yield float((_CGROUPS / controller / level / name).read_text())


def _room_under_ulimits() -> Iterator[float]:
    """Give what ``ulimit -v`` and ``ulimit -d`` leave, beside all that is mapped already."""
    if sys.platform == "linux":
        import resource

        for kind, used in (
            (resource.RLIMIT_AS, "VmSize:"),
            (resource.RLIMIT_DATA, "VmData:"),
        ):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                n_kib = 0
                with suppress(OSError):
                    n_kib = int(
                        (_PROCESS / "status").read_text().split(used)[1].split()[0]
                    )
                yield max(limit - 1024.0 * n_kib, 0.0)


def working_bytes() -> float:
    """Give scikit-learn's ``working_memory``, within which tables are stored."""
    return float(get_config()["working_memory"] * 2**20)


def scratch_bytes(shape: tuple[int, int]) -> float:
    """Give what any job on such rows takes: a slab, a copy of it, and the libraries' own."""
    return LIBRARY_BYTES + 2 * 8.0 * min(shape[0] * shape[1], SLAB_ENTRIES)


def spare_bytes(wanted: float, needed: float) -> float:
    """Give as much of what is `wanted` as takes half the room beside the `needed` bytes."""
    if wanted + needed <= ALWAYS_FITS:
        return wanted
    return min(wanted, max(memory_size() - needed, 0) / 2)


def check_memory(n_bytes: float, remedy: str) -> None:
    """Refuse a job whose own arrays cannot fit in memory."""
    if n_bytes > ALWAYS_FITS and n_bytes > (size := memory_size()):
        raise MemoryError(
            f"This job needs {n_bytes / 2**30:,.1f} GiB for its own arrays, but there are "
            f"only {size / 2**30:,.1f} GiB of memory. {remedy}"
        )
