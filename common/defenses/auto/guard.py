"""The guarantee: whatever the shares, the step stays near a set that is mostly honest.

It reads this round's distances between the n workers present, and no history. docs/auto.md has
the proof. A mean of the momenta is given as each one's part in it.
"""

import math

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses.auto.majority import Crowd, Majority

GUARD = 3.0
"""The radius, in units of what would just admit the plain mean of n honest workers. At 2, two of
five sites that alone hold half of the classes are held back."""
ROUNDING = 1e-5
"""Of a squared length: what sums of float32 products can be off by."""


def guard(
    weights: Array, shares: Array, vouched: Mask | None, crowd: Crowd, majority: Majority
) -> Array:
    """The mean under `weights` × `shares`, moved to within 3(r + u)ρ of the anchor.

    The weights add up to 1. The `vouched` keep theirs, whatever their share.
    """
    if vouched is not None:
        others, theirs = weights * ~vouched, weights * vouched
        if not others @ shares:
            return np.asarray(theirs / theirs.sum())
        rest = guard(others / others.sum(), shares, None, crowd, majority)
        return np.asarray(theirs + others.sum() * rest)
    n, q = len(majority.seats), majority.honest
    minority = math.sqrt((n - q) / (2 * q - n))
    unevenness = math.sqrt(max(n * (weights @ weights) - 1, 0))
    radius = GUARD * (minority + unevenness) * crowd.spread
    move = weights * shares / (weights @ shares) - crowd.anchor
    # Long momenta that cancel could hide a move in the rounding of their products.
    unsure = ROUNDING * (np.abs(move) @ np.sqrt(crowd.products.diagonal())) ** 2
    length = math.sqrt(max(move @ crowd.products @ move, 0) + unsure)
    return np.asarray(crowd.anchor + (move if length <= radius else radius / length * move))
