"""A worker's container: `byzmd compose-worker`, which is no part of the public interface.

It calls at the desk before it imports anything heavy, so the master soon knows how many come. It
lives as long as the master's container: if it ended first, `docker compose up --exit-code-from
master` would cut the master off.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import grpc

from byzmd.common import InputError, RunError
from byzmd.common.files import state_folder
from byzmd.deploy.compose import CA, DESK_PORT, HOST, METHOD, SERVICE


def compose_worker(attack: str | None = None, attack_from: str = "1") -> None:
    os.environ.setdefault("GRPC_DNS_RESOLVER", "native")  # As for every worker, but sooner.
    with RunError.guard(f"the master's container is not running: {CA}:", OSError):
        trusted = grpc.ssl_channel_credentials(CA.read_bytes())
    desk = grpc.secure_channel(f"{HOST}:{DESK_PORT}", trusted, [("grpc.enable_http_proxy", 0)])
    if not (parcel := collect(desk)):
        return  # The master's own last line says why, and should not be buried.
    orders, rows, line = parcel
    if not attack_from.isdecimal():  # Only now, so that the master misses this container.
        raise InputError(f"BYZMD_ATTACK_FROM is a round's number, not {attack_from!r}")
    from byzmd.worker.launch import Orders, follow

    def end_with_master() -> None:
        with contextlib.suppress(grpc.RpcError):
            next(line, None)
        os._exit(0)

    plan = {"attack": attack, "first_round": int(attack_from)} if attack else None
    own = replace(Orders.parse(orders), plan=plan, ledgers=str(state_folder() / "compose"))
    follow(own, memoryview(rows), end_with_master)


def collect(desk: grpc.Channel) -> tuple[bytes, bytes, Iterator[bytes]] | None:
    """The orders, the rows and the open stream; None if either end is stopped first."""
    enrol: Any = desk.unary_stream(f"/{SERVICE}/{METHOD}")
    line = enrol(b"")
    try:
        return next(line), b"".join(iter(line.__next__, b"")), line
    except KeyboardInterrupt:
        return None
    except grpc.RpcError:
        if line.initial_metadata() and line.code() == grpc.StatusCode.UNAVAILABLE:
            return None
        raise RunError(f"the master's container gave no invite: {line.details()}") from None
