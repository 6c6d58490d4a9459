"""Each worker's momentum: the mean of its reports, each weighted by β to the power of its age.

A surprise is a report less its sender's last momentum.
"""

from dataclasses import dataclass, field

import numpy as np

from byzmd.common import Array, Columns, Mask
from byzmd.common.defenses import rowwise
from byzmd.common.defenses.auto import passes
from byzmd.common.defenses.auto.guard import ROUNDING, Crowd
from byzmd.common.defenses.auto.part import LONG_RATE, MOMENTUM, TINY, Majority, Part, per_seat
from byzmd.common.defenses.base import Round

OVERSIZE = 1000.0
"""A report is shortened to this many typical squared lengths, so a momentum forgets the wildest
one in a few dozen rounds. The gradient of a site with one class of many stays well below it."""


@dataclass
class Momenta(Part):
    momenta: Array = field(default_factory=lambda: np.zeros(0))
    mass: Array = per_seat()
    """The sum of the weights in a momentum."""
    momentum_squares: Array = per_seat()
    reports: Array = per_seat()
    size: Array = per_seat()
    """The running mean of the reports' squared lengths."""
    peak: float = 0.0
    """The most that the typical size has been."""

    def make_room(self, round: Round) -> None:
        if (known := len(self.momenta)) < len(round.gradients):
            old, self.momenta = self.momenta, np.zeros_like(round.gradients)
            self.momenta[:known] = old if known else 0
        self.momenta[round.joined] = 0

    def limit(self, squares: Array, majority: Majority) -> float:
        """Take in the reports' squared lengths, and return the most that one may be."""
        # Where most gradients have been zero so far, nothing says what is too long.
        limit = OVERSIZE * max(float(majority.typical(squares)), self.peak) or np.inf
        self.reports += majority.present
        rates = majority.present / self.reports.clip(1, 1 / (1 - MOMENTUM))
        # One round can at most double the peak.
        self.size += rates * (np.minimum(squares, self.peak / (1 - MOMENTUM) or limit) - self.size)
        self.peak = max(self.peak, float(majority.typical(self.size)))
        return limit

    def advance(
        self, round: Round, squares: Array, beta: float, majority: Majority, columns: Columns
    ) -> tuple[Crowd, Array]:
        """Take in the reports. Returns where the momenta lie, and the products of the surprises."""
        wide = bool(passes.needs_float64(np.maximum(squares, self.momentum_squares)).any())
        if not wide and round.number % rowwise.REMNANT_PERIOD == 0:
            rowwise.drop_remnants(self.momenta)
        self.mass = beta * self.mass + round.present
        rates = round.present / np.maximum(self.mass, 1)
        products, surprises = passes.advance(self.momenta, round.gradients, rates, wide, columns)
        self.momentum_squares, crowd = products.diagonal().copy(), Crowd(products, majority)
        # A long common part cancels in the distances, which may leave them under two digits.
        coarse = crowd.spread**2 < 100 * ROUNDING * self.momentum_squares[crowd.founder]
        if (centre := int(columns.agreed(np.array(crowd.founder if coarse else -1)))) >= 0:
            crowd = Crowd(columns.sum(rowwise.gram(self.momenta, centre)), majority)
        return crowd, surprises


@dataclass
class Cosines(Part):
    """Running means for each pair of workers' surprises, over the rounds in which they met."""

    met: Array = per_seat(axes=2)
    mean_cosines: Array = per_seat(axes=2)
    squared_cosines: Array = per_seat(axes=2)

    def follow(self, products: Array, present: Mask) -> None:
        both, lengths = present[:, None] & present, np.sqrt(products.diagonal() + TINY)
        self.met += both
        rates = both / self.met.clip(1, 1 / LONG_RATE)
        cosines = products / lengths / lengths[:, None]
        self.mean_cosines += rates * (cosines - self.mean_cosines)
        self.squared_cosines += rates * (cosines**2 - self.squared_cosines)

    def chance(self, majority: Majority) -> float:
        """The deviation of a typical pair's cosine: about 1/√k, if surprises have k dimensions."""
        return float(np.sqrt(majority.typical(majority.median(self.squared_cosines))))

    def errors(self, majority: Majority) -> Array:
        """The standard errors of the means."""
        return np.asarray(self.chance(majority) / np.sqrt(self.met.clip(1, 2 / LONG_RATE)))
