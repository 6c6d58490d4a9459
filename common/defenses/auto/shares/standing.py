"""Each worker's share, which falls at once and comes back slowly, and the reason to show for it."""

from dataclasses import dataclass

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses.auto.majority import TINY, Crowd, ratio
from byzmd.common.defenses.auto.part import GRACE, Part, per_seat

FAR = 2.0
"""A worker stands out at so many ρ from the anchor."""
REASONS = (
    "its gradients differ much more from the others' than theirs do from each other",
    "its loss stays far above the others', as it would with wrong labels, so it counts for less",
    "it pushes the model on and is never satisfied, unlike real rows, so it counts for less",
    "its gradients have the same noise as others', like a copy, so it counts for less",
    "it pulls steadily on a few weights, as a backdoor would, so it counts for less",
)


@dataclass
class Shares(Part):
    shares: Array = per_seat(start=1.0)
    signs: Array = per_seat(len(REASONS))
    """For each reason, the running mean of whether it held."""

    def follow(self, ratios: Array, crowd: Crowd, rates: Array) -> None:
        """A share is at most 1/ratio, and grows by at most its rate."""
        earned = np.where(rates, 1 / ratios.max(axis=0).clip(1), 1)
        self.shares = np.minimum(earned, self.shares + rates)
        self.signs += rates * (
            np.vstack([crowd.offsets() > (FAR * crowd.spread) ** 2, ratios > 1.5]) - self.signs
        )

    def now(self, crowd: Crowd, steps: float) -> Array:
        """The first steps are the longest, so a far worker's trial begins gradually."""
        if steps > GRACE:
            return self.shares
        near = ratio((FAR * crowd.spread) ** 2, crowd.offsets()).clip((steps - 1) / GRACE + TINY, 1)
        return np.minimum(self.shares, np.where(crowd.offsets() > 0, near, 1))

    def unusual(self, excluded: Mask) -> dict[int, str]:
        """Who has lately stood out in most rounds, each with the gravest reason."""
        reasons, seats = ((self.signs > 0.5) & ~excluded).nonzero()
        return {seat: REASONS[at] for at, seat in zip(reasons, seats.tolist(), strict=True)}
