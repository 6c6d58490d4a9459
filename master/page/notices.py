"""What stands at the top of the page: what has gone wrong, and the warnings that hold."""

import re
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from byzmd.common import Record
from byzmd.common.job import Job
from byzmd.master.page.run import Run
from byzmd.master.record.state import ENDED

UNCHECKED = (
    "the defense mean checks nobody, so one faulty worker can ruin the model unseen. "
    "The default defense, auto, names such workers and sets them aside"
)
HIDDEN_FOLDER = "FOLDER"
"""Stands for the run folder in the page's advice, since workers may be able to open the page."""
LOSSES = ("loss", "excess_risk")
SCORES = ("accuracy", "auc", "r2")
BETTER = dict.fromkeys((*LOSSES, "calibration", "rmse", "violation"), "lower") | dict.fromkeys(
    (*SCORES, "recall", "precision", "concordance"), "higher"
)
"""Nothing is known of a metric that a user has named."""
LOST_PROGRESS, LOSS_RISE = 0.5, 0.25
"""A loss is worse once it has given back this share of its progress, and risen by this share of
its best. Noise and a little overfitting do neither."""
SCORE_FALL = 0.1
"""A score from 0 to 1 is worse once it is this far below its best."""
SMOOTHED, ENOUGH_TO_SMOOTH = 5, 15
"""A curve of enough points is judged by medians of a few, so that one odd value decides nothing."""


def trouble(run: Run) -> Record | None:
    """The state in words that name none of the master's folders; None while all is well."""
    state = run.state
    if not (headline := state.headline(run.round, run.age)):
        return None
    cause = state.shareable or state.cause
    shown = {"headline": headline, "cause": cause and _without_paths(cause, run.job)}
    advice = state.advice(run.round, HIDDEN_FOLDER)
    return shown | {"advice": advice, "diverged_in": state.diverged_in}


def warnings(run: Run) -> list[str]:
    """Those that hold now. A finished run has all that its result repeats."""
    result, change = run.result or {}, not run.state.diverged_in and decline(run)
    worse = "got worse" if run.state.name in ENDED else "is getting worse"
    found = [
        change and f"the model {worse}: {change}",
        run.job.defense_name == "mean" and run.job.workers > 1 and UNCHECKED,
        *result.get("warnings", run.alerts),
        result.get("infeasible"),
        run.result_damage,
    ]
    return list(dict.fromkeys(text for text in found if text))


def _without_paths(text: str, job: Job) -> str:
    """The job's own folders go first, since only they are known to hold any spaces."""
    paths = [value for value in vars(job).values() if isinstance(value, Path)]
    for folder in sorted({f"{p}/" for path in paths for p in (path, path.parent)}, key=len)[::-1]:
        if " " in folder:
            text = text.replace(folder, "/")
    return re.sub(r"[^\s'\"(]*/(?=[^\s/])", "", text)


def decline(run: Run) -> str | None:
    """How the model has got worse, or None.

    The loss decides where there is one, since class weights lower the accuracy on purpose.
    """
    losses, scores = ([name for name in kind if name in run.metrics] for kind in (LOSSES, SCORES))
    changes = [_change(run, name) for name in losses[:1] + scores[:1]]
    return ", and ".join(filter(None, reversed(changes))) if changes and changes[0] else None


def _change(run: Run, name: str) -> str | None:
    (rounds, values), latest = run.metrics[name].means(), run.latest_metrics()[name]
    if latest is None:
        return f"{name} is no longer finite" if values.size else None
    if not values.size:
        return None
    sign, first, recent = 1 if name in LOSSES else -1, values[0], latest
    if values.size >= ENOUGH_TO_SMOOTH:
        values = np.median(sliding_window_view(values, SMOOTHED), axis=1)
        rounds, recent = rounds[SMOOTHED // 2 :], latest if run.result else values[-1]
    if (start := run.told["measured"].get("metrics", {}).get(name)) is not None:
        first, rounds, values = min(first, start), np.r_[0, rounds], np.r_[start, values]
    # Constraints take back what the first rounds gained by ignoring them.
    at = int(np.argmax(sign * values[:2]) if run.constraints else np.argmin(sign * values))
    best = values[at]
    limit = max(LOST_PROGRESS * abs(first - best), LOSS_RISE * abs(best))
    if min(sign * (recent - best), sign * (latest - best)) <= (limit if sign > 0 else SCORE_FALL):
        return None
    moved = f"{name} has {'risen' if sign > 0 else 'fallen'} from {best:.3g}"
    if not rounds[at]:
        return f"{moved} to {latest:.3g}, which is worse than it started"
    return f"{moved} in round {rounds[at]:,.0f} to {latest:.3g}"
