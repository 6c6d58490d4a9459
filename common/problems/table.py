"""The problems that train on a user's table, each with its loss."""

import math
from functools import cached_property

import numpy as np
from numpy.random import Generator

from byzmd.common import Array, InputError, Refusal
from byzmd.common.brief import ProblemSettings
from byzmd.common.geometries.base import Geometry
from byzmd.common.problems.base import Problem
from byzmd.common.problems.sampled import Bounds, SampledProblem
from byzmd.common.problems.supervised import Supervised, all_scores
from byzmd.common.scores.classes import ClassScorer
from byzmd.common.scores.numbers import ConcordanceScorer, NumberScorer
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Extent, Schema

_LEAST_GROWTH = 1e-12
"""Keeps the loss finite at weights off the simplex, which a worker's local steps can reach."""


class Linear(Supervised):
    """½ (prediction − target)², on the scaled target. It reports in the target's own units."""

    @cached_property
    def scorer(self) -> NumberScorer:
        return NumberScorer(self._unit)

    def _tally(self, scores: Array, target: Array, losses: Array) -> Array:
        return self.scorer.tally(target, losses)

    def _losses(self, scores: Array, target: Array) -> Array:
        return np.asarray((scores[0] - target) ** 2 / 2)

    def _slopes(self, scores: Array, target: Array) -> Array:
        return np.asarray(scores - target)

    def _curvatures(self, scores: Array) -> Array:
        return np.ones((1, *scores.shape))

    def _quality(self, scores: Array, target: Array, loss: float) -> dict[str, float]:
        return self.scorer.figures(self.scorer.tally(target, np.full(len(target), loss))).metrics

    def _bounds(self, geometry: Geometry, longest: float, extent: Extent) -> Bounds:
        if geometry.radius is None:
            return None, longest**2
        return longest * (longest * geometry.radius + extent.outcome), longest**2


def class_scores(scores: Array) -> Array:
    """A line for each class. With two classes the one score is the second's, against 0."""
    return np.vstack([np.zeros_like(scores), scores]) if len(scores) == 1 else scores


def softmax(scores: Array) -> Array:
    odds: Array = np.exp(scores - scores.max(0))
    odds /= odds.sum(0)
    return odds


class Logistic(Supervised):
    """−log of the probability given to the row's class."""

    @cached_property
    def scorer(self) -> ClassScorer:
        return ClassScorer(self.schema.classes)

    def _tally(self, scores: Array, target: Array, losses: Array) -> Array:
        chances, classes = softmax(class_scores(scores)), target.astype(np.intp)
        return self.scorer.tally(chances, classes, losses, self.means.least_rows)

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


class Cox(Logistic):
    """Proportional hazards, whose event is the second class. `exact.sums` has the loss."""

    scorer = ConcordanceScorer()  # type: ignore[assignment]

    def gradient(self, weights: Array, rng: Generator) -> Array:
        raise Refusal("cox has only the exact fit")

    def trigger_success(self, weights: Array, trigger: str = "") -> float:
        raise InputError("a backdoor needs linear or logistic")

    def tally(self, weights: Array) -> Array:
        """No row is held out, so a site scores those of the fit."""
        rows = self.held or self._train
        if not rows or np.sum(rows.target == 1) < self.means.least_rows:
            return np.zeros(0)
        rows = self.with_loss(rows)
        return self.scorer.tally(all_scores(weights, rows, self._width)[0], rows.time, rows.target)

    def evaluate(self, weights: Array) -> dict[str, float]:
        return self.scorer.figures(tally).metrics if (tally := self.tally(weights)).size else {}

    holdout_metrics = evaluate


class Portfolio(SampledProblem):
    """The log-optimal portfolio: the loss of a period with returns r is −log(1 + ⟨r, w⟩)."""

    @property
    def weight_names(self) -> list[str]:
        return [asset.name for asset in self.schema.columns]

    def initial_weights(self) -> Array:
        return np.full(self._width, 1 / self._width)

    def gradient(self, weights: Array, rng: Generator) -> Array:
        returns = self._returns(self._batch(rng))
        growth = np.maximum(1 + returns @ weights, _LEAST_GROWTH)
        mean = self.means.gradient(-1 / growth[None], returns, rng)[0]
        return np.asarray(mean + self._settings.ridge * weights)

    def _returns(self, batch: Rows) -> Array:
        returns = batch.features(self._width)
        return 1 / (1 + returns) - 1 if self._flipped else returns

    @cached_property
    def _mean_returns(self) -> Array:
        assert self._train is not None
        return np.asarray(self._returns(self._train).mean(0))

    def _constraints(self, weights: Array, rng: Generator) -> tuple[Array, Array]:
        returns = self._returns(self._batch(rng))
        # About the mean of all this worker's rows, so that even a batch of one is unbiased.
        swings = returns - self._mean_returns
        risks, means = swings @ weights, self.means
        slopes = {
            "return": means.gradient(np.full((1, len(risks)), -1.0), returns, rng)[0],
            "variance": means.gradient(2 * risks[None], swings, rng)[0],
        }
        values = self._over(*(means.parts(x, rng, 1).mean() for x in (returns @ weights, risks**2)))
        return values, np.array([slopes[limit.measure] for limit in self._limits])

    def _excess(self, weights: Array, rows: Rows) -> Array:
        gains = rows.features(self._width) @ weights
        return self._over(gains.mean(), gains.var())

    def _over(self, mean: float, variance: float) -> Array:
        return np.array(
            [x.limit - mean if x.measure == "return" else variance - x.limit for x in self._limits]
        )

    def _metrics(self, weights: Array, rows: Rows) -> dict[str, float]:
        gains, rng = rows.features(self._width) @ weights, self.means.rng(weights)
        parts = -np.log(np.maximum(1 + gains, _LEAST_GROWTH)), gains, (gains - gains.mean()) ** 2
        loss, mean, variance = (self.means.parts(x, rng).mean() for x in parts)
        metrics = {"loss": loss, "mean_return": mean, "variance": variance}
        if self._limits or self._settings.ridge:
            metrics["objective"] = loss + self._settings.ridge / 2 * weights @ weights
        return {name: float(value) for name, value in metrics.items()}

    def _bounds(self, geometry: Geometry, longest: float, extent: Extent) -> tuple[float, float]:
        steepest = longest / max(1 - extent.outcome, _LEAST_GROWTH)
        return steepest, steepest**2


def make_table_problem(
    settings: ProblemSettings, schema: Schema, train: Rows | None, held: Rows | None
) -> Problem:
    """A worker's copy has `train`; the copy for the metrics has only `held`, or neither."""
    kinds = {"linear": Linear, "logistic": Logistic, "cox": Cox, "portfolio": Portfolio}
    return kinds[schema.problem](settings, schema, train, held)  # type: ignore[abstract]
