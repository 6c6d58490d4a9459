"""Least squares: the loss of a row is ½ (prediction − target)²."""

import math
from functools import cached_property

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.geometries.base import Geometry
from byzmd.common.problems.supervised import Supervised
from byzmd.common.scores.numbers import NumberScorer
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Extent


class Linear(Supervised):
    """Trains on the scaled target, and reports in the target's own units."""

    @cached_property
    def scorer(self) -> NumberScorer:
        return NumberScorer(self._unit)

    def _tally(
        self, scores: Array, target: Array, losses: Array, rng: np.random.Generator
    ) -> Array:
        return self.scorer.tally(target, losses)

    def outcomes(self, batch: Rows) -> Array:
        return -batch.target if self._flipped else batch.target

    def _losses(self, scores: Array, target: Array) -> Array:
        return np.asarray((scores[0] - target) ** 2 / 2)

    def _slopes(self, scores: Array, target: Array) -> Array:
        return np.asarray(scores - target)

    def _curvatures(self, scores: Array) -> Array:
        return np.ones((1, *scores.shape))

    def _quality(self, scores: Array, target: Array, loss: float) -> dict[str, float]:
        rmse = {"rmse": math.sqrt(2 * self._unit * loss)}
        return {"r2": 1 - 2 * loss / target.var(), **rmse} if np.ptp(target) else rmse

    def _bounds(
        self, geometry: Geometry, longest: float, extent: Extent
    ) -> tuple[float | None, float]:
        if geometry.radius is None:
            return None, longest**2
        return longest * (longest * geometry.radius + extent.outcome), longest**2
