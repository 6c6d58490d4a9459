"""Batches are drawn apart, so no site's noise is made of the others', however alike their rows."""

import numpy as np

from byzmd.common import Array
from byzmd.common.defenses.auto.momenta import Cosines
from byzmd.common.defenses.auto.part import Majority, ratio


def copies(cosines: Cosines, majority: Majority) -> Array:
    """3 × the sum of its squared cosines with the others, beyond the usual one and its error.

    The sum is 1 for each of two copies, and for the mean of many. So copies count about once.
    """
    ordered = np.sort(cosines.mean_cosines[:, majority.seats])
    usual = max(float(majority.median(ordered[:, len(majority.seats) // 2 - 1])), 0)
    shared = ratio(cosines.mean_cosines - usual - cosines.errors(majority), 1 - usual).clip(0, 1)
    np.fill_diagonal(shared, 0)
    sums = 3 * shared**2 @ majority.present
    # Copies of the mean add to everybody's sum.
    return ratio(sums, max(np.sort(sums[majority.seats])[len(majority.seats) // 4], 1))
