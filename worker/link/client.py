"""The worker's loop: dial the master, answer it, and dial again when the connection breaks."""

import asyncio
import random
import secrets
import time
from typing import Any

import grpc
from grpc import StatusCode

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import PROTOCOL, VERSION, log, printable
from byzmd.common.errors import ByzmdError, InputError, PeerError, RunError, SiteDeclines
from byzmd.worker.link.connection import Link
from byzmd.worker.link.conversation import Conversation
from byzmd.worker.link.slices import SliceFailed
from byzmd.worker.link.stream import Send
from byzmd.worker.site.gate import Gate

TRAIN = "/byzmd.v1.Master/Train"
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 2.0
BETWEEN_RUNS = 3.0
"""Seconds after which a worker that stays looks for the next run."""


class RunOver(RunError):
    """This run has failed or has no place for the worker. Another run may do better."""


FINAL: dict[StatusCode, type[ByzmdError]] = {
    StatusCode.FAILED_PRECONDITION: InputError,
    StatusCode.PERMISSION_DENIED: RunError,
    StatusCode.ALREADY_EXISTS: RunError,
    StatusCode.OUT_OF_RANGE: RunOver,
    StatusCode.ABORTED: RunOver,
    StatusCode.UNIMPLEMENTED: RunError,
}
"""The statuses after which dialling again cannot help."""


class Worker:
    def __init__(self, name: str, link: Link, gate: Gate, send: Send, unnamed: bool) -> None:
        self.name, self._link, self._gate, self._send = name, link, gate, send
        software = f"byzmd {VERSION}: upgrade any older master"  # A mismatch quotes this.
        self._hello = pb.Hello(protocol=PROTOCOL, name=name, software=software, unnamed=unnamed)
        self._hello.instance = secrets.randbits(64)

    async def run(self) -> None:
        """Return when the run is over, unless the site stays. Cancel it to give up the seat."""
        if not self._gate.site.stay:
            return await self._serve_run()
        said = ""
        while True:
            try:
                await self._serve_run()
                said = ""
            except (InputError, RunOver, SiteDeclines) as error:
                if said != (said := str(error)):
                    log.warning("%s: %s; waiting for another run", self.name, error)
            await asyncio.sleep(BETWEEN_RUNS)

    async def _serve_run(self) -> None:
        link, pause, contact, said = self._link, FIRST_PAUSE, time.monotonic(), ""
        while True:
            try:
                async with link.channel() as channel:
                    call: Any = channel.stream_stream(TRAIN)()
                    talk = Conversation(call, self.name, link, self._gate, self._send)
                    return await talk.hold(self._hello)
            except grpc.aio.AioRpcError as error:
                if talk.stream.heard:
                    pause, contact, said = FIRST_PAUSE, time.monotonic(), ""
                why = await self._cause(error, talk.stream.heard, time.monotonic() - contact)
            except (PeerError, SliceFailed) as error:
                if talk.has_reported:
                    pause, contact = FIRST_PAUSE, time.monotonic()
                why = f"the master sent {error}" if isinstance(error, PeerError) else str(error)
            if time.monotonic() - contact > link.wait:
                raise RunError(f"{self.name} gave up after {link.wait:g} s (--wait): {why}")
            if why != said:
                said = why
                log.info("%s: %s; trying %s again", self.name, why, link.address)
            await asyncio.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _cause(self, error: grpc.aio.AioRpcError, heard: bool, trying_for: float) -> str:
        code, details = error.code(), printable(error.details() or "", 1000)
        # The master may need a moment to notice that this worker's last process has died.
        if code == StatusCode.ALREADY_EXISTS and trying_for < LONGEST_PAUSE:
            return details
        if code == StatusCode.UNIMPLEMENTED:
            details = "what listens there is no byzmd master"
        if code in FINAL:
            address = self._link.address
            raise FINAL[code](f"the master at {address} turned {self.name} away: {details}")
        return "the connection broke" if heard else await self._link.explain(error)
