"""Reading a stream from the master or from one of its slices."""

import asyncio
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
from byzmd.common.wire.chunks import Assembler, PeerError
from byzmd.common.wire.frames import Piece
from byzmd.worker.link.sender import Call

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
