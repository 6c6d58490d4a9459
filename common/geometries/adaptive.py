"""Diagonal mirror maps ½ Σ hⱼwⱼ² on ℝᵈ, whose scales h follow the filtered gradients."""

import math

import numpy as np

from byzmd.common.arrays import Array, State
from byzmd.common.columns import Columns
from byzmd.common.errors import InputError
from byzmd.common.geometries.base import MOST_GROWTH
from byzmd.common.geometries.euclidean import Euclidean

EPSILON = 1e-8
CAP = 1e15
"""Gradients are cut to this, so that sums of their squares stay within float32."""


class AdaGrad(Euclidean):
    """hⱼ = √(Σ ξⱼ²) (Duchi, Hazan and Singer, 2011). Weight decay is not divided by h."""

    fixed_map = False

    def start(self, weights: Array) -> State:
        return super().start(weights) | {"squares": np.zeros_like(weights)}

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        gradient = _tamed(gradient, state["squares"], 1, self.columns)
        state["squares"] += gradient**2
        super().step(state, gradient / (np.sqrt(state["squares"]) + EPSILON), size, decay)

    def auto_step(self, squares: float) -> float:
        return _auto_size(self.dim, 10.0, 0.3)


class Adam(Euclidean):
    """hⱼ = √(a moving mean of ξⱼ²) (Kingma and Ba, 2015), with AdamW's decoupled weight decay.

    `momentum` is Adam's β₁. It is off by default: `auto` has its own, and two in a row oscillate.
    """

    fixed_map = False
    BETA2 = 0.999

    def __init__(self, dim: int, momentum: float = 0.0) -> None:
        if not 0 <= momentum < 1:
            raise InputError(f"adam:MOMENTUM needs at least 0 and below 1, not {momentum:g}")
        self.dim, self.momentum = dim, momentum

    def start(self, weights: Array) -> State:
        moments = {"mean": np.zeros_like(weights), "squares": np.zeros_like(weights)}
        return super().start(weights) | moments | {"count": np.zeros(1, np.int64)}

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        gradient = _tamed(gradient, state["squares"], 1 - self.BETA2, self.columns)
        state["count"] += 1
        state["mean"] *= self.momentum
        state["mean"] += (1 - self.momentum) * gradient
        state["squares"] += (1 - self.BETA2) * (gradient**2 - state["squares"])
        count = int(state["count"][0])
        mean = state["mean"] / (1 - self.momentum**count)
        scales = np.sqrt(state["squares"] / (1 - self.BETA2**count))
        super().step(state, mean / (scales + EPSILON), size, decay)

    def auto_step(self, squares: float) -> float:
        return _auto_size(self.dim, 0.5, 0.02)


def _tamed(gradient: Array, squares: Array, rate: float, columns: Columns) -> Array:
    """The gradient, shortened if adding its squares at this `rate` would swamp the `squares`."""
    gradient = np.clip(gradient, -CAP, CAP)
    most = math.sqrt(MOST_GROWTH * columns.total(squares.sum(dtype=np.float64)) / rate)
    length = columns.length(gradient)
    return gradient * (most / length) if 0 < most < length else gradient


def _auto_size(dim: int, length: float, most: float) -> float:
    """The first step moves every weight by the step size: make that move `length` long."""
    return float(min(most, length / np.sqrt(dim)))
