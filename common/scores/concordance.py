"""Harrell's concordance: how often, of two rows, the one with the earlier event scores higher."""

from bisect import bisect_left, bisect_right, insort

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.scores.base import LOSS, ROWS, SCORED, Figures, are_counts


class ConcordanceScorer:
    """A tally is the rows, the events, and the events times the concordance."""

    size = 3

    def tally(self, scores: Array, times: Array, events: Array) -> Array:
        order, right, pairs = np.lexsort([events, -times]), 0.0, 0
        later: list[float] = []
        cuts = 1 + np.flatnonzero(np.diff([times[order], events[order]]).any(0))
        # Events at one time are no pair, and a row that is censored then has outlived them.
        for tied in np.split(order, cuts):
            for score in scores[tied[events[tied] == 1]].tolist():
                right += (bisect_left(later, score) + bisect_right(later, score)) / 2
                pairs += len(later)
            for score in scores[tied].tolist():
                insort(later, score)
        return np.array([len(times), count := events.sum(), count * right / max(pairs, 1)])

    def is_consistent(self, tally: Array) -> bool:
        return are_counts(tally[:LOSS]) and bool(0 <= tally[LOSS] <= tally[SCORED] <= tally[ROWS])

    def bounded(self, tallies: Array, tolerance: int) -> Array:
        return tallies

    def figures(self, tally: Array, positive: str | None = None) -> Figures:
        return Figures({"concordance": float(tally[LOSS] / max(tally[SCORED], 1e-9))})
