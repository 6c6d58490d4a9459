"""Tensors in and out, on a stream to the master or to one of its slices."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import grpc

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array, PeerError, log, wire
from byzmd.common.wire.chunks import Assembler, Payload, Piece, decode, encode


class Stream:
    def __init__(self, call: Any, name: str) -> None:
        self.call, self._name, self._writing = call, name, asyncio.Lock()
        self.heard = self.leaving = False
        self._assembler: Assembler | None = None

    async def write(self, frames: Iterable[bytes]) -> None:
        """Nothing comes between them. If the stream has ended, the reader learns why."""
        with contextlib.suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            async with self._writing:
                for frame in frames:
                    await self.call.write(frame)

    async def say(self, **message: Any) -> None:
        await self.write([pb.WorkerMessage(**message).SerializeToString()])

    async def report(self, report: pb.Report, tensor: Payload) -> None:
        await self.write(encode(pb.WorkerMessage(report=report), tensor))

    async def beat(self) -> None:
        """The master's pings may wait behind megabytes of its own; these show that all is well."""
        while True:
            await asyncio.sleep(wire.HEARTBEAT)
            await self.say(heartbeat=self._assembler.heartbeat() if self._assembler else {})

    async def message(self) -> tuple[pb.MasterMessage, Piece] | None:
        """The next one; None once the stream has ended well, or this worker is leaving."""
        try:
            raw = await self.call.read()
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise _ended(grpc.StatusCode.CANCELLED) from None
        if not isinstance(raw, bytes) or self.leaving:
            return None
        self.heard = True
        return decode(pb.MasterMessage, raw)

    async def fill(self, array: Array, head: pb.Tensor, first: Piece) -> Array:
        """With the tensor that begins with that piece."""
        assembler = self._assembler = Assembler(head, array, may_be_packed=array.dtype.kind == "f")
        assembler.add(0, first)
        told = time.monotonic()
        while not assembler.done:
            if time.monotonic() - told >= wire.HEARTBEAT:
                told = time.monotonic()
                log.info("%s: has received %s", self._name, wire.progress(assembler.heartbeat()))
            if (heard := await self.message()) is None:
                raise _ended(grpc.StatusCode.UNAVAILABLE)
            assembler.add(heard[0].chunk.offset, heard[1])
        self._assembler = None
        return array


Send = Callable[[Stream, pb.Report, Payload], Awaitable[None]]
"""`Stream.report`, or an attacker's way with a report."""


def _ended(code: grpc.StatusCode) -> grpc.aio.AioRpcError:
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata())


class KeptWeights:
    """They last as long as the stream to the master."""

    def __init__(self) -> None:
        self.number = 0
        """The round that they are of; 0 before the first."""
        self._weights: Array | None = None

    def complete(self, head: pb.Ask, weights: Array, columns: slice = slice(None)) -> None:
        """Make those columns of `weights` whole in place, if they came as a difference."""
        if head.unpacked and not head.from_zero:
            if self._weights is None or self._weights.shape != weights.shape:
                raise PeerError("a difference from weights that it never sent")
            weights[columns] += self._weights[columns]

    def keep(self, number: int, weights: Array) -> None:
        self.number, self._weights = number, weights.copy()  # A problem may write to its argument.
