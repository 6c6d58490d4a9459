"""The guarantee: whatever the shares, the step stays near a set that is mostly honest.

It reads this round's distances between the n workers present, and no history. docs/auto.md has
the proof.
"""

import math

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses.auto import thresholds
from byzmd.common.defenses.auto.majority import Crowd


def coefficients(shares: Array, weights: Array, vouched: Mask | None, crowd: Crowd) -> Array:
    """The part of each momentum in the step. The `vouched` keep theirs, whatever their share."""
    weights = np.asarray(weights / weights.sum())
    if vouched is None:
        return _guard(weights * shares, weights, crowd)
    others = weights * ~vouched
    if not others.any():
        return weights
    guarded = _guard(others * shares, others / others.sum(), crowd)
    return np.asarray(weights * vouched + others.sum() * guarded)


def _guard(wanted: Array, weights: Array, crowd: Crowd) -> Array:
    """Move the mean under the `wanted` weights toward the anchor, until it is within the radius."""
    n, q = crowd.nearest.shape
    reaches = crowd.nearest.sum(axis=1)
    founder = reaches.argmin()
    anchor = np.zeros(n)
    anchor[crowd.gaps[founder].argsort(kind="stable")[:q]] = 1 / q
    minority = math.sqrt((n - q) / (2 * q - n))
    unevenness = math.sqrt(max(n * (weights @ weights) - 1, 0))
    radius = thresholds.GUARD * (minority + unevenness) * math.sqrt(reaches[founder] / q)
    move = wanted / wanted.sum() - anchor
    # Long momenta that cancel could hide a move in the rounding of their products.
    unsure = thresholds.ROUNDING * (np.abs(move) @ np.sqrt(crowd.products.diagonal())) ** 2
    length = math.sqrt(max(move @ crowd.products @ move, 0) + unsure)
    return np.asarray(anchor + (move if length <= radius else radius / length * move))
