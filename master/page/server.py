"""The live page's HTTP server. It only reads, and answers a fixed set of paths."""

import contextlib
import gzip
import socket
import sys
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from typing import Any
from urllib.parse import parse_qs, urlsplit

from byzmd.master.page.document import document
from byzmd.master.page.live import Live

MOST_CONNECTIONS = 64
LAST_LOOK = 2.0
"""Seconds that an open page is given to fetch the run's end. It asks once a second."""
HOLD = 0.5
"""Seconds that /phase.json takes. A hidden tab's timers hardly run, so this sets its pace."""
HTML, JSON, TEXT = "text/html", "application/json", "text/plain"
METRICS = "text/plain; version=0.0.4"


class PageServer(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, live: Live) -> None:
        super().__init__(listener.getsockname()[:2], Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.live, self.page = listener, live, document().encode()
        self.loopback = ip_address(listener.getsockname()[0]).is_loopback
        self.looked = -LAST_LOOK
        """When a page last asked for the run."""

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return threading.active_count() <= MOST_CONNECTIONS

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            super().handle_error(request, client_address)

    def linger(self) -> None:
        """If a page is open, stay until it has had its last look."""
        if time.monotonic() < self.looked + LAST_LOOK:
            time.sleep(LAST_LOOK)


class Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 10

    def do_GET(self) -> None:
        status, kind, body = self._answer()
        self.send_response(status)
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, compresslevel=1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        if self.server.loopback and not _names_loopback(self.headers.get("Host", "localhost")):
            # Or any web site could read the page, by pointing a name of its own at 127.0.0.1.
            return HTTPStatus.FORBIDDEN, TEXT, b"This page answers to localhost only.\n"
        live = self.server.live
        path, _, query = self.path.partition("?")
        match path:
            case "/":
                return HTTPStatus.OK, HTML, self.server.page
            case "/metrics":
                return HTTPStatus.OK, METRICS, live.metrics()
            case "/run.json":
                self.server.looked = time.monotonic()
                return HTTPStatus.OK, JSON, live.view()
            case "/phase.json":
                self.server.looked = time.monotonic()
                time.sleep(HOLD)
                return HTTPStatus.OK, JSON, live.phase()
            case "/evidence.json":
                if evidence := live.evidence(parse_qs(query).get("worker", [""])[0]):
                    return HTTPStatus.OK, JSON, evidence
        return HTTPStatus.NOT_FOUND, TEXT, b"Not found.\n"

    def version_string(self) -> str:
        return "byzmd"

    def log_message(self, format: str, *args: Any) -> None:
        """Standard error is the run's log, which requests have no place in."""


def _names_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    return False
