"""The desk, which gives each container of the cluster one identity and its own rows."""

import contextlib
import io
import json
import logging
import re
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable
from dataclasses import replace

from byzmd.common.credentials.cluster import Cluster
from byzmd.common.errors import RunError
from byzmd.common.names import natural_order
from byzmd.common.problems import Source
from byzmd.deploy.compose import DESK_PORT
from byzmd.deploy.shards import write_orders

log = logging.getLogger("byzmd")

QUIET, LONG_QUIET = 2.0, 8.0
"""Seconds without a newcomer that end the count: once it is as expected, and otherwise."""
FIRST_SECONDS = 120.0
HANDSHAKE_SECONDS = 10.0


class Desk(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 1024

    def __init__(self, cluster: Cluster, project: str) -> None:
        super().__init__(("0.0.0.0", DESK_PORT), socketserver.BaseRequestHandler)
        self.cluster, self.project = cluster, project
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(cluster.folder / "master.crt", cluster.folder / "master.key")
        self._news = threading.Condition()
        self._present: list[str] = []
        self._places: dict[str, int] = {}
        self._invites: dict[str, str] = {}
        self._shards: list[Source] = []
        self._lost: Callable[[str], None] = lambda name: None

    def count(self, expected: int) -> int:
        """How many containers have come: `--scale` changes that, and tells the master nothing."""
        with self._news:
            if not self._news.wait_for(lambda: self._present, FIRST_SECONDS):
                raise RunError("no worker's container has started")
            while self._news.wait(QUIET if len(self._present) == expected else LONG_QUIET):
                pass
            names = sorted(set(self._present), key=lambda n: (attacks(n), natural_order(n)))
            self._places = {name: place for place, name in enumerate(names)}
        return len(names)

    def hand_out(self, shards: list[Source], lost: Callable[[str], None]) -> None:
        """One for each container that was counted. Later ones get the same again, in turn.

        `lost` is told when one of the counted ends.
        """
        with self._news:
            self._shards, self._lost = shards, lost
            self._news.notify_all()

    def finish_request(self, request: socket.socket, address: tuple[str, int]) -> None:  # type: ignore[override]
        request.settimeout(HANDSHAKE_SECONDS)
        with contextlib.suppress(OSError), self._tls.wrap_socket(request, True) as line:
            line.settimeout(None)
            if name := self._name(address[0]):
                self._serve(name, line)
            else:
                _say(line, refused=f"{address[0]} is no worker's container of {self.project}")

    def _name(self, ip: str) -> str | None:
        """Docker's DNS calls a container NAME.NETWORK. Without NET_RAW none can forge its IP."""
        try:
            host = socket.gethostbyaddr(ip)[0]
        except OSError:
            return None
        services = "worker|attacker|injected"
        match = re.match(rf"{re.escape(self.project)}-((?:{services})-[a-z0-9-]{{1,40}})\.", host)
        return match[1] if match else None

    def _serve(self, name: str, line: ssl.SSLSocket) -> None:
        with self._news:
            self._present.append(name)
            self._news.notify_all()
        try:
            self._send_orders(name, line)
            line.recv(1)
        finally:
            with self._news:
                self._present.remove(name)
                if self._places[name] < len(self._shards):
                    self._lost(name)

    def _send_orders(self, name: str, line: ssl.SSLSocket) -> None:
        (invite, shard), rows = self._enrol(name), io.BytesIO()
        orders = write_orders([name], [shard], rows)
        _say(line, size=rows.tell())
        line.sendall(replace(orders, address=self.cluster.address, invite=invite).line())
        line.sendall(rows.getbuffer())

    def _enrol(self, name: str) -> tuple[str, Source]:
        """A container that asks again gets the same invite, so a revocation holds."""
        with self._news:
            self._news.wait_for(lambda: self._shards)
            place = self._places.setdefault(name, len(self._places))
            if name not in self._invites:
                self._invites[name] = self.cluster.invite([name])[0].text()
                self._check_majority(name)
            return self._invites[name], self._shards[place % len(self._shards)]

    def _check_majority(self, name: str) -> None:
        bad = sum(attacks(other) for other in set(self._present) & self._invites.keys())
        honest = sum(not attacks(other) for other in set(self._present))
        if attacks(name) and bad >= honest:
            log.warning(
                "%s takes away the honest majority: %d attackers against %d honest workers. "
                "No defense holds then", name, bad, honest,
            )  # fmt: skip


def attacks(name: str) -> bool:
    return not name.startswith("worker-")


def _say(line: ssl.SSLSocket, **fields: object) -> None:
    line.sendall(json.dumps(fields).encode() + b"\n")
