"""A late reversal, in reports of many local steps.

Such a report points as the last did, and shrinks as the model follows it. A sudden reversal breaks
the first rule, and a slow one the second. So may a passed optimum, but with the usual surprise; and
a rising learning rate, but with no harm to the others.
"""

from dataclasses import dataclass

import numpy as np

from byzmd.common import Array
from byzmd.common.defenses.auto.part import TINY, Majority, Part, per_seat, ratio

ALIKE, FOLLOWED, HARM = 0.25, 0.3, 0.05
"""The least cosines: of reports that agree, of a step that follows one, and of harm that counts."""
LASTING, SPURT = 3, 0.4
"""Reports in a new direction that accuse; a round's most log growth, so that it takes three too."""


@dataclass
class Turnabout(Part):
    habits: Array = per_seat(2)
    """Running means of a report's cosine with the last, and of its surprise's length."""
    flipped: Array = per_seat()
    """The reports since it turned round."""
    pushes: Array = per_seat(3)
    """The last report's log length, its growth while the model follows it, and the harm done."""

    def follow(self, measures: Array, reports: Array, chance: float, majority: Majority) -> None:
        """`measures`: the squared report, last momentum and surprise; the scale; the slope."""
        (now, before, surprises, scales, rises), here = measures, majority.present
        (steady, usual), (last, growth, harm), change = self.habits, self.pushes, surprises**0.5
        cosines = ((now + before - surprises) / (2 * np.sqrt(now * before) + TINY)).clip(-1, 1)
        alike = (min(2 * chance, chance**0.5) + chance / reports.clip(1)).clip(ALIKE)
        limits = (1 + 10 * chance**2) * usual * max(majority.median(ratio(change, usual)), 0.5)
        flips = (np.minimum(steady, -cosines) > alike) & (change > limits)
        holds = np.where(self.flipped < LASTING, cosines > ALIKE, ~flips)
        self.flipped[here] = np.where(self.flipped, holds * (self.flipped + 1), flips)[here]
        rates = (here & ~flips) / (reports - 1).clip(1, 4)
        self.habits += rates * ([cosines, change] - self.habits)
        usual += ~here * np.minimum(usual / 2, majority.median(change))  # The model moves on.

        lengths = np.sqrt(now) * scales + TINY
        logs, followed = np.log(lengths), rises < -FOLLOWED * lengths
        growth = np.where(followed, 0.9 * growth + (logs - last).clip(-1, SPURT), growth / 2)
        pushing = followed & (np.minimum(steady, cosines) > alike) & ((growth > 1) | (harm > HARM))
        harm = 0.95 * harm + pushing * majority.median(rises / lengths).clip(0, 1)
        np.copyto(self.pushes, [logs, growth.clip(0), harm], where=here)

    def ratios(self) -> tuple[Array, Array]:
        """For a sudden reversal, which accuses; and for a slow one, which costs a share."""
        return self.flipped.clip(0, LASTING) / (LASTING - 0.5), (self.pushes[2] / HARM) ** 2
