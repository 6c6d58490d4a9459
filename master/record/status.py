"""A run's state, from its master or from its folder, as `byzmd status --json` prints it."""

from pathlib import Path
from typing import Any

from byzmd.common.errors import InputError
from byzmd.common.job import Job
from byzmd.common.names import natural_order
from byzmd.common.version import VERSION
from byzmd.master.protocol.hub import Hub
from byzmd.master.record.folder import JOB
from byzmd.master.record.history import STATES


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
        "excluded": [],
        "constraints": [],
        "warnings": warnings,
    }


def status(hub: Hub) -> dict[str, Any]:
    training = hub.training
    state = _blank(hub.job, _phase(hub), hub.roster.taken, hub.journal.warnings)
    if training and hub.brief and hub.started:
        state |= training.history.progress() | {"round_ms": training.round_ms}
        state["tolerance"] = training.core.tolerance(hub.roster.seating(hub.brief))
    names = {seat.name for seat in hub.roster.seats if seat.taken} | hub.sessions.keys()
    state["workers"] = [_worker(hub, name) for name in sorted(names, key=natural_order)]
    return state


def _phase(hub: Hub) -> str:
    if hub.training and hub.training.finished:
        return "finished"
    if hub.exchange is None:
        return "starting"
    return "waiting" if hub.exchange.open and hub.exchange.stalled else "training"


def _worker(hub: Hub, name: str) -> dict[str, Any]:
    session, seat = hub.sessions.get(name), hub.roster.find(name)
    ready = session and (session.ready or session.answer is not None)
    worker = {"name": name, "connected": bool(session), "state": "ready" if ready else "joining"}
    if hub.training is None or seat is None:
        return worker | {"exclusion": None, "holdout": {}}
    history = hub.training.history
    letter = history.last.get("states", "")[seat : seat + 1]
    if letter not in ("", "-"):
        worker["state"] = STATES[letter]
    if session is None and letter != "X":
        worker["state"] = STATES["A"]
    holdout = hub.training.evaluation.reported.get(seat, {})
    return worker | {"exclusion": history.exclusions.get(name), "holdout": holdout}


def stored_status(folder: Path) -> dict[str, Any]:
    """The state at the last round that `folder` holds, whether or not its master still runs."""
    from byzmd.master.page.run import Run

    if not (folder / JOB).is_file():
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
    state = _blank(run.job, phase, len(workers), list(run.warnings))
    state |= {"round": run.round, "metrics": run.latest_metrics(), "workers": workers}
    state["excluded"] = [worker["name"] for worker in workers if worker["exclusion"]]
    if run.result:
        state |= {key: run.result[key] for key in ("round_ms", "constraints", "warnings")}
    return state
