"""What both ends of a connection must agree on, beyond protos/byzmd.proto."""

import contextlib
import ipaddress
import re
from socket import AF_INET6, inet_ntop, inet_pton
from typing import Any

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import InputError
from byzmd.common.brief import Brief

DEFAULT_ADDRESS = "127.0.0.1:50051"
MAX_MESSAGE = 4 * 2**20 + 2**16
"""From a worker: a chunk, or an answer of 4 MiB about its table."""
MAX_MASTER_MESSAGE = 64 * 2**20
"""From the master: the schema of a very wide table."""
KEEPALIVE = 20.0
"""Seconds between pings on a quiet connection, well within a NAT's patience."""
WORKER_SILENCE, MASTER_SILENCE = 40.0, 120.0
"""Seconds after a ping at which each side gives a connection up. The master is in no hurry, since
rounds go on without the worker."""
HEARTBEAT = 5.0
"""Seconds between two heartbeats, and between two lines about a long transfer."""
MOST_SLICES = 256
"""A worker holds a connection to each."""
TICKET, HOLDS = "ticket-bin", "holds"
"""The metadata of a stream to a slice."""
_NEVER = 2**31 - 2
Options = list[tuple[str, Any]]


def keepalive_options(seconds: float, silence: float) -> Options:
    """Ping after `seconds` without a byte from the peer, and hang up after `silence` more.

    On a slow link the answer to a ping, or to new settings, waits behind megabytes of data. So
    neither has a time limit of its own, and no peer is cut for pinging.
    """
    return [
        ("grpc.keepalive_time_ms", int(1e3 * seconds)),
        ("grpc.keepalive_timeout_ms", int(1e3 * silence)),
        ("grpc.http2.ping_timeout_ms", _NEVER),
        ("grpc.http2.settings_timeout", _NEVER),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.max_ping_strikes", 0),
    ]


def split_address(address: str) -> tuple[str, int]:
    """The host and the port. An IPv6 host has its brackets, and is written in its shortest form."""
    match = re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):([0-9]{1,5})", address.strip(), re.ASCII)
    if match and int(match[2]) <= 65535:
        if not (host := match[1]).startswith("["):
            return host, int(match[2])
        # gRPC compares a host with a certificate's addresses as text, which inet_ntop has written.
        with contextlib.suppress(OSError):
            return f"[{inet_ntop(AF_INET6, inet_pton(AF_INET6, host[1:-1]))}]", int(match[2])
    raise InputError(f"{address!r} is not an address: write HOST:PORT, as in {DEFAULT_ADDRESS}")


def is_loopback(address: str) -> bool:
    host = split_address(address)[0].strip("[]").lower().removeprefix("::ffff:")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.removesuffix(".") == "localhost"


def encode_setup(brief: Brief, index: int = 0, seed: int = 0) -> pb.Setup:
    return pb.Setup(job=brief.to_json(), index=index, seed=seed)


def progress(beat: pb.Heartbeat) -> str:
    return f"{beat.done / 2**20:,.1f} of {beat.total / 2**20:,.1f} MiB"
