"""Sets up every library alike, and describes the machine."""

import os
import platform
import sys
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from threadpoolctl import threadpool_info, threadpool_limits

N_THREADS = 2
PACKAGES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-image",
    "spams-bin",
    "kmedoids",
    "bm3d",
)

# OpenBLAS's kernels, best first, with the processor flags that each needs.
KERNELS = {
    "SkylakeX": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
    "Haswell": {"avx2", "fma"},
}


def prepare(n_threads: int = N_THREADS) -> None:
    """Give every BLAS its best kernels and the same number of threads.

    The OpenBLAS inside spams-bin falls back to slow kernels on a processor that is
    newer than itself.
    """
    if "numpy" in sys.modules:
        raise RuntimeError("Call prepare() before importing NumPy, which loads BLAS.")
    flags = set(_processor("flags").split())
    for name, needed in KERNELS.items():
        if needed <= flags:
            os.environ["OPENBLAS_CORETYPE"] = name
            break
    # joblib would pass these on to scikit-learn's workers, and oversubscribe them.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ.pop(f"{library}_NUM_THREADS", None)
    for module in ("sklearn.decomposition", "spams"):
        import_module(module)
    threadpool_limits(n_threads)


def describe() -> dict[str, str]:
    """Give the hardware, the versions and the kernels in use."""
    import dictsel
    from dictsel._core.passes import instruction_set

    processor = _processor("model name") or platform.processor()
    facts = {
        "Processor": f"{processor}, {os.cpu_count()} logical cores",
        "System": f"{platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}",
        "dictsel": f"{dictsel.__version__}, {instruction_set()} kernels",
        "Packages": ", ".join(f"{name} {_version(name)}" for name in PACKAGES),
    }
    for info in sorted(threadpool_info(), key=lambda info: info["filepath"]):
        if info["user_api"] == "blas":
            owner = Path(info["filepath"]).parent.name.removesuffix(".libs")
            facts[f"BLAS of {owner}"] = (
                f"{info['internal_api']} {info['version']}, "
                f"{info.get('architecture', 'default')} kernels, "
                f"threads: {info['num_threads']}"
            )
    return facts


def blas_threads() -> int:
    """Give the number of threads that BLAS may use now."""
    pools = threadpool_info()
    return max((p["num_threads"] for p in pools if p["user_api"] == "blas"), default=1)


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:  # Most groups need only some of the peers.
        return "absent"


def _processor(field: str) -> str:
    path = Path("/proc/cpuinfo")
    for line in path.read_text().splitlines() if path.exists() else ():
        name, _, value = line.partition(":")
        if name.strip() == field:
            return value.strip()
    return ""
