"""What a run yields: its result, and its model whether or not it has finished."""

import contextlib
from itertools import compress
from pathlib import Path

from byzmd.common import VERSION, Array, InputError, Record, log
from byzmd.common.files import model_folder
from byzmd.common.files.model_folder import MODEL, SCHEMA, StoredModel, read_model, write_model
from byzmd.common.job import Job
from byzmd.master.core import Guarantee, Seating, model_of
from byzmd.master.metrics.feasibility import assess
from byzmd.master.record.checkpoint import read_checkpoint, read_columns
from byzmd.master.record.events import EventLog
from byzmd.master.record.folder import CHECKPOINT, FIXED, RESULT, read_fixed, read_job, read_result
from byzmd.master.record.history import History
from byzmd.master.record.standings import weighting_note

FORMAT = 1


def make_result(
    history: History, guarantee: Guarantee, model: Array, seating: Seating, test: bool
) -> Record:
    core, evaluation, standings = history.core, history.evaluation, history.standings
    job = core.job
    standings.see(seating)
    excluded = [name for name in seating.names if name in standings.exclusions]
    attackers = job.worker_names[job.workers - job.byzantine :]
    failed = list(compress(seating.names, core.state["failed"]))
    bound, note = guarantee.bound(failed, excluded + attackers, bool(core.dual.names))
    feasibility = assess(core, evaluation.problem, model)
    return {
        "format": FORMAT,
        "version": VERSION,
        "rounds": core.done,
        "workers": seating.count,
        "defense": job.defense,
        "seed": job.seed,
        "metrics": {**feasibility.metrics, **evaluation.metrics},
        "metrics_source": evaluation.source,
        **evaluation.details(seating),
        "weighting_note": weighting_note(core, seating),
        "stopped_early": core.done < job.rounds,
        "best_round": core.stopping.best_round if core.stopping else None,
        "excluded": excluded,
        **({"byzantine": attackers} if test else {}),
        **standings.notes(),
        "bound": bound,
        "bound_note": note,
        "constraints": feasibility.constraints,
        "feasible": all(constraint["met"] for constraint in feasibility.constraints),
        "infeasible": feasibility.failure,
        "warnings": history.journal.warnings + feasibility.warnings,
        "round_ms": history.round_ms,
        **history.accounts.stated(),
        "out": None if job.out is None else str(job.out),
    }


def store_result(journal: EventLog, model: StoredModel, result: Record) -> None:
    """The result goes last: it alone makes a run finished."""
    if folder := journal.folder:
        folder.flush()
        write_model(folder.path, model)
        digest = model_folder.model_hash(model)
        journal.note("finished", f"the model's SHA-256 is {digest}", sha256=digest)
        folder.flush()
        folder.write_result(result)


def stored_result(folder: Path, job: Job) -> tuple[StoredModel, Record] | None:
    """Of a run whose rounds were all done before it was resumed."""
    if not (folder / MODEL).exists():
        return None
    model = read_model(folder)
    with contextlib.suppress(InputError):
        return (model, result) if (result := read_result(folder, job)) else None
    log.warning("%s is damaged, and is written again", folder / RESULT)
    return None


def latest_model(folder: Path) -> StoredModel:
    """The finished model, or else the one that the run would return from its last checkpoint."""
    if not (folder / CHECKPOINT).is_file() or ((folder / MODEL).is_file() and _finished(folder)):
        return read_model(folder)
    job, checkpoint = read_job(folder), read_checkpoint(folder / CHECKPOINT)
    arrays = read_columns(folder, checkpoint, keys={"point/weights", "average/sum"})
    weights, buffers, done = model_of(arrays), arrays.get("buffers"), checkpoint.done
    if "kept/round" in arrays:  # Newer weights would not fit the buffers.
        weights, buffers, (done,) = (arrays[f"kept/{x}"] for x in ("weights", "buffers", "round"))
    rounds = f"{done:,} of {job.rounds:,}"
    log.warning("%s has not finished: this is its model after round %s", folder, rounds)
    with InputError.guard(f"{folder / SCHEMA}:", OSError):
        schema = (folder / SCHEMA).read_text(encoding="utf-8") if job.is_table else None
    fixed = read_fixed(folder) if (folder / FIXED).exists() else None
    return StoredModel(job.problem_settings(), weights, buffers, schema, fixed)


def _finished(folder: Path) -> bool:
    """False only if the model is known to be that of a shorter run, which was then extended."""
    with contextlib.suppress(InputError):
        return not read_result(folder) or bool(read_result(folder, read_job(folder)))
    return True
