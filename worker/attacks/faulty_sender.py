"""Acting out the faults of `byzmd.worker.attacks.faults` on a real stream."""

import asyncio

import numpy as np
import psutil

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array
from byzmd.common.queries import query_named
from byzmd.common.wire.chunks import CHUNK_BYTES, Payload, encode
from byzmd.worker.attacks.faults import effect
from byzmd.worker.link.stream import Stream


class FaultySender:
    def __init__(self, fault: tuple[str, float], first_round: int) -> None:
        self.fault, self.first_round = fault, first_round
        self._kept: tuple[pb.Report, Array] | None = None

    async def send(self, stream: Stream, report: pb.Report, tensor: Payload) -> None:
        assert isinstance(tensor, np.ndarray)
        (name, argument), number = self.fault, report.number
        gradient = query_named(report.query).is_round
        if not gradient or number < self.first_round or effect(self.fault, number) == "none":
            self._kept = (report, tensor) if gradient else self._kept
            await stream.report(report, tensor)
            return
        frames = encode(pb.WorkerMessage(report=report), tensor)
        match name:
            case "crash":
                if tensor.nbytes > CHUNK_BYTES:
                    await stream.write([next(frames)])
                psutil.Process().kill()
            case "slow":
                await asyncio.sleep(argument)
                await stream.write(frames)
            case "flap":
                stream.call.cancel()
            case "corrupt":
                head = pb.WorkerMessage.FromString(next(frames))
                data = head.report.tensor.data
                head.report.tensor.data = bytes([data[0] ^ 1]) + data[1:]
                await stream.write([head.SerializeToString(), *frames])
            case "replay":
                self._kept = self._kept or (report, tensor)
                await stream.report(*self._kept)
            case "wrong-shape":
                size = max(0, tensor.size + min(int(argument), CHUNK_BYTES))
                await stream.report(report, np.resize(tensor, size))
            case "flood":
                for _ in range(int(argument)):
                    if not stream.call.done():
                        await stream.report(report, tensor)
