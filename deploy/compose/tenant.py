"""A worker that lives exactly as long as the master's container."""

import asyncio
import socket
from pathlib import Path
from typing import Any

from byzmd.common.credentials.invite import Invite
from byzmd.common.problems import Source
from byzmd.common.tables.rows import Rows
from byzmd.worker.attacks import make_attack
from byzmd.worker.attacks.coalition import Plan
from byzmd.worker.client import Worker
from byzmd.worker.connection import Link
from byzmd.worker.runner import make_worker, run_workers


class Tenant(Worker):
    """If it ended first, `docker compose up --exit-code-from master` would cut the master off."""

    def __init__(self, worker: Worker, line: socket.socket) -> None:
        super().__init__(worker.name, worker.link, worker.workload, worker.sender)
        self.line = line

    async def run(self) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None

        def hung_up() -> None:
            loop.remove_reader(self.line)
            task.cancel()

        loop.add_reader(self.line, hung_up)
        await super().run()
        await loop.create_future()


def work(orders: dict[str, Any], attack: str | None, first_round: int, line: socket.socket) -> None:
    invite = Invite.parse(orders["invite"], Path("the desk's invite"))
    plan = Plan(make_attack(attack), first_round) if attack else None
    source = Source(orders["code"], orders["data"] and Path(orders["data"]))
    if orders["rows"]:
        train, held = map(Rows.load, orders["rows"])
        source = Source(train=train, held=held)
    worker = make_worker(invite.name, Link(invite.address, invite), source, plan)
    run_workers([Tenant(worker, line)])
