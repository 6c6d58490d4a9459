"""Where the master listens, whom it lets in, and the limits on what connects."""

import asyncio
import contextlib
import sys
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from byzmd.common import InputError, RunError, check_name, log, wire
from byzmd.master.protocol.outputs import Ending, Status

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

SPARE_CONNECTIONS = 1024
"""Beyond two for each seat: operators, probes, and connections that have not said who they are."""
SPARE_FILES = 256
STREAMS_PER_NAME = 4
"""An ended stream lingers until its peer reads, so each name may have only a few."""


@dataclass
class Door:
    """Plain text, and everyone is who they say they are: for loopback or a trusted network."""

    address: str
    """Once it listens, with the port that it got: workers come back to the same."""
    credentials: grpc.ServerCredentials | None = None

    def worker_name(self, context: Context, claimed: str) -> str:
        """The worker's identity, or an Ending. Asked again each second while its stream lasts."""
        try:
            return check_name(claimed)
        except InputError as error:
            raise Ending(Status.FAILED_PRECONDITION, str(error)) from None

    def fingerprint(self, context: Context) -> str | None:
        """The SHA-256 of the caller's certificate, if it has one."""
        return None

    def invited(self) -> set[str]:
        return set()

    def is_revoked(self, name: str) -> bool:
        """Whether that worker had invites, and has none left."""
        return False

    def check_operator(self, context: Context) -> None:
        """An Ending, unless the caller may see the status and dismiss workers."""

    def review(self) -> None:
        """From now on, warn of callers that would be cut off before they can say anything."""


class Service(ABC):
    """A gRPC method of streams both ways, whose messages are plain bytes."""

    name: str
    method: str

    def __init__(self, door: Door) -> None:
        self.door, self._open_streams = door, Counter[str]()

    @abstractmethod
    async def serve(self, context: Context) -> None:
        """One stream. An Ending gives it its status."""

    def add_to(self, server: grpc.aio.Server) -> None:
        methods: Any = {self.method: grpc.stream_stream_rpc_method_handler(self._handle)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(self.name, methods)])

    async def _handle(self, messages: object, context: Context) -> None:
        # Or the headers go with the first write. If that is cancelled, gRPC sends no status.
        with contextlib.suppress(grpc.aio.BaseError):
            await context.send_initial_metadata(())
        try:
            await self.serve(context)
        except Ending as ending:
            # An abort waits for the peer to read, and the traceback would keep the weights.
            await abort(context, ending.with_traceback(None))

    def _count_stream(self, name: str) -> None:
        """The calling one, until gRPC has done with it."""

        def ended(_: object) -> None:
            self._open_streams -= Counter([name])

        if self._open_streams[name] >= STREAMS_PER_NAME:
            raise Ending(Status.RESOURCE_EXHAUSTED, f"{name} has too many open streams")
        self._open_streams[name] += 1
        cast("asyncio.Task[None]", asyncio.current_task()).add_done_callback(ended)


async def abort(context: Context, ending: Ending) -> None:
    if ending.status != Status.OK:
        await context.abort(grpc.StatusCode[ending.status.name], str(ending))


async def listen(service: Service, seats: int) -> grpc.aio.Server:
    door, connections = service.door, 2 * seats + SPARE_CONNECTIONS
    _allow_files(connections + SPARE_FILES)
    options: wire.Options = [
        *wire.keepalive_options(wire.KEEPALIVE, wire.MASTER_SILENCE),
        ("grpc.so_reuseport", 0),  # Or a second master would share the port in silence.
        ("grpc.max_receive_message_length", wire.MAX_MESSAGE),
        ("grpc.compression_enabled_algorithms_bitset", 1),  # None: nothing to inflate.
        ("grpc.max_allowed_incoming_connections", connections),
        ("grpc.max_concurrent_streams", seats + 64),
        ("grpc.server_handshake_timeout_ms", 10_000),
        ("grpc.max_connection_idle_ms", 30_000),
    ]
    server = grpc.aio.server(options=options)
    service.add_to(server)
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    (host, port), credentials = wire.split_address(door.address), door.credentials
    causes = "the port is in use, or the address is not this machine's"
    failure = f"cannot listen on {door.address}: {causes}. Choose another with --listen"
    with RunError.guard(failure, RuntimeError):
        if credentials is None:
            port = server.add_insecure_port(f"{host}:{port}")
        else:
            port = server.add_secure_port(f"{host}:{port}", credentials)
    await server.start()
    door.address = f"{host}:{port}"
    log.info("listening on %s%s", door.address, " (TLS)" if credentials else "")
    door.review()
    return server


def _allow_files(wanted: int) -> None:
    if sys.platform != "win32":  # Windows has no such limit on sockets.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
