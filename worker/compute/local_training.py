"""Several steps at a worker between two reports."""

from collections.abc import Callable

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.brief import Brief
from byzmd.common.geometries import make_geometry
from byzmd.common.queries.gradient import Gradient

FIRST, SECOND, EPSILON = 0.9, 0.999, 1e-8
"""AdamW's β₁, β₂ and ε, as in PyTorch."""


class AdamDirections:
    """It starts afresh in every round, so a worker that restarts has lost nothing."""

    def __init__(self, weights: Array) -> None:
        self._first, self._second, self._count = np.zeros_like(weights), np.zeros_like(weights), 0

    def direction(self, gradient: Array) -> Array:
        self._count += 1
        self._first += (1 - FIRST) * (gradient - self._first)
        self._second += (1 - SECOND) * (gradient * gradient - self._second)
        scale = np.sqrt(self._second / (1 - SECOND**self._count))
        scale += EPSILON
        scale *= 1 - FIRST**self._count
        return np.asarray(np.divide(self._first, scale, out=scale))


def summed_steps(
    brief: Brief, order: Gradient, count: int, sample: Callable[[Array], Array]
) -> Array:
    """The sum of the directions of `count` steps. Times the step, it is the worker's progress."""
    local, start = brief.local, order.weights
    geometry = make_geometry(brief.geometry, start.size)
    point, total = geometry.start(start), np.zeros_like(start)
    adam = AdamDirections(start) if local.adamw else None
    for _ in range(count):
        weights = point["weights"]
        direction = sample(weights)
        if local.proximal:
            direction = direction + local.proximal * (weights - start)
        if adam:
            direction = adam.direction(direction)
        if local.weight_decay:
            direction = direction + local.weight_decay * weights
        geometry.step(point, direction, order.step)
        total += direction
    return total
