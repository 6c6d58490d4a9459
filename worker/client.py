"""The worker's loop: dial the master, answer it, and dial again when the connection breaks."""

import asyncio
import contextlib
import logging
import random
import secrets
import time
from typing import Any

import grpc
import numpy as np
from google.protobuf.message import DecodeError
from grpc import StatusCode

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.arrays import Array
from byzmd.common.errors import ByzmdError, InputError, RunError
from byzmd.common.names import printable
from byzmd.common.version import FEATURES, PROTOCOL, VERSION
from byzmd.common.wire import frames
from byzmd.common.wire.chunks import DTYPES, Assembler, PeerError
from byzmd.common.wire.frames import Piece
from byzmd.worker.connection import Link
from byzmd.worker.sender import Call, Sender
from byzmd.worker.trainer import Order
from byzmd.worker.workload import Workload

log = logging.getLogger("byzmd")

TRAIN = "/byzmd.v1.Master/Train"
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0
FINAL: dict[StatusCode, type[ByzmdError]] = {
    StatusCode.FAILED_PRECONDITION: InputError,
    StatusCode.PERMISSION_DENIED: RunError,
    StatusCode.ALREADY_EXISTS: RunError,
    StatusCode.OUT_OF_RANGE: RunError,
    StatusCode.ABORTED: RunError,
    StatusCode.UNIMPLEMENTED: RunError,
}
"""The statuses after which dialling again cannot help."""


class Worker:
    """Gradients are computed on the event loop; gRPC's own threads answer pings meanwhile."""

    def __init__(
        self, name: str, link: Link, workload: Workload, sender: Sender | None = None
    ) -> None:
        self.name, self.link, self.workload, self.sender = name, link, workload, sender or Sender()
        self._hello = pb.Hello(
            protocol=PROTOCOL,
            name=name,
            instance=secrets.randbits(64),
            software=f"byzmd {VERSION}",
            features=FEATURES,
        )
        self._heard = self._leaving = False
        self._sending: asyncio.Task[None] | None = None

    async def run(self) -> None:
        """Return when the run is over. Cancel it to give up the seat."""
        pause, contact, said = FIRST_PAUSE, time.monotonic(), ""
        while True:
            self._heard = False
            try:
                async with self.link.channel() as channel:
                    return await self._attend(channel.stream_stream(TRAIN)())
            except grpc.aio.AioRpcError as error:
                if self._heard:
                    pause, contact, said = FIRST_PAUSE, time.monotonic(), ""
                why = await self._cause(error, time.monotonic() - contact)
            except PeerError as error:
                why = f"the master sent {error}"
            if time.monotonic() - contact > self.link.wait:
                raise RunError(f"{self.name} gave up after {self.link.wait:g} s (--wait): {why}")
            if why != said:
                said = why
                log.info("%s: %s; trying %s again", self.name, why, self.link.address)
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _cause(self, error: grpc.aio.AioRpcError, trying_for: float) -> str:
        code, details = error.code(), printable(error.details() or "", 1000)
        # The master may need a moment to notice that this worker's last process has died.
        if code == StatusCode.ALREADY_EXISTS and trying_for < LONGEST_PAUSE:
            return details
        if code == StatusCode.UNIMPLEMENTED:
            details = "what listens there is no byzmd master, or one of another version"
        if code in FINAL:
            raise FINAL[code](
                f"the master at {self.link.address} turned {self.name} away: {details}"
            )
        return "the connection broke" if self._heard else await self.link.explain(error)

    async def _attend(self, call: Any) -> None:
        # Cancelling a read would cancel the stream, and with it the last word.
        conversation = asyncio.create_task(self._converse(call))
        try:
            await asyncio.shield(conversation)
        except asyncio.CancelledError:
            self._leaving = True
            await self._last_word(call, pb.WorkerMessage(leave=pb.Leave()))
            raise
        except (grpc.aio.AioRpcError, PeerError):
            raise
        except Exception as error:
            text = self.workload.excuse(error)
            await self._last_word(call, pb.WorkerMessage(failure=pb.Failure(text=printable(text))))
            raise
        finally:
            conversation.cancel()
            if self._sending:
                self._sending.cancel()
            self._sending = None

    async def _converse(self, call: "Call[Any, Any]") -> None:
        await self.sender.say(call, pb.WorkerMessage(hello=self._hello))
        while (heard := await self._read(call)) is not None:
            if await self._answer(call, *heard):
                return
        if not self._leaving:
            log.info("%s: the master has let this worker go", self.name)

    async def _read(self, call: "Call[Any, Any]") -> tuple[pb.MasterMessage, Piece] | None:
        """The next message; None once the stream has ended well, or this worker is leaving."""
        try:
            raw = await call.read()
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            raise _ended(StatusCode.CANCELLED) from None
        if not isinstance(raw, bytes) or self._leaving:
            return None
        self._heard = True
        try:
            return frames.decode(pb.MasterMessage, raw)
        except DecodeError:
            raise PeerError("bytes that are no message") from None

    async def _answer(
        self, call: "Call[Any, Any]", message: pb.MasterMessage, piece: Piece
    ) -> bool:
        """Do what the master asks. True when the run is over."""
        match message.WhichOneof("kind"):
            case "round":
                return await self._round(call, message.round, piece)
            case "question":
                answer = pb.Answer(
                    number=message.question.number, text=self.workload.answer(message.question)
                )
                await self.sender.say(call, pb.WorkerMessage(answer=answer))
            case "setup":
                await self.sender.say(
                    call, pb.WorkerMessage(ready=self.workload.set_up(message.setup))
                )
                log.info("%s joined the master at %s", self.name, self.link.address)
            case "fixed_state":
                self.workload.load_fixed_state(
                    (await self._tensor(call, message.fixed_state, piece)).tobytes()
                )
            case "notice":
                level = logging.WARNING if message.notice.warning else logging.INFO
                log.log(level, "%s: %s", self.name, printable(message.notice.text, 1000))
        return False

    async def _round(self, call: "Call[Any, Any]", round: pb.Round, piece: Piece) -> bool:
        if round.task == pb.TASK_FINISH:
            if self.workload.out is not None:
                self.workload.keep(await self._tensor(call, round.weights, piece))
            kept = f"; the model is in {self.workload.out}" if self.workload.out else ""
            log.info("%s: the run has finished after %d rounds%s", self.name, round.number, kept)
            return True
        weights = await self._tensor(call, round.weights, piece)
        order = Order(round.number, weights, round.step, tuple(round.multipliers))
        head = pb.WorkerMessage()
        head.report.task, head.report.number = round.task, round.number
        if round.task == pb.TASK_MEASURE:
            tensor, metrics, tally = self.workload.trainer.measure(order)
            head.report.tally = tally.astype("<f8").tobytes()
            head.report.metrics.update(metrics)
        else:
            tensor, values = self.workload.reply(order)
            head.report.values.extend(values.tolist())
        if self._sending and not self._sending.done():
            await self._sending
        # Not awaited: a late worker must be reading when it learns that the stream has ended,
        # or the news that the run has finished would be lost with it.
        self._sending = asyncio.create_task(self.sender.report(call, head, tensor))
        return False

    async def _tensor(self, call: "Call[Any, Any]", head: pb.Tensor, first: Piece) -> Array:
        if head.dtype not in DTYPES or head.size > self.workload.largest_tensor:
            raise PeerError(f"a tensor of {head.size:,} numbers that fits nothing here")
        array = np.empty(head.size, DTYPES[head.dtype])
        assembler = Assembler(head, array)
        assembler.add(0, first)
        while not assembler.done:
            if (heard := await self._read(call)) is None:
                raise _ended(StatusCode.UNAVAILABLE)
            assembler.add(heard[0].chunk.offset, heard[1])
        return array

    async def _last_word(self, call: "Call[Any, Any]", message: pb.WorkerMessage) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(1):
                if self._sending:
                    await asyncio.wait([self._sending])
                await self.sender.say(call, message)
                await call.code()


def _ended(code: StatusCode) -> grpc.aio.AioRpcError:
    return grpc.aio.AioRpcError(code, grpc.aio.Metadata(), grpc.aio.Metadata())
