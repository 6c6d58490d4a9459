"""The master's round loop."""

import asyncio
import logging
import time
from typing import Any

import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.arrays import Array
from byzmd.common.errors import RunError
from byzmd.common.names import listed
from byzmd.master.core.core import check_divergence
from byzmd.master.core.reports import Reports
from byzmd.master.core.seating import Seating
from byzmd.master.protocol.absences import Absences
from byzmd.master.protocol.deadline import CAP, Patience
from byzmd.master.protocol.exchange import Exchange, broadcast
from byzmd.master.protocol.hub import Hub
from byzmd.master.protocol.startup import REMINDER
from byzmd.master.training import Training
from byzmd.master.transport.scheduler import Scheduler

LINGER = 3.0
"""Seconds that a finished master waits for workers to take the model, at least."""


class Rounds:
    def __init__(
        self, hub: Hub, training: Training, scheduler: Scheduler, least_wait: float
    ) -> None:
        self.hub, self.training, self.scheduler = hub, training, scheduler
        self.job, self.core, self.roster = hub.job, training.core, hub.roster
        self.brief = self.job.brief(training.schema)
        self.patience = Patience(self.job.deadline, least_wait)
        self.measuring = Patience(floor=1.0)
        self.absences = Absences(training)

    @property
    def seating(self) -> Seating:
        return self.roster.seating(self.brief)

    async def train(self) -> None:
        training = self.training
        training.begin(self.seating)
        while not training.finished:
            due = time.monotonic() + self.job.pace
            await self._round()
            if training.saving.due or training.finished:
                await self.save()
            if self.job.pace:
                await self.scheduler.until(lambda: False, due - time.monotonic())

    async def _round(self) -> None:
        training, core = self.training, self.core
        number = core.done + 1
        order = pb.Round(
            task=pb.TASK_GRADIENT,
            number=number,
            step=core.rule.size(number),
            multipliers=core.dual.multipliers.tolist(),
        )
        exchange = self._open(order, core.weights, training.reports, self.patience)
        await self._wait_for_quorum(exchange)
        seating = self._close(exchange)
        self.roster.introduce(seating)
        await self.scheduler.compute("advance", lambda: training.advance(seating))
        if training.evaluation_due:
            with training.evaluating.doing():
                await self._measure(core.weights)
                await self.scheduler.compute("evaluate", lambda: training.evaluate(seating))
        training.record(seating)
        self.absences.note(seating)

    def _open(self, order: pb.Round, weights: Array, reports: Reports, wait: Patience) -> Exchange:
        reports.open(len(self.roster.seats))
        exchange = Exchange(order, weights, reports, wait, self.core.excluded, self.scheduler.wake)
        self.hub.exchange = exchange
        for session in self.hub.sessions.values():
            self.hub.offer(session)
        return exchange

    def _close(self, exchange: Exchange) -> Seating:
        exchange.close(max(1, self.roster.taken))
        exchange.reports.used = len(self.roster.seats)
        for session in self.hub.sessions.values():
            if session.debt and session.seat is not None:
                exchange.reports.late[session.seat] = True
        return self.seating

    async def _wait_for_quorum(self, exchange: Exchange) -> None:
        usual, reminded, asked_again = self.patience.usual, 0.0, 0.0
        expected = self.job.deadline or (REMINDER if usual is None else 2 + 4 * usual)
        while True:
            quorum = self.job.quorum_of(self.roster.taken)
            exchange.need(quorum, int(np.count_nonzero(self.training.trusted(self.seating))))
            await self.scheduler.tick()
            if exchange.complete:
                break
            check_divergence(exchange.reports, self.seating, exchange.number)
            elapsed, valid = exchange.elapsed, exchange.valid
            if valid >= quorum:
                continue
            if elapsed > asked_again + 1:  # An invalid report may have been an accident.
                asked_again = elapsed
                for session in self.hub.sessions.values():
                    self.hub.offer(session)
            hopeless = valid + exchange.owed < quorum
            overdue = elapsed > self.job.wait + (0 if hopeless else usual or 0)
            if overdue or elapsed > (
                reminded + REMINDER if reminded else 1 if hopeless else expected
            ):
                reminded = elapsed
                await self._stall(exchange, quorum, give_up=overdue)
        if exchange.stalled:
            self.hub.journal.tell("continued", f"round {exchange.number} has its quorum again")

    async def _stall(self, exchange: Exchange, quorum: int, give_up: bool) -> None:
        seating, present = self.seating, exchange.reports.present
        seats = np.flatnonzero(seating.taken & ~present[: seating.taken.size])
        missing = [seating.names[seat] for seat in seats]
        text = (
            f"round {exchange.number} has {exchange.valid} of the {quorum} reports that it needs "
            f"(--quorum); waiting for {listed(missing, 20) or 'workers to join'}"
        )
        if give_up:
            raise RunError(f"gave up after {self.job.wait:g} s (--wait): {text}")
        if not exchange.stalled:
            exchange.stalled = True
            await self.save()
        self.hub.journal.tell("waiting", text, logging.WARNING, workers=missing)
        self.hub.journal.flush()

    async def _measure(self, weights: Array) -> None:
        """Ask for buffers and held-out metrics, if any worker has them. No quorum is needed."""
        evaluation = self.training.evaluation
        if not any(s.measures for s in self.hub.sessions.values()):
            return
        order = pb.Round(task=pb.TASK_MEASURE, number=self.core.done)
        exchange = self._open(order, weights, evaluation.measured, self.measuring)
        asked = [
            s.seat for s in self.hub.sessions.values() if s.debt and s.debt.exchange is exchange
        ]
        exchange.need(0, sum(not self.core.excluded[seat] for seat in asked))
        while not exchange.complete and exchange.elapsed < min(CAP, self.job.wait):
            await self.scheduler.tick()
        self._close(exchange)
        for seat, metrics in exchange.metrics.items():
            evaluation.report(seat, metrics)

    async def save(self) -> None:
        self.hub.journal.flush()
        roster = self.roster.stored()
        await self.scheduler.compute("save", lambda: self.training.save(roster))

    async def conclude(self, test: bool) -> dict[str, Any]:
        """Measure and store the model, and return the result."""
        training, model = self.training, self.core.model()
        await self._measure(model)
        return await asyncio.to_thread(training.finish, model, self.seating, test)

    async def hand_out(self) -> None:
        """Send everyone the model, and wait a little for those who are slow or reconnecting."""
        hub, now, model = self.hub, time.monotonic(), self.core.model()
        if (buffers := self.training.evaluation.buffers) is not None:
            model = np.concatenate([model, buffers])
        hub.farewell = broadcast(pb.Round(task=pb.TASK_FINISH, number=self.core.done), model)
        for session in hub.sessions.values():
            if session.ready:
                hub.notify(session)
                session.send(*hub.farewell)
        hub.lost = {name: since for name, since in hub.lost.items() if now - since < LINGER}
        linger = LINGER + min(CAP, 4 * (self.patience.usual or 0))
        await self.scheduler.until(lambda: not hub.sessions and not hub.lost, linger)
