"""A worker's container: `python -m byzmd.deploy.compose.worker_main [ATTACK [FROM_ROUND]]`.

It calls at the desk before it imports anything heavy, so the master soon knows how many come. It
lives as long as the master's container: if it ended first, `docker compose up --exit-code-from
master` would cut the master off.
"""

import contextlib
import json
import logging
import os
import signal
import socket
import ssl
import sys
from dataclasses import replace

from byzmd.common.errors import ByzmdError, InputError, RunError
from byzmd.deploy.compose import CA, DESK_PORT, HOST


def main(attack: str | None = None, first_round: str = "1") -> None:
    try:
        tls = ssl.create_default_context(cafile=CA)
        line = tls.wrap_socket(socket.create_connection((HOST, DESK_PORT)), server_hostname=HOST)
        parcel = _collect(line)
    except OSError as error:
        raise RunError(f"the master's container is not running ({error})") from None
    if parcel is None:  # The master's own last line says why, and should not be buried.
        return
    if not first_round.isdecimal():
        raise InputError(f"BYZMD_ATTACK_FROM is a round's number, not {first_round!r}")
    from byzmd.worker.orders import Orders, follow

    def end_with_master() -> None:
        with contextlib.suppress(OSError):
            line.recv(1)
        os._exit(0)

    plan = {"attack": attack, "first_round": int(first_round)} if attack else None
    follow(replace(Orders.parse(parcel[0]), plan=plan), memoryview(parcel[1]), end_with_master)


def _collect(line: ssl.SSLSocket) -> tuple[bytes, bytes] | None:
    """The orders and the rows; None if the master ends first."""
    with line.makefile("rb") as stream:
        if not (answer := stream.readline()):
            return None
        head = dict(json.loads(answer))
        if "refused" in head:
            raise RunError(f"the master gave no invite: {head['refused']}")
        orders, rows = stream.readline(), stream.read(head["size"])
    if not orders.endswith(b"\n") or len(rows) < head["size"]:
        raise RunError("the master stopped while it sent the rows")
    return orders, rows


if __name__ == "__main__":
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("byzmd").setLevel(logging.INFO)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            main(*sys.argv[1:])
    except ByzmdError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
