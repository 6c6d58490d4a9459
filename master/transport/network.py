"""Running a study whose sites are at the other end of gRPC streams."""

import asyncio
import time
from functools import partial
from typing import TypeVar

from byzmd.master.core.roster import Roster
from byzmd.master.holding import Holding
from byzmd.master.protocol.outputs import STALLED
from byzmd.master.studies.base import Poll, Study, resume
from byzmd.master.transport.driver import Driver, Scheduler

T = TypeVar("T")


class Network:
    def __init__(
        self, driver: Driver, scheduler: Scheduler, holding: Holding, roster: Roster[str]
    ) -> None:
        self._driver, self._machine, self._scheduler = driver, driver.machine, scheduler
        self._holding, self._roster, self._gathered = holding, roster, False

    async def conduct(self, study: Study[T]) -> T:
        """The study's own work does not keep the workers waiting for an ear."""
        compute = self._scheduler.compute
        step = await compute(None, partial(resume, study, None))
        while isinstance(step, Poll):
            try:
                outcome, kind = await self._put(step), step.query.name
            except (Exception, KeyboardInterrupt) as error:
                outcome, kind = error, None
            step = await compute(kind, partial(resume, study, outcome))
        return step.value

    async def _put(self, poll: Poll) -> object:
        driver, machine, query = self._driver, self._machine, poll.query
        if poll.reports is None:
            if not self._gathered:
                await driver.decide(machine.gather)
                self._gathered = True
            return await driver.decide(machine.inquire, query)
        if not (query.is_round or query.needs_quorum or machine.concerns_anyone(query)):
            poll.reports.open(len(self._roster.seats))
            return self._roster.seating()
        if (pause := poll.not_before - time.monotonic()) > 0:
            poll.meanwhile()
            await self._scheduler.pause(pause)
        request = await self._scheduler.compute("request", lambda: self._holding.request(query))
        self._scheduler.check()
        driver.feed(machine.open, request, poll.reports, poll.standing)
        await asyncio.sleep(0)  # The streams write first.
        poll.meanwhile()
        end = await driver.next_decision()
        while end is STALLED:
            await self._scheduler.compute(None, poll.on_stall)
            end = await driver.next_decision()
        return end
