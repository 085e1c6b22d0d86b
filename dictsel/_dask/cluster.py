"""Places the rows on the workers, calls them, and replaces those that are lost."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from distributed import Client, LocalCluster, wait

from .._utils.rows import float_type
from .part import Part, answer, join_columns, request
from .workers import PATIENCE, hold, running_workers, statuses


class WorkerLost(Exception):
    """A worker has left the cluster, cannot be reached, or paused before it had its part."""


@dataclass
class Member:
    """The blocks of one `Part`, and where it now lives."""

    blocks: list[int]
    address: str
    future: Any = None
    holding: Any = None  # The future of the task that keeps the worker from closing.
    actor: Any = None
    weights: Any = None


def share_out(
    sizes: Sequence[int], holders: Sequence[Sequence[str]], n_threads: dict[str, int]
) -> dict[str, list[int]]:
    """Give each worker blocks with rows in proportion to its threads.

    A round waits for the slowest worker. So a block stays with a worker that holds it
    only while that one has room. Empty blocks and idle workers are left out.
    """
    per_thread = sum(sizes) / sum(n_threads.values())
    room = {address: per_thread * n_threads[address] for address in sorted(n_threads)}
    shares: dict[str, list[int]] = {address: [] for address in room}

    def give(block: int, addresses: Sequence[str]) -> None:
        address = max(addresses, key=room.__getitem__)
        shares[address].append(block)
        room[address] -= sizes[block]

    homeless = []
    for block in sorted(np.flatnonzero(sizes).tolist(), key=lambda b: -sizes[b]):
        if homes := [a for a in holders[block] if room.get(a, 0) > sizes[block] / 2]:
            give(block, homes)
        else:
            homeless.append(block)
    for block in homeless:
        give(block, list(room))
    return {address: sorted(blocks) for address, blocks in shares.items() if blocks}


class Cluster:
    """One `Part` on each worker, which together hold the rows of a Dask array.

    The `journal` lists the calls that brought the parts to their state. A part whose
    worker is lost is built again from the array's graph, and replays them.
    """

    def __init__(self, client: Client, X: Any) -> None:
        self.client, self.dtype = client, float_type(X)
        self.pieces = X.to_delayed()
        self.members: list[Member] = []
        self.journal: list[tuple[Any, ...]] = []
        self.sizes: list[int] = []
        self.n_features = 0

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Place the rows, and free all that the workers hold when the block ends."""
        with self.client.as_current(), _shortest_route(self.client):
            try:
                self._place()
                yield
            finally:
                self._drop([f for m in self.members for f in (m.holding, m.future)])
                self.members = []

    def call(self, *call: Any, record: bool = False) -> list[Any]:
        """Make one call of all parts. `record` it if it changes their state."""
        results = self._exchange([request(call)] * len(self.members))
        if record:
            self.journal.append(call)
        return results

    def call_each(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        """Call each part with its own argument. That must not change its state."""
        return self._exchange([request((name, argument)) for argument in arguments])

    def weigh(self, weights: Any) -> None:
        """Hand out the sample weights, which a part that is built again gets too."""
        by_block = np.split(weights, np.cumsum(self.sizes)[:-1])
        for member in self.members:
            member.weights = np.concatenate(
                [by_block[block] for block in member.blocks]
            )
        self.call_each("weigh", [member.weights for member in self.members])

    def _place(self) -> None:
        with self._computed(range(len(self.pieces))) as (futures, shapes):
            self.sizes = [shape[0] for shape in shapes.values()]
            self.n_features = shapes[0][1]
            holders = self.client.who_has(list(futures.values()))
            n_threads = running_workers(self.client)
            shares = share_out(
                self.sizes,
                [holders.get(future.key, ()) for future in futures.values()],
                n_threads,
            )
            self.members = [Member(blocks, at) for at, blocks in shares.items()]
            self.members.sort(key=lambda member: member.blocks)
            for member in self.members:
                self._submit(member, futures, n_threads)
            for member in self.members:
                with suppress(WorkerLost):  # The first call then replaces it.
                    self._connect(member)

    @contextmanager
    def _computed(
        self, blocks: Sequence[int]
    ) -> Iterator[tuple[dict[int, Any], dict[int, tuple[int, int]]]]:
        """Compute blocks of rows, and give their futures and shapes.

        Their keys are new, so dropping them cannot touch what the user has persisted.
        """
        futures: dict[int, Any] = {}
        try:
            try:
                shapes = self._compute(blocks, futures)
            except CancelledError as error:
                raise RuntimeError(
                    "Some blocks of X were lost or cancelled, and Dask cannot compute "
                    "them again. Build X from tasks that load it, not from scattered data."
                ) from error
            yield futures, shapes
        except BaseException:
            self._drop(list(futures.values()))
            raise
        finally:
            for future in futures.values():
                future.release()

    def _compute(
        self, blocks: Sequence[int], futures: dict[int, Any]
    ) -> dict[int, tuple[int, int]]:
        """Fill in the blocks' futures, and give their shapes once all are computed."""
        join, pending = dask.delayed(join_columns, pure=False), list(blocks)
        shapes: dict[int, Any] = {}
        try:
            while pending:
                before = statuses(self.client)
                joined = self.client.compute(
                    [join(list(self.pieces[b])) for b in pending]
                )
                futures.update(zip(pending, joined, strict=True))
                shapes.update(
                    zip(pending, self.client.map(np.shape, joined), strict=True)
                )
                self._await([shapes[block] for block in pending], before)
                # A paused worker keeps the tasks that it was given, so take them back.
                if pending := [block for block in pending if not shapes[block].done()]:
                    self._drop([futures[block] for block in pending])
            return self.client.gather(shapes)
        finally:
            for future in shapes.values():
                future.release()

    def _await(self, futures: list[Any], before: dict[str, str]) -> None:
        """Wait until the futures are done, or a worker has paused while another runs."""
        while True:
            with suppress(asyncio.TimeoutError):
                wait(futures, timeout=PATIENCE)
                return
            self.client.gather(
                [f for f in futures if f.status == "error"]
            )  # It raises.
            now = statuses(self.client)
            if "running" not in now.values():
                running_workers(self.client)  # It waits, and gives up on a long pause.
            elif any(now[at] == "paused" != before.get(at) for at in now):
                return

    def _submit(
        self, member: Member, futures: dict[int, Any], n_threads: dict[str, int]
    ) -> None:
        member.future = self.client.submit(
            Part,
            [futures[block] for block in member.blocks],
            self.dtype,
            n_threads[member.address],
            member.weights,
            key=f"dictsel-part-{uuid4().hex}",
            workers=[member.address],
            actor=True,
        )
        member.holding = self.client.submit(
            hold, member.future, workers=[member.address]
        )

    def _connect(self, member: Member) -> None:
        while not member.future.done():
            try:
                wait([member.future], timeout=PATIENCE)
            except asyncio.TimeoutError:
                self._check_present(member)
                self._check_not_paused(member)
            except CancelledError as error:
                raise WorkerLost(member.address) from error
        try:
            member.actor = member.future.result()
        except Exception as error:
            raise WorkerLost(member.address) from error

    def _check_present(self, member: Member) -> None:
        gone = member.future.status not in ("pending", "finished")
        if gone or member.address not in self.client.nthreads():
            raise WorkerLost(member.address)

    def _check_not_paused(self, member: Member) -> None:
        """Give up on a worker that starts no task. A part that has started is served."""
        if statuses(self.client).get(member.address) != "running":
            if member.address not in running_workers(self.client):
                raise WorkerLost(member.address)

    def _exchange(self, messages: list[bytes]) -> list[Any]:
        """Send all messages before waiting for any reply. Results keep their order."""
        pairs = list(zip(self.members, messages, strict=True))
        promises = [self._send(member, message) for member, message in pairs]
        results = []
        for (member, message), promise in zip(pairs, promises, strict=True):
            try:
                reply = self._receive(member, promise)
            except WorkerLost:
                reply = self._recover(member, message)
            results.append(answer(reply))
        return results

    def _send(self, member: Member, message: bytes) -> Any:
        """Give the promise of a reply, or None if the part is known to be lost."""
        if member.actor is not None:
            # Dask's word for an actor whose worker has gone.
            with suppress(RuntimeError, ValueError):
                return member.actor.serve(message)
        return None

    def _receive(self, member: Member, promise: Any) -> bytes:
        # Dask tries a dead address for half a minute, but the scheduler knows at once.
        if promise is None:
            raise WorkerLost(member.address)
        while not promise.done():
            with suppress(Exception):  # A timeout, or else raised again below.
                return promise.result(timeout=PATIENCE)
            self._check_present(member)
        try:
            return promise.result()
        except Exception as error:
            raise WorkerLost(member.address) from error

    def _recover(self, member: Member, message: bytes) -> bytes:
        """Build a lost part again, and give its reply to the message."""
        n_tries = max(1, dask.config.get("distributed.scheduler.allowed-failures"))
        for _ in range(n_tries):
            try:
                self._rebuild(member)
                return self._receive(member, self._send(member, message))
            except WorkerLost as error:
                cause = error
        raise RuntimeError(
            f"The same rows of X lost their Dask worker {n_tries + 1} times in a row. If "
            "the workers' logs show that memory ran out, add workers, raise their "
            "memory_limit, or lower scikit-learn's working_memory."
        ) from cause

    def _rebuild(self, member: Member) -> None:
        self._drop([member.holding, member.future])
        member.actor = None
        with self._computed(member.blocks) as (futures, shapes):
            if any(shapes[block][0] != self.sizes[block] for block in member.blocks):
                raise RuntimeError(
                    "A Dask worker was lost, and its blocks of X had other sizes when "
                    "computed again. Build X from tasks that always give the same rows."
                )
            n_threads = running_workers(self.client)
            load = Counter(m.address for m in self.members if m is not member)
            member.address = min(n_threads, key=lambda at: load[at] / n_threads[at])
            self._submit(member, futures, n_threads)
            self._connect(member)
        if self.journal:
            answer(self._receive(member, self._send(member, request(*self.journal))))

    def _drop(self, futures: list[Any]) -> None:
        """Free tasks now, though a traceback may keep their futures alive."""
        if self.client.status == "running":
            with suppress(OSError):
                self.client.cancel([future for future in futures if future is not None])


@contextmanager
def _shortest_route(client: Client) -> Iterator[None]:
    """Bypass the scheduler where the workers are sure to be in reach.

    The scheduler opens a connection for each call that it passes on.
    """
    if client.direct_to_workers is not None or not isinstance(
        client.cluster, LocalCluster
    ):
        yield
        return
    client.direct_to_workers = True
    try:
        yield
    finally:
        client.direct_to_workers = None
