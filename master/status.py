"""The status of a run, from its master."""

from typing import Any

from byzmd.common.job import Job
from byzmd.common.names import natural_order
from byzmd.master.core.roster import Roster
from byzmd.master.protocol.machine import Machine
from byzmd.master.record.events import EventLog
from byzmd.master.record.folder import HISTORY
from byzmd.master.record.standings import STATES
from byzmd.master.record.state import RunState, age_of
from byzmd.master.record.status import blank_status, state_in_words
from byzmd.master.studies.train import Training


def status(
    job: Job, machine: Machine, roster: Roster[str], training: Training | None, journal: EventLog
) -> dict[str, Any]:
    phase = "finished" if training and training.core.finished else machine.phase
    state, connected = blank_status(job, phase, roster.taken, journal.warnings), machine.connected
    if training and roster.seats:
        state |= training.history.progress() | {
            "round_ms": training.history.round_ms,
            "tolerance": training.core.tolerance(roster.taken),
        }
    folder, done = journal.folder, state["round"]
    # A run that had finished before it was resumed stores nothing new.
    current = folder.state.current if folder and folder.begun else RunState(phase)
    age = age_of(folder.path / HISTORY) if folder and done else None
    state |= state_in_words(current, done, age, job.out)
    names = {seat.name for seat in roster.seats if seat.taken} | connected.keys()
    state["workers"] = [
        _worker(name, connected.get(name), roster.find(name), training)
        for name in sorted(names, key=natural_order)
    ]
    return state


def _worker(
    name: str, ready: bool | None, seat: int | None, training: Training | None
) -> dict[str, Any]:
    """`ready` is None for a worker that is not connected."""
    worker = {"name": name, "connected": ready is not None}
    joining = "ready" if ready else "joining"
    if training is None or seat is None:
        return worker | {"state": joining, "exclusion": None, "holdout": {}}
    letter = training.history.last.get("states", "")[seat : seat + 1]
    exclusion = training.standings.exclusions.get(name)
    holdout = training.evaluation.reported.get(seat, {})
    if ready is None and letter != "X":
        letter = "A"
    state = joining if letter in ("", "-") else STATES[letter]
    return worker | {"state": state, "exclusion": exclusion, "holdout": holdout}
