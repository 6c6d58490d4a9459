"""The entropy as mirror map: multiplicative steps, with gradients measured in the max norm.

The iterate is kept as logarithms, because a weight that underflows to zero could never return.
"""

import math

import numpy as np

from byzmd.common import Array, State
from byzmd.common.arrays import Norm
from byzmd.common.geometries.base import Geometry, checked_radius

SLACK = 1e-6
"""The mass spread over all coordinates of a starting point on the boundary."""
LOG_FLOOR = -69.0
"""Weights are reported as at least 1e-30: arithmetic on subnormal numbers is very slow."""


class Simplex(Geometry):
    """w ≥ 0 and Σw = 1, with Φ = Σ wⱼ log wⱼ: wⱼ ← wⱼ·exp(−ηξⱼ), normalized."""

    norm: Norm = "max"
    diameter: float = 2.0
    radius: float = 1.0
    simplex = True
    SIGNS = np.array(1)
    """On which sides of the origin each axis has a corner."""

    def start(self, weights: Array) -> State:
        logs = np.log(self._shares(weights.astype(np.float64)))
        return {"weights": self._weights(logs).astype(weights.dtype), "logs": logs}

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        move = size / self.radius * (gradient.astype(np.float64) + decay * state["weights"])
        state["logs"] -= self.SIGNS * move
        state["weights"][:] = self._weights(state["logs"])

    def divergence_bound(self, state: State) -> float:
        return -(self.radius**2) * float(state["logs"].min())

    def auto_step(self, squares: float) -> float:
        """√(log corners) is the distance from the uniform start that a run may have to cover."""
        corners = max(self.SIGNS.size * self.dim, 2)
        return self.radius * math.sqrt(math.log(corners)) / math.sqrt(squares)

    def _shares(self, point: Array) -> Array:
        """How much of each corner the point has."""
        mass = np.maximum(point, 0)
        return np.maximum(mass / (self.columns.total(mass.sum()) or 1), SLACK / self.dim)

    def _weights(self, logs: Array) -> Array:
        """Shift `logs` in place so that their exponentials sum to 1, and return those."""
        logs -= self.columns.greatest(logs.max(initial=-np.inf))
        shares: Array = np.exp(np.maximum(logs, LOG_FLOOR))
        total = self.columns.total(shares.sum())
        logs -= math.log(total)
        return shares / total


class L1Ball(Simplex):
    """‖w‖₁ ≤ r, written as w = r·(p₊ − p₋) with p on a simplex, and Φ = r² × the entropy of p."""

    simplex, SIGNS = False, np.array([[1], [-1]])

    def __init__(self, dim: int, radius: float) -> None:
        self.dim, self.radius, self.diameter = dim, checked_radius(radius), 2 * radius

    def _shares(self, point: Array) -> Array:
        point /= max(self.columns.total(np.abs(point).sum()), self.radius)
        spare = max(1 - self.columns.total(np.abs(point).sum()), SLACK) / (2 * self.dim)
        return np.asarray(np.maximum(self.SIGNS * point, 0) + spare)

    def _weights(self, logs: Array) -> Array:
        plus, minus = super()._weights(logs)
        return np.asarray(self.radius * (plus - minus))
