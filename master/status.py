"""What `byzmd status --json` prints: the status of a run, from its master or from its folder."""

from pathlib import Path

from byzmd.common.errors import InputError
from byzmd.common.job import Job
from byzmd.common.names import natural_order
from byzmd.common.version import VERSION
from byzmd.master.core.roster import Roster
from byzmd.master.page.notices import warnings
from byzmd.master.page.run import Run
from byzmd.master.page.tail import Record
from byzmd.master.protocol.machine import Machine
from byzmd.master.record.events import EventLog
from byzmd.master.record.folder import HISTORY, JOB
from byzmd.master.record.standings import STATES
from byzmd.master.record.state import RunState, age_of, read_state
from byzmd.master.studies.train import Training


def status(
    job: Job, machine: Machine, roster: Roster[str], training: Training | None, journal: EventLog
) -> Record:
    phase = "finished" if training and training.core.finished else machine.phase
    state, connected = _blank(job, phase, roster.taken, journal.warnings), machine.connected
    if training and roster.seats:
        state |= training.history.progress() | {
            "round_ms": training.history.round_ms,
            "tolerance": training.core.tolerance(roster.taken),
        }
    folder, done = journal.folder, state["round"]
    # A run that had finished before it was resumed stores nothing new.
    current = folder.state.current if folder and folder.begun else RunState(phase)
    age = age_of(folder.path / HISTORY) if folder and done else None
    state |= _in_words(current, done, age, job.out)
    names = {seat.name for seat in roster.seats if seat.taken} | connected.keys()
    state["workers"] = [
        _worker(name, connected.get(name), roster.find(name), training)
        for name in sorted(names, key=natural_order)
    ]
    return state


def _worker(name: str, ready: bool | None, seat: int | None, training: Training | None) -> Record:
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


def stored_status(folder: Path) -> Record:
    """The state at the last round that `folder` holds, whether or not its master still runs."""
    if not (folder / JOB).is_file():
        if folder.is_dir() and read_state(folder).name == "starting":
            raise InputError(
                f"the run in {folder} is starting, and stores nothing before its first round: "
                "ask its master, at HOST:PORT"
            )
        raise InputError(f"{folder} is neither a run folder nor an address, HOST:PORT")
    run = Run.read(folder)
    members, letters, workers = run.members.by_name, run.letters(), []
    for name in sorted(members, key=natural_order):
        if (letter := letters[members[name].row]) != "-":
            spells, exclusion = members[name].spells, None
            if letter == "X" and spells:
                exclusion = {key: spells[-1][key] for key in ("round", "test", "ratio", "reason")}
            worker = {"name": name, "connected": False, "state": STATES[letter]}
            workers.append(worker | {"exclusion": exclusion, "holdout": {}})
    phase = "finished" if run.result else "unfinished"
    return {
        **_blank(run.job, phase, len(workers), warnings(run)),
        **_in_words(run.state, run.round, run.age, folder),
        **{key: run.result[key] for key in ("round_ms", "constraints") if run.result},
        "round": run.round,
        "metrics": run.latest_metrics(),
        "measured_round": run.measured_round,
        "workers": workers,
        "excluded": [worker["name"] for worker in workers if worker["exclusion"]],
        "readmitted": [
            name for name, one in members.items() if one.spells and one.spells[-1]["until"]
        ],
        "unusual": {name: one.unusual for name, one in members.items() if letters[one.row] == "U"},
    }


def _blank(job: Job, phase: str, taken: int, warnings: list[str]) -> Record:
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


def _in_words(state: RunState, done: int, age: float | None, folder: Path | None) -> Record:
    return {
        "state": state.name,
        "headline": state.headline(done, age),
        "cause": state.cause,
        "advice": state.advice(done, str(folder)),
        "diverged_in": state.diverged_in,
        "last_round_age": age if age is None else round(age, 1),
    }
