"""What every kind of tally has in common."""

import math
from dataclasses import dataclass, field
from typing import Protocol

from byzmd.common.arrays import Array

ROWS, SCORED, LOSS = range(3)
"""A tally starts with its rows, those of them that have a loss, and the sum of that loss."""
Z = 1.96
"""Standard errors on each side of a 95% interval."""


@dataclass(frozen=True)
class Figures:
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    positive: str | None = None
    """Of two classes, the one that recall and precision are about."""


class Scorer(Protocol):
    size: int

    def is_consistent(self, tally: Array) -> bool:
        """Whether some rows could give this tally, whose numbers are finite."""
        ...

    def bounded(self, tallies: Array, tolerance: int) -> Array:
        """A row for each site, with no unbounded mean far above what an honest site matches."""
        ...

    def figures(self, tally: Array, positive: str | None = None) -> Figures: ...


MOST_ROWS = 2**50
"""Sums of such counts are still exact in float64."""


def are_counts(*parts: Array) -> bool:
    return all(((part >= 0) & (part <= MOST_ROWS) & (part % 1 == 0)).all() for part in parts)


FAR = 3.0
"""A site's mean counts as at most this many times the (f + 1)-th largest."""


def limit_means(tallies: Array, entry: int, tolerance: int) -> None:
    """Cut the sums at `entry` down, in place, where their means are far above the others'."""
    means = tallies[:, entry] / tallies[:, SCORED].clip(1)
    most = FAR * sorted(means)[max(0, len(means) - 1 - tolerance)]
    tallies[:, entry] = means.clip(max=most) * tallies[:, SCORED]


def wilson(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval for a share that was measured on `count` trials."""
    if count <= 0:
        return 0.0, 1.0
    centre = (share * count + Z**2 / 2) / (count + Z**2)
    half = Z * math.sqrt(max(0.0, count * share * (1 - share)) + Z**2 / 4) / (count + Z**2)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))
