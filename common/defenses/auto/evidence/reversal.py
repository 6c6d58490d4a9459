"""A worker's loss bends the other way than most, on the way from the first weights.

Other rows, and other labels, change how much a loss bends. Only a reversed sign reverses it.
"""

from dataclasses import dataclass

import numpy as np

from byzmd.common import Array
from byzmd.common.defenses.auto.guard import ROUNDING, Crowd
from byzmd.common.defenses.auto.losses import Losses
from byzmd.common.defenses.auto.part import CLEAR, GRACE, TINY, Majority, Part, per_seat, ratio
from byzmd.common.defenses.rowwise import squared_distances

EARLY = 64
"""The rounds in which the model moves far enough to show a bend. What they find holds for good."""
NETWORK = 1000
"""Weights. In fewer dimensions, honest reports may well be opposed to each other."""
REASON = "its gradients turned round, or change the wrong way, as if reversed in sign"


@dataclass
class Reversal(Part):
    reversed: Array = per_seat()
    opposed: Array = per_seat()
    turns: Array = per_seat(2)
    """The sums of ⟨surprise, w − the momentum of w⟩ and of its square. A turn has the bend's sign.
    The sums never fade, so in time they show a bend that batches of one row hide at first."""

    def follow(self, turns: Array, surprises: Array, squares: Array, majority: Majority) -> None:
        lengths = np.sqrt(surprises + TINY)  # Divided by these, the turns have no heavy tail.
        turns = turns / lengths / majority.median(lengths)
        self.turns += (majority.present & (surprises > ROUNDING * squares)) * [turns, turns**2]

    def opening(self, crowd: Crowd, squares: Array, number: float, majority: Majority) -> Array:
        """After many local steps, a large reversed site would lead the model, and hide its bend. So
        for some rounds a site loses its share if its first report was opposed to most."""
        if number == 1:
            products = (squares[:, None] + squares - squared_distances(crowd.products)) / 2
            cosines = majority.median(products / np.sqrt(np.outer(squares, squares) + TINY))
            usual = majority.median(cosines)
            self.opposed = ratio(-cosines, usual / 3).clip(0, 10) ** 4 * (usual > 0)
        return self.opposed * (number <= 2 * GRACE)

    def ratios(
        self, losses: Losses, reports: Array, loud: Array, uneven: bool, majority: Majority
    ) -> Array:
        """−bend over a quarter of the median bend: with its deviation added, which accuses; and
        without, which costs a share while the evidence is still gathered. Or how `loud` a worker
        is, if its turns are clearly negative and the median's clearly positive."""
        usual, errors = majority.median(losses.bend), np.sqrt(losses.bend_variance)
        number = reports.max()  # The rises of a worker that was often away are guessed.
        clarity = ratio(usual, majority.typical(errors)) * (number < EARLY)
        against = -losses.bend * ((self.turns[0] < 0) & (reports > 0.8 * number))
        # Over the rounds a site's own schedule shortens its reports, which looks like a bend.
        bent = against - uneven * 2 * number / EARLY * np.abs(losses.risen + losses.bend)
        found = ratio(np.fmax(bent, 0), usual / 4 + errors) * (number > GRACE and clarity > 1.5)
        self.reversed = np.maximum(self.reversed * (self.reversed > 1), found)
        doubts = ratio(against, usual / 4).clip(0, 10) ** 2 * (number > 3 and clarity > 0.5)
        scores = self.turns[0] / np.sqrt(self.turns[1] + TINY) / CLEAR
        turned = np.minimum(ratio(-scores, 1), loud) * (majority.median(scores) > 1)
        return np.array([np.maximum(self.reversed, turned), doubts])
