"""The gRPC services: a shell that passes bytes between the streams and the state machine."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Callable
from typing import Any

import grpc

from byzmd._proto import byzmd_pb2 as pb
from byzmd._proto.byzmd_pb2_grpc import OperatorServicer, add_OperatorServicer_to_server
from byzmd.common import PeerError, Record
from byzmd.common.wire.chunks import decode
from byzmd.master.protocol.outputs import Ending, Status
from byzmd.master.protocol.session import Session
from byzmd.master.transport.driver import Driver
from byzmd.master.transport.listener import Context, Door, Service, abort

HELLO_SECONDS = 10.0
SPARE_STREAMS = 64
"""Streams that have not said hello, beyond one for each seat. The oldest makes way."""
CHECK_PERIOD = 1.0
"""Seconds between two checks of a stream: that its invite holds, and whether a heartbeat is due."""


class MasterService(Service, OperatorServicer):
    """The workers' streams, and the operator's calls."""

    name, method = "byzmd.v1.Master", "Train"

    def __init__(
        self, driver: Driver, door: Door, seats: int, status: Callable[[], Record]
    ) -> None:
        super().__init__(door)
        self._driver, self._machine, self._status = driver, driver.machine, status
        self._most_greeting = SPARE_STREAMS + seats
        self._greeting: dict[asyncio.Timeout, None] = {}
        self._ending: Ending | None = None

    def add_to(self, server: grpc.aio.Server) -> None:
        super().add_to(server)
        add_OperatorServicer_to_server(self, server)

    def close(self, ending: Ending) -> None:
        self._ending = ending
        self._driver.feed(self._machine.shut_down, ending)
        while self._greeting:
            self._stop_greeting()

    def _stop_greeting(self) -> None:
        oldest = next(iter(self._greeting))
        del self._greeting[oldest]
        if not oldest.expired():
            oldest.reschedule(0)

    async def serve(self, context: Context) -> None:
        try:
            hello = await self._hello(context)
            if self._ending:
                raise self._ending
            self._count_stream(name := self.door.worker_name(context, hello.name))
            mark = self.door.fingerprint(context)
            await self._hold(self._driver.feed(self._machine.connect, name, hello, mark), context)
        except Ending as ending:
            if ending.status not in (Status.OK, Status.UNAVAILABLE, Status.ABORTED):
                text = f"refused a worker: {ending}"
                self._machine.outputs.tell("refused", text, logging.WARNING)
                self._driver.carry_out()
            raise

    async def _hello(self, context: Context) -> pb.Hello:
        if len(self._greeting) >= self._most_greeting:
            self._stop_greeting()
        timeout = asyncio.timeout(HELLO_SECONDS)
        try:
            async with timeout:
                self._greeting[timeout] = None
                raw = await context.read()
        except TimeoutError:
            mute = Ending(Status.RESOURCE_EXHAUSTED, "it did not say hello in time")
            raise self._ending or mute from None
        finally:
            self._greeting.pop(timeout, None)
        with contextlib.suppress(PeerError):
            first, _ = decode(pb.WorkerMessage, raw if isinstance(raw, bytes) else b"")
            if first.HasField("hello"):
                return first.hello
        raise Ending(Status.FAILED_PRECONDITION, "its first message was no hello")

    async def _hold(self, session: Session, context: Context) -> None:
        """Raises the session's Ending."""
        has_mail, ended = asyncio.Event(), asyncio.get_running_loop().create_future()
        session.on_news = lambda: ended.set_result(None) if session.ending else has_mail.set()
        parts = self._read(session, context), self._write(session, context, has_mail)
        tasks = [asyncio.create_task(part) for part in parts]
        try:
            while not (await asyncio.wait([ended], timeout=CHECK_PERIOD))[0]:
                self._check_invite(session, context)
                self._driver.feed(self._machine.beat, session)
        finally:
            for task in tasks:
                task.cancel()
            self._hang_up(session, context)
        assert session.ending is not None
        raise Ending(session.ending.status, str(session.ending))

    def _hang_up(self, session: Session, context: Context) -> None:
        self._check_invite(session, context)  # Or hanging up in time would keep the seat.
        self._driver.feed(self._machine.disconnect, session)

    def _check_invite(self, session: Session, context: Context) -> None:
        try:
            self.door.worker_name(context, session.name)
        except Ending as ending:
            self._driver.feed(self._machine.revoke, session, ending)

    async def _read(self, session: Session, context: Context) -> None:
        # Either the connection broke, or the driver is stopping the master with this error.
        with contextlib.suppress(Exception):
            while not session.ending and isinstance(raw := await context.read(), bytes):
                self._driver.feed(self._machine.receive, session, raw)
        self._hang_up(session, context)

    async def _write(self, session: Session, context: Context, has_mail: asyncio.Event) -> None:
        with contextlib.suppress(grpc.aio.BaseError):  # The reader hears of it too.
            while True:
                has_mail.clear()
                while session.has_mail:
                    await context.write(self._driver.feed(self._machine.next_message, session))
                await has_mail.wait()

    async def Operate(self, request: pb.Instruction, context: Any) -> pb.StatusReply:
        try:
            self.door.check_operator(context)
        except Ending as ending:
            await abort(context, ending)
        for name in request.dismiss:
            self._driver.feed(self._machine.dismiss, name, "was dismissed")
        return pb.StatusReply(json=json.dumps(self._status()))
