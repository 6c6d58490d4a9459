"""Optimizers on the filtered update, for runs of few rounds with many local steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from byzmd.common import specs
from byzmd.common.arrays import Array, State
from byzmd.common.columns import WHOLE, Columns
from byzmd.common.errors import InputError


@dataclass(eq=False)
class Outer(ABC):
    columns: Columns
    rate: float
    momentum: float
    state: State = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not (self.rate > 0 and 0 <= self.momentum < 1):
            raise InputError(
                "--outer-optimizer NAME:RATE:MOMENTUM needs RATE > 0 and 0 ≤ MOMENTUM < 1"
            )

    @abstractmethod
    def direction(self, update: Array) -> Array:
        """What the master steps along in place of the filtered `update`."""


@dataclass(eq=False)
class Nesterov(Outer):
    """rate × (ξ + βb) with b ← βb + ξ, as in DiLoCo (Douillard and others, 2023)."""

    rate: float = 0.7
    momentum: float = 0.7

    def direction(self, update: Array) -> Array:
        velocity = self.state["velocity"] = self.momentum * self.state.get("velocity", 0) + update
        return np.asarray(self.rate * (update + self.momentum * velocity))


@dataclass(eq=False)
class Adam(Outer):
    """FedOpt's Adam (Reddi and others, 2021): m / (√v + τ), from moving means of ξ and ξ².

    Both τ and the rate are in units of the root mean square of √v, so that a rate of 1 moves the
    model about as far as the plain update, whatever the model's scale.
    """

    rate: float = 1.5
    momentum: float = 0.5

    def direction(self, update: Array) -> Array:
        state, wide = self.state, update.astype(np.float64)
        count = state["count"] = state.get("count", np.zeros(1)) + 1
        for name, memory, new in ("first", self.momentum, wide), ("second", MEMORY, wide**2):
            share, old = (1 - memory) / (1 - memory**count), state.get(name, 0)
            state[name] = old + share * (new - old)
        total, dim = self.columns.sum(np.array([state["second"].sum(), update.size]))
        typical = np.sqrt(total / dim) or 1.0
        scales = np.sqrt(state["second"]) / typical + TAU
        return np.asarray((self.rate * state["first"] / scales).astype(update.dtype))


MEMORY = 0.99
"""FedOpt's β₂."""
TAU = 0.3
"""Keeps a coordinate that has hardly moved from being blown up with its noise."""


def make_outer(spec: str, columns: Columns = WHOLE) -> Outer | None:
    registry: dict[str, Callable[..., Outer | None]]
    registry = {"none": lambda _: None, "nesterov": Nesterov, "adam": Adam}
    return specs.build("outer optimizer", spec, registry, columns)
