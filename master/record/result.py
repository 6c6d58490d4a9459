"""A run's result, as `--json` prints it and result.json keeps it."""

import json
from itertools import compress
from pathlib import Path
from typing import Any

from byzmd.common.arrays import Array
from byzmd.common.errors import InputError
from byzmd.common.files.atomic import replace_text
from byzmd.common.files.model_folder import MODEL, StoredModel, model_hash, read_model, write_model
from byzmd.common.job import Job
from byzmd.common.version import VERSION
from byzmd.master.core.core import Core
from byzmd.master.core.guarantee import Guarantee
from byzmd.master.core.seating import Seating
from byzmd.master.metrics.evaluation import Evaluation
from byzmd.master.metrics.feasibility import assess
from byzmd.master.record.events import EventLog, log
from byzmd.master.record.folder import RESULT, read_result
from byzmd.master.record.standings import Standings
from byzmd.master.record.weighting_notes import weighting_note

FORMAT = 1


def make_result(
    core: Core,
    evaluation: Evaluation,
    standings: Standings,
    guarantee: Guarantee,
    model: Array,
    seating: Seating,
    warnings: list[str],
    test: bool,
) -> dict[str, Any]:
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
        "left": standings.left,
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
        "exclusions": {name: standings.exclusions[name] for name in excluded},
        "lifted": dict(standings.lifted),
        "unusual": dict(standings.unusual),
        "bound": bound,
        "bound_note": note,
        "constraints": feasibility.constraints,
        "feasible": all(constraint["met"] for constraint in feasibility.constraints),
        "infeasible": feasibility.failure,
        "warnings": warnings + feasibility.warnings,
        "out": None if job.out is None else str(job.out),
    }


def store_result(journal: EventLog, model: StoredModel, result: dict[str, Any]) -> None:
    """The result goes last: it alone makes a run finished."""
    if folder := journal.folder:
        folder.flush()
        write_model(folder.path, model)
        digest = model_hash(model)
        journal.note("finished", f"the model's SHA-256 is {digest}", sha256=digest)
        folder.flush()
        replace_text(folder.path / RESULT, json.dumps(result, indent=2) + "\n")


def stored_result(folder: Path, job: Job) -> tuple[StoredModel, dict[str, Any]] | None:
    """Of a run whose rounds were all done before it was resumed."""
    if not (folder / MODEL).exists():
        return None
    model = read_model(folder)
    try:
        result = read_result(folder, job)
    except InputError:
        log.warning("%s is damaged, and is written again", folder / RESULT)
        return None
    return (model, result) if result else None
