"""Two single-threaded Dask workers, against a local fit with two threads."""

import time
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from distributed.comm.tcp import TCP
from harness import Report, Row, Run, duration
from workload import N_COMPONENTS, N_NONZERO_COEFS, patches, standard_candidates

import dictsel.dask
from dictsel import ReplacementOMPDictionary

N_BLOCKS = 16


def cluster(run: Run) -> Report:
    """Select among the standard candidates on a cluster of this machine, and without one."""
    yield (
        "Two single-threaded workers fit 500,000 patches that they already hold. Each fit runs "
        "once. The bytes are all that Dask's connections carry in the later rounds of a fit to "
        "20,000 rows, heartbeats included. They do not grow with the rows."
    )
    X = patches(run.size(500_000, 2000))
    candidates = standard_candidates(X)

    def model(**options: Any) -> ReplacementOMPDictionary:
        return ReplacementOMPDictionary(
            N_COMPONENTS,
            n_nonzero_coefs=N_NONZERO_COEFS,
            candidates=candidates,
            **options,
        )

    model(n_jobs=2).fit(X[:2000])
    start = time.perf_counter()
    local = model(n_jobs=2).fit(X)
    local_seconds = time.perf_counter() - start

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as workers,
        Client(workers) as client,
    ):
        # The workers import dictsel here, before the clock starts.
        dictsel.dask.fit(model(), _scattered(client, X[:2000]))
        rows = _scattered(client, X)
        start = time.perf_counter()
        remote = dictsel.dask.fit(model(), rows)
        dask_seconds = time.perf_counter() - start
        few = _scattered(client, X[:20_000])
        bytes_per_round = _bytes_per_round(client, model(), few)

    agree = np.array_equal(local.selected_indices_, remote.selected_indices_)
    detail = f"Dask {duration(dask_seconds)}; local {duration(local_seconds)}; "
    detail += f"{'the same' if agree else 'DIFFERENT'} atoms"
    ratio = dask_seconds / local_seconds
    yield Row("Time over the local fit's", ratio, "x", ("<=", 1.5), detail)
    yield Row("Moved in a round", bytes_per_round / 1e6, " MB", ("<", 1))


def _scattered(client: Client, X: np.ndarray) -> da.Array:
    blocks = np.array_split(X, N_BLOCKS)
    futures = client.scatter(blocks, hash=False)
    wait(futures)
    pairs = zip(futures, blocks, strict=True)
    return da.concatenate([da.from_delayed(f, b.shape, b.dtype) for f, b in pairs])


def _bytes_per_round(client: Client, model: Any, rows: da.Array) -> float:
    """Count what all processes write between the end of the first round and the last."""

    # These are nested so that they reach the workers by value.
    def start_counting() -> None:
        write = TCP.write

        async def counted(comm: TCP, *args: Any, **kwargs: Any) -> int:
            n_bytes = await write(comm, *args, **kwargs)
            counted.total += n_bytes
            return n_bytes

        counted.total, counted.original = 0, write
        TCP.write = counted

    def stop_counting() -> int:
        total, TCP.write = TCP.write.total, TCP.write.original
        return total

    totals = []

    def watch(state: dict[str, Any]) -> None:
        # The scheduler runs in this process.
        if state["n_iter"] == 1:
            client.run(start_counting)
            start_counting()
        elif state["n_iter"] == N_COMPONENTS:
            totals.extend([stop_counting(), *client.run(stop_counting).values()])

    dictsel.dask.fit(model.set_params(callback=watch), rows)
    return sum(totals) / (N_COMPONENTS - 1)
