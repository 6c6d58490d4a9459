"""The page's process. Its orders are a line on standard input, and it ends when that closes."""

import json
import os
import socket
import sys
import threading
from pathlib import Path

from byzmd.common.job import make_job
from byzmd.master.page.live import Live
from byzmd.master.page.server import PageServer
from byzmd.master.record.state import VANISHED, RunState


def main() -> None:
    if not (line := sys.stdin.readline()):
        return
    orders = json.loads(line)
    live = Live(Path(orders["folder"]), make_job(**orders["job"]), orders["stamp"])
    server = PageServer(socket.socket(fileno=orders["listener"]), live)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    farewell = sys.stdin.readline()  # A master that was killed sends none.
    live.end(RunState(**json.loads(farewell)) if farewell else VANISHED)
    server.linger()
    os._exit(0)  # Without waiting for requests that are under way.


if __name__ == "__main__":
    main()
