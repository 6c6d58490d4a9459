"""The master's one task: how it waits, and how it feeds the state machine and hears back."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from byzmd.master.protocol.machine import Machine
from byzmd.master.protocol.outputs import Decision, Ending, Stream
from byzmd.master.record.events import EventLog

P = ParamSpec("P")
T = TypeVar("T")

TICK = 0.025
"""The master looks at the clock at least this often."""
QUICK = 0.005
"""Work that was this quick last time runs on the loop: a thread would cost more than it frees."""


class Scheduler:
    def __init__(self, look: Callable[[], None]) -> None:
        """`look` is called before each wait, and may raise."""
        self._look = look
        self._failure: BaseException | None = None
        self._sleeper: asyncio.Future[None] | None = None
        self._took: dict[str | None, float] = {}

    def stop(self, failure: BaseException) -> None:
        """From any thread. The task raises `failure` when it next waits, so between two steps."""
        self._failure = self._failure or failure

    def check_stopped(self) -> None:
        if self._failure:
            raise self._failure

    def check(self) -> None:
        self.check_stopped()
        self._look()

    def wake(self) -> None:
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def tick(self, seconds: float = TICK) -> None:
        """Wait until `wake`, or for one tick."""
        self.check()
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        timer = loop.call_later(min(seconds, TICK), self.wake)
        await self._sleeper
        timer.cancel()

    async def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            await self.tick(left)

    async def compute(self, kind: str | None, work: Callable[[], T]) -> T:
        """Do `work`, and keep the loop free for the workers meanwhile if it takes long.

        Work of no `kind` is taken to be long.
        """

        def timed() -> T:
            start = time.monotonic()
            try:
                return work()
            finally:
                self._took[kind] = time.monotonic() - start

        is_quick = kind is not None and self._took.get(kind, QUICK) < QUICK
        return timed() if is_quick else await asyncio.to_thread(timed)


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
        if isinstance(decision := self._decisions.popleft(), Exception):
            raise decision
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
