"""One stream to the master: reading what it asks, and answering."""

import asyncio
import contextlib
import logging
from typing import Any

import grpc
import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array, PeerError, log, printable, wire
from byzmd.common.brief import Brief
from byzmd.common.errors import SiteDeclines
from byzmd.common.queries import query_named
from byzmd.common.wire.chunks import DTYPES, Payload, Piece
from byzmd.worker.link.connection import Link
from byzmd.worker.link.slices import SliceFailed, SliceLinks
from byzmd.worker.link.stream import KeptWeights, Send, Stream
from byzmd.worker.site.gate import Gate

LAST_WORD = 1.0
"""Seconds that a worker which ends gives its last message."""


class Conversation:
    """Gradients are computed on the event loop; gRPC's own threads answer pings meanwhile."""

    def __init__(self, call: Any, name: str, link: Link, gate: Gate, send: Send) -> None:
        self._name, self._address, self._gate, self._send = name, link.address, gate, send
        self.stream, self._slices = Stream(call, name), SliceLinks(name, link)
        self._kept, self.has_reported = KeptWeights(), False
        self._failure: Exception | None = None
        """Why this side has cancelled the stream."""
        self._sending: asyncio.Future[None] | None = None
        self._beating: asyncio.Future[None] | None = None

    async def hold(self, hello: pb.Hello) -> None:
        # Cancelling a read would cancel the stream, and with it the last word.
        talking = asyncio.create_task(self._converse(hello))
        try:
            await asyncio.shield(talking)
        except asyncio.CancelledError:
            self.stream.leaving = True
            await self._last_word(leave=pb.Leave())
            raise
        except (grpc.aio.AioRpcError, PeerError, SliceFailed) as error:
            raise self._failure or error from None
        except Exception as error:
            text, leaves = printable(self._gate.excuse(error)), isinstance(error, SiteDeclines)
            await self._last_word(failure=pb.Failure(text=text, leaves=leaves))
            raise
        finally:
            for task in filter(None, (talking, self._sending, self._beating)):
                task.cancel()
            await self._slices.close()

    async def _converse(self, hello: pb.Hello) -> None:
        await self.stream.say(hello=hello)
        while (heard := await self.stream.message()) is not None:
            await self._answer(*heard)
            if heard[0].HasField("finish"):
                return
        if not self.stream.leaving:
            log.info("%s: the master has let this worker go", self._name)

    async def _answer(self, message: pb.MasterMessage, piece: Piece) -> None:
        gate = self._gate
        match message.WhichOneof("kind"):
            case "ask":
                await self._reply(message.ask, piece)
            case "job":
                gate.take_job(message.job)
            case "setup":
                await self.stream.say(ready=gate.set_up(message.setup))
                gate.site.audit.note_join(Brief.from_json(message.setup.job).run, self._address)
                self._beating = self._beating or asyncio.create_task(self.stream.beat())
            case "fixed_state":
                gate.load_fixed_state((await self._tensor(message.fixed_state, piece)).tobytes())
            case "finish":
                gate.finish(message.finish.rounds, await self._tensor(message.finish.model, piece))
            case "notice":
                level = logging.WARNING if message.notice.warning else logging.INFO
                text = printable(message.notice.text, 1000).removeprefix(f"{self._name}: ")
                log.log(level, "%s: %s", self._name, text)
            case "heartbeat" if message.heartbeat.done:
                log.info("%s: has sent %s", self._name, wire.progress(message.heartbeat))

    async def _reply(self, ask: pb.Ask, piece: Piece) -> None:
        """It does not wait for its report to go: a late worker must be reading when it learns that
        the stream has ended, or the news that the run has finished would be lost with it."""
        if self._sending:
            await self._sending
        kind, weights = query_named(ask.query), self._room(ask.weights, ask.unpacked)
        if not ask.slices:
            self._kept.complete(ask, await self.stream.fill(weights, ask.weights, piece))
        elif not await self._slices.fetch(ask, weights, self._kept):
            await self.stream.report(pb.Report(query=ask.query, number=ask.number), weights[:0])
            return
        if self._gate.compresses and kind.is_round:
            self._kept.keep(ask.number, weights)
        report, tensor = self._gate.answer(kind.asked(ask, weights))
        self._sending = asyncio.ensure_future(
            self._deliver(report, tensor, weights[:0].copy())
            if ask.slices and kind.is_round
            else self._send(self.stream, report, tensor)
        )
        self.has_reported |= kind.needs_setup

    def _room(self, head: pb.Tensor, unpacked: Any = 0) -> Array:
        dtype = DTYPES.get(unpacked or head.dtype)
        if dtype is None or head.size > self._gate.largest_tensor:
            raise PeerError(f"a tensor of {head.size:,} numbers that fits nothing here")
        return np.empty(head.size, dtype)

    async def _tensor(self, head: pb.Tensor, first: Piece) -> Array:
        return await self.stream.fill(self._room(head), head, first)

    async def _deliver(self, report: pb.Report, gradient: Payload, empty: Array) -> None:
        try:
            await self._slices.deliver(self._send, report, gradient)
        except (SliceFailed, PeerError) as error:
            self._failure = error
            self.stream.call.cancel()
        else:  # A planned fault has been acted out at the slices.
            await self.stream.report(report, empty)

    async def _last_word(self, **message: Any) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORD):
                await self.stream.say(**message)
                await self.stream.call.code()
