"""Optimizers on the filtered update, for runs of few rounds with many local steps."""

from collections.abc import Callable

import numpy as np

from byzmd.common import specs
from byzmd.common.arrays import Array, State
from byzmd.common.columns import WHOLE, Columns
from byzmd.common.errors import InputError
from byzmd.common.geometries.adaptive import moments

MEMORY = 0.99
"""FedOpt's β₂."""
TAU = 0.3
"""Keeps a coordinate that has hardly moved from being blown up with its noise."""


class Nesterov:
    """rate × (ξ + βb) with b ← βb + ξ, as in DiLoCo (Douillard and others, 2023)."""

    def __init__(self, columns: Columns, rate: float = 0.7, momentum: float = 0.7) -> None:
        if not (rate > 0 and 0 <= momentum < 1):
            raise InputError("--outer-optimizer needs RATE > 0 and 0 ≤ MOMENTUM < 1")
        self.columns, self.rate, self.momentum = columns, rate, momentum
        self.state: State = {}

    def direction(self, update: Array) -> Array:
        """What the master steps along in place of the filtered `update`."""
        velocity = self.state["velocity"] = self.momentum * self.state.get("velocity", 0) + update
        return np.asarray(self.rate * (update + self.momentum * velocity))


class Adam(Nesterov):
    """FedOpt's Adam (Reddi and others, 2021): m / (√v + τ), from moving means of ξ and ξ².

    Both τ and the rate are in units of the root mean square of √v, so that a rate of 1 moves the
    model about as far as the plain update, whatever the model's scale.
    """

    def __init__(self, columns: Columns, rate: float = 1.5, momentum: float = 0.5) -> None:
        super().__init__(columns, rate, momentum)

    def direction(self, update: Array) -> Array:
        state = self.state
        for old, new, beta in ("first", "mean", self.momentum), ("second", "squares", MEMORY):
            if old in state:  # Checkpoints of format 2 hold the means after their correction.
                state[new] = state.pop(old) * (1 - beta ** state["count"])
        mean, roots = moments(state, update.astype(np.float64), self.momentum, MEMORY)
        total, dim = self.columns.sum(np.array([roots @ roots, update.size]))
        scales = roots / (np.sqrt(total / dim) or 1.0) + TAU
        return np.asarray((self.rate * mean / scales).astype(update.dtype))


def make_outer(spec: str, columns: Columns = WHOLE) -> Nesterov | None:
    registry: dict[str, Callable[..., Nesterov | None]]
    registry = {"none": lambda _: None, "nesterov": Nesterov, "adam": Adam}
    return specs.build("outer optimizer", spec, registry, columns)
