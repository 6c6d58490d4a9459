"""A run's one state, as anyone can read it from the run folder. See docs/reference/monitoring.md.

The master stores what it knows in state.json. What it cannot tell, that it was killed or is
frozen, shows in its lock on state.lock, and in the time of state.json, which it keeps fresh.
"""

import contextlib
import json
import os
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from byzmd.common import ByzmdError, DivergedError, RunError, duration
from byzmd.common.files import check_format, replace_text
from byzmd.common.files.locks import is_locked, locking

STATE, STATE_LOCK = "state.json", "state.lock"
FORMAT = 1
RUN_STATES = ("starting", "training", "waiting", "stalled", "stopped", "failed", "finished")
ENDED = ("stopped", "failed", "finished")
SILENCE = 6.0
"""Seconds without a heartbeat after which a master is stalled. A busy one misses a few."""
HEARTBEAT = 1.0
"""Seconds between two signs of life. They come from a thread, so a round pays nothing."""
OVERDUE_SECONDS, OVERDUE_FACTOR = 60.0, 10
"""A round hangs once it has taken both this long, and so many times as long as the one before."""


@dataclass(frozen=True)
class RunState:
    name: str
    cause: str | None = None
    """Why it waits, is stalled, stopped or failed. It may name the master's files."""
    shareable: str | None = None
    """What the page says instead, where `cause` may quote the content of a file."""
    diverged_in: int | None = None
    """The round in which training diverged, if that is how it failed."""

    @classmethod
    def after(cls, error: BaseException | None, done: int) -> Self:
        """The state of a run that `error`, or nothing, has ended after `done` rounds."""
        if error is None:
            return cls("finished")
        if not isinstance(error, Exception) or isinstance(error.__context__, KeyboardInterrupt):
            return cls("stopped", "the master was told to stop")
        if isinstance(error, RunError):
            diverged_in = done + 1 if isinstance(error, DivergedError) else None
            return cls("failed", str(error), diverged_in=diverged_in)
        if isinstance(error, ByzmdError):
            wrong = "a setting or a file is wrong; the master's log says which"
            return cls("failed", str(error), error.shareable or wrong)
        kind = type(error).__name__
        return cls("failed", f"{kind}: {error}", f"{kind} was raised; the master's log says where")

    def headline(self, done: int, age: float | None) -> str | None:
        """What has gone wrong, if anything. `age` is the seconds since the last round."""
        where = f"at round {done:,}" if done else "before its first round"
        since = f": the last round ended {duration(age)} ago" if age and done else ""
        if self.diverged_in:
            return f"Training diverged in round {self.diverged_in:,}."
        return {
            "waiting": f"Training is paused after round {done:,}: too few workers answer.",
            "stalled": f"The run is stalled {where}{since}.",
            "stopped": f"The run stopped {where}.",
            "failed": f"The run failed {where}.",
        }.get(self.name)

    def advice(self, done: int, folder: str) -> str | None:
        """What the operator can do about it."""
        if self.diverged_in:
            return (
                "Start a new run with a lower --step, such as a tenth of this one, or under attack "
                "with a stronger --defense. A divergence makes honest workers disagree, so this "
                "run's exclusions may mean nothing."
            )
        again = "run the same command again" + (f" with --resume --out {folder}" if done else "")
        return {
            "waiting": "Training goes on by itself when they are back, and fails after --wait.",
            "stalled": f"Look at the master's machine. If it does not recover, end it and {again}.",
            "stopped": f"To go on, {again}.",
            "failed": f"Once the cause is mended, {again}.",
        }.get(self.name)


TRAINING = RunState("training")
HANGING = RunState("stalled", "the master is alive, but this round takes far longer than the last")
VANISHED = RunState("stopped", "the master ended without saying why, as when it is killed")
FROZEN = RunState("stalled", "the master's process exists, but it is suspended or frozen")


def read_state(folder: Path) -> RunState:
    """The state now, unless the folder holds a final result: that alone makes a run finished."""
    path = folder / STATE
    # The lock is looked at first: a master stores its last state before it lets go.
    running, stored = is_locked(folder / STATE_LOCK), _stored(path)
    if not running and is_locked(folder):  # A master has come, and has not yet begun its rounds.
        return RunState("starting")
    if stored is None or stored.name == "finished":  # The first release kept no state.
        return RunState("stopped")
    if stored.name in ENDED:
        return stored
    if not running:
        return VANISHED
    return FROZEN if (age_of(path) or 0) > SILENCE else stored


def _stored(path: Path) -> RunState | None:
    """None also for a damaged file: the logs are still worth showing."""
    try:
        fields = json.loads(path.read_bytes())
        version = int(fields["format"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
    check_format(path, version, FORMAT)
    if fields.get("state") not in RUN_STATES:
        return None
    return RunState(fields["state"], *map(fields.get, ("cause", "shareable", "diverged_in")))


def age_of(path: Path) -> float | None:
    """Seconds since the file last changed; None if there is none."""
    with contextlib.suppress(OSError):
        return max(0.0, time.time() - path.stat().st_mtime)
    return None


class StateWriter:
    """Nothing is written before `begin`, so a start that is refused leaves no trace."""

    def __init__(self, folder: Path) -> None:
        self.current, self._folder, self._has_begun = RunState("starting"), folder, False
        self._changing, self._held = threading.RLock(), contextlib.ExitStack()
        self.close = self._held.close

    def begin(self, number: Callable[[], int], pace: float) -> None:
        """`number` gives the current round, and `pace` is the least time that one takes."""
        self._number, is_first, self._has_begun = number, not self._has_begun, True
        self.set(TRAINING)
        if is_first:  # Otherwise the run has gone back to a checkpoint.
            with contextlib.suppress(OSError):  # Only now, or a reader would trust an older state.
                self._held.enter_context(locking(self._folder / STATE_LOCK))
            closed = threading.Event()
            (heart := threading.Thread(target=self._beat, args=[pace, closed], daemon=True)).start()
            self._held.callback(heart.join)
            self._held.callback(closed.set)

    def set(self, state: RunState) -> None:
        """A failure to write is left for the logs to report: it must not hide why a run ends."""
        with self._changing, contextlib.suppress(RunError):
            if self._has_begun and state != self.current:
                self.current, fields = state, asdict(state)
                stored = {"format": FORMAT, "state": fields.pop("name"), **fields}
                replace_text(self._folder / STATE, json.dumps(stored, indent=2) + "\n")

    def _beat(self, pace: float, closed: threading.Event) -> None:
        """Time is counted in beats, so that a suspended machine wakes with no round overdue."""
        seen, taken, limit = self._number(), 0.0, float("inf")
        while not closed.wait(HEARTBEAT):
            taken += HEARTBEAT
            if self._number() != seen:
                limit = max(OVERDUE_SECONDS, OVERDUE_FACTOR * max(taken, pace))
                seen, taken = self._number(), 0.0
            with self._changing, contextlib.suppress(OSError):
                if self.current in (TRAINING, HANGING):
                    self.set(HANGING if taken > limit else TRAINING)
                else:
                    taken = 0.0
                os.utime(self._folder / STATE)
