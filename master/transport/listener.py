"""Where the master listens, and the limits on what connects."""

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from byzmd._proto.byzmd_pb2_grpc import OperatorServicer, add_OperatorServicer_to_server
from byzmd.common import wire
from byzmd.common.errors import RunError
from byzmd.master.record.events import log
from byzmd.master.transport.access import Access

SPARE_CONNECTIONS = 1024
"""Beyond two for each seat: operators, probes, and connections that have not said who they are."""
SPARE_FILES = 256
REVIEW_PERIOD = 10.0
"""Seconds between two looks at the dates of the certificates."""


@dataclass(frozen=True)
class Door:
    """Where the master listens, and whom it lets in."""

    address: str = wire.DEFAULT_ADDRESS
    access: Access = field(default_factory=Access)


async def listen(
    door: Door,
    seats: int,
    handlers: Sequence[grpc.GenericRpcHandler],
    operator: OperatorServicer | None = None,
) -> tuple[grpc.aio.Server, str]:
    """A started server, and its address with the port that it got."""
    connections = 2 * seats + SPARE_CONNECTIONS
    _allow_files(connections + SPARE_FILES)
    server = grpc.aio.server(
        handlers=handlers,
        options=[
            *wire.keepalive_options(wire.KEEPALIVE, wire.MASTER_SILENCE),
            ("grpc.so_reuseport", 0),  # Or a second master would share the port in silence.
            ("grpc.max_receive_message_length", wire.MAX_MESSAGE),
            ("grpc.compression_enabled_algorithms_bitset", 1),  # None: nothing to inflate.
            ("grpc.max_allowed_incoming_connections", connections),
            ("grpc.max_concurrent_streams", seats + 64),
            ("grpc.server_handshake_timeout_ms", 10_000),
            ("grpc.max_connection_idle_ms", 30_000),
        ],
    )
    if operator:
        add_OperatorServicer_to_server(operator, server)
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    (host, port), credentials = wire.split_address(door.address), door.access.credentials
    try:
        if credentials is None:
            port = server.add_insecure_port(f"{host}:{port}")
        else:
            port = server.add_secure_port(f"{host}:{port}", credentials)
    except RuntimeError:
        raise RunError(
            f"cannot listen on {door.address}: the port is in use, or the address is not this "
            "machine's. Choose another with --listen"
        ) from None
    await server.start()
    log.info("listening on %s:%d%s", host, port, " (TLS)" if credentials else "")
    _keep_reviewing(door.access)
    return server, f"{host}:{port}"


def _keep_reviewing(access: Access) -> None:
    access.review()
    asyncio.get_running_loop().call_later(REVIEW_PERIOD, _keep_reviewing, access)


def _allow_files(wanted: int) -> None:
    if sys.platform != "win32":  # Windows has no such limit on sockets.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
