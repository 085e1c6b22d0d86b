"""Finds the workers that take tasks, and keeps an adaptive cluster from closing them."""

from __future__ import annotations

import threading
import time
import weakref
from contextlib import suppress
from typing import Any

from distributed import Client, Status, get_worker, secede

# How long to wait for a worker before asking the scheduler whether it is still there.
PATIENCE = 0.25
# The seconds for which every worker may be paused. Spilling to disk ends a pause sooner.
MAX_PAUSE = 120.0


def statuses(client: Client) -> dict[str, str]:
    """Give each worker's status by its address: "running", "paused" and so on."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    return {address: worker["status"] for address, worker in workers.items()}


def running_workers(client: Client) -> dict[str, int]:
    """Give the threads of each worker that takes tasks, once there is one.

    A cluster with no workers may be starting some. Paused ones may never resume.
    """
    since = time.monotonic()
    while True:
        status, n_threads = statuses(client), client.nthreads()
        running = {at: n for at, n in n_threads.items() if status.get(at) == "running"}
        if running:
            return running
        if "paused" not in status.values():
            since = time.monotonic()
        elif time.monotonic() - since > MAX_PAUSE:
            raise RuntimeError(
                f"Every Dask worker has been paused for {MAX_PAUSE:g} s, for lack of "
                "memory. Add workers, raise their memory_limit, or free what they hold."
            )
        time.sleep(PATIENCE)


def hold(actor: Any) -> None:
    """Run as a task for as long as an actor lives on this worker, without using a slot.

    The scheduler does not see calls of actors. So an adaptive cluster takes their worker
    for idle, but it never closes one with a task that has seceded.
    """
    worker, freed = get_worker(), threading.Event()
    secede()
    with suppress(KeyError):  # The fit is over already.
        weakref.finalize(worker.state.actors[actor.key], freed.set)
    while actor.key in worker.state.actors and worker.status != Status.closed:
        if freed.wait(PATIENCE):
            return
