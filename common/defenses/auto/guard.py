"""The guarantee: whatever the shares, the step stays near a set that is mostly honest.

It reads this round's distances between the n workers present, and no history. A mean of the
momenta is given as each one's part in it. docs/reference/auto.md has the proof.
"""

import math

import numpy as np

from byzmd.common import Array, Mask
from byzmd.common.defenses.auto.part import Majority, ratio
from byzmd.common.defenses.rowwise import squared_distances

GUARD = 3.0
"""The radius, in units of what would just admit the plain mean of n honest workers. At 2, two of
five sites that alone hold half of the classes are held back."""
ROUNDING = 1e-5
"""Of a squared length: what sums of float32 products can be off by."""


class Crowd:
    """Where the workers' momenta lie, from their inner `products` about any one point."""

    def __init__(self, products: Array, majority: Majority) -> None:
        self.products, seats, q = products, majority.seats, majority.honest
        gaps = squared_distances(products).take(seats, 0).take(seats, 1)
        spreads = np.sort(gaps)[:, :q].sum(axis=1)
        best = spreads.argmin()
        self.founder, self.spread = int(seats[best]), float(spreads[best] / q) ** 0.5
        """The worker whose q nearest are nearest, and ρ, their root mean squared distance."""
        self.anchor = np.zeros(len(products))
        """Each momentum's part in the mean of those q."""
        self.anchor[seats[gaps[best].argsort(kind="stable")[:q]]] = 1 / q

    def farness(self) -> Array:
        """Each momentum's squared distance from the anchor, over (2ρ)². Above 1 it stands out."""
        along = self.products @ self.anchor
        return ratio(self.products.diagonal() - 2 * along + along @ self.anchor, 4 * self.spread**2)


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
