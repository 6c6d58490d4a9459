"""A worker's loss bends the other way than most, on the way from the first weights.

Other rows, and other labels, change how much a loss bends. Only a reversed sign reverses it.
"""

from dataclasses import dataclass

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto.losses import Losses
from byzmd.common.defenses.auto.majority import Majority, ratio
from byzmd.common.defenses.auto.part import Part, per_seat

EARLY = range(6, 64)
"""The rounds in which the model moves far enough to show a bend. What they find holds for good."""
REASON = "its gradients change the wrong way as the model moves, as if reversed in sign"


@dataclass
class Reversal(Part):
    reversed: Array = per_seat()

    def ratios(self, losses: Losses, number: int, majority: Majority) -> Array:
        """−bend, over its deviation and a quarter of the median bend, if its turn agrees."""
        self.reversed = self.reversed * (self.reversed > 1)
        usual, errors = majority.median(losses.bend), np.sqrt(losses.bend_variance)
        if number in EARLY and usual > 1.5 * majority.typical(errors):
            found = ratio(-losses.bend, usual / 4 + errors)
            self.reversed = np.maximum(self.reversed, found * (losses.turn < 0))
        return self.reversed


def doubts(losses: Losses, number: int, majority: Majority) -> Array:
    usual = majority.median(losses.bend)
    sure = number < EARLY.stop and usual > np.sqrt(majority.typical(losses.bend_variance)) / 2
    return np.asarray(ratio(-4*losses.bend, usual).clip(0,10) ** 2 * (sure & (losses.turn < 0)))
