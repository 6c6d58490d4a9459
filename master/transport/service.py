"""The gRPC services: a shell that passes bytes between the streams and the state machine."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from byzmd._proto import byzmd_pb2 as pb
from byzmd._proto.byzmd_pb2_grpc import OperatorServicer
from byzmd.master.protocol.outputs import Ending, Status
from byzmd.master.protocol.session import Session
from byzmd.master.transport.access import Access, Context, OpenStreams, abort
from byzmd.master.transport.driver import Driver

HELLO_SECONDS = 10.0
SPARE_STREAMS = 64
"""Streams that have not said hello, beyond one for each seat. The oldest makes way."""
CHECK_PERIOD = 1.0
"""Seconds between two checks of a stream: that its invite holds, and whether a heartbeat is due."""


class TrainService:
    def __init__(self, driver: Driver, access: Access, seats: int) -> None:
        self._driver, self._machine, self._access = driver, driver.machine, access
        self._most_greeting = SPARE_STREAMS + seats
        self._greeting: dict[asyncio.Timeout, None] = {}
        self._streams = OpenStreams()
        self._ending: Ending | None = None

    def handler(self) -> grpc.GenericRpcHandler:
        train: Any = grpc.stream_stream_rpc_method_handler(self._train)
        return grpc.method_handlers_generic_handler("byzmd.v1.Master", {"Train": train})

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

    async def _train(self, messages: object, context: Context) -> None:
        with contextlib.ExitStack() as counted:
            try:
                hello, access = await self._hello(context), self._access
                if self._ending:
                    raise self._ending
                counted.enter_context(
                    self._streams.of(name := access.worker_name(context, hello.name))
                )
                mark = access.fingerprint(context)
                await self._serve(
                    self._driver.feed(self._machine.connect, name, hello, mark), context
                )
            except Ending as ending:
                await self._end(context, ending)

    async def _end(self, context: Context, ending: Ending) -> None:
        if ending.status not in (Status.OK, Status.UNAVAILABLE, Status.ABORTED):
            text = f"refused a worker: {ending}"
            self._driver.feed(self._machine.remark, "refused", text, logging.WARNING)
        if ending.status != Status.OK:
            await abort(context, ending)

    async def _hello(self, context: Context) -> pb.Hello:
        if len(self._greeting) >= self._most_greeting:
            self._stop_greeting()
        timeout = asyncio.timeout(HELLO_SECONDS)
        try:
            async with timeout:
                self._greeting[timeout] = None
                raw = await context.read()
            message = pb.WorkerMessage.FromString(raw if isinstance(raw, bytes) else b"")
        except TimeoutError:
            mute = Ending(Status.RESOURCE_EXHAUSTED, "it did not say hello in time")
            raise self._ending or mute from None
        except DecodeError:
            message = pb.WorkerMessage()
        finally:
            self._greeting.pop(timeout, None)
        if not message.HasField("hello"):
            raise Ending(Status.FAILED_PRECONDITION, "its first message was no hello")
        return message.hello

    async def _serve(self, session: Session, context: Context) -> None:
        """Raises the session's Ending."""
        has_mail, ended = asyncio.Event(), asyncio.get_running_loop().create_future()
        self._driver.watch(
            session, lambda: ended.set_result(None) if session.ending else has_mail.set()
        )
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
            self._access.worker_name(context, session.name)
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


class OperatorService(OperatorServicer):
    def __init__(
        self, driver: Driver, access: Access, status: Callable[[], dict[str, Any]]
    ) -> None:
        self._driver, self._access, self._status = driver, access, status

    async def Status(self, request: pb.StatusRequest, context: Any) -> pb.StatusReply:
        await self._check(context)
        return pb.StatusReply(json=json.dumps(self._status()))

    async def Dismiss(self, request: pb.DismissRequest, context: Any) -> pb.DismissReply:
        await self._check(context)
        feed, dismiss = self._driver.feed, self._driver.machine.dismiss
        return pb.DismissReply(
            names=[n for n in request.names if feed(dismiss, n, "was dismissed")]
        )

    async def _check(self, context: Context) -> None:
        try:
            self._access.check_operator(context)
        except Ending as ending:
            await abort(context, ending)
