"""Reports that no table would give: unusable, far too long, or far too noisy, round after round."""

from dataclasses import dataclass

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto.majority import Majority
from byzmd.common.defenses.auto.part import ERRORS, Part, per_seat
from byzmd.common.defenses.base import Round

STRIKES = 8
"""Failed rounds, less sound ones, that accuse. A worker never has over four times as many."""
NOISY, NOISY_PEAK = 50.0, 4.0
"""A squared surprise fails at so many typical ones, and so many peaks: late in a run the few who
hold hard rows are honestly far noisier than the rest."""
REASONS = {
    "invalid": "its reports keep being invalid",
    "oversize": "its gradients keep being far longer than the others' have ever been",
    "noise": "its gradients keep being far noisier than the others'",
}


@dataclass
class Strikes(Part):
    strikes: Array = per_seat(len(REASONS))

    def ratios(
        self, round: Round, surplus: Array, noise: Array, peak: float, majority: Majority
    ) -> dict[str, Array]:
        """From the squared lengths' `surplus` over their limit, and the squared surprises."""
        # Noise added for privacy rarely has this square, even in one dimension.
        claimed = 0 if round.added_noise is None else 2 * ERRORS * round.added_noise
        usual = max(NOISY * float(majority.typical(noise)), NOISY_PEAK * peak) or np.inf
        failed = np.array([round.invalid, surplus > claimed, noise > usual + claimed])
        self.strikes = (self.strikes + np.where(failed, 1, -1 * round.present)).clip(0, 4 * STRIKES)
        return dict(zip(REASONS, self.strikes / STRIKES, strict=True))
