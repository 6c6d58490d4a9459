"""The tallies of a regression, and of survival."""

import math
from bisect import bisect_left, bisect_right, insort

import numpy as np

from byzmd.common import Array
from byzmd.common.scores.base import LOSS, ROWS, SCORED, Figures, Scorer, are_counts

TARGETS, SQUARES = 3, 4


class NumberScorer(Scorer):
    """A tally ends with the sum and the squares of the scaled targets. `unit` is their scale²."""

    size, unbounded = 5, (LOSS, SQUARES)

    def __init__(self, unit: float) -> None:
        self._unit = unit

    def tally(self, target: Array, losses: Array) -> Array:
        return np.array([len(target), len(target), losses.sum(), target.sum(), target @ target])

    def is_consistent(self, tally: Array) -> bool:
        counted = are_counts(tally[[ROWS]]) and tally[SCORED] == tally[ROWS]
        return bool(counted and tally[LOSS] >= 0 and tally[SQUARES] >= 0)

    def bounded(self, tallies: Array, tolerance: int) -> Array:
        tallies = super().bounded(tallies, tolerance)
        most = np.sqrt(tallies[:, ROWS] * tallies[:, SQUARES])
        tallies[:, TARGETS] = tallies[:, TARGETS].clip(-most, most)
        return tallies

    def figures(self, tally: Array, positive: str | None = None) -> Figures:
        loss, mean, squares = (tally[[LOSS, TARGETS, SQUARES]] / tally[ROWS]).tolist()
        metrics = {"loss": self._unit * loss}
        if (variance := squares - mean * mean) > 1e-12 * squares:
            metrics["r2"] = 1 - 2 * loss / variance
        return Figures(metrics | {"rmse": math.sqrt(2 * self._unit * loss)})


class ConcordanceScorer(Scorer):
    """Harrell's: how often, of two rows, the one with the earlier event scores higher.

    A tally is the rows, the events, and the events times that share.
    """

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

    def figures(self, tally: Array, positive: str | None = None) -> Figures:
        return Figures({"concordance": float(tally[LOSS] / max(tally[SCORED], 1e-9))})
