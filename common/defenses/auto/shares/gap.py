"""A site that differs has its full weight on trial, and keeps it if its loss fares like the rest.

Given its weight, an honest site is satisfied in the end, however far it lies from the others. One
with false labels stays behind, and one that pushes without end gains more than any table could.
"""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto.losses import Losses
from byzmd.common.defenses.auto.majority import Majority, ratio

BEHIND, AHEAD = 0.015, 0.1
"""Of the progress: the weighted gaps that are let pass once training has settled."""
GENTLE = 0.8
"""The power at which a share falls with the gap behind. The loss on false labels rises with the
logarithm of their share, so they lose nearly all of it. An honest loss rises less, and settles."""
PRIOR = 5.0
"""Times the gap that the intercepts explain is excused: in a network, other weights help them."""


def gaps(risen: Array, prior: Array, weights: Array, losses: Losses, majority: Majority) -> Array:
    """The ratios for being behind and ahead of the q losses that lie closest together.

    The `prior` is the intercepts' part of a loss. It says only how common an outcome is.
    """
    ordered, q = np.sort(risen[majority.seats]), majority.honest
    first = (ordered[q - 1 :] - ordered[: len(ordered) - q + 1]).argmin()
    low, high = ordered[first], ordered[first + q - 1]
    excuses = np.abs(prior - majority.median(prior))
    sides = np.fmax([risen - high - PRIOR * excuses, low - risen - excuses], 0)
    # Many sites with a small gap do as much harm as one with a large one.
    behind, ahead = np.minimum(sides[:, :, None], sides[:, None]) @ weights
    chance = (high - low) / len(ordered) + (losses.variance / len(ordered)) ** 0.5
    # A class that one site holds is learned last, so more is let pass while progress is recent.
    patience = ratio(2 * (losses.progress - losses.past_progress), losses.progress) ** 2
    behind = ratio(behind, chance + (BEHIND + patience) * losses.progress)
    return np.array(
        [behind**GENTLE, ratio(ahead, chance + AHEAD * losses.progress).clip(0, 1e6) ** 2]
    )
