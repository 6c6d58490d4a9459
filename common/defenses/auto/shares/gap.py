"""A site that differs has its full weight on trial, and keeps it if its loss fares like the rest.

Given its weight, an honest site is satisfied in the end, however far it lies from the others. One
with false labels stays behind, and one that pushes without end gains more than any table could.
"""

import numpy as np

from byzmd.common import Array
from byzmd.common.defenses.auto.guard import Crowd
from byzmd.common.defenses.auto.losses import Gaps, Losses
from byzmd.common.defenses.auto.part import ERRORS, Majority, ratio

BEHIND, AHEAD = 0.015, 0.1
"""Of the progress: the weighted gaps that are let pass once training has settled."""
GENTLE = 0.8
"""The power at which a share falls with the gap behind. The loss on false labels rises with the
logarithm of their share, so they lose nearly all of it. An honest loss rises less, and settles."""
PRIOR = 4.0
"""So many more times its intercepts' part may a loss be behind: a network's other weights help."""


def gap(
    gaps: Gaps, weights: Array, losses: Losses, crowd: Crowd, majority: Majority
) -> tuple[Array, Array]:
    """The ratios for being behind and for being ahead."""
    n, progress = len(majority.seats), losses.progress
    weights = np.minimum(weights, 1 / n)  # A large site's weight is its due.
    # The gap of a site that does not stand out must be far beyond the noise.
    doubt = ERRORS * losses.variance**0.5 * (crowd.farness() < 1)
    sides = (np.array([gaps.behind - PRIOR * gaps.excuse, gaps.ahead]) - doubt).clip(0)
    # Many sites with a small gap do as much harm as one with a large one.
    behind, ahead = (np.minimum(side[:, None], side) @ weights for side in sides)
    chance = gaps.width / n + (losses.variance / n) ** 0.5
    # A class that one site holds is learned last, so more is let pass while progress is recent.
    patience = ratio(2 * (progress - losses.past_progress), progress) ** 2
    behind = ratio(behind, chance + (BEHIND + patience) * progress)
    return behind**GENTLE, ratio(ahead, chance + AHEAD * progress).clip(0, 1e6) ** 2
