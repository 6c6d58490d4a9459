"""Following a run folder that a master is writing, for any number of readers."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from byzmd.common.job import Job
from byzmd.master.page.document import to_json
from byzmd.master.page.metrics import exposition
from byzmd.master.page.run import Run, job_stamp
from byzmd.master.page.view import evidence_view, run_view
from byzmd.master.record.state import ENDED, VANISHED, RunState

FRESH = 0.5
"""Seconds for which an answer is used again, so that many readers cost what one does."""


class Live:
    """Reads the folder only when asked. `stamp` is the `job_stamp` from before the master."""

    def __init__(self, folder: Path, job: Job, stamp: int | None) -> None:
        self._run, self._stamp = Run(folder, job), stamp
        self._lock = threading.Lock()
        self._answers: dict[object, tuple[RunState, float, bytes]] = {}
        self._ending: RunState | None = None

    def end(self, ending: RunState) -> None:
        """The master has gone. The folder cannot say how if that was before the first round."""
        self._ending = ending

    def phase(self) -> bytes:
        with self._lock:
            return to_json(self._catch_up().name).encode()

    def view(self) -> bytes:
        return self._answer("view", lambda run, state: to_json(run_view(run, state)).encode())

    def metrics(self) -> bytes:
        return self._answer("metrics", exposition)

    def evidence(self, name: str) -> bytes | None:
        """None if the run has no such worker."""
        with self._lock:
            self._catch_up()
            known = name in self._run.members.by_name
            return to_json(evidence_view(self._run, name)).encode() if known else None

    def _answer(self, kind: str, render: Callable[[Run, RunState], bytes]) -> bytes:
        with self._lock:
            state = self._catch_up()
            then, expiry, answer = self._answers.get(kind, (state, 0.0, b""))
            if then != state or time.monotonic() > expiry:
                answer = render(self._run, state)
                self._answers[kind] = state, time.monotonic() + FRESH, answer
            return answer

    def _catch_up(self) -> RunState:
        """Read what is new, and return the run's state."""
        if self._run.rewritten:
            self._run = Run(self._run.folder, self._run.job)
        self._run.catch_up()
        # Until a resumed master has its workers back, the folder tells of the one before it.
        begun = self._run.result or job_stamp(self._run.folder) != self._stamp
        stored = self._run.state if begun else RunState("starting")
        told = stored.name in ENDED and stored != VANISHED
        return stored if told else self._ending or stored
