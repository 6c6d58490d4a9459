"""Order statistics that a tolerated minority cannot move outside the honest workers' values."""

from typing import Any

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses.auto import thresholds
from byzmd.common.defenses.rowwise import squared_distances

TINY = 1e-150
"""Stands for a limit of zero. No product of valid numbers overflows when divided by it."""


def ratio(value: Array, limit: Array | float) -> Array:
    return np.asarray(value / np.maximum(limit, TINY))


def smallest(values: Array, rank: int) -> Array:
    """The `rank`-th smallest, from 1, along the last axis."""
    return np.partition(values, rank - 1)[..., rank - 1]


class Majority:
    """The workers that are `present`. An exclusion takes no vote away, so none can rig it."""

    def __init__(self, present: Mask, tolerance: int) -> None:
        self.present, self.seats = present, present.nonzero()[0]
        self.honest = len(self.seats) - min(tolerance, (len(self.seats) - 1) // 2)
        """q: so many of them are honest, at least. That is always more than half."""

    def typical(self, values: Array) -> float:
        """The q-th smallest of the seats' values, which lies between two honest ones."""
        return self._ranked(values, self.honest - 1)

    def median(self, values: Array) -> float:
        """The lower one. Unlike the q-th smallest, it stays put when the tolerance is low."""
        return self._ranked(values, (len(self.seats) - 1) // 2)

    def _ranked(self, values: Array, index: int) -> float:
        chosen = values[self.seats]
        chosen.partition(index)
        return float(chosen[index])

    @property
    def pairs(self) -> tuple[Any, ...]:
        """The index of the seats' rows and columns in an m × m matrix."""
        everyone = len(self.seats) == len(self.present)
        return (slice(None),) if everyone else np.ix_(self.seats, self.seats)


class Crowd:
    """Where the momenta of the n workers present lie, as far as their inner products tell."""

    def __init__(self, products: Array, majority: Majority) -> None:
        self.products, q = products[majority.pairs], majority.honest
        self.gaps = squared_distances(self.products)
        self.nearest = np.partition(self.gaps, q - 1)[:, :q]
        """n × q: each worker's squared distances to the q nearest, with the largest last."""
        self.rounding = thresholds.ROUNDING * majority.typical(products.diagonal()) + TINY
        """A squared distance that rounding alone can explain."""
