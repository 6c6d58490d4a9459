"""The log-optimal portfolio: the loss of a period with returns r is −log(1 + ⟨r, w⟩)."""

import functools

import numpy as np

from byzmd.common import Array, Rng
from byzmd.common.geometries.base import Geometry
from byzmd.common.problems.sampled import SampledProblem
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Extent

_LEAST_GROWTH = 1e-12
"""Keeps the loss finite at weights off the simplex, which a worker's local steps can reach."""


class Portfolio(SampledProblem):
    @property
    def weight_names(self) -> list[str]:
        return [asset.name for asset in self.schema.columns]

    def initial_weights(self) -> Array:
        return np.full(self._width, 1 / self._width)

    def gradient(self, weights: Array, rng: Rng) -> Array:
        returns = self._returns(self._batch(rng))
        growth = np.maximum(1 + returns @ weights, _LEAST_GROWTH)
        mean = self.means.gradient(-1 / growth[None], returns, rng)[0]
        return np.asarray(mean + self._settings.ridge * weights)

    def _returns(self, batch: Rows) -> Array:
        returns = batch.features(self._width)
        return 1 / (1 + returns) - 1 if self._flipped else returns

    @functools.cached_property
    def _mean_returns(self) -> Array:
        assert self._train is not None
        return np.asarray(self._returns(self._train).mean(0))

    def _constraints(self, weights: Array, rng: Rng) -> tuple[Array, Array]:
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
