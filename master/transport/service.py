"""The gRPC services. Messages pass as bytes, so that a broadcast is encoded only once."""

import asyncio
import contextlib
import json
import logging
from collections import Counter
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc import StatusCode

from byzmd._proto import byzmd_pb2 as pb
from byzmd._proto.byzmd_pb2_grpc import OperatorServicer
from byzmd.common.names import printable
from byzmd.common.version import PROTOCOL, VERSION
from byzmd.master.protocol.hub import Hub
from byzmd.master.protocol.session import Refused, Session
from byzmd.master.transport.access import Access, Context

HELLO_SECONDS = 10.0
SPARE_STREAMS = 64
"""Streams that have not said hello, beyond one for each seat. The oldest makes way."""
STREAMS_PER_NAME = 4
"""An ended stream lingers until its peer reads, so these are counted too."""


class TrainService:
    def __init__(self, hub: Hub, access: Access, fail: Callable[[Exception], None]) -> None:
        self.hub, self.access, self.fail = hub, access, fail
        self._greeting: dict[asyncio.Timeout, None] = {}
        self._streams: Counter[str] = Counter()
        self._ending: Refused | None = None

    def handler(self) -> grpc.GenericRpcHandler:
        train: Any = grpc.stream_stream_rpc_method_handler(self._train)
        return grpc.method_handlers_generic_handler("byzmd.v1.Master", {"Train": train})

    def close(self, ending: Refused) -> None:
        """End every stream. Those that were sent the final model end well."""
        self._ending = ending
        for session in list(self.hub.sessions.values()):
            session.end(None if self.hub.farewell and session.ready else ending)
        while self._greeting:
            self._stop_greeting()

    def _stop_greeting(self) -> None:
        oldest = next(iter(self._greeting))
        del self._greeting[oldest]
        if not oldest.expired():
            oldest.reschedule(0)

    async def _train(self, messages: object, context: Context) -> None:
        name = None
        try:
            hello = await self._hello(context)
            if self._ending:
                raise self._ending
            name = self.access.worker_name(context, hello.name)
            self._streams[name] += 1
            if self._streams[name] > STREAMS_PER_NAME:
                raise Refused(StatusCode.RESOURCE_EXHAUSTED, f"{name} has too many open streams")
            await self._serve(self.hub.join(name, hello.instance), context)
        except Refused as refusal:
            if refusal.code not in (StatusCode.UNAVAILABLE, StatusCode.ABORTED):
                self.hub.journal.tell("refused", f"refused a worker: {refusal}", logging.WARNING)
            await context.abort(refusal.code, str(refusal))
        finally:
            if name is not None:
                self._streams -= Counter([name])

    async def _hello(self, context: Context) -> pb.Hello:
        if len(self._greeting) >= SPARE_STREAMS + self.hub.job.seats:
            self._stop_greeting()
        timeout = asyncio.timeout(HELLO_SECONDS)
        try:
            async with timeout:
                self._greeting[timeout] = None
                raw = await context.read()
            message = pb.WorkerMessage.FromString(raw if isinstance(raw, bytes) else b"")
        except TimeoutError:
            mute = Refused(StatusCode.RESOURCE_EXHAUSTED, "it did not say hello in time")
            raise self._ending or mute from None
        except DecodeError:
            message = pb.WorkerMessage()
        finally:
            self._greeting.pop(timeout, None)
        if not message.HasField("hello"):
            raise Refused(StatusCode.FAILED_PRECONDITION, "its first message was no hello")
        if message.hello.protocol != PROTOCOL:
            raise Refused(
                StatusCode.FAILED_PRECONDITION,
                f"version mismatch: the worker ({printable(message.hello.software, 40)}) speaks "
                f"protocol {message.hello.protocol}, and the master (byzmd {VERSION}) {PROTOCOL}",
            )
        return message.hello

    async def _serve(self, session: Session, context: Context) -> None:
        tasks = [asyncio.create_task(part(session, context)) for part in (self._read, self._write)]
        try:
            while not (await asyncio.wait([session.ended], timeout=1))[0]:
                self._check_invite(session, context)
        finally:
            for task in tasks:
                task.cancel()
            self._check_invite(session, context)  # Or hanging up in time would keep the seat.
            self.hub.part(session)
        if ending := session.ended.result():
            raise ending

    def _check_invite(self, session: Session, context: Context) -> None:
        try:
            self.access.worker_name(context, session.name)
        except Refused as refusal:
            if self.hub.sessions.get(session.name) is session:
                self.hub.dismiss(session.name, "lost its invite", refusal)

    async def _read(self, session: Session, context: Context) -> None:
        try:
            while isinstance(raw := await context.read(), bytes) and not session.ended.done():
                self.hub.receive(session, raw)
        except Refused as refusal:
            session.end(refusal)
        except grpc.aio.BaseError:
            pass  # The connection broke.
        except Exception as error:  # Such as a full disk under the journal.
            self.fail(error)
        finally:
            session.end()

    async def _write(self, session: Session, context: Context) -> None:
        with contextlib.suppress(grpc.aio.BaseError):  # The reader hears of it too.
            while await session.has_mail.wait():
                while session.outbox:
                    await context.write(session.outbox.popleft())
                session.has_mail.clear()


class OperatorService(OperatorServicer):
    def __init__(self, hub: Hub, access: Access, status: Callable[[], dict[str, Any]]) -> None:
        self.hub, self.access, self.status = hub, access, status

    async def Status(self, request: pb.StatusRequest, context: Any) -> pb.StatusReply:
        await self._check(context)
        return pb.StatusReply(json=json.dumps(self.status()))

    async def Dismiss(self, request: pb.DismissRequest, context: Any) -> pb.DismissReply:
        await self._check(context)
        names = [name for name in request.names if self.hub.dismiss(name, "was dismissed")]
        return pb.DismissReply(names=names)

    async def _check(self, context: Context) -> None:
        try:
            self.access.check_operator(context)
        except Refused as refusal:
            await context.abort(refusal.code, str(refusal))
