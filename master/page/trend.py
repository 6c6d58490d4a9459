"""Which way each metric should go, and whether the model has turned the other way."""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from byzmd.master.page.buckets import Curve

LOSSES = ("excess_risk", "loss")
SCORES = ("accuracy", "auc", "r2")
BETTER = dict.fromkeys((*LOSSES, "calibration", "rmse", "violation"), "lower") | dict.fromkeys(
    (*SCORES, "recall", "precision"), "higher"
)
"""Nothing is known of a metric that a user has named."""
LOST_PROGRESS, LOSS_RISE = 0.5, 0.25
"""A loss is worse once it has given back this share of its progress, and risen by this share of
its best. Noise and a little overfitting do neither."""
SCORE_FALL = 0.1
"""A score from 0 to 1 is worse once it is this far below its best."""
SMOOTHED, ENOUGH_TO_SMOOTH = 5, 15
"""A curve of enough points is judged by medians of a few, so that one odd value decides nothing."""


def decline(
    curves: Mapping[str, Curve], final: Mapping[str, float | None], constrained: bool
) -> str | None:
    """How the model has got worse, or None. `final` has the returned model's metrics, if any.

    The loss decides where there is one, since class weights lower the accuracy on purpose.
    """
    losses, scores = ([name for name in names if name in curves] for names in (LOSSES, SCORES))
    judged = losses[:1] + scores[:1]
    changes = [_change(name, curves[name], final, constrained) for name in judged]
    return ", and ".join(filter(None, reversed(changes))) if changes and changes[0] else None


def _change(
    name: str, curve: Curve, final: Mapping[str, float | None], constrained: bool
) -> str | None:
    rounds, values = curve.means()
    latest = final.get(name, curve.latest)
    if not values.size:
        return None
    if latest is None:
        return f"{name} is no longer finite"
    first, recent = values[0], latest
    if values.size >= ENOUGH_TO_SMOOTH:
        values = np.median(sliding_window_view(values, SMOOTHED), axis=1)
        rounds, recent = rounds[SMOOTHED // 2 :], latest if final else values[-1]
    sign = 1 if name in LOSSES else -1
    # Constraints take back what the first rounds gained by ignoring them.
    at = 0 if constrained else int(np.argmin(sign * values))
    best = values[at]
    limit = max(LOST_PROGRESS * abs(first - best), LOSS_RISE * abs(best))
    if min(sign * (recent - best), sign * (latest - best)) <= (limit if sign > 0 else SCORE_FALL):
        return None
    moved = "risen" if sign > 0 else "fallen"
    return f"{name} has {moved} from {best:.3g} in round {rounds[at]:,.0f} to {latest:.3g}"
