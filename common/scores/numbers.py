"""The tally of a regression: its loss, and the sum and the squares of the scaled targets."""

import math

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.scores.base import LOSS, ROWS, SCORED, Figures, are_counts, limit_means

TARGETS, SQUARES = 3, 4


class NumberScorer:
    """`unit` is the square of the target's scale, by which the loss is in the target's units."""

    size = 5

    def __init__(self, unit: float) -> None:
        self._unit = unit

    def tally(self, target: Array, losses: Array) -> Array:
        return np.array([len(target), len(target), losses.sum(), target.sum(), target @ target])

    def is_consistent(self, tally: Array) -> bool:
        counted = are_counts(tally[[ROWS]]) and tally[SCORED] == tally[ROWS]
        return bool(counted and tally[LOSS] >= 0 and tally[SQUARES] >= 0)

    def bounded(self, tallies: Array, tolerance: int) -> Array:
        tallies = tallies.copy()
        for entry in LOSS, SQUARES:
            limit_means(tallies, entry, tolerance)
        most = np.sqrt(tallies[:, ROWS] * tallies[:, SQUARES])
        tallies[:, TARGETS] = tallies[:, TARGETS].clip(-most, most)
        return tallies

    def figures(self, tally: Array, positive: str | None = None) -> Figures:
        loss, mean, squares = (tally[[LOSS, TARGETS, SQUARES]] / tally[ROWS]).tolist()
        metrics = {"loss": self._unit * loss}
        if (variance := squares - mean * mean) > 1e-12 * squares:
            metrics["r2"] = 1 - 2 * loss / variance
        return Figures(metrics | {"rmse": math.sqrt(2 * self._unit * loss)})
