"""The published rules that `auto` is compared with, for n rows of which f may be faulty.

Each is momentum, then pre-aggregation, then the rule itself.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

import numpy as np

from byzmd.common import LARGEST, Array, InputError, Rng, State, round_rng, specs
from byzmd.common.defenses import rowwise
from byzmd.common.defenses.base import Round, Setting, Traits, Verdict
from byzmd.common.defenses.rowwise import blend, gram, squared_distances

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
    breakdown = 2, 1
    """The rule needs n ≥ 2f + 1."""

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

    def most_tolerated(self, workers: int) -> int:
        # Each attacker can spoil a bucket of its own.
        rows = math.ceil(workers / self.bucket) if self.pre == "bucketing" else workers
        return max(0, (rows - self.breakdown[1]) // self.breakdown[0])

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


def mix_buckets(rows: Array, size: int, rng: Rng) -> Array:
    """The means of random groups of `size` rows (Karimireddy, He and Jaggi, 2022)."""
    bucket_of = rng.permutation(len(rows)) // size
    members = bucket_of == np.arange(bucket_of.max() + 1)[:, None]
    return blend(members / members.sum(axis=1, keepdims=True), rows)


class Mean(Baseline):
    """The plain mean, which defends against nothing."""

    traits = Traits(weighs_sites=True, believes_sizes=True, sliceable=True, matrices=1)

    def aggregate(self, round: Round) -> Verdict:
        if round.site_weights is None:
            return replace(super().aggregate(round), suspects=0)
        if self.pre != "none":
            raise InputError(f"mean:pre={self.pre} mixes the sites, so it needs --weighting equal")
        rows = self._with_momentum(round) if self.momentum else round.gradients
        shares = round.site_weights * round.present
        return Verdict(blend(shares / shares.sum(), rows), suspects=0)

    def combine(self, rows: Array, faulty: int) -> Array:
        return rowwise.trimmed_mean(rows, 0)


class Oracle(Mean):
    """The best that any defense could do: under it, the simulator asks only the honest workers."""

    def aggregate(self, round: Round) -> Verdict:
        return replace(super().aggregate(round), excluded=~round.present)


class Median(Baseline):
    """Each coordinate's median (Yin et al., 2018)."""

    def combine(self, rows: Array, faulty: int) -> Array:
        return rowwise.median(rows)


class TrimmedMean(Baseline):
    """Each coordinate's mean without its f smallest and f largest values (Yin et al., 2018)."""

    def combine(self, rows: Array, faulty: int) -> Array:
        return rowwise.trimmed_mean(rows, faulty)


@dataclass(eq=False)
class NnmTrimmedMean(TrimmedMean):
    """Momentum, nearest-neighbour mixing and the trimmed mean (Allouah et al., 2023)."""

    momentum: float = 0.9
    pre: str = "nnm"


@dataclass(eq=False)
class MultiKrum(Baseline):
    """The mean of the rows closest to their n − f − 2 nearest others (Blanchard et al., 2017)."""

    keep: int = 0
    """How many, at most; 0 stands for n − f."""
    breakdown = 2, 3

    def combine(self, rows: Array, faulty: int) -> Array:
        scores = _krum_scores(squared_distances(gram(rows)), faulty)
        best = np.argsort(scores, kind="stable")[: len(rows) - faulty][: self.keep or None]
        shares = np.zeros(len(rows))
        shares[best] = 1 / len(best)
        return blend(shares, rows)


@dataclass(eq=False)
class Krum(MultiKrum):
    keep: int = field(default=1, init=False)


class Bulyan(Baseline):
    """Krum picks n − 2f rows, one at a time; then each coordinate is the mean of the n − 4f
    values nearest to their median (El Mhamdi, Guerraoui and Rouault, 2018)."""

    breakdown = 4, 3

    def combine(self, rows: Array, faulty: int) -> Array:
        squares = squared_distances(gram(rows))
        left = np.arange(len(rows))
        while len(left) > 2 * faulty > 0:
            left = np.delete(left, _krum_scores(squares[np.ix_(left, left)], faulty).argmin())
        picked = np.delete(rows, left, axis=0) if faulty else rows
        return rowwise.reduce_sorted(picked, lambda ordered: _around_median(ordered, 2 * faulty))


@dataclass(eq=False)
class GeometricMedian(Baseline):
    """The point with the least sum of distances to the rows, by Weiszfeld's iteration."""

    iterations: int = 50

    def combine(self, rows: Array, faulty: int) -> Array:
        # The iterate is a blend of the rows, so it can move in n dimensions in place of d.
        products = gram(rows)
        # Starting from the plain mean, one far row would take hundreds of steps to forget.
        lengths = np.median(np.sqrt(squared_distances(products)), axis=1)
        floor = max(1e-6 * lengths.min(), 1e-150)
        for _ in range(self.iterations):
            shares = 1 / np.maximum(lengths, floor)
            shares /= shares.sum()
            along = products @ shares
            before = lengths
            lengths = np.sqrt(np.maximum(products.diagonal() - 2 * along + shares @ along, 0))
            if (np.abs(lengths - before) <= 1e-6 * lengths + floor).all():
                break
        return blend(shares, rows)


@dataclass(eq=False)
class CenteredClipping(Baseline):
    """v += the mean of the rows' offsets from v, each clipped to a radius; v starts from last
    round's result (Karimireddy, He and Jaggi, 2021)."""

    radius: float = 0.0
    """0 stands for the median length of the offsets, which suits any scale."""
    iterations: int = 1

    def combine(self, rows: Array, faulty: int) -> Array:
        centre = self.state.get("centre", np.zeros(rows.shape[1]))
        for _ in range(self.iterations):
            lengths = rowwise.distances_from(centre, rows)
            radius = self.radius or np.median(lengths)
            shares = np.divide(radius, lengths, out=np.ones(len(rows)), where=lengths > radius)
            shares /= len(rows)
            centre = blend(shares, rows) + (1 - shares.sum()) * centre
        self.state["centre"] = centre
        return centre.astype(rows.dtype)


@dataclass(eq=False)
class Caf(Baseline):
    """The covariance-bound agnostic filter (Allouah et al., 2025). Each turn takes weight from the
    rows that lie farthest along the top eigenvector of the weighted covariance, until n − 2f is
    left. The result is the weighted mean whose top eigenvalue was least."""

    momentum: float = 0.9

    def combine(self, rows: Array, faulty: int) -> Array:
        squares = squared_distances(gram(rows))
        weights = np.ones(len(rows))
        least, best = np.inf, weights / len(rows)
        while weights.sum() > len(rows) - 2 * faulty:
            shares, left = weights / weights.sum(), np.flatnonzero(weights)
            top, projections = _top_direction(squares[np.ix_(left, left)], shares[left])
            if top < least:
                least, best = top, shares
            if top <= 0 or not projections.any():
                break
            weights[left] *= 1 - (projections / np.abs(projections).max()) ** 2
        return blend(best, rows)


def _top_direction(squares: Array, shares: Array) -> tuple[float, Array]:
    """From the rows' squared distances: the top eigenvalue of their weighted covariance, and
    numbers proportional to their offsets from the weighted mean along its eigenvector."""
    across = squares @ shares
    products = (across[:, None] + across - squares - shares @ across) / 2
    roots = np.sqrt(shares)
    values, vectors = np.linalg.eigh(roots[:, None] * products * roots)
    return float(values[-1]), products @ (roots * vectors[:, -1])


def _krum_scores(squares: Array, faulty: int) -> Array:
    """Each row's sum of squared distances to its n − f − 2 nearest others."""
    neighbours = max(1, len(squares) - faulty - 2)
    return np.asarray(np.sort(squares)[:, 1 : neighbours + 1].sum(axis=1))


def _around_median(ordered: Array, dropped: int) -> Array:
    """The mean of each sorted column without the `dropped` values farthest from its median."""
    ordered = ordered.astype(np.float64)
    count, kept = len(ordered), len(ordered) - dropped
    middle = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    # What is kept is a window, which slides up while that trades a farther value for a nearer.
    start = (middle - ordered[:dropped] > ordered[kept:] - middle).sum(axis=0)
    window = np.take_along_axis(ordered, start + np.arange(kept)[:, None], axis=0)
    return np.asarray(window.mean(axis=0))
