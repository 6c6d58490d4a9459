"""How much each site counts in a figure that is pooled from one reply each."""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.job.weighting import capped

AS_REPORTED = "all, as reported"
"""Stands beside a pooled figure in which a site did not count in full."""
FAR_MEAN, FAR_SPREAD = 4.0, 10.0
"""In usual spreads. A children's hospital lies within the one, and a few outliers in the other."""


def counting(rows: Array, tolerance: int, *moments: Array) -> Array:
    """What each site's rows count for: 1, less if it has five times any other's, or 0 if it is far.

    Each of the `moments` has a line for each site: a mean and a spread.
    """
    tolerance = min(tolerance, (len(rows) - 1) // 2)
    parts = capped(rows, min(tolerance, 1)) / rows
    for means, spreads in (one.T for one in moments):
        gaps, usual = gaps_and_spread(means, spreads, tolerance)
        parts[(np.abs(gaps) > FAR_MEAN * usual) | (spreads > FAR_SPREAD * usual)] = 0
    return np.asarray(parts)


def gaps_and_spread(means: Array, spreads: Array, tolerance: int) -> tuple[Array, float]:
    """Each mean's distance from their median, and a spread about it that an honest site reaches."""
    gaps = means - np.median(means)
    return gaps, float(np.sort(np.hypot(gaps, spreads))[-1 - tolerance])
