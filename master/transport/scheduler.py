"""How the master's one task waits, and how it is stopped."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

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
