"""How the workers' noise is related. A surprise is a report less its sender's last momentum."""

from dataclasses import dataclass

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses.auto.majority import TINY, Majority
from byzmd.common.defenses.auto.part import LONG_RATE, Part, per_seat


@dataclass
class Cosines(Part):
    """Running means for each pair of workers' surprises, over the rounds in which they met."""

    met: Array = per_seat(axes=2)
    mean_cosines: Array = per_seat(axes=2)
    squared_cosines: Array = per_seat(axes=2)

    def follow(self, products: Array, present: Mask) -> None:
        both, lengths = present[:, None] & present, np.sqrt(products.diagonal() + TINY)
        self.met += both
        rates, cosines = (
            both / self.met.clip(1, 1 / LONG_RATE),
            products / lengths / lengths[:, None],
        )
        self.mean_cosines += rates * (cosines - self.mean_cosines)
        self.squared_cosines += rates * (cosines**2 - self.squared_cosines)

    def errors(self, majority: Majority) -> Array:
        """The standard errors of the means, from a typical pair's cosines."""
        variance = majority.typical(majority.median(self.squared_cosines))
        return np.asarray(np.sqrt(variance / self.met.clip(1, 2 / LONG_RATE)))
