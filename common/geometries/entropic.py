"""The entropy as mirror map: multiplicative steps, with gradients measured in the max norm.

The iterate is kept as logarithms, because a weight that underflows to zero could never return.
"""

import math

import numpy as np

from byzmd.common.arrays import Array, Norm, State
from byzmd.common.columns import Columns
from byzmd.common.geometries.base import Geometry
from byzmd.common.geometries.euclidean import checked_radius

SLACK = 1e-6
"""The mass spread over all coordinates of a starting point on the boundary."""
LOG_FLOOR = -69.0
"""Weights are reported as at least 1e-30: arithmetic on subnormal numbers is very slow."""


def _normalize(logs: Array, columns: Columns) -> Array:
    """Shift `logs` in place so that their exponentials sum to 1, and return those."""
    logs -= columns.greatest(logs.max(initial=-np.inf))
    shares: Array = np.exp(np.maximum(logs, LOG_FLOOR))
    total = columns.total(shares.sum())
    logs -= math.log(total)
    shares /= total
    return shares


class Simplex(Geometry):
    """w ≥ 0 and Σw = 1, with Φ = Σ wⱼ log wⱼ: wⱼ ← wⱼ·exp(−ηξⱼ), normalized."""

    norm: Norm = "max"
    diameter, radius, simplex = 2.0, 1.0, True

    def start(self, weights: Array) -> State:
        mass = np.maximum(weights, 0, dtype=np.float64)
        logs = np.log(np.maximum(mass / (self.columns.total(mass.sum()) or 1), SLACK / self.dim))
        return {"weights": _normalize(logs, self.columns).astype(weights.dtype), "logs": logs}

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        state["logs"] -= size * (gradient.astype(np.float64) + decay * state["weights"])
        state["weights"][:] = _normalize(state["logs"], self.columns)

    def divergence_bound(self, state: State) -> float:
        return -float(state["logs"].min())

    def auto_step(self, squares: float) -> float:
        return _auto_scale(self.dim) / math.sqrt(squares)


class L1Ball(Geometry):
    """‖w‖₁ ≤ r, written as w = r·(p₊ − p₋) with p on a simplex, and Φ = r² × the entropy of p."""

    norm: Norm = "max"

    def __init__(self, dim: int, radius: float) -> None:
        self.dim, self.r = dim, checked_radius(radius)
        self.radius, self.diameter = radius, 2 * radius

    def start(self, weights: Array) -> State:
        point = weights.astype(np.float64)
        point /= max(self.columns.total(np.abs(point).sum()), self.r)
        spare = max(1 - self.columns.total(np.abs(point).sum()), SLACK) / (2 * self.dim)
        logs = np.log(np.maximum(np.stack([point, -point]), 0) + spare)
        return {"weights": self._weights(logs).astype(weights.dtype), "logs": logs}

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        move = size / self.r * (gradient.astype(np.float64) + decay * state["weights"])
        state["logs"][0] -= move
        state["logs"][1] += move
        state["weights"][:] = self._weights(state["logs"])

    def _weights(self, logs: Array) -> Array:
        plus, minus = _normalize(logs, self.columns)
        return np.asarray(self.r * (plus - minus))

    def divergence_bound(self, state: State) -> float:
        return -(self.r**2) * float(state["logs"].min())

    def auto_step(self, squares: float) -> float:
        return self.r * _auto_scale(2 * self.dim) / math.sqrt(squares)


def _auto_scale(corners: int) -> float:
    """R = √(log corners), the distance from the uniform start that a run may have to cover."""
    return math.sqrt(math.log(max(corners, 2)))
