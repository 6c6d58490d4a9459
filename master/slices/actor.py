"""One slice: the ordinary round core over some columns, and the workers' streams for those."""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ray
from threadpoolctl import threadpool_limits

from byzmd.common import Array, InputError, wire
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.process import keep_freed_memory
from byzmd.master.core import Reports, Seating
from byzmd.master.holding import Blueprint, SliceLost
from byzmd.master.protocol.broadcast import Broadcast, Seal
from byzmd.master.protocol.outputs import Accounts
from byzmd.master.record.checkpoint import Part, read_checkpoint, read_columns, upgraded, write_part
from byzmd.master.record.folder import CHECKPOINT
from byzmd.master.slices.meeting import Follower, Turn
from byzmd.master.slices.service import SliceService
from byzmd.master.transport.listener import Door, listen
from byzmd.master.transport.tls import TlsDoor

ADDRESS = "BYZMD_SLICE_ADDRESS"
"""On a node: the HOST:PORT at which workers reach it. Slice k listens on PORT + k."""
Loopback = tuple[str, str]
"""Of a master that listens on loopback: that host, and its machine's name."""


class Slice:
    """A Ray actor. After a restart it is blank, and answers all but `place` with SliceLost."""

    def __init__(
        self, index: int, seats: int, folder: Path, cluster: Path | None, local: Loopback | None
    ) -> None:
        self._index, self._seats, self._folder = index, seats, folder
        self._cluster, self._local = cluster, local
        self._thread, self._placing = ThreadPoolExecutor(1, "byzmd-slice"), asyncio.Lock()
        self._follower: Follower | None = None
        self._dropped = asyncio.Event()
        threadpool_limits(1, "blas")
        keep_freed_memory()

    async def place(self, probe: Path, seal: Seal) -> str:
        """Drop whatever it holds, and return the address at which workers reach it."""
        if self._local and self._local[1] != socket.gethostname():
            raise InputError(
                f"slice {self._index} is on {socket.gethostname()}, and this run is on loopback "
                "only: for a Ray cluster of several machines use byzmd master, with credentials"
            )
        if not probe.exists():
            raise InputError(
                f"slice {self._index}, on {socket.gethostname()}, does not see {self._folder}: "
                "the run folder must be shared by all of Ray's nodes, at the same path"
            )
        async with self._placing:
            if self._follower:
                self._follower.abandon()
                self._service.start_over(seal)
                self._dropped.set()
            else:
                self._address = await self._listen(seal)
            self._follower, self._dropped = Follower(self._thread), asyncio.Event()
        return self._address

    async def _listen(self, seal: Seal) -> str:
        host, port = self._local[0] if self._local else ray.util.get_node_ip_address(), 0
        bound = host = f"[{host}]" if ":" in host and not self._local else host
        if not self._local and (given := os.environ.get(ADDRESS)):
            host, port = wire.split_address(given)
            bound, port = "[::]" if ":" in host else "0.0.0.0", port and port + self._index
        address = f"{bound}:{port}"
        door = TlsDoor(address, Cluster(self._cluster)) if self._cluster else Door(address)
        self._service: SliceService = SliceService(door, self._index, seal)
        self._server = await listen(self._service, self._seats)
        return f"{host}:{wire.split_address(door.address)[1]}"

    def _placed(self) -> Follower:
        if self._follower is None:
            raise SliceLost
        return self._follower

    async def start(self, blueprint: Blueprint, span: range, weights: Array) -> Turn:
        follower, self._span = self._placed(), span

        def make() -> None:
            self._core = blueprint.core(weights, follower, span.start)
            self._reports = Reports(blueprint.job.roster_size, len(span), weights.dtype)

        return await follower.begin(make)

    async def restore(self, done: int) -> Turn:
        def restore() -> None:
            core, stored = self._core, read_checkpoint(self._folder / CHECKPOINT)
            if stored.done != done:  # A shared file system can lag behind.
                raise SliceLost
            stored = upgraded(stored, core.job.roster_size)
            core.restore(read_columns(self._folder, stored, self._span))

        return await self._placed().begin(restore)

    async def open(self, is_round: bool, final: bool) -> None:
        """Serve the next round's weights, or for a measurement the latest or the `final` model."""
        self._placed()
        core = self._core
        weights = core.model() if final else core.weights
        query = core.query() if is_round else core.measurement(weights)
        self._service.open(Broadcast(query), self._reports.rows)

    async def advance(self, counted: Reports, seating: Seating) -> Turn:
        """Its result is the bytes that were exchanged with workers since the last time."""
        follower = self._placed()
        self._service.close()
        accounts, self._service.accounts = self._service.accounts, Accounts()

        def advance() -> Accounts:
            self._reports.follow(counted)
            self._core.step(self._core.filter(self._reports, seating).gradient)
            return accounts

        return await follower.begin(advance)

    async def save(self, part: Part) -> Turn:
        follower = self._placed()
        return await follower.begin(lambda: write_part(self._folder, part, self._core.snapshot()))

    async def model(self) -> Turn:
        return await self._placed().begin(lambda: self._core.model())

    async def go_on(self, answer: Array) -> Turn:
        return await self._placed().go_on(answer)

    async def watch(self) -> None:
        """It lasts as long as the slice's columns do, so its end tells the coordinator at once."""
        self._placed()
        await self._dropped.wait()
