"""What an honest worker computes in a round."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from byzmd.common import Array, InputError, Rng, State, round_rng
from byzmd.common.brief import PLAIN_STEPS, Brief
from byzmd.common.geometries import make_geometry
from byzmd.common.geometries.adaptive import BETA1, BETA2, EPSILON, moments
from byzmd.common.privacy.randomness import keyed_rng, private_gradient, secret_uniform
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.queries.base import Query
from byzmd.common.queries.gradient import Gradient, Reply

if TYPE_CHECKING:
    from byzmd.common.queries.sums import RowSums

NO_VALUES = np.zeros(0)
AHEAD = 16
"""Rounds whose generators are made at once. One made alone takes several times as long."""


@dataclass
class Trainer:
    brief: Brief
    problem: CompleteProblem
    seed: int
    seeded_noise: bool = False
    """For the simulator alone: privacy's samples and noise follow the seed, and hide nothing."""
    key: bytes = b""
    """At a site with floors: the secret that its draws follow."""
    fixed_checksum: int = 0

    def __post_init__(self) -> None:
        # Privacy samples the job's batches, and is charged for so many.
        own = None if self.brief.privacy else self.problem.batch_size
        self.steps = self.brief.steps(self.problem.rows, own)
        self.drawn = self.steps * (own or self.brief.problem.batch_size)
        self._is_plain = self.steps == 1 and self.brief.local == PLAIN_STEPS
        self._unused: dict[int, Rng] = {}
        if self.brief.privacy:
            self.problem.check_privacy()

    def rng(self, query: Query[Any], stream: int) -> Rng:
        """A secret draw depends on all that the master can vary. Two replies with the same draw
        could be subtracted, and would leave a row."""
        if self.key:
            asked = query.head().SerializeToString(), query.weights.tobytes(), self.fixed_checksum
            return keyed_rng(self.key, stream, *asked)
        if stream or not query.is_round:
            return round_rng(self.seed, query.number, stream)
        rng, after = self._unused.pop(query.number, None), query.number + 1
        if after not in self._unused:
            self._unused = {n: round_rng(self.seed, n) for n in range(after, after + AHEAD)}
        return rng or round_rng(self.seed, query.number)

    def feasible(self, rounded: Array) -> Array:
        """Compression can carry weights just outside their set, where a loss may be undefined."""
        name = self.problem.geometry if self.brief.geometry == "auto" else self.brief.geometry
        geometry = make_geometry(name, rounded.size)
        return rounded if geometry.diameter is None else geometry.start(rounded)["weights"]

    @np.errstate(all="ignore")  # The master names a divergence once, for everybody.
    def reply(self, order: "Gradient | RowSums", stream: int = 0) -> Reply:
        """The gradient at the order's weights, or the sum of the directions of the local steps."""
        if self.brief.is_loop:
            return Reply(self.problem.own.update(order, self.brief.rounds), NO_VALUES)
        if not isinstance(order, Gradient):
            return order.summed(self.problem)
        if self._is_plain:
            return self._sample(order.weights, order, self.rng(order, stream))
        return self._summed_steps(order, self.rng(order, stream))

    def _summed_steps(self, order: Gradient, rng: Rng) -> Reply:
        """Times the step, the sum of their directions is the worker's progress."""
        local, start, values = self.brief.local, order.weights, []
        geometry = make_geometry(self.brief.geometry, start.size)
        point, total = geometry.start(start), np.zeros_like(start)
        adam: State = {}  # Afresh in every round, so a worker that restarts has lost nothing.
        for _ in range(self.steps):
            weights = point["weights"]
            direction, sampled, _sums = self._sample(weights, order, rng)
            values.append(sampled)
            if local.proximal:
                direction = direction + local.proximal * (weights - start)
            if local.adamw:
                mean, scales = moments(adam, direction, BETA1, BETA2)
                direction = mean / (scales + EPSILON)
            if local.weight_decay:
                direction = direction + local.weight_decay * weights
            geometry.step(point, direction, order.step)
            total += direction
        return Reply(total, np.nansum(values, 0) / np.sum(~np.isnan(values), 0))

    def _sample(self, weights: Array, order: Gradient, rng: Rng) -> Reply:
        """The gradient of f + Σ λⱼgⱼ on one batch, and the gⱼ."""
        if privacy := self.brief.privacy:
            release = order.release or self.brief.planned_release(self.problem.rows)
            uniform = rng.random if self.seeded_noise else secret_uniform
            private = private_gradient(self.problem, weights, release, privacy.clip_norm, uniform)
            return Reply(private, NO_VALUES)
        gradient = self.problem.gradient(weights, rng)
        if not order.multipliers:
            return Reply(gradient, NO_VALUES)
        values, jacobian = self.problem.constraints(weights, rng)
        k = len(order.multipliers)
        if values.shape != (k,) or jacobian.shape != (k, weights.size):
            raise InputError(
                f"constraints() returned shapes {values.shape} and {jacobian.shape}, "
                f"not {(k,)} and {(k, weights.size)}"
            )
        given = ~np.isnan(values)
        pull = np.array(order.multipliers)[given] @ jacobian[given]
        return Reply((gradient + pull).astype(weights.dtype), values)
