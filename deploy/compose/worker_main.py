"""A worker's container: `python -m byzmd.deploy.compose.worker_main [ATTACK [FROM_ROUND]]`.

It calls at the desk before it imports anything heavy, so the master soon knows how many come.
"""

import contextlib
import json
import logging
import os
import signal
import socket
import ssl
import sys
import tempfile
from pathlib import Path
from typing import Any

from byzmd.common.errors import ByzmdError, InputError, RunError
from byzmd.deploy.compose import CA, DESK_PORT, HOST


def main(attack: str | None = None, first_round: str = "1") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            tls = ssl.create_default_context(cafile=CA)
            line = tls.wrap_socket(
                socket.create_connection((HOST, DESK_PORT)), server_hostname=HOST
            )
            orders = _collect(line, Path(scratch))
        except OSError as error:
            raise RunError(f"the master's container is not running ({error})") from None
        if orders is None:  # The master's own last line says why, and should not be buried.
            return
        if not first_round.isdecimal():
            raise InputError(f"BYZMD_ATTACK_FROM is a round's number, not {first_round!r}")
        from byzmd.deploy.compose.tenant import work

        work(orders, attack, int(first_round), line)


def _collect(line: ssl.SSLSocket, scratch: Path) -> dict[str, Any] | None:
    """None if the master ends first."""
    with line.makefile("rb") as stream:
        if not (answer := stream.readline()):
            return None
        orders = dict(json.loads(answer))
        if "refused" in orders:
            raise RunError(f"the master gave no invite: {orders['refused']}")
        orders["rows"] = [scratch / f"rows-{k}" for k in range(len(orders["sizes"]))]
        for path, size in zip(orders["rows"], orders["sizes"], strict=True):
            if path.write_bytes(stream.read(size)) < size:
                raise RunError("the master stopped while it sent the rows")
    return orders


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
