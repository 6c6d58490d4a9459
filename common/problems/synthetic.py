"""The example of Ding, Wei and Jovanović: sparse least squares on fresh random signs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from byzmd.common import Array, Rng, dual_norm
from byzmd.common.geometries.base import Geometry

SUPPORT = 5


@dataclass(frozen=True)
class Synthetic:
    """f = ½ (xᵀw − y)², where each xⱼ is ±1 and y = xᵀw* + N(0, noise²)."""

    dim: int
    noise: float
    batch_size: int
    label_sign: float = 1.0

    @cached_property
    def optimum(self) -> Array:
        """w*: equal on the first five coordinates and zero on the rest, so it is on the simplex."""
        optimum = np.zeros(self.dim, np.float32)
        optimum[:SUPPORT] = 1 / min(self.dim, SUPPORT)
        return optimum

    def initial_weights(self) -> Array:
        return np.zeros(self.dim, np.float32)

    def gradient(self, weights: Array, rng: Rng) -> Array:
        size = self.batch_size * self.dim
        bits = np.unpackbits(rng.bit_generator.random_raw(size // 64 + 1).view(np.uint8))
        x = bits[:size].reshape(self.batch_size, self.dim).astype(weights.dtype) * 2 - 1
        y = x @ self.optimum + rng.normal(0, self.noise, self.batch_size)
        residuals = (x @ weights - self.label_sign * y) / self.batch_size
        return np.asarray(np.dot(residuals.astype(weights.dtype), x))

    def evaluate(self, weights: Array) -> dict[str, float]:
        excess = float(dual_norm(weights - self.optimum, "l2")) ** 2 / 2
        return {"loss": excess + self.noise**2 / 2, "excess_risk": excess}

    def flip_labels(self) -> "Synthetic":
        return replace(self, label_sign=-self.label_sign)

    def theory_constants(
        self, geometry: Geometry, samples: int, failure_probability: float
    ) -> tuple[float | None, float]:
        """With u = w − w*, g − ∇F = x (xᵀu − noise) − u, and xᵀu − noise is sub-Gaussian."""
        if geometry.radius is None:
            return None, 1.0
        tail = math.sqrt(2 * math.log(2 * samples * self.batch_size / failure_probability))
        if geometry.norm == "max":
            return geometry.radius + 2 + self.noise * tail, 1.0
        reach = geometry.radius + float(dual_norm(self.optimum, "l2"))
        return math.sqrt(self.dim) * math.hypot(reach, self.noise) * tail + reach, 1.0

    def worst_risk(self, geometry: Geometry) -> float | None:
        length = float(dual_norm(self.optimum, "l2"))
        if geometry.simplex:
            return (1 + length**2 - 2 * float(self.optimum.min())) / 2
        return None if geometry.radius is None else (geometry.radius + length) ** 2 / 2
