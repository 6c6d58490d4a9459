"""One figure from the sites' tallies, in which a lying site has only a bounded part."""

import numpy as np

from byzmd.common.arrays import LARGEST, Array
from byzmd.common.scores.base import ROWS, Scorer


def is_usable(scorer: Scorer, tally: Array) -> bool:
    if tally.shape != (scorer.size,) or not (np.abs(tally) <= LARGEST).all():
        return False
    return bool(tally[ROWS] >= 1) and scorer.is_consistent(tally)


def pool(tallies: Array, weights: Array) -> Array:
    """The sum, with each site's rows together counting as its weight.

    It is scaled to Kish's effective number of rows, so that its intervals are as wide as they
    should be.
    """
    per_row = weights / weights.max() / tallies[:, ROWS]
    return np.asarray(
        per_row @ tallies * (per_row @ tallies[:, ROWS]) / (per_row**2 @ tallies[:, ROWS])
    )
