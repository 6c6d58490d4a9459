"""The live page's process: an HTTP server that only reads, and answers a fixed set of paths."""

import contextlib
import gzip
import json
import os
import socket
import sys
import threading
import time
from dataclasses import replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from byzmd.common.job import Job, make_job
from byzmd.master.page.metrics import exposition
from byzmd.master.page.report import document, to_json
from byzmd.master.page.run import Run
from byzmd.master.page.view import run_view
from byzmd.master.record.state import ENDED, VANISHED, RunState

MOST_CONNECTIONS = 64
LAST_LOOK = 2.5
"""Seconds that an open page is given to fetch the run's end. It asks once a second."""
HOLD = 1.0
"""Seconds that /run.json?later takes. It sets a page's pace, as a hidden tab's timers cannot."""
KINDS = {"/": "text/html", "/run.json": "application/json", "/metrics": "text/plain;version=0.0.4"}


class Live:
    """Follows a run folder for any number of readers, and reads it only when asked."""

    def __init__(self, folder: Path, job: Job) -> None:
        self._run, self._lock, self._page = Run(folder, job), threading.Lock(), document().encode()
        self.ending: RunState | None = None
        """How the master says that the run has ended. The folder may tell of an earlier master."""

    def answer(self, path: str) -> bytes:
        if path == "/":
            return self._page
        with self._lock:
            run, before = self._run, self._run.state
            if any(tail.rewritten for tail in run.tails):
                run = self._run = Run(run.folder, run.job)
            run.catch_up()
            if (ending := self.ending) and not run.result:
                run.state = replace(ending, diverged_in=ending.diverged_in and run.round + 1)
            elif run.state.name in ENDED and not run.result:
                run.state = before
            return exposition(run) if path == "/metrics" else to_json(run_view(run)).encode()


class PageServer(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, live: Live) -> None:
        super().__init__(listener.getsockname()[:2], Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.live = listener, live
        self.loopback = ip_address(listener.getsockname()[0]).is_loopback
        self.looked = -LAST_LOOK
        """When a page last asked for the run."""

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return threading.active_count() <= MOST_CONNECTIONS

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout, server_version, sys_version = 10, "byzmd", ""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if self.server.loopback and not _names_loopback(self.headers.get("Host", "localhost")):
            # Or any web site could read the page, by pointing a name of its own at 127.0.0.1.
            return self.send_error(HTTPStatus.FORBIDDEN, "This page answers to localhost only")
        if path not in KINDS:
            return self.send_error(HTTPStatus.NOT_FOUND)
        if path == "/run.json":
            self.server.looked = time.monotonic()
            time.sleep(HOLD * (query == "later"))
        body = self.server.live.answer(path)
        self.send_response(HTTPStatus.OK)
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, compresslevel=1)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Type", f"{KINDS[path]}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")
        return None

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Standard error is the run's log, which requests have no place in."""


def _names_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ip_address(name).is_loopback
    return False


def main() -> None:
    """Standard input has a line of orders, then one on how the run has ended, and then closes."""
    if not (line := sys.stdin.readline()):
        return
    orders = json.loads(line)
    live = Live(Path(orders["folder"]), make_job(**orders["job"]))
    server = PageServer(socket.socket(fileno=orders["listener"]), live)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    farewell = sys.stdin.readline()  # A master that was killed sends none.
    live.ending = RunState(**json.loads(farewell)) if farewell else VANISHED
    sys.stdin.read()
    if time.monotonic() < server.looked + LAST_LOOK:  # A page is open.
        time.sleep(LAST_LOOK)
    os._exit(0)  # Without waiting for requests that are under way.


if __name__ == "__main__":
    main()
