"""The round sequence's workers, when they are at the other end of gRPC streams."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.job import Job
from byzmd.common.order import Order
from byzmd.common.tables.checks.findings import Finding
from byzmd.master.core.reports import Reports
from byzmd.master.core.seating import Seating
from byzmd.master.evaluation import Measures
from byzmd.master.holding import Holding
from byzmd.master.protocol.broadcast import Request
from byzmd.master.protocol.outputs import Answered, Closed
from byzmd.master.protocol.standing import Standing
from byzmd.master.transport.driver import Driver
from byzmd.master.transport.scheduler import Scheduler

if TYPE_CHECKING:
    from byzmd.common.tables.schema import Schema

T = TypeVar("T")


class Network:
    def __init__(self, driver: Driver, scheduler: Scheduler, holding: Holding) -> None:
        self._holding = holding
        self._driver, self._machine, self._scheduler = driver, driver.machine, scheduler

    async def agree_on_schema(self, job: Job, findings: list[Finding]) -> "Schema":
        from byzmd.common.tables.agreement import agree

        most = (job.workers - 1) // 2
        talk = agree(job, most if job.tolerate is None else min(most, job.tolerate), findings)
        try:
            question = next(talk)
            await self._driver.decide(self._machine.gather)
            while True:
                reply = await self._driver.decide(self._machine.inquire, question)
                assert isinstance(reply, Answered)
                question = talk.send(reply.answers)
        except StopIteration as end:
            schema: Schema = end.value
        return schema

    async def gather(
        self,
        order: Order,
        reports: Reports,
        standing: Standing,
        on_stall: Callable[[], Awaitable[Any]],
    ) -> Seating:
        head = pb.Round(
            task=pb.TASK_GRADIENT,
            number=order.number,
            step=order.step,
            multipliers=order.multipliers,
        )
        request = await self._request(head, order)
        end = await self._driver.decide(self._machine.open, request, reports, standing)
        while not isinstance(end, Closed):
            await on_stall()
            end = await self._driver.next_decision()
        return end.seating

    async def measure(
        self, order: Order, buffers: Reports, standing: Standing
    ) -> dict[int, Measures]:
        if not self._machine.measures:
            return {}
        head = pb.Round(task=pb.TASK_MEASURE, number=order.number)
        request = await self._request(head, order)
        end = await self._driver.decide(self._machine.open, request, buffers, standing)
        assert isinstance(end, Closed)
        return {
            seat: Measures(head.metrics, np.frombuffer(head.tally, "<f8", len(head.tally) // 8))
            for seat, head in end.heads.items()
        }

    async def _request(self, head: pb.Round, order: Order) -> Request:
        return await self.compute("request", lambda: self._holding.request(head, order))

    async def compute(self, kind: str, work: Callable[[], T]) -> T:
        return await self._scheduler.compute(kind, work)

    async def pause(self, seconds: float) -> None:
        await self._scheduler.pause(seconds)
