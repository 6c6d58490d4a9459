"""Sums over all of the model's columns, by code that may hold only some of them.

With --slices, every slice and the coordinator run the same round on their own columns, and meet in
these calls. So all of them must make the same calls in the same order, whatever their numbers.
"""

import math

import numpy as np

from byzmd.common.arrays import Array, Norm, squared_length


class Columns:
    """The ordinary case, in which one process holds them all."""

    def meet(self, how: str, own: Array) -> Array:
        """What `how` makes of what each holder has computed from its columns."""
        return own

    def sum(self, own: Array) -> Array:
        return self.meet("sum", own)

    def max(self, own: Array) -> Array:
        return self.meet("max", own)

    def agreed(self, own: Array) -> Array:
        """The coordinator's version of a decision, which other processors may round otherwise."""
        return self.meet("agreed", own)

    def total(self, own: float) -> float:
        return float(self.sum(np.asarray(own)))

    def greatest(self, own: float) -> float:
        return float(self.max(np.asarray(own)))

    def length(self, vector: Array, norm: Norm = "l2") -> float:
        """Of the whole vector of which these are some columns."""
        if norm == "max":
            return self.greatest(max(vector.max(initial=0), -vector.min(initial=0)))
        return math.sqrt(self.total(squared_length(vector)))


WHOLE = Columns()
