"""Tensors in and out, on a stream to the master or to one of its slices."""

import asyncio
import contextlib
import logging
import time
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc import StatusCode

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import wire
from byzmd.common.arrays import Array
from byzmd.common.wire import frames
from byzmd.common.wire.chunks import Assembler, Payload, PeerError
from byzmd.common.wire.frames import Piece

log = logging.getLogger("byzmd")


class Incoming:
    def __init__(self, call: "Call[Any, Any]", name: str) -> None:
        self.call, self._name = call, name
        self.heard = self.leaving = False
        self._assembler: Assembler | None = None

    def heartbeat(self) -> pb.Heartbeat:
        return self._assembler.heartbeat() if self._assembler else pb.Heartbeat()

    async def message(self) -> tuple[pb.MasterMessage, Piece] | None:
        """The next one; None once the stream has ended well, or this worker is leaving."""
        try:
            raw = await self.call.read()
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise _ended(StatusCode.CANCELLED) from None
        if not isinstance(raw, bytes) or self.leaving:
            return None
        self.heard = True
        try:
            return frames.decode(pb.MasterMessage, raw)
        except DecodeError:
            raise PeerError("bytes that are no message") from None

    async def fill(self, array: Array, head: pb.Tensor, first: Piece) -> None:
        """With the tensor that begins with that piece."""
        assembler = self._assembler = Assembler(head, array, may_be_packed=array.dtype.kind == "f")
        assembler.add(0, first)
        told = time.monotonic()
        while not assembler.done:
            if time.monotonic() - told >= wire.HEARTBEAT:
                told = time.monotonic()
                log.info("%s: has received %s", self._name, wire.progress(assembler.heartbeat()))
            if (heard := await self.message()) is None:
                raise _ended(StatusCode.UNAVAILABLE)
            assembler.add(heard[0].chunk.offset, heard[1])
        self._assembler = None


def _ended(code: StatusCode) -> grpc.aio.AioRpcError:
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata())


Call = grpc.aio.StreamStreamCall
BROKEN = (grpc.aio.AioRpcError, asyncio.InvalidStateError)
"""What a write to an ended stream raises. The reader learns why it ended."""


class Sender:
    """Sends each report as the protocol says; `FaultySender` does otherwise."""

    packs = True
    """Whether it takes packed tensors."""

    async def say(self, call: "Call[Any, Any]", message: pb.WorkerMessage) -> None:
        with contextlib.suppress(*BROKEN):
            await call.write(message.SerializeToString())

    async def report(self, call: "Call[Any, Any]", head: pb.WorkerMessage, tensor: Payload) -> None:
        with contextlib.suppress(*BROKEN):
            for frame in frames.encode(head, tensor):
                await call.write(frame)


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
