"""What every kind of tally has in common."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from byzmd.common import Array

ROWS, SCORED, LOSS = range(3)
"""A tally starts with its rows, those of them that have a loss, and the sum of that loss."""
Z = 1.96
"""Standard errors on each side of a 95% interval."""
MOST_ROWS = 2**50
"""Sums of such counts are still exact in float64."""
FAR = 3.0
"""A site's mean counts as at most this many times the (f + 1)-th largest."""


@dataclass(frozen=True)
class Figures:
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    positive: str | None = None
    """Of two classes, the one that recall and precision are about."""


class Scorer(ABC):
    size: int
    unbounded: tuple[int, ...] = (LOSS,)
    """The places of the sums that a site could make as large as it likes."""

    @abstractmethod
    def is_consistent(self, tally: Array) -> bool:
        """Whether some rows could give this tally, whose numbers are finite."""

    @abstractmethod
    def figures(self, tally: Array, positive: str | None = None) -> Figures: ...

    def bounded(self, tallies: Array, tolerance: int) -> Array:
        """A row for each site, with no unbounded mean far above what an honest site matches."""
        tallies, scored = tallies.copy(), tallies[:, [SCORED]]
        means = tallies[:, self.unbounded] / scored.clip(1)
        most = FAR * np.sort(means, 0)[max(0, len(means) - 1 - tolerance)]
        tallies[:, self.unbounded] = means.clip(max=most) * scored
        return tallies


def are_counts(*parts: Array) -> bool:
    return all(((part >= 0) & (part <= MOST_ROWS) & (part % 1 == 0)).all() for part in parts)


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval for a share that was measured on `count` trials."""
    if count <= 0:
        return 0.0, 1.0
    centre = (share * count + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(max(0.0, count * share * (1 - share)) + Z**2 / 4) / (count + Z**2)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))
