"""Logistic regression: the loss of a row is −log of the probability given to its class."""

import math
from functools import cached_property

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.geometries.base import Geometry
from byzmd.common.problems.supervised import Supervised
from byzmd.common.scores.classes import ClassScorer
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Extent


def class_scores(scores: Array) -> Array:
    """A line for each class. With two classes the one score is the second's, against 0."""
    return np.vstack([np.zeros_like(scores), scores]) if len(scores) == 1 else scores


def softmax(scores: Array) -> Array:
    odds: Array = np.exp(scores - scores.max(0))
    odds /= odds.sum(0)
    return odds


class Logistic(Supervised):
    @cached_property
    def scorer(self) -> ClassScorer:
        return ClassScorer(self.schema.classes)

    def _tally(
        self, scores: Array, target: Array, losses: Array, rng: np.random.Generator
    ) -> Array:
        chances, classes = softmax(class_scores(scores)), target.astype(np.intp)
        return self.scorer.tally(chances, classes, losses, self.means.least_rows, rng)

    def outcomes(self, batch: Rows) -> Array:
        return len(self.schema.classes) - 1 - batch.target if self._flipped else batch.target

    def _losses(self, scores: Array, target: Array) -> Array:
        if len(scores) == 1:
            return np.asarray(np.logaddexp(0, (1 - 2 * target) * scores[0]))
        shifted = scores - scores.max(0)
        own = shifted[target.astype(np.intp), np.arange(len(target))]
        return np.asarray(np.log(np.exp(shifted).sum(0)) - own)

    def _slopes(self, scores: Array, target: Array) -> Array:
        if len(scores) == 1:
            return np.asarray(0.5 * np.tanh(0.5 * scores) + (0.5 - target))  # Cannot overflow.
        slopes = softmax(scores)
        slopes[target.astype(np.intp), np.arange(len(target))] -= 1
        return slopes

    def _curvatures(self, scores: Array) -> Array:
        chances = softmax(class_scores(scores))
        curvatures, own = -chances[:, None] * chances, np.arange(len(chances))
        curvatures[own, own] = 0
        curvatures[own, own] = -curvatures.sum(1)  # p(1 − p) would lose its digits near p = 1.
        return curvatures[-len(scores) :, -len(scores) :]

    def _quality(self, scores: Array, target: Array, loss: float) -> dict[str, float]:
        return {"accuracy": np.mean(class_scores(scores).argmax(0) == target)}

    def _bounds(self, geometry: Geometry, longest: float, extent: Extent) -> tuple[float, float]:
        if self.schema.outputs > 1 and geometry.norm == "l2":
            return math.sqrt(2) * longest, longest**2 / 2
        return longest, longest**2 / 4
