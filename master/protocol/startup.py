"""Before the first round: waiting for the workers, and agreeing with them on a table's schema."""

import itertools
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from byzmd.common.errors import RunError
from byzmd.common.names import listed, natural_order
from byzmd.master.protocol.hub import Hub
from byzmd.master.protocol.session import Session
from byzmd.master.transport.scheduler import Scheduler

if TYPE_CHECKING:
    from byzmd.common.tables.schema import Schema

REMINDER = 30.0
"""Seconds between two lines about whom the master waits for."""
GRACE = 10.0
"""Seconds that the rest get once the majority is there, at least."""


class Lobby:
    def __init__(self, hub: Hub, scheduler: Scheduler) -> None:
        self.hub, self.scheduler, self.job = hub, scheduler, hub.job

    async def agree_on_schema(self) -> "Schema":
        from byzmd.common.tables.agreement import agree

        most = (self.job.workers - 1) // 2
        talk = agree(self.job, most if self.job.tolerate is None else min(most, self.job.tolerate))
        try:
            question = next(talk)
            asked = await self._wait_for(lambda session: session.answer is not None)
            for number in itertools.count(1):
                question = talk.send(await self._ask(asked, number, question))
        except StopIteration as end:
            schema: Schema = end.value
        return schema

    async def fill_seats(self, grace: float = GRACE) -> None:
        """Seat the first workers, or after a resume give the roster time to come back."""
        hub = self.hub
        if not hub.started:
            await self._wait_for(lambda session: session.ready is not None)
            hub.seat_everyone()
        # A round that starts short of its quorum goes on waiting, and says for whom.
        quorum = self.job.quorum_of(hub.roster.taken)
        if await self.scheduler.until(lambda: self._seated() >= quorum, min(grace, self.job.wait)):
            await self.scheduler.until(lambda: self._seated() >= hub.roster.taken, grace)

    def _seated(self) -> int:
        return sum(s.ready is not None and s.seat is not None for s in self.hub.sessions.values())

    async def _wait_for(self, arrived: Callable[[Session], bool]) -> list[Session]:
        def here() -> list[Session]:
            return [session for session in self.hub.sessions.values() if arrived(session)]

        wanted, end = self.job.workers, time.monotonic() + self.job.wait
        while not await self.scheduler.until(
            lambda: len(here()) >= wanted, min(REMINDER, end - time.monotonic())
        ):
            names = listed(sorted((session.name for session in here()), key=natural_order))
            count = f"{len(here())} of {wanted} workers have joined" + (
                f": {names}" if names else ""
            )
            if time.monotonic() >= end:
                raise RunError(f"gave up after {self.job.wait:g} s (--wait): only {count}")
            self.hub.journal.tell("waiting", f"waiting for workers; {count}")
        return sorted(here(), key=lambda session: natural_order(session.name))

    async def _ask(self, sessions: list[Session], number: int, question: str) -> dict[str, str]:
        for session in sessions:
            self.hub.question(session, number, question)

        def settled() -> int:
            return sum(s.answer is not None or s.ended.done() for s in sessions)

        start = time.monotonic()
        await self.scheduler.until(lambda: settled() > len(sessions) / 2, self.job.wait)
        grace = max(GRACE, 4 * (time.monotonic() - start))
        await self.scheduler.until(lambda: settled() == len(sessions), min(grace, self.job.wait))
        answers = {s.name: s.answer for s in sessions if s.answer is not None}
        if len(answers) <= len(sessions) / 2:
            silent = listed([s.name for s in sessions if s.name not in answers])
            raise RunError(f"too few workers described their tables; no answer from {silent}")
        return answers
