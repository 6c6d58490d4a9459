"""How far each round steps, along what under an outer optimizer, and what makes the model."""

import math
from collections.abc import Callable

import numpy as np

from byzmd.common import WHOLE, Array, Columns, InputError, State, specs
from byzmd.common.geometries.adaptive import moments
from byzmd.common.geometries.base import MOST_GROWTH, Geometry
from byzmd.common.job import Job

WARM_STEPS = 100
"""Under --init the automatic step rises over so many. Its first ones suit a random start, and are
long enough to undo a trained one."""


class StepRule:
    """A fixed step, or scale / √(Σ‖ξ‖∗²) when `fixed` is None; either under the job's schedule."""

    def __init__(self, job: Job, geometry: Geometry, fixed: float | None) -> None:
        self.job, self.geometry, self.fixed = job, geometry, fixed
        self.state: State = {"squares": np.zeros(1)}
        self.decay = job.weight_decay * (job.local_steps if geometry.fixed_map else 1)
        """A round decays for each local step; an adaptive map makes them one step in all."""

    def observe(self, gradient: Array) -> None:
        if self.fixed is None:
            # A sum of K local gradients counts as K steps, each a K-th as long.
            length = self.geometry.columns.length(gradient, self.geometry.norm)
            square, squares = length**2 / self.job.local_steps, self.state["squares"].item()
            booked = min(square, MOST_GROWTH * squares or square)
            self.state["squares"][0] = squares + booked
            # The rest shortens the step along this gradient, and is forgotten at the next.
            self.state["surplus"] = np.array([square - booked])

    def size(self, number: int) -> float:
        """The step of round `number`, from the gradients observed so far."""
        base = self.fixed or self._auto(number)
        warmup, rounds = self.job.warmup, self.job.rounds
        if number <= warmup:
            return base * number / warmup
        if self.job.schedule == "cosine":
            return base * (1 + math.cos(math.pi * (number - 1 - warmup) / (rounds - warmup))) / 2
        return base

    def _auto(self, number: int) -> float:
        """Small gradients make it long, but never so long that the decay shoots past zero."""
        squares = sum(part.item() for part in self.state.values())
        size = self.geometry.auto_step(squares) if squares else 0.0
        if self.job.init:
            size *= min(1.0, number * self.job.local_steps / WARM_STEPS)
        return size / max(1.0, size * self.decay)


class Average:
    """The mean of the iterates from round `first` on."""

    def __init__(self, job: Job, dim: int) -> None:
        self.first = {"all": 1, "tail": job.rounds // 2 + 1, "last": math.inf}[job.average]
        size = 0 if job.average == "last" else dim
        self.state: State = {"sum": np.zeros(size), "count": np.zeros(1, np.int64)}

    def add(self, number: int, weights: Array) -> None:
        total, count = self.state["sum"], self.state["count"]
        if number <= self.first and count[0]:  # A longer run has moved the window forward.
            total[:], count[0] = 0, 0
        if number >= self.first:
            total += weights
            count += 1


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
