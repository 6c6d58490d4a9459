"""Counts and distributions as a site with floors may send them."""

from itertools import pairwise

import numpy as np

from byzmd.common import Array

MOST_RUNS = 200
"""With so many, a site's quantiles are within a quarter of a percentile."""


def bounds(counts: Array, least: int) -> Array:
    """A low and a high end for each count. They are equal, but for small counts and their cover.

    The total is known, so the first count that can hides the small ones: its ends come from the
    sum of them all, and are the same however that is shared out.
    """
    ends = np.stack([counts, counts], 1)
    hidden = (counts > 0) & (counts < least)
    if not hidden.any():
        return ends
    ends[hidden] = 1, least - 1
    for at in np.flatnonzero(counts >= least):
        low, high = ends[hidden].sum(0)
        hidden[at] = True
        if (total := counts[hidden].sum()) - high >= least:
            ends[at] = total - high, total - low
            return ends
        ends[at] = least, least + high - low - 1
    return np.full_like(ends, [0, counts.sum()])


def bounds_by_group(counts: Array, least: int) -> list[Array]:
    """The `bounds` of each line of a two-way table, whose margins are known.

    The largest line is sent as what the others leave. Nothing if that would show a small count.
    """
    ends, whole = [bounds(line, least) for line in counts], bounds(counts.sum(0), least)
    largest = int(counts.sum(1).argmax())
    rest = whole - (sum(ends) - ends[largest])[:, ::-1]
    # Not only below `least`, or that nothing is sent could itself tell the count.
    if ((rest[:, 0] <= least) & rest.any(1) & (whole[:, 1] >= least)).any():
        return []
    ends[largest] = rest.clip(0)
    return ends


def runs(values: Array, least: int) -> list[Array]:
    """The positions of the values in rising order, cut into runs of `least` or more."""
    count = min(len(values) // least, MOST_RUNS)
    order, cuts = np.argsort(values), np.arange(count + 1) * len(values) // max(count, 1)
    return [order[start:end] for start, end in pairwise(cuts)]
