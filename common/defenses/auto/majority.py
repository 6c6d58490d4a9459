"""Order statistics that a tolerated minority cannot move outside the honest workers' values."""

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses.rowwise import squared_distances

TINY = 1e-150
"""Stands for a limit of zero. No product of valid numbers overflows when divided by it."""


def ratio(value: Array | float, limit: Array | float) -> Array:
    return np.asarray(np.maximum(value, 0) / np.maximum(limit, TINY))


class Majority:
    """The workers that are `present`. An exclusion takes no vote away, so none can rig it."""

    def __init__(self, present: Mask, tolerance: int) -> None:
        self.present, self.seats = present, present.nonzero()[0]
        self.honest = len(self.seats) - min(tolerance, (len(self.seats) - 1) // 2)
        """q: so many of them are honest, at least. That is always more than half."""

    def typical(self, values: Array) -> Array:
        """The q-th smallest of the seats' values, on the last axis. It lies between honest ones."""
        return np.sort(values.take(self.seats, -1))[..., self.honest - 1]

    def median(self, values: Array) -> Array:
        """The lower one. Unlike the q-th smallest, it stays put when the tolerance is low."""
        return np.sort(values.take(self.seats, -1))[..., (len(self.seats) - 1) // 2]


class Crowd:
    """Where the workers' momenta lie, from their inner `products` about any one point."""

    def __init__(self, products: Array, majority: Majority) -> None:
        self.products, seats, q = products, majority.seats, majority.honest
        gaps = squared_distances(products)[seats][:, seats]
        spreads = np.sort(gaps)[:, :q].sum(axis=1)
        best = spreads.argmin()
        self.founder, self.spread = int(seats[best]), float(spreads[best] / q) ** 0.5
        """The worker whose q nearest are nearest, and ρ, their root mean squared distance."""
        self.anchor = np.zeros(len(products))
        """Each momentum's part in the mean of those q."""
        self.anchor[seats[gaps[best].argsort(kind="stable")[:q]]] = 1 / q

    def offsets(self) -> Array:
        """Each momentum's squared distance from the anchor."""
        along = self.products @ self.anchor
        return np.asarray(self.products.diagonal() - 2 * along + along @ self.anchor)
