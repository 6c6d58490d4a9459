"""Where a run starts from, and the round core that a job describes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from byzmd.common import Array, InputError, round_rng, sub_seed
from byzmd.common.brief import Brief
from byzmd.common.defenses.base import Gradients, Setting
from byzmd.common.geometries import make_geometry
from byzmd.common.job import Job
from byzmd.common.problems import Probe, Source, make_problem
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Schema
from byzmd.common.tables.schema.declared import fit_schema
from byzmd.master.core import Core, Guarantee
from byzmd.master.holding import Blueprint, Holding
from byzmd.master.protocol.members import LateCheck
from byzmd.master.record.events import EventLog
from byzmd.master.record.folder import RunFolder
from byzmd.master.record.result import latest_model

EPOCH_STEPS = 20
"""What a defense is told under --local-epochs, where each site takes its own number of steps."""
TRUSTED_BATCH = 128


@dataclass(frozen=True)
class Supplies:
    """What a run is given besides its job."""

    brief: Brief
    metrics: Source
    """What the master's own copy of the problem is made from."""
    findings: Sequence[Finding] = ()
    probe: Probe | None = None
    held: Mapping[str, Rows] = field(default_factory=dict)
    """Where the rows for the metrics are the workers' held-out ones: whose they are."""
    late_check: LateCheck | None = None
    workers: list[Source] = field(default_factory=list)
    """What each worker is given, where the data is dealt out on this machine."""


def inherited_schema(job: Job, folder: RunFolder | None) -> str | None:
    """The schema that the starting weights already belong to, under --resume or --init."""
    if folder and folder.schema:
        return folder.schema
    if job.init is None:
        return None
    model = latest_model(job.init)
    if model.problem.name != job.problem_settings().name:
        was = model.problem.name or "a problem of your own"
        target = f" with --target {model.problem.target}" if model.problem.target else ""
        raise InputError(f"--init {job.init} holds a model of another problem: {was}{target}")
    if model.schema is None:
        return None
    return fit_schema(Schema.from_json(model.schema), job).to_json()


def make_core(job: Job, problem: CompleteProblem, holding: Holding) -> tuple[Core, Guarantee]:
    weights = _first_weights(job, problem)
    if job.geometry == "auto":
        job = job.model_copy(update={"geometry": problem.geometry})
    geometry = make_geometry(job.geometry, weights.size)
    guarantee = Guarantee(job, problem, geometry, weights)
    seed = sub_seed(job.seed, "/defense")
    uneven = bool(job.local_epochs or job.is_loop)
    steps = EPOCH_STEPS if uneven else job.local_steps
    constants, warm = guarantee.constants, job.init is not None
    constrained = bool(problem.constraint_names)
    facts = steps, warm, constrained, uneven, problem.shapes
    setting = Setting(weights.size, geometry.norm, seed, constants, job.rounds, *facts)
    blueprint = Blueprint(job, setting, guarantee.step, problem.constraint_names)
    return holding.make_core(blueprint, weights), guarantee


def _first_weights(job: Job, problem: CompleteProblem) -> Array:
    weights = problem.initial_weights()
    if job.init is None:
        return weights
    model = latest_model(job.init)
    problem.load_fixed_state(model.fixed)  # First, as it can say which tensor differs.
    if (stored := model.weights).shape != weights.shape:
        raise InputError(
            f"--init {job.init} has {stored.size:,} weights, and this problem has {weights.size:,}"
        )
    if model.buffers is not None and model.buffers.size == problem.buffer_count:
        problem.load_buffers(model.buffers)
    return stored.astype(weights.dtype)


def trusted_gradient(
    core: Core, brief: Brief, problem: CompleteProblem, journal: EventLog
) -> Gradients | None:
    """None if there are no rows that can judge."""
    job, why = core.job, ""
    if (path := job.trusted_data) is None:
        return None
    if not path.exists():
        raise InputError(f"--trusted-data {path}: no such file or folder")
    if problem.constraint_names:
        raise InputError("--trusted-data cannot judge a multiplier's pull: give no constraints")
    if problem.scorer:
        from byzmd.master.studies.agree import job_rows

        train = problem.own.with_loss(job_rows(job, problem.own.schema, path))
        brief = replace(brief, problem=replace(brief.problem, batch_size=TRUSTED_BATCH))
        rows = make_problem(brief, Source(train=train), 0)
        if np.unique(train.target, return_counts=True)[1].max() > len(train) - 5:
            why = "nearly all its rows have the commonest outcome"
    else:
        rows = CompleteProblem(problem.needed("trusted", "--trusted-data")(path))
    if 0 < rows.rows < 30:
        why = "it needs 30 rows: fewer mislead more than they tell"
    if job.defense_name != "auto" and ".py" not in job.defense:
        why = f"the {job.defense_name} defense has no use for it"
    if why:
        journal.warn("warning", f"--trusted-data {path} is set aside, since {why}")
        return None
    return lambda weights: rows.gradient(weights, round_rng(job.seed, core.done + 1))
