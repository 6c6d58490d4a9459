"""The desk, which gives each container of the cluster one identity and its own rows."""

import io
import re
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import grpc

from byzmd.common import RunError, log, natural_order
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.problems import Source
from byzmd.deploy.compose import METHOD, SERVICE
from byzmd.deploy.shards import write_orders

QUIET, LONG_QUIET = 2.0, 8.0
"""Seconds without a newcomer that end the count: once it is as expected, and otherwise."""
FIRST_SECONDS = 120.0
PIECE = 2**20
"""Bytes of rows in a message, well within what gRPC takes by default."""


class _Daemons(ThreadPoolExecutor):
    """A stream has its thread until the process ends, which a pool's threads would prevent."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        threading.Thread(target=function, args=args, kwargs=kwargs, daemon=True).start()
        return Future()


class Desk:
    """It stays open until the process ends, which is the workers' sign to end too."""

    def __init__(self, cluster: Cluster, project: str, listen: str) -> None:
        self.cluster, self.project = cluster, project
        self._news = threading.Condition()
        self._present: list[str] = []
        self._places: dict[str, int] = {}
        self._invites: dict[str, str] = {}
        self._shards: list[Source] = []
        self._lost: Callable[[str], None] = lambda name: None
        serve: Any = grpc.unary_stream_rpc_method_handler(self._serve)
        handler = grpc.method_handlers_generic_handler(SERVICE, {METHOD: serve})
        credentials = grpc.ssl_server_credentials([cluster.pair("master").pem])
        self._server = grpc.server(_Daemons(), [handler])
        self._server.add_secure_port(listen, credentials)
        self._server.start()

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

    def _name(self, ip: str) -> str | None:
        """Docker's DNS calls a container NAME.NETWORK. Without NET_RAW none can forge its IP."""
        try:
            host = socket.gethostbyaddr(ip)[0]
        except OSError:
            return None
        services = "worker|attacker|injected"
        match = re.match(rf"{re.escape(self.project)}-((?:{services})-[a-z0-9-]{{1,40}})\.", host)
        return match[1] if match else None

    def _serve(self, _request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        ip = context.peer().split(":")[1]
        if not (name := self._name(ip)):
            refusal = f"{ip} is no worker's container of {self.project}"
            context.abort(grpc.StatusCode.PERMISSION_DENIED, refusal)
        context.send_initial_metadata((("name", name),))  # So the caller knows that it was heard.
        with self._news:
            self._present.append(name)
            self._news.notify_all()
        ended = threading.Event()
        if not context.add_callback(ended.set):
            ended.set()
        try:
            (invite, shard), rows = self._enrol(name), io.BytesIO()
            orders = write_orders([name], [shard], rows)
            yield replace(orders, address=self.cluster.address, invite=invite).line()
            rows.seek(0)
            yield from iter(lambda: rows.read(PIECE), b"")
            yield b""
            ended.wait()
        finally:
            with self._news:
                self._present.remove(name)
                if self._places[name] < len(self._shards):
                    self._lost(name)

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
