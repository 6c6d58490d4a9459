"""One stream to the master: reading what it asks, and answering."""

import asyncio
import contextlib
import logging
import time
from typing import Any

import grpc
import numpy as np
from google.protobuf.message import DecodeError
from grpc import StatusCode

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import wire
from byzmd.common.arrays import Array
from byzmd.common.errors import SiteDeclines
from byzmd.common.names import printable
from byzmd.common.order import Order
from byzmd.common.wire import frames
from byzmd.common.wire.chunks import DTYPES, Assembler, Payload, PeerError
from byzmd.common.wire.frames import Piece
from byzmd.worker.sender import Call, Sender
from byzmd.worker.workload import Workload

log = logging.getLogger("byzmd")

LAST_WORD = 1.0
"""Seconds that a worker which ends gives its last message."""


class Conversation:
    """Gradients are computed on the event loop; gRPC's own threads answer pings meanwhile."""

    _call: "Call[Any, Any]"

    def __init__(self, hello: pb.Hello, address: str, workload: Workload, sender: Sender) -> None:
        self._hello, self._name, self._address = hello, hello.name, address
        self._workload, self._sender = workload, sender
        self.heard = self._leaving = False
        self._writing = asyncio.Lock()
        self._sending: asyncio.Task[None] | None = None
        self._beating: asyncio.Task[None] | None = None
        self._incoming: Assembler | None = None
        self._reference: Array | None = None
        """The weights of the last round on this stream, to which a difference is added."""

    async def hold(self, call: "Call[Any, Any]") -> None:
        self._call = call
        # Cancelling a read would cancel the stream, and with it the last word.
        talking = asyncio.create_task(self._converse())
        try:
            await asyncio.shield(talking)
        except asyncio.CancelledError:
            self._leaving = True
            await self._last_word(pb.WorkerMessage(leave=pb.Leave()))
            raise
        except (grpc.aio.AioRpcError, PeerError):
            raise
        except Exception as error:
            text = printable(self._workload.excuse(error))
            failure = pb.Failure(text=text, leaves=isinstance(error, SiteDeclines))
            await self._last_word(pb.WorkerMessage(failure=failure))
            raise
        finally:
            for task in filter(None, (talking, self._sending, self._beating)):
                task.cancel()

    async def _converse(self) -> None:
        await self._say(pb.WorkerMessage(hello=self._hello))
        while (heard := await self._read()) is not None:
            if await self._answer(*heard):
                return
        if not self._leaving:
            log.info("%s: the master has let this worker go", self._name)

    async def _read(self) -> tuple[pb.MasterMessage, Piece] | None:
        """The next message; None once the stream has ended well, or this worker is leaving."""
        try:
            raw = await self._call.read()
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise _ended(StatusCode.CANCELLED) from None
        if not isinstance(raw, bytes) or self._leaving:
            return None
        self.heard = True
        try:
            return frames.decode(pb.MasterMessage, raw)
        except DecodeError:
            raise PeerError("bytes that are no message") from None

    async def _answer(self, message: pb.MasterMessage, piece: Piece) -> bool:
        """Do what the master asks. True when the run is over."""
        workload = self._workload
        match message.WhichOneof("kind"):
            case "round":
                return await self._round(message.round, piece)
            case "question":
                question = message.question
                answer = pb.Answer(number=question.number, text=workload.answer(question))
                await self._say(pb.WorkerMessage(answer=answer))
            case "setup":
                await self._say(pb.WorkerMessage(ready=workload.set_up(message.setup)))
                workload.site.note_join(self._address)
                if message.setup.takes_heartbeats and not self._beating:
                    self._beating = asyncio.create_task(self._beat())
            case "fixed_state":
                workload.load_fixed_state(
                    (await self._tensor(message.fixed_state, piece)).tobytes()
                )
            case "notice":
                level = logging.WARNING if message.notice.warning else logging.INFO
                text = printable(message.notice.text, 1000).removeprefix(f"{self._name}: ")
                log.log(level, "%s: %s", self._name, text)
            case "heartbeat" if message.heartbeat.done:
                log.info("%s: has sent %s", self._name, wire.progress(message.heartbeat))
        return False

    async def _round(self, round: pb.Round, piece: Piece) -> bool:
        workload = self._workload
        if round.task == pb.TASK_FINISH:
            final = await self._tensor(round.weights, piece) if workload.wants_model else None
            workload.finish(round.number, final)
            return True
        weights = await self._tensor(round.weights, piece, round.unpacked)
        if workload.compresses:
            self._add_reference(round, weights)
        order = Order(round.number, weights, round.step, tuple(round.multipliers))
        head = pb.WorkerMessage()
        head.report.task, head.report.number = round.task, round.number
        tensor = workload.report(round.task, order, head.report, self._sender.packs)
        # Not awaited: a late worker must be reading when it learns that the stream has ended,
        # or the news that the run has finished would be lost with it.
        await self._writing.acquire()
        self._sending = asyncio.create_task(self._send_report(head, tensor))
        return False

    def _add_reference(self, round: pb.Round, weights: Array) -> None:
        """Make `weights` whole in place, if they came as a difference."""
        if round.unpacked and not round.from_zero:
            if self._reference is None or self._reference.shape != weights.shape:
                raise PeerError("a difference from weights that it never sent")
            weights += self._reference
        if round.task == pb.TASK_GRADIENT:
            self._reference = weights.copy()  # A user's problem may write to its argument.

    async def _tensor(self, head: pb.Tensor, first: Piece, unpacked: Any = 0) -> Array:
        dtype = DTYPES.get(unpacked or head.dtype)
        if dtype is None or head.size > self._workload.largest_tensor:
            raise PeerError(f"a tensor of {head.size:,} numbers that fits nothing here")
        array, told = np.empty(head.size, dtype), time.monotonic()
        assembler = self._incoming = Assembler(head, array, may_be_packed=dtype.kind == "f")
        assembler.add(0, first)
        while not assembler.done:
            if time.monotonic() - told >= wire.HEARTBEAT:
                told = time.monotonic()
                log.info("%s: has received %s", self._name, wire.progress(assembler.heartbeat()))
            if (heard := await self._read()) is None:
                raise _ended(StatusCode.UNAVAILABLE)
            assembler.add(heard[0].chunk.offset, heard[1])
        self._incoming = None
        return array

    async def _send_report(self, head: pb.WorkerMessage, tensor: Payload) -> None:
        try:
            await self._sender.report(self._call, head, tensor)
        finally:
            self._writing.release()

    async def _say(self, message: pb.WorkerMessage) -> None:
        async with self._writing:
            await self._sender.say(self._call, message)

    async def _beat(self) -> None:
        """The master's pings may wait behind megabytes of its own; these show that all is well."""
        while True:
            await asyncio.sleep(wire.HEARTBEAT)
            beat = self._incoming.heartbeat() if self._incoming else pb.Heartbeat()
            await self._say(pb.WorkerMessage(heartbeat=beat))

    async def _last_word(self, message: pb.WorkerMessage) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORD):
                await self._say(message)
                await self._call.code()


def _ended(code: StatusCode) -> grpc.aio.AioRpcError:
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata())
