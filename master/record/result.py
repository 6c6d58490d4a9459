"""A run's result, as `--json` prints it and result.json keeps it."""

from itertools import compress
from typing import Any

from byzmd.common.arrays import Array
from byzmd.common.version import VERSION
from byzmd.master.constraints.feasibility import assess
from byzmd.master.core.guarantee import Guarantee
from byzmd.master.core.seating import Seating
from byzmd.master.record.history import History

FORMAT = 1


def make_result(
    history: History,
    guarantee: Guarantee,
    model: Array,
    seating: Seating,
    round_ms: float | None,
    test: bool,
) -> dict[str, Any]:
    core, job, evaluation = history.core, history.core.job, history.evaluation
    seated = list(compress(seating.names, seating.taken))
    excluded = [name for name in seated if name in history.exclusions]
    attackers = job.worker_names[job.workers - job.byzantine :]
    failed = list(compress(seating.names, core.state["failed"]))
    bound, note = guarantee.bound(failed, excluded + attackers, bool(core.dual.names))
    feasibility = assess(core, evaluation.problem, model)
    return {
        "format": FORMAT,
        "version": VERSION,
        "rounds": core.done,
        "workers": len(seated),
        "defense": job.defense,
        "seed": job.seed,
        "round_ms": round_ms,
        "metrics": {**feasibility.metrics, **evaluation.metrics},
        "metrics_source": evaluation.source,
        **evaluation.details(seating),
        **history.accounts.stated(),
        "weighting_note": history.weighting_note(seating),
        "stopped_early": core.done < job.rounds,
        "best_round": core.stopping.best_round if core.stopping else None,
        "excluded": excluded,
        **({"byzantine": attackers} if test else {}),
        "exclusions": {name: history.exclusions[name] for name in excluded},
        "lifted": dict(history.lifted),
        "unusual": dict(history.unusual),
        "bound": bound,
        "bound_note": note,
        "constraints": feasibility.constraints,
        "feasible": all(constraint["met"] for constraint in feasibility.constraints),
        "infeasible": feasibility.failure,
        "warnings": history.journal.warnings + feasibility.warnings,
        "out": None if job.out is None else str(job.out),
    }
