"""Reports that no table would give: unusable, far too long, or far too noisy, round after round."""

from dataclasses import dataclass

import numpy as np

from byzmd.common import Array
from byzmd.common.defenses.auto.momenta import OVERSIZE
from byzmd.common.defenses.auto.part import ERRORS, Majority, Part, per_seat
from byzmd.common.defenses.base import Round

STRIKES = 8
"""Failed rounds, less sound ones, that accuse. A worker never has over four times as many."""
NOISY = 100.0
"""Times the typical or the peak squared length: a site with a column on another scale is less."""
REASONS = {
    "invalid": "its reports keep being invalid",
    "oversize": "its gradients keep being far longer than the others' have ever been",
    "noise": "its gradients keep being far noisier than the others'",
}


@dataclass
class Strikes(Part):
    strikes: Array = per_seat(len(REASONS))

    def ratios(
        self, round: Round, squares: Array, limit: float, surprises: Array, majority: Majority
    ) -> Array:
        """A line for each reason. From the squared reports as sent, and the squared surprises."""
        # Noise added for privacy rarely has this square, even in one dimension.
        claimed = 0 if round.added_noise is None else 2 * ERRORS * round.added_noise
        noisy = np.minimum(surprises, squares) > limit * NOISY / OVERSIZE + claimed
        failed = np.array([round.invalid, squares > limit + claimed, noisy])
        if np.count_nonzero(failed) or np.count_nonzero(self.strikes):
            # When all gradients have died down, one that is still far noisier has not mended.
            still = surprises > 9 * majority.typical(surprises) + claimed
            failed[2] |= still & (self.strikes[2] > STRIKES)
            changes = np.where(failed, 1, -1 * round.present)
            self.strikes = (self.strikes + changes).clip(0, 4 * STRIKES)
        return self.strikes / STRIKES
