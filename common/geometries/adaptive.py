"""Diagonal mirror maps ½ Σ hⱼwⱼ² on ℝᵈ, whose scales h follow the filtered gradients."""

import math

import numpy as np

from byzmd.common import Array, InputError, State
from byzmd.common.geometries.base import MOST_GROWTH, Geometry

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
"""Adam's, as in PyTorch."""
CAP = 1e15
"""Gradients are cut to this, so that sums of their squares stay within float32."""


def moments(state: State, gradient: Array, beta1: float, beta2: float) -> tuple[Array, Array]:
    """Adam's (Kingma and Ba, 2015): a moving mean of ξ, and the root of one of ξ².

    Both start at 0 in an empty `state`, and are corrected for that.
    """
    state["count"] = state.get("count", np.zeros(1, np.int64)) + 1
    means = []
    for name, beta, new in ("mean", beta1, gradient), ("squares", beta2, gradient**2):
        state[name] = beta * state.get(name, 0) + (1 - beta) * new
        means.append(state[name] / (1 - beta ** int(state["count"][0])))
    return means[0], np.sqrt(means[1])


class AdaGrad(Geometry):
    """hⱼ = √(Σ ξⱼ²) (Duchi, Hazan and Singer, 2011). Weight decay is not divided by h."""

    fixed_map = False
    FIRST_MOVE, LARGEST_STEP = 10.0, 0.3
    RATE = 1.0
    """The weight of a new square among the earlier ones."""

    def start(self, weights: Array) -> State:
        return super().start(weights) | {"squares": np.zeros_like(weights)}

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        gradient = np.clip(gradient, -CAP, CAP)
        earlier = self.columns.total(state["squares"].sum(dtype=np.float64))
        most, length = math.sqrt(MOST_GROWTH * earlier / self.RATE), self.columns.length(gradient)
        if 0 < most < length:  # Its squares would swamp the others.
            gradient *= most / length
        direction, scales = self._scaled(state, gradient)
        super().step(state, direction / (scales + EPSILON), size, decay)

    def auto_step(self, squares: float) -> float:
        """The first step moves every weight by the step size: make that move FIRST_MOVE long."""
        return min(self.LARGEST_STEP, self.FIRST_MOVE / math.sqrt(self.dim))

    def _scaled(self, state: State, gradient: Array) -> tuple[Array, Array]:
        state["squares"] += gradient**2
        return gradient, np.sqrt(state["squares"])


class Adam(AdaGrad):
    """`momentum` is β₁. It is off by default: `auto` has its own, and two in a row oscillate."""

    FIRST_MOVE, LARGEST_STEP, RATE = 0.5, 0.02, 1 - BETA2

    def __init__(self, dim: int, momentum: float = 0.0) -> None:
        if not 0 <= momentum < 1:
            raise InputError(f"adam:MOMENTUM needs at least 0 and below 1, not {momentum:g}")
        self.dim, self.momentum = dim, momentum

    def _scaled(self, state: State, gradient: Array) -> tuple[Array, Array]:
        return moments(state, gradient, self.momentum, BETA2)
