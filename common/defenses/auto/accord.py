"""A share for runs of local steps, which are over before the evidence has had its reports.

Many local steps average a batch's noise away, so one round shows who pulls against most others.
"""

import math

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto import thresholds
from byzmd.common.defenses.auto.majority import Crowd, Majority, smallest
from byzmd.common.defenses.auto.memory import Memory


def limit_discord(memory: Memory, crowd: Crowd, majority: Majority) -> Array:
    """Shares that cut back who opposes the others now, or did so while they clearly agreed."""
    seats = majority.seats
    lengths = np.sqrt(crowd.products.diagonal() + crowd.rounding)
    # A cosine costs no length, so a bloc could vote down the honest with no share of its own.
    voters = memory.bloc_share[seats] >= min(thresholds.CLIPPED, majority.median(memory.bloc_share))
    count = int(voters.sum())
    cosines = smallest((crowd.products / lengths / lengths[:, None])[:, voters], (count + 1) // 2)
    usual = float(smallest(cosines[voters], count // 2 + 1))
    fading, agreed = 1 - thresholds.LONG_RATE, max(usual, 0)
    memory.accord[seats] = fading * memory.accord[seats] + agreed * cosines
    memory.usual_accord = fading * memory.usual_accord + agreed**2
    past = 1 + 2 * memory.accord[seats] / (memory.usual_accord + thresholds.FAINT_ACCORD)
    now = 2 - (min(usual, 0) - cosines) * math.sqrt(len(seats)) / thresholds.DISCORD
    return np.asarray(np.minimum(past, now).clip(thresholds.LEAST_SHARE, 1))
