"""What all baselines share: momentum, then pre-aggregation, then the rule."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from byzmd.common import specs
from byzmd.common.arrays import LARGEST, Array, State
from byzmd.common.defenses.base import Round, Setting, Verdict
from byzmd.common.defenses.rowwise import blend, gram, squared_distances
from byzmd.common.errors import InputError
from byzmd.common.seeds import round_rng

PRE_AGGREGATIONS = ("none", "nnm", "bucketing")
LEAST = {"bucket": 1, "iterations": 1, "keep": 0, "radius": 0}
"""For each setting of a rule, its least value."""


@dataclass(eq=False)
class Baseline(ABC):
    """A rule that aggregates the rows present, in the 2-norm, and names nobody."""

    setting: Setting
    momentum: float = 0.0
    """β: the rule sees each worker's Mᵢ = βMᵢ + (1 − β)gᵢ, which starts at 0."""
    pre: str = "none"
    bucket: int = 2
    """Rows in a bucket, for `pre=bucketing`."""
    state: State = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not 0 <= self.momentum < 1:
            raise InputError(f"momentum should be at least 0 and below 1, not {self.momentum}")
        if self.pre not in PRE_AGGREGATIONS:
            raise specs.unknown("pre-aggregation", self.pre, PRE_AGGREGATIONS)
        for name, least in LEAST.items():
            if (value := getattr(self, name, least)) < least:
                raise InputError(f"{name} should be at least {least}, not {value}")

    @abstractmethod
    def combine(self, rows: Array, faulty: int) -> Array:
        """One vector from `rows`, of which up to `faulty` may be anything."""

    def most_faulty(self, rows: int) -> int:
        """The rule's breakdown point."""
        return (rows - 1) // 2

    def most_tolerated(self, workers: int) -> int:
        # Each attacker can spoil a bucket of its own.
        rows = math.ceil(workers / self.bucket) if self.pre == "bucketing" else workers
        return max(0, self.most_faulty(rows))

    def aggregate(self, round: Round) -> Verdict:
        rows = self._with_momentum(round) if self.momentum else round.gradients
        if not round.present.all():
            rows = rows[round.present]
        faulty = min(round.tolerance, self.most_tolerated(len(rows)))
        if self.pre == "nnm":
            rows = mix_neighbours(rows, faulty)
        elif self.pre == "bucketing":
            rows = mix_buckets(rows, self.bucket, round_rng(self.setting.seed, round.number))
        return Verdict(self.combine(rows, faulty))

    def _with_momentum(self, round: Round) -> Array:
        gradients = round.gradients
        means = self.state.get("momentum", gradients[:0])
        if len(means) < len(gradients):
            means = np.concatenate([means, np.zeros_like(gradients[len(means) :])])
        means[round.joined] = 0
        # An absent row is zero, so a decay of 1 leaves that worker's mean as it was.
        means *= np.where(round.present, self.momentum, 1).astype(means.dtype)[:, None]
        np.multiply(gradients, 1 - self.momentum, out=gradients)
        with np.errstate(over="ignore"):
            means += gradients
        self.state["momentum"] = np.clip(means, -LARGEST, LARGEST, out=means)
        return means


def mix_neighbours(rows: Array, faulty: int) -> Array:
    """Each row becomes the mean of its n − f nearest, itself included (Allouah et al., 2023)."""
    kept = len(rows) - faulty
    nearest = np.argsort(squared_distances(gram(rows)), kind="stable")[:, :kept]
    shares = np.zeros((len(rows), len(rows)))
    np.put_along_axis(shares, nearest, 1 / kept, axis=1)
    return blend(shares, rows)


def mix_buckets(rows: Array, size: int, rng: np.random.Generator) -> Array:
    """The means of random groups of `size` rows (Karimireddy, He and Jaggi, 2022)."""
    bucket_of = rng.permutation(len(rows)) // size
    members = bucket_of == np.arange(bucket_of.max() + 1)[:, None]
    return blend(members / members.sum(axis=1, keepdims=True), rows)
