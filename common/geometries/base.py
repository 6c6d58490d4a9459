"""A geometry is a feasible set with its mirror map. These have the plain one, ½‖w‖₂²."""

import math
from abc import ABC, abstractmethod

import numpy as np

from byzmd.common import LARGEST, WHOLE, Array, InputError, State, dual_norm
from byzmd.common.arrays import Norm, subtract_multiple

MOST_GROWTH = 3.0
"""A gradient adds at most this many times all earlier ones' squares to a step's memory of them.
So one wild round halves the later steps at worst, and a lasting change is followed in a few."""


class Geometry:
    """All of ℝᵈ with ½‖w‖₂²: gradient descent. Each kind is made by `NAME(dim, *arguments)`."""

    norm: Norm = "l2"
    """The dual norm."""
    simplex = False
    """Whether the set is the probability simplex."""
    fixed_map = True
    """Whether the mirror map stays the same for the whole run, as the theorem assumes."""
    sliceable = True
    """Whether `start` and `step` work on some of the coordinates, through `columns`."""
    columns = WHOLE
    diameter: float | None = None
    """W, in the primal norm; None where the set is unbounded."""
    radius: float | None = None
    """The largest primal norm of a feasible point; None where the set is unbounded."""

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def start(self, weights: Array) -> State:
        """The state at the feasible point that stands for `weights`, under the key "weights"."""
        return {"weights": weights.copy()}

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        """Move `state` to argmin size·⟨gradient + decay·weights, w⟩ + D(w, state), in place."""
        if decay:
            state["weights"] *= 1 - size * decay
        subtract_multiple(state["weights"], size, gradient)

    def divergence_bound(self, state: State) -> float | None:
        """R² ≥ sup D(w, state); None where the set is unbounded."""
        return None

    def auto_step(self, squares: float) -> float:
        """The step of `--step auto`, given the sum of the squared dual norms so far."""
        return 1 / math.sqrt(squares)


class Projected(Geometry, ABC):
    """A gradient step, in float64 so that none overflows, then the nearest feasible point."""

    diameter: float

    @abstractmethod
    def project(self, point: Array) -> Array: ...

    @abstractmethod
    def farthest(self, point: Array) -> float:
        """The largest distance from `point` to a feasible one."""

    def start(self, weights: Array) -> State:
        return {"weights": self.project(weights.astype(np.float64)).astype(weights.dtype)}

    def step(self, state: State, gradient: Array, size: float, decay: float = 0.0) -> None:
        moved = {"weights": state["weights"].astype(np.float64)}
        super().step(moved, gradient.astype(np.float64), size, decay)
        state["weights"][:] = self.project(moved["weights"])

    def divergence_bound(self, state: State) -> float:
        return self.farthest(state["weights"].astype(np.float64)) ** 2 / 2

    def auto_step(self, squares: float) -> float:
        return min(1.0, self.diameter / 2) / math.sqrt(squares)


class Ball(Projected):
    """‖w‖₂ ≤ radius."""

    radius: float

    def __init__(self, dim: int, radius: float) -> None:
        self.dim, self.radius = dim, checked_radius(radius)
        self.diameter = 2 * radius

    def project(self, point: Array) -> Array:
        return point * (self.radius / max(self.columns.length(point), self.radius))

    def farthest(self, point: Array) -> float:
        return self.radius + float(dual_norm(point, "l2"))


class Box(Projected):
    """low ≤ wⱼ ≤ high."""

    def __init__(self, dim: int, low: float, high: float) -> None:
        if not -LARGEST <= low < high <= LARGEST:
            raise InputError("box:LOW:HIGH needs LOW below HIGH, both within float32's range")
        self.dim, self.low, self.high = dim, low, high
        self.diameter = (high - low) * math.sqrt(dim)
        self.radius = max(-low, high) * math.sqrt(dim)

    def project(self, point: Array) -> Array:
        return np.clip(point, self.low, self.high)

    def farthest(self, point: Array) -> float:
        return float(dual_norm(np.maximum(point - self.low, self.high - point), "l2"))


class EuclideanSimplex(Projected):
    """w ≥ 0 and Σw = 1, reached by projection."""

    diameter = math.sqrt(2)
    radius = 1.0
    simplex = True
    sliceable = False

    def project(self, point: Array) -> Array:
        """max(point − θ, 0), with the θ that makes the sum 1 (Held, Wolfe and Crowder, 1974)."""
        point = point - point.max()
        # θ is at least −1 now, so lower entries end at zero and need no sorting.
        ranked = np.sort(point[point > -1])[::-1]
        levels = (np.cumsum(ranked) - 1) / np.arange(1, ranked.size + 1)
        return np.asarray(np.maximum(point - levels.max(), 0))

    def farthest(self, point: Array) -> float:
        return math.sqrt(max(0.0, point @ point - 2 * point.min() + 1))


def checked_radius(radius: float) -> float:
    if not 0 < radius <= LARGEST:
        raise InputError(f"a ball's radius is above 0 and within float32's range, not {radius:g}")
    return radius
