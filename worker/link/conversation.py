"""One stream to the master: reading what it asks, and answering."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import wire
from byzmd.common.arrays import Array
from byzmd.common.brief import Brief
from byzmd.common.errors import SiteDeclines
from byzmd.common.names import printable
from byzmd.common.queries import query_named
from byzmd.common.wire.chunks import DTYPES, Payload, PeerError
from byzmd.common.wire.frames import Piece
from byzmd.worker.link.connection import Link
from byzmd.worker.link.slices import SliceFailed, SliceLinks
from byzmd.worker.link.stream import Call, Incoming, KeptWeights, Sender
from byzmd.worker.site.gate import Gate

log = logging.getLogger("byzmd")

Send = Callable[["Call[Any, Any]", pb.WorkerMessage, Payload], Awaitable[None]]

LAST_WORD = 1.0
"""Seconds that a worker which ends gives its last message."""


class Conversation:
    """Gradients are computed on the event loop; gRPC's own threads answer pings meanwhile."""

    def __init__(
        self,
        call: "Call[Any, Any]",
        hello: pb.Hello,
        link: Link,
        gate: Gate,
        sender: Sender,
    ) -> None:
        self._call, self._hello, self._name, self._address = call, hello, hello.name, link.address
        self._gate, self._sender = gate, sender
        self._incoming, self._slices = Incoming(call, hello.name), SliceLinks(hello.name, link)
        self._kept, self._writing = KeptWeights(), asyncio.Lock()
        self.has_reported = False
        self._failure: Exception | None = None
        """Why this side has cancelled the stream."""
        self._sending: asyncio.Task[None] | None = None
        self._delivering: asyncio.Task[None] | None = None
        self._beating: asyncio.Task[None] | None = None

    @property
    def heard(self) -> bool:
        return self._incoming.heard

    async def hold(self) -> None:
        # Cancelling a read would cancel the stream, and with it the last word.
        talking = asyncio.create_task(self._converse())
        try:
            await asyncio.shield(talking)
        except asyncio.CancelledError:
            self._incoming.leaving = True
            await self._last_word(pb.WorkerMessage(leave=pb.Leave()))
            raise
        except (grpc.aio.AioRpcError, PeerError, SliceFailed) as error:
            raise self._failure or error from None
        except Exception as error:
            text = printable(self._gate.excuse(error))
            failure = pb.Failure(text=text, leaves=isinstance(error, SiteDeclines))
            await self._last_word(pb.WorkerMessage(failure=failure))
            raise
        finally:
            for task in filter(None, (talking, self._sending, self._delivering, self._beating)):
                task.cancel()
            await self._slices.close()

    async def _converse(self) -> None:
        await self._say(pb.WorkerMessage(hello=self._hello))
        while (heard := await self._incoming.message()) is not None:
            if await self._answer(*heard):
                return
        if not self._incoming.leaving:
            log.info("%s: the master has let this worker go", self._name)

    async def _answer(self, message: pb.MasterMessage, piece: Piece) -> bool:
        """Do what the master asks. True when the run is over."""
        gate = self._gate
        match message.WhichOneof("kind"):
            case "ask":
                await self._reply(message.ask, piece)
            case "job":
                gate.take_job(message.job)
            case "setup":
                await self._say(pb.WorkerMessage(ready=gate.set_up(message.setup)))
                gate.site.audit.note_join(Brief.from_json(message.setup.job).run, self._address)
                self._beating = self._beating or asyncio.create_task(self._beat())
            case "fixed_state":
                gate.load_fixed_state((await self._tensor(message.fixed_state, piece)).tobytes())
            case "finish":
                gate.finish(message.finish.rounds, await self._tensor(message.finish.model, piece))
                return True
            case "notice":
                level = logging.WARNING if message.notice.warning else logging.INFO
                text = printable(message.notice.text, 1000).removeprefix(f"{self._name}: ")
                log.log(level, "%s: %s", self._name, text)
            case "heartbeat" if message.heartbeat.done:
                log.info("%s: has sent %s", self._name, wire.progress(message.heartbeat))
        return False

    async def _reply(self, ask: pb.Ask, piece: Piece) -> None:
        kind, weights = query_named(ask.query), self._room(ask.weights, ask.unpacked)
        if not ask.slices:
            await self._incoming.fill(weights, ask.weights, piece)
            self._kept.complete(ask, weights)
        elif not await self._slices.fetch(ask, weights, self._kept):
            head = pb.WorkerMessage(report=pb.Report(query=ask.query, number=ask.number))
            return await self._start_sending(self._sender.report, head, weights[:0])
        if self._gate.compresses and kind.is_round:
            self._kept.keep(ask.number, weights)
        report, tensor = self._gate.answer(kind.asked(ask, weights))
        head = pb.WorkerMessage(report=report)
        if ask.slices and kind.is_round:
            self._delivering = asyncio.create_task(self._deliver(head, tensor, weights[:0].copy()))
        else:
            await self._start_sending(self._sender.report, head, tensor)
        self.has_reported |= kind.needs_setup
        return None

    def _room(self, head: pb.Tensor, unpacked: Any = 0) -> Array:
        dtype = DTYPES.get(unpacked or head.dtype)
        if dtype is None or head.size > self._gate.largest_tensor:
            raise PeerError(f"a tensor of {head.size:,} numbers that fits nothing here")
        return np.empty(head.size, dtype)

    async def _tensor(self, head: pb.Tensor, first: Piece) -> Array:
        await self._incoming.fill(array := self._room(head), head, first)
        return array

    async def _deliver(self, head: pb.WorkerMessage, gradient: Payload, empty: Array) -> None:
        try:
            await self._slices.deliver(self._sender, head.report, gradient)
        except (SliceFailed, PeerError) as error:
            self._failure = error
            self._call.cancel()
        else:  # A planned fault has been acted out at the slices.
            await self._start_sending(Sender().report, head, empty)

    async def _start_sending(self, send: Send, head: pb.WorkerMessage, tensor: Payload) -> None:
        """Not awaited to its end: a late worker must be reading when it learns that the stream has
        ended, or the news that the run has finished would be lost with it."""

        async def sending() -> None:
            try:
                await send(self._call, head, tensor)
            finally:
                self._writing.release()

        await self._writing.acquire()
        self._sending = asyncio.create_task(sending())

    async def _say(self, message: pb.WorkerMessage) -> None:
        async with self._writing:
            await self._sender.say(self._call, message)

    async def _beat(self) -> None:
        """The master's pings may wait behind megabytes of its own; these show that all is well."""
        while True:
            await asyncio.sleep(wire.HEARTBEAT)
            await self._say(pb.WorkerMessage(heartbeat=self._incoming.heartbeat()))

    async def _last_word(self, message: pb.WorkerMessage) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORD):
                await self._say(message)
                await self._call.code()
