"""The tests give room to the noise that a worker claims to add for privacy, so it has a price."""

import numpy as np

from byzmd.common import Array
from byzmd.common.defenses.auto.part import Majority, ratio


def claims(claimed: Array, weights: Array, majority: Majority) -> Array:
    """The share at which it brings twice the typical noise, weighted or not, into the step."""
    deviations = np.sqrt(claimed) * [weights, majority.present]
    limits = 2 * majority.typical(deviations)[:, None]
    return np.asarray(1 / ratio(deviations, np.where(limits, limits, np.inf)).min(axis=0).clip(1))
