"""Several steps at a worker between two reports."""

from collections.abc import Callable

import numpy as np

from byzmd.common.arrays import Array, State
from byzmd.common.brief import Brief
from byzmd.common.geometries import make_geometry
from byzmd.common.geometries.adaptive import BETA1, BETA2, EPSILON, moments
from byzmd.common.queries.gradient import Gradient


def summed_steps(
    brief: Brief, order: Gradient, count: int, sample: Callable[[Array], Array]
) -> Array:
    """The sum of the directions of `count` steps. Times the step, it is the worker's progress."""
    local, start = brief.local, order.weights
    geometry = make_geometry(brief.geometry, start.size)
    point, total = geometry.start(start), np.zeros_like(start)
    adam: State = {}  # Afresh in every round, so a worker that restarts has lost nothing.
    for _ in range(count):
        weights = point["weights"]
        direction = sample(weights)
        if local.proximal:
            direction = direction + local.proximal * (weights - start)
        if local.adamw:
            mean, scales = moments(adam, direction, BETA1, BETA2)
            direction = mean / (scales + EPSILON)
        if local.weight_decay:
            direction = direction + local.weight_decay * weights
        geometry.step(point, direction, order.step)
        total += direction
    return total
