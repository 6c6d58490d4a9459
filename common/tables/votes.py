"""Rules that turn the workers' claims into one answer, when up to `tolerance` of them lie."""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from byzmd.common.tables.limits import MAX_NUMBER

_AGREEMENT = 10
"""Two spreads within this factor of each other agree."""


def ranked(votes: Counter[str]) -> list[str]:
    """The best supported first, in an order that does not depend on who answered first."""
    return sorted(votes, key=lambda choice: (-votes[choice], choice))


def scaling(
    claims: Collection[tuple[float, float]], tolerance: int, weights: Sequence[float] | None = None
) -> tuple[float, float] | None:
    """A center and a scale from each worker's center and spread; None if nothing varies.

    The scale is the median distance of a worker's values from the shared center, so it holds
    what differs between workers too. Where many honest columns are constant, a plain median
    could be a liar's 1e-30, which would blow the others' values up. So a distance counts only
    if more than `tolerance` agree with it: one of those is honest. Where none does, as when one
    site alone uses a column, the largest distance counts, which blows nobody's values up.

    With `weights`, a weighted mean of the clipped claims takes the place of each median.
    """
    if not claims:
        return None
    center = _middle([mean for mean, _ in claims], weights, tolerance)
    # Liars can put the center a hair from a constant column, so its distance is no evidence.
    distances = [math.hypot(s, mean - center) if s or not tolerance else 0 for mean, s in claims]
    sizes = sorted(distance for distance in distances if distance > 0)
    ends = [(size / _AGREEMENT, size * _AGREEMENT) for size in distances]
    alike = [bisect_right(sizes, high) - bisect_left(sizes, low) for low, high in ends]
    vouched = [index for index, count in enumerate(alike) if count > tolerance]
    if not vouched:
        largest = max(math.hypot(spread, mean - center) for mean, spread in claims)
        return (center, min(largest, MAX_NUMBER)) if largest else None
    squares = [distances[index] ** 2 for index in vouched]
    scale = math.sqrt(_middle(squares, weights and [weights[at] for at in vouched], tolerance))
    return center, min(scale, MAX_NUMBER)


def _middle(values: list[float], weights: Sequence[float] | None, tolerance: int) -> float:
    """Within the honest values' range, however much of the weight the liars hold.

    So the `tolerance` highest and lowest are first moved in to the next, which leaves the median
    if there are only 2 × tolerance + 1.
    """
    if weights is None or len(values) <= 2 * tolerance:
        return statistics.median(values)
    ordered = sorted(values)
    low, high = ordered[tolerance], ordered[-1 - tolerance]
    shares = np.divide(weights, max(weights))
    mean = np.average(np.clip(values, low, high), weights=shares)
    return float(np.clip(mean, low, high))
