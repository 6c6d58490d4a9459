"""The master's one task: it feeds the state machine, and puts a study's queries to it."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from byzmd.master.holding import Holding
from byzmd.master.protocol.machine import Machine
from byzmd.master.protocol.outputs import STALLED, Decision, Ending
from byzmd.master.record.events import EventLog
from byzmd.master.studies.base import Poll, Study, resume

P = ParamSpec("P")
T = TypeVar("T")

TICK = 0.025
"""The master looks at the clock at least this often."""
QUICK = 0.025
"""Work that was this quick last time runs on the loop: a thread would cost more than it frees."""
LONGEST_STEP = 0.25
"""The machine's clock moves at most this far between two inputs. After the master itself was
paused, the reports that have piled up are then read before any deadline passes."""


class Driver:
    """Any thread may add to `stops`. The first is raised at the next wait, so between two steps."""

    def __init__(
        self, machine: Machine, journal: EventLog, holding: Holding, stops: list[BaseException]
    ) -> None:
        self.machine, self._journal, self._holding, self._stops = machine, journal, holding, stops
        self._now, self._read_at = 0.0, time.monotonic()
        self._decided = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._took: dict[str | None, float] = {}

    def check(self) -> None:
        if self._stops:
            raise self._stops[0]
        self._holding.check()

    def feed(self, step: Callable[Concatenate[float, P], T], *args: P.args, **more: P.kwargs) -> T:
        """Call one of the machine's inputs. An error other than an Ending stops the master."""
        clock = time.monotonic()
        self._now += min(clock - self._read_at, LONGEST_STEP)
        self._read_at = clock
        try:
            return step(self._now, *args, **more)
        except Exception as error:
            if not isinstance(error, Ending):
                self._stops.append(error)
            raise
        finally:
            self.carry_out()

    def carry_out(self) -> None:
        outputs = self.machine.outputs
        if outputs.decisions:
            self._decided.set()
        try:
            while outputs.events:
                self._journal.take(outputs.events.pop(0))
        except Exception as error:  # Such as a full disk. No stream is to blame for it.
            self._stops.append(error)

    async def decide(
        self, stage: Callable[Concatenate[float, P], None], *args: P.args, **more: P.kwargs
    ) -> Decision:
        """Start one of the machine's stages, and wait for its decision."""
        self.check()
        self.feed(stage, *args, **more)
        return await self._decision()

    async def conduct(self, study: Study[T]) -> T:
        step = await self._compute(None, partial(resume, study, None))
        while isinstance(step, Poll):
            try:
                outcome, kind = await self._put(step), step.query.name
            except (Exception, KeyboardInterrupt) as error:
                outcome, kind = error, None
            step = await self._compute(kind, partial(resume, study, outcome))
        return step

    async def _put(self, poll: Poll) -> object:
        machine, query = self.machine, poll.query
        if poll.reports is None:
            return await self.decide(machine.inquire, query)
        if not (query.is_round or query.needs_quorum or machine.concerns_anyone(query)):
            poll.reports.open(len(machine.roster.seats))
            return machine.roster.seating()
        while (pause := poll.not_before - time.monotonic()) > 0:
            poll.meanwhile()
            self.check()
            await asyncio.sleep(min(pause, TICK))
        request = await self._compute("request", partial(self._holding.request, query))
        self.check()
        self.feed(machine.open, request, poll.reports, poll.standing)
        await asyncio.sleep(0)  # The streams write first.
        poll.meanwhile()
        while (end := await self._decision()) is STALLED:
            await self._compute(None, poll.on_stall)
        return end

    async def _decision(self) -> Decision:
        decisions = self.machine.outputs.decisions
        while not decisions:
            self.check()
            if self._timer is None:
                self._timer = asyncio.get_running_loop().call_later(TICK, self._wake)
            self._decided.clear()
            await self._decided.wait()
            if not decisions:
                self.feed(self.machine.tick)
        if isinstance(decision := decisions.pop(0), Exception):
            raise decision
        return decision

    def _wake(self) -> None:
        self._timer = None
        self._decided.set()

    async def _compute(self, kind: str | None, work: Callable[[], T]) -> T:
        """Keep the loop free for the workers if `work` takes long, as that of no `kind` may."""

        def timed() -> T:
            start = time.monotonic()
            result = work()
            self._took[kind] = time.monotonic() - start
            return result

        is_quick = kind is not None and self._took.get(kind, QUICK) < QUICK
        return timed() if is_quick else await asyncio.to_thread(timed)
