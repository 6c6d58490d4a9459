"""One slice: the ordinary round core over some columns, and the workers' streams for those."""

import asyncio
import os
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from byzmd.common import wire
from byzmd.common.arrays import Array
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.defenses import make_defense
from byzmd.common.errors import InputError
from byzmd.common.heap import keep_freed_memory
from byzmd.master.core.core import Core
from byzmd.master.core.reports import Reports
from byzmd.master.core.seating import Seating
from byzmd.master.holding import Blueprint, SliceLost
from byzmd.master.protocol.broadcast import Broadcast, Seal
from byzmd.master.protocol.outputs import Accounts
from byzmd.master.record.checkpoint import Part, read_checkpoint, read_columns, upgraded, write_part
from byzmd.master.record.folder import CHECKPOINT
from byzmd.master.slices.meeting import Follower, Turn
from byzmd.master.slices.service import SliceService
from byzmd.master.transport.access import Access
from byzmd.master.transport.listener import Door, listen
from byzmd.master.transport.tls import TlsAccess

ADDRESS = "BYZMD_SLICE_ADDRESS"
"""On a node: the HOST:PORT at which workers reach it. Slice k listens on PORT + k."""


@dataclass(frozen=True)
class Post:
    """What a slice needs to open its door."""

    index: int
    seats: int
    folder: Path
    cluster: Path | None
    """Of the credentials; None for plain text."""
    local: tuple[str, str] | None
    """If the master listens on loopback: that host, and its machine's name."""


@dataclass
class _Work:
    span: range
    follower: Follower
    superseded: asyncio.Event
    core: Core | None = None
    reports: Reports | None = None


class Slice:
    """A Ray actor. After a restart it is blank, and answers all but `place` with SliceLost."""

    def __init__(self, post: Post) -> None:
        self._post, self._thread = post, ThreadPoolExecutor(1, "byzmd-slice")
        self._address, self._placing = "", asyncio.Lock()
        self._begun: _Work | None = None
        threadpool_limits(1, "blas")
        keep_freed_memory()

    async def place(self, probe: Path, seal: Seal) -> str:
        """Drop whatever it holds, and return the address at which workers reach it."""
        post = self._post
        if post.local and post.local[1] != socket.gethostname():
            raise InputError(
                f"slice {post.index} is on {socket.gethostname()}, and this run is on loopback "
                "only: for a Ray cluster of several machines use byzmd master, with credentials"
            )
        if not probe.exists():
            raise InputError(
                f"slice {post.index}, on {socket.gethostname()}, does not see {post.folder}: "
                "the run folder must be shared by all of Ray's nodes, at the same path"
            )
        async with self._placing:
            self._address = self._address or await self._listen()
        self._service.start_over(seal)
        if self._begun:
            self._begun.follower.abandon()
            self._begun.superseded.set()
            self._begun = None
        return self._address

    async def _listen(self) -> str:
        post = self._post
        host, port = post.local[0] if post.local else ray.util.get_node_ip_address(), 0
        if ":" in host and not post.local:
            host = f"[{host}]"
        bound = host
        if not post.local and (given := os.environ.get(ADDRESS)):
            host, port = wire.split_address(given)
            bound, port = "[::]" if ":" in host else "0.0.0.0", port and port + post.index
        access = TlsAccess(Cluster(post.cluster)) if post.cluster else Access()
        self._service = SliceService(access, post.index)
        door = Door(f"{bound}:{port}", access)
        self._server, address = await listen(door, post.seats, [self._service.handler()])
        return f"{host}:{wire.split_address(address)[1]}"

    async def start(self, blueprint: Blueprint, span: range, weights: Array) -> Turn:
        if not self._address:
            raise SliceLost
        work = self._begun = _Work(span, Follower(self._thread), asyncio.Event())

        def make() -> None:
            work.core = blueprint.core(weights, work.follower, make_defense, span.start)
            work.reports = Reports(blueprint.job.roster_size, len(span), weights.dtype)

        return await work.follower.begin(make)

    async def restore(self, done: int) -> Turn:
        folder, span = self._post.folder, self._work.span
        checkpoint = await asyncio.to_thread(read_checkpoint, folder / CHECKPOINT)
        if checkpoint.done != done:  # A shared file system can lag behind.
            raise SliceLost

        def restore(core: Core, _: Reports) -> None:
            core.restore(read_columns(folder, upgraded(checkpoint, core.job.roster_size), span))

        return await self._begin(restore)

    async def open(self, is_round: bool, final: bool) -> None:
        """Serve the next round's weights, or for a measurement the latest or the `final` model."""
        core, reports = self._work.core, self._work.reports
        assert core and reports
        query = (
            core.query() if is_round else core.measurement(core.model() if final else core.weights)
        )
        self._service.open(Broadcast(query), reports.rows)

    async def advance(self, counted: Reports, seating: Seating) -> Turn:
        """Its result is the bytes that were exchanged with workers since the last time."""
        if self._begun is None:
            raise SliceLost
        self._service.close()
        accounts, self._service.accounts = self._service.accounts, Accounts()

        def advance(core: Core, reports: Reports) -> Accounts:
            reports.follow(counted)
            core.step(core.filter(reports, seating).gradient)
            return accounts

        return await self._begin(advance)

    async def save(self, part: Part) -> Turn:
        return await self._begin(
            lambda core, _: write_part(self._post.folder, part, core.snapshot())
        )

    async def model(self) -> Turn:
        return await self._begin(lambda core, _: core.model())

    async def go_on(self, answer: Array) -> Turn:
        return await self._work.follower.go_on(answer)

    async def watch(self) -> None:
        """It lasts as long as the slice's columns do, so its end tells the coordinator at once."""
        await self._work.superseded.wait()

    async def _begin(self, task: Callable[[Core, Reports], Any]) -> Turn:
        core, reports = self._work.core, self._work.reports
        assert core and reports
        return await self._work.follower.begin(lambda: task(core, reports))

    @property
    def _work(self) -> _Work:
        if self._begun is None:
            raise SliceLost
        return self._begun
