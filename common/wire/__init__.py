"""What both ends of a connection must agree on, beyond protos/byzmd.proto."""

import ipaddress
import re
from dataclasses import asdict
from typing import Any

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.brief import Brief
from byzmd.common.errors import InputError
from byzmd.common.problems.base import ProblemSettings

DEFAULT_ADDRESS = "127.0.0.1:50051"
MAX_MESSAGE = 4 * 2**20 + 2**16
"""From a worker: a chunk, or an answer of 4 MiB about its table."""
MAX_MASTER_MESSAGE = 64 * 2**20
"""From the master: the schema of a very wide table."""
KEEPALIVE = 20.0
"""Seconds between pings on a quiet connection, well within a NAT's patience."""

Options = list[tuple[str, Any]]


def keepalive_options(seconds: float = KEEPALIVE) -> Options:
    """For both sides: ping however long no data flows, and never cut a peer for pinging."""
    timeout = int(1e3 * KEEPALIVE)
    return [
        ("grpc.keepalive_time_ms", int(1e3 * seconds)),
        ("grpc.keepalive_timeout_ms", timeout),
        ("grpc.http2.ping_timeout_ms", timeout),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.http2.max_ping_strikes", 0),
    ]


def split_address(address: str) -> tuple[str, int]:
    """The host, with the brackets of an IPv6 one, and the port."""
    match = re.fullmatch(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):([0-9]{1,5})", address.strip(), re.ASCII)
    if not match or int(match[2]) > 65535:
        raise InputError(f"{address!r} is not an address: write HOST:PORT, as in {DEFAULT_ADDRESS}")
    return match[1], int(match[2])


def is_loopback(address: str) -> bool:
    host = split_address(address)[0].strip("[]").lower()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def encode_problem(settings: ProblemSettings) -> pb.Problem:
    return pb.Problem(**asdict(settings))


def decode_problem(problem: pb.Problem) -> ProblemSettings:
    fields = {name: getattr(problem, name) for name in ProblemSettings.__dataclass_fields__}
    return ProblemSettings.from_plain(fields)


def encode_setup(brief: Brief, index: int, seed: int) -> pb.Setup:
    return pb.Setup(
        problem=encode_problem(brief.problem),
        schema=brief.schema or "",
        workers=brief.workers,
        index=index,
        seed=seed,
        rounds=brief.rounds,
        local_steps=brief.local_steps,
        geometry=brief.geometry,
    )


def decode_brief(setup: pb.Setup) -> Brief:
    problem, schema = decode_problem(setup.problem), setup.schema or None
    return Brief(problem, schema, setup.workers, setup.rounds, setup.geometry, setup.local_steps)
