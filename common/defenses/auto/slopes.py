"""How each worker's loss has changed, which its gradients tell without its reporting a loss.

A worker's slope is the part of its gradient along the line from the first weights to the present
ones. Slopes are added up whenever the weights get farther from the start than ever before, so the
sum stands still once training only wanders, however long the run.
"""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto import thresholds
from byzmd.common.defenses.auto.majority import Majority
from byzmd.common.defenses.auto.memory import Memory, mean_rates


def follow_slopes(
    memory: Memory, slopes: Array, distance: float, majority: Majority, everyone: Majority
) -> None:
    """Take in this round's `slopes`, measured at this `distance` from the start."""
    stride = max(distance - memory.distance, 0)
    memory.distance += stride
    if stride and memory.progress > 0:
        # What befalls a worker after the majority has stopped gaining may be attackers' doing.
        gaining = -everyone.median(memory.mean_slope) * distance / memory.progress
        stride *= min(max(gaining, 0), 1) ** 2
    memory.stride_squares += stride**2
    known = majority.present & (memory.reports > 1)
    jumps = slopes - memory.slope
    rises = stride * (slopes - jumps / 2)
    # What is left of a jump without the part that all share, in either sign, is noise.
    variances = (np.abs(jumps) - abs(majority.median(jumps))) ** 2 / 2
    if not known.all():  # Without two slopes of its own, a worker fares as a typical one does.
        rises = np.where(known, rises, majority.median(rises) if known.any() else 0)
        memory.rise[memory.reports <= 1] = -memory.progress
    memory.rise += rises
    memory.rise_noise += stride**2 * known * variances
    _follow_swings(memory, np.sign(slopes - memory.mean_slope) * (known & (memory.reports > 2)))
    rates = known * mean_rates(thresholds.LONG_RATE, memory.reports - 1)
    memory.slope_noise += rates * (variances - memory.slope_noise)
    memory.mean_slope += rates * (slopes - memory.mean_slope)
    memory.slope = np.where(majority.present, slopes, memory.slope)
    if stride:
        memory.progress = max(memory.progress, -everyone.median(memory.rise))


def _follow_swings(memory: Memory, signs: Array) -> None:
    """As the weights swing along the way, all true slopes swing with them. Count who follows."""
    votes = signs * np.exp(-np.maximum(memory.loudness, 0))
    agreement = signs * (votes.sum() - votes)
    fading = 1 - thresholds.SLOW_RATE * np.abs(signs)
    memory.agreement = fading * memory.agreement + agreement
    memory.agreement_noise = fading**2 * memory.agreement_noise + agreement**2
    errors = np.where(memory.excluded, thresholds.ERRORS, thresholds.LOUD_ERRORS)
    memory.followed |= memory.agreement > errors * np.sqrt(memory.agreement_noise)
