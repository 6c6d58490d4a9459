"""The rows of --trusted-data, which stay at the master."""

from dataclasses import replace

import numpy as np

from byzmd.common.brief import Brief
from byzmd.common.defenses.base import Gradients
from byzmd.common.errors import InputError
from byzmd.common.problems import Source, make_problem
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.seeds import round_rng
from byzmd.master.core.core import Core
from byzmd.master.record.events import EventLog

FEWEST, BATCH = 30, 128
"""Fewer rows of a table mislead more than they tell. So many are drawn in a round."""


def trusted_gradient(
    core: Core, brief: Brief, problem: CompleteProblem, journal: EventLog
) -> Gradients | None:
    """None if there are no rows that can judge."""
    job = core.job
    if (path := job.trusted_data) is None:
        return None
    if problem.constraint_names or not (problem.scorer or hasattr(problem.own, "trusted")):
        raise InputError(
            "--trusted-data needs linear, logistic, or a problem with a trusted(path) method, "
            "and no constraints: the rows cannot judge a multiplier's pull"
        )
    if not path.exists():
        raise InputError(f"--trusted-data {path}: no such file or folder")
    if brief.schema is None:
        rows = CompleteProblem(problem.own.trusted(path))
        count = rows.rows or FEWEST
    else:
        from byzmd.common.tables.reading.read import read_table
        from byzmd.common.tables.rows.encode import encode

        table, settings = read_table(path, [job.target or ""], job.encoding), brief.problem
        train = encode(table, problem.own.schema, settings, training=True)[0]
        brief = replace(brief, problem=replace(settings, batch_size=BATCH))
        rows, commonest = (
            make_problem(brief, Source(train=train), 0),
            np.unique(train.target, return_counts=True)[1].max(),
        )
        count = min(len(train), 6 * (len(train) - commonest))
    if job.defense_name != "auto" and ".py" not in job.defense:
        why = f"the {job.defense_name} defense has no use for it"
    elif count < FEWEST:
        why = f"it needs {FEWEST} rows, of which {FEWEST // 6} lack the commonest outcome"
    else:
        return lambda weights: rows.gradient(weights, round_rng(job.seed, core.done + 1))
    journal.warn("warning", f"--trusted-data {path} is set aside, since {why}")
    return None
