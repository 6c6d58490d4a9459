"""Running a job from Python."""

from os import PathLike
from pathlib import Path
from typing import Any

from byzmd.common import Record
from byzmd.common.defenses import check_defense
from byzmd.common.job import Job, make_job
from byzmd.common.job.file import read_job_file
from byzmd.common.job.settings import word
from byzmd.master.core.steps import make_outer
from byzmd.master.record.folder import resumed_job
from byzmd.master.record.result import latest_model

JobFile = str | PathLike[str] | None


def run(
    job_file: JobFile = None, *, slices: int | None = None, ray: str | None = None, **settings: Any
) -> Record:
    """Train with a master and worker processes on this machine, and return the result.

    `settings` are the job's flags, such as `batch_size=16`; they override `job_file`.
    A run folder is written only if `out` is given.
    """
    from byzmd.deploy.launcher import launch
    from byzmd.master.slices.slicing import Slicing

    return launch(resolve_job(merged_settings(job_file, settings)), slicing=Slicing(slices, ray))


def simulate(job_file: JobFile = None, **settings: Any) -> Record:
    """Like `run`, and with the same weights for the same seed, but in this one process."""
    from byzmd import simulator

    return simulator.simulate(resolve_job(merged_settings(job_file, settings)))


def merged_settings(job_file: JobFile, settings: Record) -> Record:
    """The job file's settings, overridden by those of `settings` that are not None."""
    given = {key: value for key, value in settings.items() if value is not None}
    return given if job_file is None else read_job_file(Path(job_file)) | given


def resolve_job(settings: Record) -> Job:
    """The validated job. Under `resume` it is the stored one, which `settings` must agree with."""
    if word(settings.get("study")) == "validate" and settings.get("init"):
        trained = latest_model(Path(settings["init"])).problem
        columns = {"target": trained.target, "time": trained.time or None}
        settings = columns | settings | {"problem": trained.name or None}
    if settings.get("resume") is True and isinstance(settings.get("out"), str | PathLike):
        job = resumed_job(Path(settings["out"]), settings)
    else:
        job = make_job(**settings)
    check_defense(job.defense)
    make_outer(job.outer_optimizer)
    return job
