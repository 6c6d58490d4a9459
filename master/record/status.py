"""A run's state, from its master or from its folder, as `byzmd status --json` prints it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from byzmd.common.errors import InputError
from byzmd.common.job import Job
from byzmd.common.names import natural_order
from byzmd.common.version import VERSION
from byzmd.master.core.roster import Roster
from byzmd.master.protocol.machine import Machine
from byzmd.master.record.events import Journal
from byzmd.master.record.folder import HISTORY, JOB
from byzmd.master.record.history import STATES
from byzmd.master.record.state import RunState, age_of, read_state

if TYPE_CHECKING:
    from byzmd.master.training import Training


def _blank(job: Job, phase: str, taken: int, warnings: list[str]) -> dict[str, Any]:
    return {
        "version": VERSION,
        "phase": phase,
        "round": 0,
        "rounds": job.rounds,
        "defense": job.defense,
        "seats": job.seats,
        "quorum": job.quorum_of(taken),
        "tolerance": None,
        "round_ms": None,
        "metrics": {},
        "measured_round": 0,
        "excluded": [],
        "readmitted": [],
        "unusual": {},
        "constraints": [],
        "warnings": warnings,
    }


def _told(state: RunState, done: int, age: float | None, folder: Path | None) -> dict[str, Any]:
    return {
        "state": state.name,
        "headline": state.headline(done, age),
        "cause": state.cause,
        "advice": state.advice(done, str(folder)),
        "diverged_in": state.diverged_in,
        "last_round_age": age if age is None else round(age, 1),
    }


def status(
    job: Job, machine: Machine, roster: Roster[str], training: "Training | None", journal: Journal
) -> dict[str, Any]:
    phase = "finished" if training and training.finished else machine.phase
    state, connected = _blank(job, phase, roster.taken, journal.warnings), machine.connected
    if training and roster.seats:
        state |= training.progress(roster.taken)
    folder, done = journal.folder, state["round"]
    # A run that had finished before it was resumed stores nothing new.
    current = folder.state.current if folder and folder.begun else RunState(phase)
    age = age_of(folder.path / HISTORY) if folder and done else None
    state |= _told(current, done, age, job.out)
    names = {seat.name for seat in roster.seats if seat.taken} | connected.keys()
    state["workers"] = [
        _worker(name, connected.get(name), roster.find(name), training)
        for name in sorted(names, key=natural_order)
    ]
    return state


def _worker(
    name: str, ready: bool | None, seat: int | None, training: "Training | None"
) -> dict[str, Any]:
    """`ready` is None for a worker that is not connected."""
    worker = {"name": name, "connected": ready is not None}
    joining = "ready" if ready else "joining"
    if training is None or seat is None:
        return worker | {"state": joining, "exclusion": None, "holdout": {}}
    letter, exclusion, holdout = training.seat_status(name, seat)
    if ready is None and letter != "X":
        letter = "A"
    state = joining if letter in ("", "-") else STATES[letter]
    return worker | {"state": state, "exclusion": exclusion, "holdout": holdout}


def stored_status(folder: Path) -> dict[str, Any]:
    """The state at the last round that `folder` holds, whether or not its master still runs."""
    from byzmd.master.page.notices import warnings
    from byzmd.master.page.run import Run

    if not (folder / JOB).is_file():
        if folder.is_dir() and read_state(folder).name == "starting":
            raise InputError(
                f"the run in {folder} is starting, and stores nothing before its first round: "
                "ask its master, at HOST:PORT"
            )
        raise InputError(f"{folder} is neither a run folder nor an address, HOST:PORT")
    run, workers = Run.read(folder), []
    letters = run.letters()
    for name in sorted(run.members.by_name, key=natural_order):
        member = run.members.by_name[name]
        if (letter := letters[member.row]) != "-":
            spell = member.spells[-1] if letter == "X" and member.spells else None
            exclusion = spell and {key: spell[key] for key in ("round", "test", "ratio", "reason")}
            worker = {"name": name, "connected": False, "state": STATES[letter]}
            workers.append(worker | {"exclusion": exclusion, "holdout": {}})
    phase = "finished" if run.result else "unfinished"
    state = _blank(run.job, phase, len(workers), warnings(run))
    state |= _told(run.state, run.round, run.age, folder)
    state |= {"round": run.round, "metrics": run.latest_metrics(), "workers": workers}
    state["excluded"] = [worker["name"] for worker in workers if worker["exclusion"]]
    state["measured_round"] = run.measured_round
    members = run.members.by_name.items()
    lifted = (name for name, one in members if one.spells and one.spells[-1]["until"] is not None)
    state["readmitted"] = list(lifted)
    state["unusual"] = {name: one.unusual for name, one in members if letters[one.row] == "U"}
    if run.result:
        state |= {key: run.result[key] for key in ("round_ms", "constraints")}
    return state
