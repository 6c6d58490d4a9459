"""The round sequence. The gRPC master and the simulator both run it, each with its `Workers`."""

import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from byzmd.common.arrays import Array
from byzmd.common.errors import DivergedError, RunError
from byzmd.common.order import Order
from byzmd.master.core.reports import Reports
from byzmd.master.core.roster import Roster
from byzmd.master.core.seating import Seating
from byzmd.master.evaluation import Measures
from byzmd.master.protocol.standing import Standing
from byzmd.master.training import Training

T = TypeVar("T")


class Workers(Protocol):
    async def gather(
        self,
        order: Order,
        reports: Reports,
        standing: Standing,
        on_stall: Callable[[], Awaitable[Any]],
    ) -> Seating:
        """Fill `reports` with a quorum of gradients, and say who sat where."""
        ...

    async def measure(
        self, order: Order, buffers: Reports, standing: Standing
    ) -> dict[int, Measures]:
        """Fill `buffers`, and return what each seat has measured on its held-out rows."""
        ...

    async def compute(self, kind: str, work: Callable[[], T]) -> T:
        """Do the master's own `work`, without keeping the workers waiting for an ear."""
        ...

    async def pause(self, seconds: float) -> None: ...


class Loop:
    def __init__(self, training: Training, roster: Roster[str], workers: Workers) -> None:
        self._training, self._roster, self._workers = training, roster, workers

    async def run(self, test: bool) -> dict[str, Any]:
        """Train to the end, and return the result. That of a `test` names the true attackers."""
        training = self._training
        training.begin(self._roster.seating())
        try:
            result = await self._train(test)
        except BaseException as error:
            training.end(error)
            raise
        training.end(None)
        return result

    async def _train(self, test: bool) -> dict[str, Any]:
        training = self._training
        try:
            while not training.finished:
                await self._round()
        except (KeyboardInterrupt, RunError) as error:
            roster, resumable = self._roster.stored(), not isinstance(error, DivergedError)
            await self._workers.compute("leave", lambda: training.leave(roster, resumable))
            raise
        model = training.model()
        await self._measure(model)
        seating = self._roster.seating()
        return await self._workers.compute("finish", lambda: training.finish(model, seating, test))

    async def _round(self) -> None:
        training, workers = self._training, self._workers
        due, order = time.monotonic() + training.job.pace, training.order()
        seating = await workers.gather(order, training.reports, training.standing, self._save)
        await workers.compute("advance", lambda: training.advance(seating))
        if training.evaluation_due:
            with training.evaluating():
                await self._measure(training.candidate)
                await workers.compute("evaluate", lambda: training.evaluate(seating))
        training.record(seating)
        if training.saving_due:
            await self._save()
        if training.job.pace:
            await workers.pause(due - time.monotonic())

    async def _measure(self, weights: Array) -> None:
        training = self._training
        order = training.order_to_measure(weights)
        measures = await self._workers.measure(order, training.buffers, training.standing)
        training.take_measures(measures)

    async def _save(self) -> None:
        roster = self._roster.stored()
        await self._workers.compute("save", lambda: self._training.save(roster))
