"""A worker process of `byzmd run`. It loads no command-line or table library, to start fast.

The launcher writes one line of JSON to standard input and keeps the pipe open. When the pipe
closes the launcher is gone, however it died, and so this process ends too.
"""

import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from byzmd.common.errors import ByzmdError
from byzmd.common.problems import Source
from byzmd.worker.client import Worker
from byzmd.worker.connection import Link
from byzmd.worker.runner import make_worker, run_workers


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_launcher, daemon=True).start()
    try:
        run_workers(_workers(orders))
    except ByzmdError as error:  # The master knows the cause already, and logs it.
        sys.exit(error.exit_status)


def _end_with_launcher() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)  # The group includes any subprocesses of a user's problem.


def _workers(orders: dict[str, Any]) -> list[Worker]:
    link, names, mine = Link(orders["address"]), orders["names"], orders["indices"]
    if orders["plan"] is None:
        return [make_worker(names[index], link, _source(orders, index)) for index in mine]

    from byzmd.worker.attacks.collusion import Collusion, read_plan

    plan, collusion = read_plan(orders["plan"]), None
    if plan.attack.colludes:
        sources = [_source(orders, index) for index in range(len(names))]
        collusion = Collusion(plan, sources, orders["seeds"], mine)
    conducts = {i: collusion.conduct(i) if collusion else None for i in mine}
    return [make_worker(names[i], link, _source(orders, i), plan, None, conducts[i]) for i in mine]


def _source(orders: dict[str, Any], index: int) -> Source:
    if orders["rows"] is None:
        return Source(orders["code"], orders["data"] and Path(orders["data"]))
    from byzmd.common.tables.rows import Rows

    train, held = (Rows.load(Path(path)) for path in orders["rows"][index])
    return Source(train=train, held=held)


if __name__ == "__main__":
    main()
