"""What `byzmd status --json` prints, as far as a master and a run folder give it alike."""

from pathlib import Path
from typing import Any

from byzmd.common.job import Job
from byzmd.common.version import VERSION
from byzmd.master.record.state import RunState


def blank_status(job: Job, phase: str, taken: int, warnings: list[str]) -> dict[str, Any]:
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


def state_in_words(
    state: RunState, done: int, age: float | None, folder: Path | None
) -> dict[str, Any]:
    return {
        "state": state.name,
        "headline": state.headline(done, age),
        "cause": state.cause,
        "advice": state.advice(done, str(folder)),
        "diverged_in": state.diverged_in,
        "last_round_age": age if age is None else round(age, 1),
    }
