"""Ctrl-C and SIGTERM, for a command that saves its work before it ends."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

STOPPING = (signal.SIGINT, signal.SIGTERM)

IMPATIENT = 5.0
"""Seconds after a first signal in which more are ignored, so that they do not cut the saving
short. A later one interrupts again."""


def interrupt_once() -> None:
    """Make SIGINT and SIGTERM raise KeyboardInterrupt."""
    last = -IMPATIENT

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last >= IMPATIENT:
            last = time.monotonic()
            raise KeyboardInterrupt

    for number in STOPPING:
        signal.signal(number, interrupt)


class Interrupts:
    """Inside its `with`, puts off a KeyboardInterrupt from `hold` until `release`.

    A second one is raised at once, so that work which hangs can still be ended.
    """

    def __init__(self) -> None:
        self._held = self._pending = False
        self._handlers: dict[int, Callable[[int, FrameType | None], Any]] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # No other is interrupted.
            for number in STOPPING:
                if callable(handler := signal.getsignal(number)):
                    self._handlers[number] = handler
                    signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def hold(self) -> None:
        self._held = True

    def release(self) -> None:
        self._held = False
        if self._pending:
            self._pending = False
            raise KeyboardInterrupt

    def _handle(self, number: int, frame: FrameType | None) -> None:
        try:
            self._handlers[number](number, frame)
        except KeyboardInterrupt:
            if self._pending or not self._held:
                raise
            self._pending = True
