"""Writing to the master's stream."""

import asyncio
import contextlib
from typing import Any

import grpc

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.wire import frames
from byzmd.common.wire.chunks import Payload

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
