"""How a launcher starts workers: `byzmd run` and compose both hand a process these orders.

Orders travel as one line of JSON, and the rows that they point into beside it. The launcher keeps
that line open. When it closes the launcher is gone, however it died, and the process ends too.
"""

import json
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from byzmd.common.problems import Source
from byzmd.common.tables.rows import Rows
from byzmd.worker.link.client import Worker
from byzmd.worker.link.connection import Link
from byzmd.worker.runner import make_worker, run_workers
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.policy import DEALT, Policy
from byzmd.worker.site.site import Site

LAUNCHED = "BYZMD_JOIN"
"""In the environment of a script that `run` starts: the address and the settings for its `join`."""


@dataclass(frozen=True)
class Orders:
    address: str
    names: list[str]
    indices: list[int]
    """Which of the `names` this process runs."""
    code: str | None = None
    data: str | None = None
    """A user's problem, and the path that it is handed."""
    rows: list[list[int]] = field(default_factory=list)
    """For a table: for each name, where its training rows and its held-out rows start."""
    hands: list[list[int]] = field(default_factory=list)
    """For a study that trains nothing: each name's rows in the table at `data`."""
    encoding: str | None = None
    invite: str | None = None
    ledgers: str | None = None
    """The folder of the workers' privacy ledgers; without one they last as long as the process."""
    plan: dict[str, Any] | None = None
    """The fields of an attack's `Plan`, with the attack as its text."""
    seeds: list[int] | None = None
    """Every worker's seed, for attackers who collude."""

    def line(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"

    @classmethod
    def parse(cls, line: bytes) -> Self:
        return cls(**json.loads(line))


def follow(orders: Orders, rows: memoryview, until_hang_up: Callable[[], object]) -> None:
    """Run the workers, and outlast them. `until_hang_up` waits for that, and ends the process."""
    threading.Thread(target=until_hang_up, daemon=True).start()
    run_workers(_workers(orders, rows), linger=True)


def _workers(orders: Orders, rows: memoryview) -> list[Worker]:
    def source(index: int) -> Source:
        if not orders.rows:
            data, hand = orders.data and Path(orders.data), orders.hands and orders.hands[index]
            return Source(orders.code, data or None, encoding=orders.encoding, hand=hand or None)
        train, held = (Rows.read(rows[start:]) for start in orders.rows[index])
        return Source(train=train, held=held)

    link, plan, collusion = Link(orders.address), None, None
    if orders.invite:
        from byzmd.common.credentials.invite import Invite

        link = Link(orders.address, Invite.parse(orders.invite, Path("the launcher's invite")))
    if orders.plan:
        from byzmd.worker.attacks.coalition import Collusion, copies, read_plan

        plan = read_plan(orders.plan)
        if plan.attack.colludes and orders.seeds:
            sources = [source(index) for index in range(len(orders.names))]
            collusion = Collusion(plan, partial(copies, sources, orders.seeds), orders.indices[0])

    def worker(index: int) -> Worker:
        name, conduct = orders.names[index], collusion.conduct(index) if collusion else None
        policy = Policy() if orders.hands else DEALT  # Those figures are made to be published.
        site = Site(Audit(name), policy, Path(orders.ledgers, name) if orders.ledgers else None)
        return make_worker(name, link, source(index), plan, site, conduct)

    return [worker(index) for index in orders.indices]
