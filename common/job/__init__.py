"""The one description of a job, from which flags, the job file and the Python API derive."""

import secrets
from typing import Any

from pydantic import ValidationError

from byzmd.common import InputError, specs
from byzmd.common.brief import BUILT_IN_PROBLEMS, DESCRIBE, LOOP
from byzmd.common.defenses import traits
from byzmd.common.job.conflicts import conflict
from byzmd.common.job.settings import KEYS, MAX_WORKERS, Job, flag, word
from byzmd.common.weighting import EQUAL, ROWS

__all__ = ["KEYS", "MAX_WORKERS", "Job", "flag", "make_job"]

NETWORK_RATE, TABLE_RATE = 1e-3, 1e-2
"""AdamW's learning rate under --step auto: PyTorch's default, and more for a table's weights, which
have to travel about 1."""
OPTIMIZER_KEYS = {"step", "local_steps", "local_epochs", "outer_optimizer"}
"""Whoever gives one of these has chosen how to optimize, and the problem has no say."""


def make_job(**settings: Any) -> Job:
    """Validate `settings`, where None stands for the default."""
    for key in settings.keys() - KEYS:
        raise specs.unknown("setting", key, KEYS)
    given = {key: value for key, value in settings.items() if value is not None}
    problem = str(given.get("problem", LOOP if "script" in given else "synthetic")).strip()
    if word(given.get("study", "train")) != "train":
        given["rounds"] = 1
    if word(given.get("study")) == DESCRIBE:  # So a fit's job file serves to describe its table.
        problem = DESCRIBE
    elif ":" not in problem:
        problem = problem.lower()
        if problem.endswith(".py"):
            hint = "FILE.py:NAME. A script that calls join is given by --script"
            raise InputError(f"--problem {given['problem']} lacks its function: {hint}")
        if problem not in BUILT_IN_PROBLEMS:
            raise specs.unknown("problem", problem, BUILT_IN_PROBLEMS)
    defense = traits(str(given.get("defense", "auto")))
    defaults = {
        "weighting": ROWS if defense.weighs_sites else EQUAL,
        "geometry": "simplex" if problem in ("synthetic", "portfolio") else "euclidean",
        "batch_size": 1 if problem == "synthetic" else 32,
        "average": defense.average,
        "holdout": 0.0 if "test_data" in given else KEYS["holdout"].default,
        "seed": secrets.randbits(63),
    }
    if ":" in problem and not (given.keys() & OPTIMIZER_KEYS or defense.needs_constants):
        defaults["geometry"] = "auto"
    if problem in ("linear", "logistic") and "batch_size" in given:
        defaults["fit"] = "stochastic"  # So is every job that was stored before there was a choice.
    if problem == "cox":
        defaults |= {"fit": "exact", "holdout": 0.0}
    if problem == LOOP:  # FedAvg. The defense takes a turn for a pass over the site's rows.
        defaults |= {"step": 1.0, "average": "last", "local_epochs": 1.0}
    if word(given.get("local_optimizer")) == "adamw":
        defaults |= {"geometry": "euclidean", "average": "last"}
        if word(given.get("step", "auto")) == "auto":
            given["step"] = TABLE_RATE if problem in BUILT_IN_PROBLEMS else NETWORK_RATE
    try:
        job = Job.model_validate(defaults | given | {"problem": problem})
    except ValidationError as error:
        raise InputError(_describe(error)) from None
    if message := conflict(job):
        raise InputError(message)
    return job


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not first["loc"] or isinstance(first.get("ctx", {}).get("error"), InputError):
        return message
    if first["loc"][0] == "step":
        message = "should be a number above 0, auto or theory"
    return f"{flag(str(first['loc'][0]))} {message}, not {first['input']!r}"
