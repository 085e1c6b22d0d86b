"""How time and memory grow with each size, and what a second thread gains."""

from collections.abc import Callable
from functools import partial

import sklearn
from contenders import Call, encode, fit, selected_atoms, standard
from harness import (
    Report,
    Row,
    Run,
    duration,
    in_fresh_process,
    once,
    peak_memory,
    reset_peak_memory,
)
from workload import N_SAMPLES, Array, patches

SIZES = {"T": 20_000, "d": 64, "k": 100, "s": 4}


def growth(run: Run) -> Report:
    """Grow the default fit and a selection, and take a thread away."""
    yield (
        "Learning starts from patches with T = 20,000, d = 64, k = 100 and s = 4. Ten times "
        "d is a patch of 25 x 25. Memory is the peak beyond the data, in a fresh process. A "
        "selection may take twice X, plus scikit-learn's ``working_memory``."
    )
    sizes = SIZES | {"T": run.size(SIZES["T"], 100), "k": run.size(SIZES["k"], 5)}
    base = in_fresh_process(_cost, sizes)
    for name, size in sizes.items():
        seconds, megabytes = in_fresh_process(_cost, sizes | {name: 10 * size})
        detail = (
            f"{duration(seconds)} and {megabytes:.0f} MB, "
            f"from {duration(base[0])} and {base[1]:.0f} MB"
        )
        yield Row(
            f"Learning, ten times {name}: time", seconds / base[0], "x", detail=detail
        )

    n_rows = run.size(N_SAMPLES, 1500)
    X, candidates, _ = standard(n_rows)
    for name, T, pool in (
        ("400,000 rows", run.size(400_000, 2000), candidates),
        ("20,000 exemplars", n_rows, "data"),
    ):
        sizes = {"T": T, "d": 64, "k": 256, "s": 8}
        seconds, megabytes = in_fresh_process(_cost, sizes, pool)
        most = round(
            (2 * 8 * 64 * T + sklearn.get_config()["working_memory"] * 2**20) / 1e6
        )
        detail = f"in {duration(seconds)}"
        yield Row(f"Selection, {name}: memory", megabytes, " MB", ("<=", most), detail)

    rows = patches(run.size(100_000, 2000), seed=1)
    yield _threads(run, "Learning", partial(fit, X), goal=1.9)
    yield _threads(run, "Selection", partial(fit, X, candidates=candidates))
    yield _threads(run, "Coding", partial(encode, rows, selected_atoms(n_rows)))


def _threads(
    run: Run, name: str, make: Callable[..., Call], goal: float | None = None
) -> Row:
    two, one = (timed.seconds for timed in run.race(make(), make(n_jobs=1), turns=3))
    detail = f"{duration(two)}; one thread {duration(one)}"
    return Row(
        f"{name} on two threads: speed", one / two, "x", (">=", 1.6), detail, goal
    )


def _cost(
    sizes: dict[str, int], candidates: Array | str = "auto"
) -> tuple[float, float]:
    X = patches(sizes["T"], size=round(sizes["d"] ** 0.5))
    fit(X[:50], 4, 2)()
    before = reset_peak_memory()
    call = fit(X, sizes["k"], sizes["s"], candidates=candidates)
    return once(call).seconds, peak_memory() - before
