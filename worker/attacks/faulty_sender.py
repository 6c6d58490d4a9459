"""Acting out the faults of `byzmd.worker.attacks.faults` on a real stream."""

import asyncio
import contextlib
from typing import Any

import numpy as np
import psutil

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.arrays import Array
from byzmd.common.queries import query_named
from byzmd.common.wire import chunks, frames
from byzmd.worker.attacks.faults import effect
from byzmd.worker.link.stream import BROKEN, Call, Sender


class FaultySender(Sender):
    packs = False

    def __init__(self, fault: tuple[str, float], first_round: int) -> None:
        self.fault, self.first_round = fault, first_round
        self._kept: tuple[pb.WorkerMessage, Array] | None = None

    async def report(
        self, call: "Call[Any, Any]", head: pb.WorkerMessage, tensor: chunks.Payload
    ) -> None:
        assert isinstance(tensor, np.ndarray)
        (name, argument), number = self.fault, head.report.number
        gradient = query_named(head.report.query).is_round
        if not gradient or number < self.first_round or effect(self.fault, number) == "none":
            self._kept = (head, tensor) if gradient else self._kept
            await super().report(call, head, tensor)
            return
        match name:
            case "crash":
                if tensor.nbytes > chunks.CHUNK_BYTES:
                    with contextlib.suppress(*BROKEN):
                        await call.write(next(frames.encode(head, tensor)))
                psutil.Process().kill()
            case "slow":
                await asyncio.sleep(argument)
                await super().report(call, head, tensor)
            case "flap":
                call.cancel()
            case "corrupt":
                await self._corrupt(call, head, tensor)
            case "replay":
                self._kept = self._kept or (head, tensor)
                await super().report(call, *self._kept)
            case "wrong-shape":
                size = max(0, tensor.size + min(int(argument), chunks.CHUNK_BYTES))
                await super().report(call, head, np.resize(tensor, size))
            case "flood":
                for _ in range(int(argument)):
                    if not call.done():
                        await super().report(call, head, tensor)

    async def _corrupt(self, call: "Call[Any, Any]", head: pb.WorkerMessage, tensor: Array) -> None:
        (_, first), *rest = chunks.split(tensor, head.report.tensor)
        head.report.tensor.data = bytes([first[0] ^ 1]) + first[1:]
        await self.say(call, head)
        for offset, data in rest:
            await self.say(call, pb.WorkerMessage(chunk=pb.Chunk(offset=offset, data=bytes(data))))
