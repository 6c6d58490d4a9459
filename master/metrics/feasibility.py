"""Whether a model meets its constraints, and what to say if it does not.

There are two measurements. The trusted workers' values are averaged over the rounds that made the
model, which for a convex constraint errs on the high side. The master measures the model itself,
if it has rows for the metrics.
"""

from typing import NamedTuple

import numpy as np

from byzmd.common import Array, Mask, Record, listed, printable
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.tables.schema.constraints import parse_constraints
from byzmd.master.core import Core
from byzmd.master.metrics.evaluation import Metrics, finite

ERRORS = 4.0
"""Standard errors by which a constraint may be exceeded and still count as met."""
LEAST_SHARE, MOST_SHARE = 0.01, 0.1
"""Of a stated limit, the shares that are added to that, and that it never exceeds."""
PEAK_SHARE = 0.001
"""With no limit to compare with, the share of the first rounds' largest value that is added."""
STRAINED = 2 / 3
"""A multiplier under more pressure than this has been raised in vain."""
ENOUGH_ROUNDS = 500
"""A shorter run fails only by a strained multiplier; otherwise it may just be unfinished."""


def violation(excess: Array) -> Metrics:
    """The metric: the largest excess, or 0. There is none while a constraint has no value."""
    if not excess.size or np.isnan(excess).any():
        return {}
    return {"violation": finite(max(0.0, excess.max()))}


def current_violation(core: Core, problem: CompleteProblem) -> Metrics:
    if not core.dual.names:
        return {}
    own = problem.constraint_values(core.weights)
    return violation(np.where(np.isnan(own), core.dual.values, own))


class Feasibility(NamedTuple):
    constraints: list[Record]
    metrics: Metrics
    failure: str | None
    """Names the constraints that training could not meet."""
    warnings: list[str]
    """Name the other constraints that the model does not meet."""


def assess(core: Core, problem: CompleteProblem, model: Array) -> Feasibility:
    job, dual = core.job, core.dual
    if not dual.names:
        return Feasibility([], {}, None, [])
    own, (reported, error) = problem.constraint_values(model), dual.window()
    tolerance, strained = _tolerance(core, np.nan_to_num(error)), dual.pressure > STRAINED
    # With nothing held out the master has the training rows themselves, and the last word.
    pooled = job.is_table and not (job.holdout or job.test_data)
    trained = (reported <= tolerance) | (pooled & (own <= tolerance))
    met = trained & ~(own > tolerance)
    certain = strained | ((reported > ERRORS * error) & (core.done >= ENOUGH_ROUNDS))
    excess = np.where(np.isnan(own), reported, own)

    def named(which: Mask, by: Array | None = None) -> str:
        amounts = [""] * len(which) if by is None else [f" (exceeded by {x:.3g})" for x in by]
        return listed([printable(dual.names[j]) + amounts[j] for j in np.flatnonzero(which)])

    silent = ~trained & np.isnan(reported)
    failed = ~trained & ~silent & certain
    unfinished = ~trained & ~silent & ~certain
    by, rivals = excess if pooled else reported, trained & strained
    failures = {
        f"cannot meet {named(failed & strained, by)}"
        + (f" together with {named(rivals)}" if rivals.any() else "")
        + f": after {core.done:,} rounds, raising the multiplier no longer helps. Loosen the "
        "limits, or if they are attainable, lower --step": failed & strained,
        f"did not meet {named(failed & ~strained, by)} in {core.done:,} rounds: loosen the limits, "
        "or if they are attainable, go on with --resume and more --rounds": failed & ~strained,
        f"cannot meet {named(silent)}: no trusted worker had a value for it": silent,
    }
    why = (
        "on the training rows, although the workers' values say that it is met: some of them lie, "
        "or those who count hold other rows than the rest"
        if pooled
        else "on the rows for the metrics, although the workers' values say that it is met on "
        "theirs: if they are honest, leave a margin in the limit, or add rows or a ridge"
    )
    warnings = {
        f"the model does not meet {named(unfinished, by)} yet: give it more --rounds": unfinished,
        f"the model does not meet {named(trained & ~met, own)} {why}": trained & ~met,
    }
    constraints = [
        {
            "name": name,
            "value": finite(excess[j]),
            "source": "workers" if np.isnan(own[j]) else "master",
            "reported": finite(reported[j]),
            "multiplier": float(dual.multipliers[j]),
            "tolerance": float(tolerance[j]),
            "met": bool(met[j]),
        }
        for j, name in enumerate(dual.names)
    ]
    failure = "; ".join(f"training {text}" for text, which in failures.items() if which.any())
    unmet = [text for text, which in warnings.items() if which.any()]
    return Feasibility(constraints, violation(excess), failure or None, unmet)


def _tolerance(core: Core, error: Array) -> Array:
    """The excess that sampling explains; none where the multiplier can rise no further."""
    stated = [abs(one.limit) for one in parse_constraints(core.job.problem_settings())]
    limits, dual = np.array(stated or [0.0]), core.dual
    scale, share = np.where(limits, limits, dual.peak), np.where(limits, LEAST_SHARE, PEAK_SHARE)
    tolerance = np.minimum(ERRORS * error + share * scale, MOST_SHARE * scale)
    return np.where(dual.pressure < 0.99, tolerance, 0)
