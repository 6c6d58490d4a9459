"""How the master's one loop waits, and how it is stopped."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

TICK = 0.025
"""The loop looks at the clock at least this often."""
QUICK = 0.005
"""Work that was this quick last time runs on the loop: a thread would cost more than it frees."""


class Scheduler:
    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self._sleeper: asyncio.Future[None] | None = None
        self._took: dict[str, float] = {}

    def stop(self, failure: BaseException) -> None:
        """From any thread. The loop raises `failure` when it next waits, so between two steps."""
        self.failure = self.failure or failure

    def wake(self) -> None:
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def tick(self) -> None:
        """Wait until `wake`, or for one tick."""
        if self.failure:
            raise self.failure
        loop = asyncio.get_running_loop()
        self._sleeper = loop.create_future()
        timer = loop.call_later(TICK, self.wake)
        await self._sleeper
        timer.cancel()

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether `condition` came true within `seconds`."""
        end = time.monotonic() + seconds
        while not condition() and time.monotonic() < end:
            await self.tick()
        return bool(condition())

    async def compute(self, kind: str, work: Callable[[], T]) -> T:
        """Do `work`, and keep the loop free for the workers meanwhile if it takes long."""

        def timed() -> T:
            start = time.monotonic()
            try:
                return work()
            finally:
                self._took[kind] = time.monotonic() - start

        return timed() if self._took.get(kind, QUICK) < QUICK else await asyncio.to_thread(timed)
