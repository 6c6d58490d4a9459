"""The master's side of state.json: it holds the lock, beats, and notices a round that hangs."""

import contextlib
import json
import os
import threading
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from byzmd.common.errors import RunError
from byzmd.common.files.atomic import replace_text
from byzmd.common.files.locks import close_lock, open_lock, take_lock
from byzmd.master.record.state import FORMAT, STATE, STATE_LOCK, RunState

HEARTBEAT = 1.0
"""Seconds between two signs of life. They come from a thread, so a round pays nothing."""
OVERDUE_SECONDS, OVERDUE_FACTOR = 60.0, 10
"""A round hangs once it has taken both this long, and so many times as long as the one before."""

TRAINING = RunState("training")
HANGING = RunState("stalled", "the master is alive, but this round takes far longer than the last")


class StateWriter:
    """Nothing is written before `begin`, so a start that is refused leaves no trace."""

    def __init__(self, folder: Path) -> None:
        self.current = RunState("starting")
        self._path, self._lock_path = folder / STATE, folder / STATE_LOCK
        self._lock: int | None = None
        self._changing, self._closed = threading.RLock(), threading.Event()
        self._heart: threading.Thread | None = None

    def begin(self, number: Callable[[], int], pace: float) -> None:
        """`number` gives the current round, and `pace` is the least time that one takes."""
        self._number = number
        if self._heart:  # The run has gone back to a checkpoint.
            self.set(TRAINING)
            return
        self._heart = threading.Thread(
            target=self._beat, args=[pace], name="byzmd-heartbeat", daemon=True
        )
        self.set(TRAINING)
        with contextlib.suppress(OSError):  # Only now, or a reader would trust an older state.
            self._lock = open_lock(self._lock_path)
            take_lock(self._lock)
        self._heart.start()

    def set(self, state: RunState) -> None:
        """A failure to write is left for the logs to report: it must not hide why a run ends."""
        with self._changing, contextlib.suppress(RunError):
            if self._heart and state != self.current:
                self.current = state
                self._write(state)

    def close(self) -> None:
        self._closed.set()
        if self._heart and self._heart.is_alive():
            self._heart.join()
        if self._lock is not None:
            close_lock(self._lock, self._lock_path)
        self._lock = None

    def _write(self, state: RunState) -> None:
        fields = asdict(state)
        text = json.dumps({"format": FORMAT, "state": fields.pop("name"), **fields}, indent=2)
        replace_text(self._path, text + "\n")

    def _beat(self, pace: float) -> None:
        """Time is counted in beats, so that a suspended machine wakes with no round overdue."""
        seen, taken, limit = self._number(), 0.0, float("inf")
        while not self._closed.wait(HEARTBEAT):
            taken += HEARTBEAT
            if self._number() != seen:
                limit = max(OVERDUE_SECONDS, OVERDUE_FACTOR * max(taken, pace))
                seen, taken = self._number(), 0.0
            with self._changing, contextlib.suppress(OSError):
                if self.current in (TRAINING, HANGING):
                    self.set(HANGING if taken > limit else TRAINING)
                else:
                    taken = 0.0
                os.utime(self._path)
