"""Limits on how often something may happen."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Allowance:
    """`burst` uses at once, then `rate` a second."""

    def __init__(self, burst: float, rate: float) -> None:
        self._burst, self._rate = burst, rate
        self._left, self._since = burst, -float("inf")

    def take(self, now: float) -> bool:
        self._left = min(self._burst, self._left + (now - self._since) * self._rate)
        self._since, enough = now, self._left >= 1
        self._left -= enough
        return enough


class Chore:
    """Work that comes up every `period` seconds, but may take only a twentieth of the time."""

    def __init__(self, period: float, first: float = 0.0) -> None:
        self.period, self.next = period, time.monotonic() + first

    @property
    def due(self) -> bool:
        return time.monotonic() >= self.next

    @contextmanager
    def doing(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        end = time.monotonic()
        self.next = end + max(self.period, 20 * (end - start))
