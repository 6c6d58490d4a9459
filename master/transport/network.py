"""Running a study whose sites are at the other end of gRPC streams."""

import time
from functools import partial
from typing import Any, TypeVar

from byzmd.common.queries.base import Query
from byzmd.master.core.roster import Roster
from byzmd.master.holding import Holding
from byzmd.master.protocol.outputs import Answered, Closed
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
            return await self._inquire(query)
        if not (query.is_round or machine.concerns_anyone(query)):
            poll.reports.open(len(self._roster.seats))
            return self._roster.seating()
        await self._scheduler.pause(poll.not_before - time.monotonic())
        request = await self._scheduler.compute("request", lambda: self._holding.request(query))
        end = await driver.decide(machine.open, request, poll.reports, poll.standing)
        while not isinstance(end, Closed):
            await self._scheduler.compute(None, poll.on_stall)
            end = await driver.next_decision()
        return end.seating

    async def _inquire(self, query: Query[Any]) -> dict[str, str]:
        if not self._gathered:
            await self._driver.decide(self._machine.gather)
            self._gathered = True
        end = await self._driver.decide(self._machine.inquire, query)
        assert isinstance(end, Answered)
        return end.answers
