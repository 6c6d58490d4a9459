"""What `byzmd status --json` prints: the status of a run, from its master or from its folder."""

from pathlib import Path

from byzmd.common import VERSION, InputError, Record, natural_order
from byzmd.common.job import Job
from byzmd.master.page.notices import warnings
from byzmd.master.page.run import Run
from byzmd.master.protocol.machine import Machine
from byzmd.master.record.events import EventLog
from byzmd.master.record.folder import HISTORY, JOB, posted
from byzmd.master.record.standings import STATES
from byzmd.master.record.state import RunState, age_of, read_state
from byzmd.master.studies.train import Training


def status(
    job: Job, machine: Machine, training: Training | None, journal: EventLog, invited: set[str]
) -> Record:
    phase = "finished" if training and training.core.finished else machine.phase
    folder, roster, connected = journal.folder, machine.roster, machine.connected
    progress: Record = {}
    if training and roster.seats:
        progress = training.history.progress() | {
            "round_ms": training.history.round_ms,
            "tolerance": training.core.tolerance(roster.taken),
        }
    # A run that had finished before it was resumed stores nothing new.
    state = folder.state.current if folder and folder.begun else RunState(phase)
    seated = {seat.name for seat in roster.seats if seat.taken}
    workers = [
        _worker(name, connected.get(name), roster.find(name), training)
        for name in sorted(seated | connected.keys(), key=natural_order)
    ]
    return _common(job, state, progress.get("round", 0), job.out, roster.taken) | {
        **progress,
        "phase": phase,
        "warnings": journal.warnings,
        "workers": workers,
        "wanted": roster.taken or job.workers,
        "joined": sorted(connected, key=natural_order),
        "missing": sorted((invited | seated) - connected.keys(), key=natural_order),
    }


def _worker(name: str, ready: bool | None, seat: int | None, training: Training | None) -> Record:
    """`ready` is None for a worker that is not connected."""
    letter, exclusion, holdout = "", None, {}
    if training and seat is not None:
        letter = training.history.last.get("states", "")[seat : seat + 1].strip("-")
        exclusion = training.standings.exclusions.get(name)
        holdout = training.evaluation.reported.get(seat, {})
    if ready is None and letter != "X":
        letter = "A"
    state = STATES.get(letter, "ready" if ready else "joining")
    worker = {"name": name, "connected": ready is not None, "state": state}
    return worker | {"exclusion": exclusion, "holdout": holdout}


def stored_status(folder: Path) -> Record:
    """The state at the last round that `folder` holds, whether or not its master still runs."""
    if not (folder / JOB).is_file():
        if starting := posted(folder):
            return starting
        if folder.is_dir() and read_state(folder).name == "starting":
            raise InputError(f"the run in {folder} is starting, and has stored nothing yet")
        raise InputError(f"{folder} is neither a run folder nor an address, HOST:PORT")
    if (run := Run.read(folder)).job.study != "train":
        raise InputError(f"{folder} trained nothing; for its table run: byzmd report {folder}")
    members, now = run.members.by_name, run.standings()
    spells = {name: one.spells[-1] for name, one in members.items() if one.spells}
    exclusions = {name: spell for name, spell in spells.items() if not spell["until"]}
    workers = [
        {"name": name, "connected": False, "state": now[name], "exclusion": exclusions.get(name)}
        | {"holdout": {}}
        for name in sorted(now, key=natural_order)
        if now[name] != "left"
    ]
    return {
        **_common(run.job, run.state, run.round, folder, len(workers)),
        **{key: run.latest[key] for key in ("round_ms", "constraints") if key in run.latest},
        **run.attendance(),
        "phase": "finished" if run.result else "unfinished",
        "warnings": warnings(run),
        "workers": workers,
        "metrics": run.latest_metrics(),
        "measured_round": max((curve.last_round for curve in run.metrics.values()), default=0),
        "excluded": list(exclusions),
        "readmitted": [name for name in spells if name not in exclusions],
        "unusual": {name: members[name].unusual for name in now if now[name] == "unusual"},
        "left": {name: members[name].gone or run.round for name in now if now[name] == "left"},
    }


def _common(job: Job, state: RunState, done: int, folder: Path | None, taken: int) -> Record:
    """What both kinds have, and blanks for what either may not know."""
    age = age_of(folder / HISTORY) if folder and done else None
    return {
        "version": VERSION,
        "state": state.name,
        "headline": state.headline(done, age),
        "cause": state.cause,
        "advice": state.advice(done, str(folder)),
        "diverged_in": state.diverged_in,
        "last_round_age": age and round(age, 1),
        "round": done,
        "rounds": job.rounds,
        "defense": job.defense,
        "seats": job.seats,
        "quorum": job.quorum_of(taken),
        "measured_round": 0,
        **dict.fromkeys(("tolerance", "round_ms")),
        **{key: {} for key in ("metrics", "unusual", "left")},
        **{key: [] for key in ("excluded", "readmitted", "constraints")},
    }
