"""Gives the state machine its time and its inputs, and carries out what comes back."""

import time
from collections import deque
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from byzmd.master.protocol.machine import Machine
from byzmd.master.protocol.outputs import Decision, Ending, Failed, Stream
from byzmd.master.record.events import EventLog
from byzmd.master.transport.scheduler import Scheduler

P = ParamSpec("P")
T = TypeVar("T")

LONGEST_STEP = 0.25
"""The machine's clock moves at most this far between two inputs. After the master itself was
paused, the reports that have piled up are then read before any deadline passes."""


class Driver:
    def __init__(self, machine: Machine, journal: EventLog, scheduler: Scheduler) -> None:
        self.machine, self._journal, self._scheduler = machine, journal, scheduler
        self._watchers: dict[Stream, Callable[[], None]] = {}
        self._decisions: deque[Decision] = deque()
        self._now, self._read_at = 0.0, time.monotonic()

    def watch(self, session: Stream, on_news: Callable[[], None]) -> None:
        """Call `on_news` whenever the session has messages to send, and when it ends."""
        self._watchers[session] = on_news

    def feed(
        self, step: Callable[Concatenate[float, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Call one of the machine's inputs. An error other than an Ending stops the master."""
        clock = time.monotonic()
        self._now += min(clock - self._read_at, LONGEST_STEP)
        self._read_at = clock
        try:
            return step(self._now, *args, **kwargs)
        except Ending:
            raise
        except Exception as error:
            self._scheduler.stop(error)
            raise
        finally:
            self._carry_out()

    async def decide(
        self, stage: Callable[Concatenate[float, P], None], *args: P.args, **kwargs: P.kwargs
    ) -> Decision:
        """Start one of the machine's stages, and wait for its first decision."""
        self._scheduler.check()
        self.feed(stage, *args, **kwargs)
        return await self.next_decision()

    async def next_decision(self) -> Decision:
        while not self._decisions:
            await self._scheduler.tick()
            if not self._decisions:
                self.feed(self.machine.tick)
        if isinstance(decision := self._decisions.popleft(), Failed):
            raise decision.error
        return decision

    def _carry_out(self) -> None:
        if (outputs := self.machine.take_outputs()) is None:
            return
        for session in outputs.streams:
            find = self._watchers.pop if session.ending else self._watchers.get
            if on_news := find(session, None):
                on_news()
        if outputs.decisions:
            self._decisions += outputs.decisions
            self._scheduler.wake()
        try:
            for event in outputs.events:
                self._journal.take(event)
        except Exception as error:  # Such as a full disk. No stream is to blame for it.
            self._scheduler.stop(error)
