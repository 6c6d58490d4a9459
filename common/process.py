"""How a process that byzmd owns runs: its allocator, its event loop, Ctrl-C and SIGTERM."""

import ctypes
import importlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from subprocess import Popen
from types import FrameType
from typing import Any, Self

MIB = 2**20
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -2, -3, -8
STOPPING = (signal.SIGINT, signal.SIGTERM)
IMPATIENT = 5.0
"""Seconds after a first signal in which more are ignored, so that they do not cut the saving
short. A later one interrupts again."""


def keep_freed_memory() -> None:
    """glibc hands each freed message back to the system, and faults it in again a round later."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_TRIM_THRESHOLD, 64 * MIB)
        mallopt(M_TOP_PAD, 16 * MIB)
        mallopt(M_MMAP_THRESHOLD, 16 * MIB)
        mallopt(M_ARENA_MAX, 1)  # Or each of gRPC's threads would keep a heap of its own.


def run_loop(main: Coroutine[Any, Any, Any]) -> Any:
    """On the fastest event loop that the system has. Windows has no uvloop."""
    return importlib.import_module("asyncio" if sys.platform == "win32" else "uvloop").run(main)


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


def start_python(words: list[str], variables: dict[str, str], **options: Any) -> "Popen[bytes]":
    """It leads a session of its own, so Ctrl-C is for this process, which then ends the other."""
    command, environment = [sys.executable, *words], os.environ | variables
    return Popen(command, env=environment, start_new_session=True, **options)


def helper_environment() -> dict[str, str]:
    """With this path, byzmd and a user's modules are found as they are here."""
    return {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
