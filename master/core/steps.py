"""How far each round steps, and which iterates make the model."""

import math

import numpy as np

from byzmd.common.arrays import Array, State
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
            square, squares = length**2 / self.job.local_steps, self.state["squares"]
            booked = np.minimum(square, MOST_GROWTH * float(squares[0]) or square)
            squares += booked
            # The rest shortens the step along this gradient, and is forgotten at the next.
            self.state["surplus"] = np.atleast_1d(square - booked)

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
        squares = float((self.state["squares"] + self.state.get("surplus", 0))[0])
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
