"""How much each site's sums count, from how far they move each coefficient.

Adding a site to others moves a coefficient by m, and its variance from V to (1 − p) V. If they are
of one population, m has the variance pV. The largest m/√(pV) over the coefficients is a max norm,
which keeps a liar's room nearly free of the dimension. See docs/reference/exact-fit.md.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from byzmd.common import Array, Mask
from byzmd.common.exact.sums import Sums, damped

FALSE_ALARMS = 0.001
"""The chance that any site of one population loses some of its share, if moves were normal."""
VAGUE = 0.01
"""The precision of a prior that gives a variance to what some sites cannot estimate."""
LEAST_PART = 0.25
"""Of an equal part of the information. A few events make a small site's move far from normal."""
MOST_MOVE = 2.0
"""Standard errors of the others' estimate, whatever information a site claims beyond its size."""
SIZE_SLACK = 1.15
"""The part of the information that a site's size accounts for, over its part of the curvature."""
SCARCE = 15.0
"""A feature whose variance at the other sites is below one over this, as that of a category in 7%
of their rows is, can well be far commoner at one site. MOST_MOVE does not hold for it."""
ORDINARY, WILDEST = 2.0, 5.0
"""Correlated columns and confident scores may inflate a variance so much before a number's limit
widens, and it widens at most so many times."""
LADDER = (1.0, 0.8, 0.6, 0.4, 0.2, 0.1, 0.05)
"""The shares above 0. They are few, so that they settle while the weights still move."""
CONFOUNDING = 0.15
"""A site's outcome rate and case mix together may move a coefficient as far as a partial
correlation of this size would, or by MOST_MOVE if that is more."""
LONE_FACTOR = 3.0
"""Or by so many times as far as another site's do."""


def estimates(sums: Sums, contrasts: Array, prior: float = VAGUE) -> tuple[Array, Array]:
    """The move of each coefficient in one Newton step, and its variance; a line for each site."""
    sides = np.broadcast_to(contrasts.T, (*sums.loss.shape, *contrasts.T.shape))
    solved = np.linalg.solve(damped(sums.hessian, prior), sides)
    moves = -np.einsum("...j,...jc->...c", sums.gradient, solved)
    return moves, np.einsum("cj,...jc->...c", contrasts, solved)


def others(sums: Sums) -> Sums:
    """For each site, the total without it. Subtracting a liar's 1e30 would leave only rounding."""

    def before(part: Array) -> Array:
        return np.concatenate([np.zeros_like(part[:1]), part[:-1].cumsum(0)])

    return Sums(*(before(part) + before(part[::-1])[::-1] for part in sums))


@dataclass(frozen=True)
class Panel:
    """The sites of one round."""

    slopes: Sums
    """With each site's own intercepts, since sites may differ in how common the outcome is."""
    rows: Array
    curvatures: Array
    """Along each intercept: a site's rows, as far as their outcomes vary."""
    dispersions: Array
    """Each site's variance of a row's gradient, over its curvature: 1 for plain logistic."""
    contrasts: Array
    """A line for each coefficient but the intercepts."""
    tails: Array
    """For each line, the least factor on its limit; 0 for a category or a yes-or-no column."""
    slight: float
    """A difference in slopes that is no contradiction, however many rows show it."""

    def with_line(self, line: Array, tail: float) -> "Panel":
        lines = np.vstack([self.contrasts, line])
        return replace(self, contrasts=lines, tails=np.append(self.tails, tail))

    def shares(self, tolerance: int, vouched: Mask) -> tuple[Array, Array]:
        """Each site's share, and its largest move over what is allowed."""
        core = self._core(tolerance, vouched)
        unlike = self._unlikeness(core)
        members, ratios = self._agreeing(core, ~core, tolerance, unlike)
        if not members.all():
            # A liar may be in the core. Without the core, two liars could bear each other out.
            freely, their_ratios = self._agreeing(core, ~vouched, tolerance, unlike)
            worst, their_worst = ratios[members].max(), their_ratios[freely].max()
            is_better = (freely.sum(), worst) > (members.sum(), their_worst)
            if their_worst <= 1 and (worst > 1 or is_better):
                members, ratios = freely, their_ratios
        shares = members.astype(float)
        for share in LADDER:
            # The second test is for a site whose Hessian is so large that any share gives it all.
            waiting = (shares == 0) & (share <= np.maximum(2 - ratios, 0) ** 2)
            if waiting.any():
                shares[waiting & (self._ratios(members, share) <= unlike)] = share
        return shares, ratios

    def _agreeing(self, core: Mask, suspects: Mask, most: int, unlike: float) -> tuple[Mask, Array]:
        """Set the worst `suspects` aside until the rest agree; and each site's ratio to those."""
        members = np.ones(suspects.size, bool)
        while True:
            ratios = self._ratios(members) / unlike
            if self._drift(members, members & core) > unlike * self._limit:
                # Liars that claim to be certain drown the others out, and agree with each other.
                ratios = np.maximum(ratios, ~core * self._ratios(members & core) / unlike)
            failing = np.count_nonzero(ratios[members] > 1)
            room = min(most - np.count_nonzero(~members), np.count_nonzero(suspects & members))
            if not failing or not room:
                return members, ratios
            worst = np.argsort(np.where(suspects & members, -ratios, np.inf), kind="stable")
            members[worst[: min(room, 1 + failing // 16)]] = False

    def _core(self, tolerance: int, vouched: Mask) -> Mask:
        """All but the f sites whose own estimates are farthest from the median ones."""
        own, variances = estimates(self.slopes, self.contrasts)
        variances = variances * self.dispersions[:, None]
        # A site that claims to be certain must still be as near as the middle one is.
        variances += np.median(variances, axis=0) / len(own)
        distances = np.max(np.square(own - np.median(own, axis=0)) / variances, axis=1)
        ranks = distances.argsort(kind="stable").argsort()
        return np.asarray((ranks < len(own) - tolerance) | vouched)

    def _unlikeness(self, core: Mask) -> float:
        """How much more than by chance the core's own sites differ. It widens every limit."""
        moves, parts, _ = (one[core] for one in self._moves(core))
        scores = (np.square(moves) / np.maximum(parts, 1e-9))[parts > LEAST_PART / core.size]
        chance = 1 + math.sqrt(2 / max(scores.size, 1))
        least = self.slight * math.sqrt(self.rows.sum()) / 2 / self._limit
        return max(1.0, least, math.sqrt(scores.sum() / max(scores.size, 1) / chance))

    def _drift(self, members: Mask, core: Mask) -> float:
        """How far the members' estimate is from the core's, in the core's standard errors."""
        (ours, _), (theirs, variances) = (
            estimates(self.slopes.total(mask), self.contrasts) for mask in (members, core)
        )
        return float(np.max(np.abs(ours - theirs) / np.sqrt(variances * self.dispersions.max())))

    def _moves(self, members: Mask, share: float = 1.0) -> tuple[Array, Array, Array]:
        """m/√V, p and V, for each site against the other members. V is for a dispersion of 1."""
        rest = others(self.slopes.scaled(members))
        both = rest.plus(self.slopes.scaled(np.full(members.size, share)))
        (before, wide), (after, narrow) = (estimates(one, self.contrasts) for one in (rest, both))
        usual = np.average(self.dispersions[members], weights=self.rows[members])
        dispersions = np.maximum(self.dispersions, usual)[:, None]
        return (after - before) / np.sqrt(wide * dispersions), 1 - narrow / wide, wide

    def _ratios(self, members: Mask, share: float = 1.0) -> Array:
        moves, parts, variances = self._moves(members)
        if share < 1:
            moves = self._moves(members, share)[0]
        rest = members @ self.curvatures - self.curvatures * members[:, None]
        size = np.max(self.curvatures / (rest + self.curvatures), axis=1, keepdims=True)
        most = np.maximum((MOST_MOVE / self._limit) ** 2, SIZE_SLACK * size)
        inflation = variances * rest.sum(1, keepdims=True)
        parts = np.clip(parts, LEAST_PART / members.size, np.where(inflation > SCARCE, 1, most))
        # Where the others say little of a coefficient, one wild row of an honest site moves it far.
        by_classes = max(1, 2 * (self.curvatures.shape[1] - 1))  # Each has a part of the curvature.
        wild = np.maximum(self.tails, np.sqrt(inflation / by_classes / ORDINARY)).clip(max=WILDEST)
        room = np.where(self.tails > 0, wild, np.sqrt(variances)).clip(1) * self._limit
        return np.asarray(np.max(np.abs(moves) / np.sqrt(parts) / room, axis=1))

    @property
    def _limit(self) -> float:
        return -NormalDist().inv_cdf(FALSE_ALARMS / (len(self.rows) * len(self.contrasts)))

    def confounding(self, sums: Sums, shares: Array, lopsided: Mask) -> Array:
        """How far each site's plain `sums` move a coefficient beyond its slopes, over the limit.

        A site that says that all its patients were treated and all recovered has no false slope.
        Where it alone is `lopsided`, as in a randomized trial, its whole move has the lowest limit.
        """
        rest, own = others(sums.scaled(shares)), self.slopes.scaled(shares)
        apart, variances = estimates(rest.plus(own), self.contrasts)
        alone, together = (estimates(one, self.contrasts)[0] for one in (rest, sums.total(shares)))
        errors = np.sqrt(variances * np.average(self.dispersions, weights=self.rows * shares))
        moves = np.max(np.abs(together - apart) / errors, axis=1)
        by_rows = CONFOUNDING * math.sqrt(self.rows @ shares)
        moves /= max(MOST_MOVE, by_rows, LONE_FACTOR * np.sort(moves)[-2])
        whole = np.max(lopsided * np.abs(together - alone) / errors, axis=1)
        return np.asarray(np.maximum(moves, whole / MOST_MOVE))
