"""Ctrl-C and SIGTERM, for a command that saves its work before it ends."""

import signal
import time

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

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, interrupt)
