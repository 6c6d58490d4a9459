"""What the master makes of one round of reports: who counts, how much, and why."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.exact import consistency
from byzmd.common.exact.shares import Panel
from byzmd.common.exact.sums import Report, Sums, damped
from byzmd.common.exact.terms import terms
from byzmd.common.job.weighting import ROWS, site_weights
from byzmd.common.tables.schema import Schema
from byzmd.common.verdicts import accusation

REASONS = consistency.REASONS | {
    "slopes": "its slopes contradict the other sites'",
    "confounding": "its outcome rate and case mix together move a coefficient far",
}
NOISIEST = 9.0
"""A site's residual variance counts up to so many times the (f + 1)-th largest."""
SETTLED = 12
"""After so many rounds a share can only fall, so that the shares cannot go round in a circle."""


@dataclass(frozen=True)
class Rules:
    weighting: str = ROWS
    tolerance: Callable[[int], int] = lambda sites: (sites - 1) // 2
    """The most liars among so many sites."""
    vouched: Sequence[str] = ()
    defends: bool = True


@dataclass(frozen=True)
class Pool:
    """The sites whose reports of one round hold together."""

    names: list[str]
    reports: list[Report]
    firsts: Array
    """Their Hessians at zero weights."""
    shares: Array
    apart: Mask
    """The sites that have intercepts of their own in the fit."""
    caps: Array
    """The part of each site's rows that counts."""
    emphases: Array
    """What --weighting gives each of a site's rows, where it is not `rows`."""
    slopes: Sums
    tolerance: int

    @property
    def factors(self) -> Array:
        return np.asarray(self.shares * self.caps * self.emphases)

    @property
    def rows(self) -> Array:
        return np.array([report.counts.sum() for report in self.reports])

    @property
    def sums(self) -> Sums:
        return self.sums_in(self)

    def sums_in(self, other: "Pool") -> Sums:
        """These sums of the `other` pool's sites, in the form that they take there."""
        places = map(self.names.index, other.names)
        return Sums.stack([
            Sums(*(part[at] for part in self.slopes)) if apart else self.reports[at].sums
            for at, apart in zip(places, other.apart, strict=True)
        ])  # fmt: skip


@dataclass
class Jury:
    schema: Schema
    rules: Rules
    class_weights: Sequence[float] = ()
    witnesses: dict[str, consistency.Witness] = field(default_factory=dict)
    evidence: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each site, each test's ratio to its threshold."""
    excluded: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For good: the sites whose sums no table gives."""
    _standing: dict[str, tuple[float, bool]] = field(default_factory=dict)
    _rounds: int = 0

    @property
    def intercepts(self) -> Array:
        return np.arange(1, self.schema.outputs + 1) * self.schema.width - 1

    def meet(self, reports: Mapping[str, Report]) -> None:
        """Take the new sites' reports at zero weights."""
        for name in reports.keys() - self.witnesses.keys():
            self.witnesses[name] = consistency.Witness(
                reports[name], self.intercepts, len(self.schema.classes), self.class_weights
            )

    def judge(self, weights: Array, reports: Mapping[str, Report]) -> Pool | None:
        """None if no report is left."""
        self._rounds += 1
        for name in reports.keys() - self.excluded.keys():
            self.evidence[name] = ratios = self.witnesses[name].examine(weights, reports[name])
            if max(ratios.values()) > 1 and self.rules.defends:
                self.excluded[name] = accusation(ratios, REASONS)
        if not (names := sorted(reports.keys() - self.excluded.keys())):
            return None
        # An excluded site is one of the liars, but may also be an honest one that is broken.
        tolerance = min(self.rules.tolerance(len(self.witnesses)), (len(names) - 1) // 2)
        sound, count = [reports[name] for name in names], len(names)
        rows = np.array([report.rows for report in sound], float)
        each = site_weights(self.rules.weighting, names, rows, tolerance) / rows
        by_rows = self.rules.weighting == ROWS
        pool = Pool(
            names, sound, np.stack([self.witnesses[name].first.sums.hessian for name in names]),
            shares=np.ones(count), apart=np.zeros(count, bool),
            caps=each if by_rows else np.ones(count),
            emphases=np.ones(count) if by_rows else each * rows.sum() / (each @ rows),
            slopes=Sums.stack([report.slopes(self.intercepts) for report in sound]),
            tolerance=tolerance,
        )  # fmt: skip
        if tolerance:
            self._share(pool)
        return pool

    def _share(self, pool: Pool) -> None:
        lines = terms(self.schema, np.tensordot(pool.caps, pool.firsts, 1))[1][:, 1:]
        contrasts = lines[lines.any(axis=-1)]
        if not contrasts.size:
            return
        vouched, plain = np.isin(pool.names, self.rules.vouched), pool.sums.scaled(pool.caps)
        curvatures = [one.shifted.hessian.diagonal()[self.intercepts] for one in pool.reports]
        panel = Panel(
            pool.slopes.scaled(pool.caps),
            pool.caps * pool.rows,
            pool.caps[:, None] * np.maximum(curvatures, 1e-9),
            self._dispersions(pool),
            contrasts,
        )
        pool.shares[:], slopes = panel.shares(pool.tolerance, vouched)
        confounding = np.zeros(slopes.size)
        # With intercepts of their own, the few holders of a class would take it out of the model.
        holders = np.count_nonzero([report.counts for report in pool.reports], axis=0)
        if holders.min() >= slopes.size - pool.tolerance:
            confounding = panel.confounding(plain, pool.shares) * ~vouched
            pool.apart[confounding.argmax()] = confounding.max() > 1
        for at, name in enumerate(pool.names):
            self.evidence[name] |= {"slopes": slopes[at], "confounding": confounding[at]}
            if self._rounds > SETTLED and name in self._standing:
                pool.shares[at] = min(pool.shares[at], self._standing[name][0])
                pool.apart[at] |= self._standing[name][1]
            self._standing[name] = pool.shares[at], pool.apart[at]

    def _dispersions(self, pool: Pool) -> Array:
        if self.schema.classes:
            counts = np.array([report.counts for report in pool.reports])
            each = np.array(self.class_weights or np.ones(counts.shape[1]))
            return np.asarray(counts @ each**2 / (counts @ each))
        # Of each site's own least squares, which no other site's lie can raise.
        loss, gradient, hessian = pool.slopes
        steps = np.linalg.solve(damped(hessian), gradient[..., None])[..., 0]
        squares = 2 * loss - np.einsum("ij,ij->i", gradient, steps)
        variances = squares / np.maximum(pool.rows - self.schema.width, 1)
        return capped_variances(np.maximum(variances, 1e-10), pool.tolerance)


def capped_variances(variances: Array, tolerance: int, factor: float = NOISIEST) -> Array:
    return np.asarray(np.minimum(variances, factor * np.sort(variances)[-1 - tolerance]))
