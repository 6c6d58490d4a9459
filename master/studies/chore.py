"""Work beside the rounds, which must not slow them down."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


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
