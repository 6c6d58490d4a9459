"""What it costs a worker to claim much noise. The tests give that claim room, so it has a price."""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto.majority import Majority, ratio

FREE_NOISE = 2.0
"""Typical weighted deviations that a claim may reach before the worker's weight falls. Under
`--weighting rows` a small site's noise and weight about cancel, so this is for stricter sites."""


def discounted(weights: Array, claimed: Array, majority: Majority) -> Array:
    """The sites' weights, lowered until none brings much more noise into the step than most do."""
    brought = weights * np.sqrt(claimed)
    limit = FREE_NOISE * majority.typical(brought)
    return weights * np.minimum(ratio(np.array(limit), brought), 1) if limit else weights
