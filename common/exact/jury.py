"""What the master makes of one round of reports: who counts, how much, and why."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from byzmd.common import Array, Mask, RunError
from byzmd.common.exact.consistency import Witness
from byzmd.common.exact.shares import ORDINARY, SCARCE, Panel
from byzmd.common.exact.sums import DAMPING, Report, Sums, damped
from byzmd.common.exact.terms import terms
from byzmd.common.tables.schema import Schema
from byzmd.common.weighting import ROWS, site_weights

REASONS = {
    "curvature": "its Hessian is not that of any table of its size",
    "consistency": "its loss, gradient and Hessian do not fit each other from round to round",
    "slopes": "its slopes contradict the other sites'",
    "confounding": "its outcome rate and case mix together move a coefficient far",
    "invalid": "its replies are malformed or not finite",
}
NOISIEST = 9.0
"""A site's residual variance counts up to so many times the (f + 1)-th largest."""
UNEVEN = 3.0
"""Standard errors by which a site's rate of a feature is not the median site's."""
SLIGHT = 0.1
"""A partial correlation by which the slopes of sites with unlike patients may always differ."""
LEAST_CURVATURE = 0.3
"""For each coefficient. With less, as near separation, a few rows decide a move: shares stay."""
SETTLED = 12
"""After so many rounds a share can only fall, so that the shares cannot go round in a circle."""


@dataclass(frozen=True)
class Pool:
    """The sites whose reports of one round hold together."""

    weights: Array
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
    def shares_by_name(self) -> dict[str, float]:
        return dict(zip(self.names, self.shares.tolist(), strict=True))

    @property
    def rows(self) -> Array:
        return np.array([report.counts.sum() for report in self.reports])

    @property
    def sums(self) -> Sums:
        return self.sums_in(self)

    def gram(self, factors: Array) -> Array:
        """The Hessian at zero weights. If every site is apart, less what differs between them."""
        total, means = np.tensordot(factors, self.firsts, 1), self.firsts[:, -1]
        between = (means.T * factors / means[:, -1]) @ means
        between -= np.outer(total[-1], total[-1]) / total[-1, -1]
        return np.asarray(total - between if self.apart.all() else total)

    def relative(self, weights: Array) -> Array:
        """Cox's model with risks relative to the mean row's, and no weight on what only tells the
        sites apart."""
        least = 100 * DAMPING * self.factors @ self.firsts.diagonal(0, 1, 2)
        weights = weights * (self.sums.total(self.factors).hessian.diagonal() > least)
        means = self.firsts[:, -1] / self.firsts[:, -1, -1:]
        weights[-1] -= np.average(means @ weights, weights=self.factors * self.rows)
        return np.asarray(weights)

    def objective(self, other: "Pool", penalty: float) -> Sums:
        """The total of these sums, as the sites count in the `other` pool."""
        return self.sums_in(other).total(other.factors).penalized(self.weights, penalty)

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
    weighting: str = ROWS
    tolerance: Callable[[int], int] = lambda sites: (sites - 1) // 2
    """The most liars among so many sites."""
    vouched: Sequence[str] = ()
    defends: bool = True
    witnesses: dict[str, Witness] = field(default_factory=dict)
    evidence: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each site, each test's ratio to its threshold."""
    excluded: set[str] = field(default_factory=set)
    """For good: the sites whose sums no table gives."""
    _standing: dict[str, tuple[float, bool]] = field(default_factory=dict)
    rounds: int = 0

    def meet(self, reports: Mapping[str, Report | None]) -> None:
        """Take the new sites' reports at zero weights."""
        for name in reports.keys() - self.witnesses.keys():
            if report := reports[name]:
                self.witnesses[name] = Witness(report, self.schema)

    def judge(self, weights: Array, reports: Mapping[str, Report]) -> Pool:
        self.rounds += 1
        for name in reports.keys() - self.excluded:
            self.evidence[name] = ratios = self.witnesses[name].examine(weights, reports[name])
            if max(ratios.values()) > 1 and self.defends:
                self.excluded.add(name)
        if not (names := sorted(reports.keys() - self.excluded)):
            raise RunError("no site sent sums that can be used; try --fit stochastic")
        # An excluded site is one of the liars, but may also be an honest one that is broken.
        tolerance = min(self.tolerance(len(self.witnesses)), (len(names) - 1) // 2)
        sound, count = [reports[name] for name in names], len(names)
        rows = np.array([report.rows for report in sound], float)
        each = site_weights(self.weighting, names, rows, tolerance) / rows
        by_rows = self.weighting == ROWS
        pool = Pool(
            weights, names, sound,
            firsts=np.stack([self.witnesses[name].first.sums.hessian for name in names]),
            shares=np.ones(count), apart=np.full(count, self.schema.problem == "cox"),
            caps=each if by_rows else np.ones(count),
            emphases=np.ones(count) if by_rows else each * rows.sum() / (each @ rows),
            slopes=Sums.stack([report.slopes() for report in sound]),
            tolerance=tolerance,
        )  # fmt: skip
        if tolerance:
            self._share(pool)
        elif self.tolerance(len(self.witnesses)) > len(self.excluded):
            # Too few are left to judge, and a liar may be among them: one that was out stays out.
            shares, apart = np.transpose([self._standing.get(name, (1, 0)) for name in names])
            pool.shares[:] = shares > 0 if shares.any() else 1
            pool.apart[apart > 0] = True
        return pool

    def _share(self, pool: Pool) -> None:
        lines = terms(self.schema, pool.gram(pool.caps))[1][:, 1:]
        contrasts = lines[is_kept := lines.any(axis=-1)]
        if not contrasts.size:
            return
        vouched, plain = np.isin(pool.names, self.vouched), pool.sums.scaled(pool.caps)
        curvatures = [one.shifted.hessian.diagonal()[one.intercepts] for one in pool.reports]
        odd, lopsided, is_binary = self._case_mix(pool)
        saturation, numbers = self._saturation(pool) / ORDINARY, len(self.schema.numbers)
        tails = np.zeros(lines.shape[:2])
        tails[:, :numbers] = saturation[:numbers] * ~is_binary[:numbers]
        sizes = pool.caps * pool.rows, pool.caps[:, None] * np.maximum(curvatures, 1e-9)
        own, slight = pool.slopes.scaled(pool.caps), SLIGHT * (odd > pool.tolerance)
        panel = Panel(own, *sizes, self._dispersions(pool), contrasts, tails[is_kept], slight)
        # The slope of the whole score too: among collinear columns it shows in no one coefficient.
        along = own.hessian.sum(0) @ pool.weights
        along /= max(abs(along @ pool.weights) * sizes[1].sum(), 1e-9) ** 0.5
        wider = panel.with_line(along, saturation[-1]) if along.any() else panel
        pool.shares[:], slopes = wider.shares(pool.tolerance, vouched)
        confounding = np.zeros(slopes.size)
        # With intercepts of their own, the few holders of a class would take it out of the model.
        holders = np.count_nonzero([report.counts for report in pool.reports], axis=0)
        if holders.min() >= slopes.size - pool.tolerance and not pool.apart.any():
            lopsided = np.tile(lopsided, self.schema.outputs) @ (contrasts.T**2 > 1e-9)
            confounding = panel.confounding(plain, pool.shares, lopsided) * ~vouched
            pool.apart[confounding.argmax()] = confounding.max() > 1
        for at, name in enumerate(pool.names):
            self.evidence[name] |= {"slopes": slopes[at], "confounding": confounding[at]}
            if sizes[1].sum() < LEAST_CURVATURE * len(contrasts) and name in self._standing:
                pool.shares[at], pool.apart[at] = self._standing[name]
            elif self.rounds > SETTLED and name in self._standing:
                pool.shares[at] = min(pool.shares[at], self._standing[name][0])
                pool.apart[at] |= self._standing[name][1]
            self._standing[name] = pool.shares[at], pool.apart[at]

    def _saturation(self, pool: Pool) -> Array:
        """How many times more each feature and the score vary than the curvature shows, at the
        median site. A row that is far out, and wrong, has a long gradient and no curvature."""
        ratios = []
        for name, report, hessian in zip(
            pool.names, pool.reports, pool.slopes.hessian, strict=True
        ):
            first = self.witnesses[name].first
            at_zero = first.variances(first.slopes().hessian, pool.weights)
            ratios.append(at_zero / report.variances(hessian, pool.weights))
        usual = np.median(ratios, axis=0).clip(1)
        return np.where(usual > ORDINARY, np.maximum(usual, usual[-1]), usual)

    def _case_mix(self, pool: Pool) -> tuple[int, Mask, Mask]:
        """How many sites' case mix is not the median one. And for each site, the yes-or-no features
        that all but it have equally often: those of half the rows, or any if the rest are alike.
        And the features that are yes-or-no at half the sites or more."""
        schema, grams = self.schema, pool.firsts[:, : self.schema.width, : self.schema.width]
        units = [(column.center, column.scale) for column in schema.numbers]
        units += [(0, 1 / text.height) for text in schema.texts for _ in text.categories or ()]
        centers, scales = np.transpose([*units, (0, 1)])
        means, squares = np.array([grams[:, -1], grams.diagonal(0, 1, 2)]) / grams[:, -1, -1:]
        rates, variances = centers + scales * means, scales**2 * (squares - means**2)
        usual, variance = np.median([rates, variances], axis=1)
        chance = usual % 1 * (1 - usual % 1)  # Its variance, if it is coded as 0 and 1, or 1 and 2.
        gaps = np.abs(rates - usual) * np.sqrt(pool.rows[:, None] / variance.clip(1e-9))
        is_far, is_odd = gaps > UNEVEN, (gaps > UNEVEN + 1).any(1, keepdims=True)
        by_design = (is_odd.sum() == is_odd) | ((chance > 0.24) & (np.abs(rates - usual) > 0.15))
        is_common = (chance > 1 / SCARCE) & (np.abs(variance - chance) < 0.02)
        lopsided = is_far & (is_far.sum(0) == 1) & is_common & by_design
        as_binary = np.abs(variances - rates % 1 * (1 - rates % 1)) <= 0.1 * variances
        return int(is_odd.sum()), lopsided, np.median(as_binary, axis=0) > 0

    def _dispersions(self, pool: Pool) -> Array:
        if self.schema.classes:
            return np.ones(len(pool.names))
        # Of each site's own least squares, which no other site's lie can raise.
        loss, gradient, hessian = pool.slopes
        steps = np.linalg.solve(damped(hessian), gradient[..., None])[..., 0]
        squares = 2 * loss - np.einsum("ij,ij->i", gradient, steps)
        variances = squares / np.maximum(pool.rows - self.schema.width, 1)
        return capped_variances(np.maximum(variances, 1e-10), pool.tolerance)


def capped_variances(variances: Array, tolerance: int, factor: float = NOISIEST) -> Array:
    return np.asarray(np.minimum(variances, factor * np.sort(variances)[-1 - tolerance]))
