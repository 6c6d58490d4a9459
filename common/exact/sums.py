"""What a site adds up over its rows: the loss, its gradient and its Hessian."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np

from byzmd.common import Array
from byzmd.common.problems.supervised import Supervised, all_scores
from byzmd.common.tables.rows import Rows

DAMPING = 1e-10
"""Of a Hessian's diagonal, added to it: far above its rounding, so it can always be solved."""
SHIFT_PENALTY = 0.05
"""Keeps a site's own intercept finite where all its rows are of one class."""
SHIFT_STEPS = 20


class Sums(NamedTuple):
    """Those of several sites are stacked along a first axis."""

    loss: Array
    gradient: Array
    hessian: Array

    @classmethod
    def stack(cls, sites: Sequence[Self]) -> Self:
        return cls(*map(np.stack, zip(*sites, strict=True)))

    def total(self, factors: Array) -> "Sums":
        return Sums(*(np.tensordot(factors, part, 1) for part in self))

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(np.add, self, other))

    def penalized(self, weights: Array, penalty: float) -> "Sums":
        pull = penalty * weights
        return self.plus(Sums(pull @ weights / 2, pull, penalty * np.eye(pull.size)))

    def scaled(self, factors: Array) -> "Sums":
        return Sums(*((part.T * factors).T for part in self))


class Report(NamedTuple):
    rows: int
    """All that the site holds."""
    counts: Array
    """Those in the sums, by class."""
    sums: Sums
    shift: Array
    """What the site would add to each intercept, to suit its own rows."""
    shifted: Sums
    """The sums after that shift. They show its slopes apart from how common the outcome is."""

    @property
    def intercepts(self) -> Array:
        return np.arange(self.sums.gradient.size).reshape(self.shift.size, -1)[:, -1]

    def variances(self, hessian: Array, weights: Array) -> Array:
        """Of each feature, and last of the score at `weights`, from the `hessian` of its `slopes`.
        A row counts by its curvature."""
        curvatures = self.shifted.hessian.diagonal()
        squares = hessian.diagonal().reshape(self.shift.size, -1).sum(0)
        squares[-1] = weights @ hessian @ weights
        return np.asarray(squares.clip(DAMPING) / max(curvatures[self.intercepts].sum(), DAMPING))

    def slopes(self) -> Sums:
        """The sums of a model in which this site has its own intercepts: a Schur complement."""
        (loss, gradient, hessian), intercepts = self.shifted, self.intercepts
        own = damped(hessian[np.ix_(intercepts, intercepts)])
        solved = np.linalg.solve(own, np.column_stack([hessian[intercepts], gradient[intercepts]]))
        return Sums(
            loss - gradient[intercepts] @ solved[:, -1] / 2,
            gradient - hessian[:, intercepts] @ solved[:, -1],
            damped(hessian) - hessian[:, intercepts] @ solved[:, :-1],
        )


def damped(hessian: Array, prior: float = 0.0) -> Array:
    diagonal = DAMPING * (np.einsum("...jj->...j", hessian) + DAMPING) + prior
    return np.asarray(hessian + diagonal[..., None] * np.eye(hessian.shape[-1]))


@dataclass(frozen=True)
class Summand:
    """A site's rows, ready to be summed at any weights."""

    problem: Supervised
    rows: Rows

    def report(self, weights: Array, held: int, least_rows: int) -> Report | None:
        """None if the weights single out fewer than `least_rows`. The site has `held` rows."""
        rows, width, classes = self.rows, self.problem.schema.width, self.problem.schema.classes
        if (shift := self._own_shift(weights, least_rows if classes else 0)) is None:
            return None
        moved = weights.reshape(-1, width).copy()
        moved[:, -1] += shift
        counts = np.bincount(rows.target.astype(np.intp) * bool(classes), minlength=len(classes))
        return Report(held, counts, self.sums(weights), shift, self.sums(moved.ravel()))

    def sums(self, weights: Array) -> Sums:
        rows, width, start = self.rows, self.problem.schema.width, 0
        losses, slopes, bends = self.problem.derivatives(all_scores(weights, rows, width), rows)
        outputs = len(slopes)
        gradient, hessian = np.zeros((outputs, width)), np.zeros((outputs, width, outputs, width))
        for features in rows.blocks(width):
            block = slice(start, start := start + len(features))
            gradient += slopes[:, block] @ features
            for one, other in combinations_with_replacement(range(outputs), 2):
                hessian[one, :, other] += (features.T * bends[one, other, block]) @ features
                hessian[other, :, one] = hessian[one, :, other]
        return Sums(losses.sum(), gradient.ravel(), hessian.reshape(weights.size, -1))

    def _own_shift(self, weights: Array, least_rows: int) -> Array | None:
        """The shift of the intercepts that suits these rows, as far as the sums stay spread over
        `least_rows`. None if the `weights` themselves single out fewer."""
        scores = all_scores(weights, self.rows, self.problem.schema.width)
        allowed, shift = None, np.zeros(len(scores))
        for _ in range(SHIFT_STEPS):
            _, slopes, bends = self.problem.derivatives(scores + shift[:, None], self.rows)
            if min(spread(np.abs(slopes).sum(0)), spread(np.trace(bends))) < least_rows:
                break
            hessian = damped(bends.sum(-1), SHIFT_PENALTY)
            step = np.linalg.solve(hessian, slopes.sum(-1) + SHIFT_PENALTY * shift)
            # A step of at most 1 in any log-odds always lowers a logistic loss.
            allowed, shift = shift, shift - step / max(1.0, np.ptp([0, *step]))
            if np.abs(step).max() < 1e-3:
                break
        return allowed


class Hazards(Summand):
    """The sums of Cox's partial likelihood, with Efron's rule for ties."""

    def report(self, weights: Array, held: int, least_rows: int) -> Report | None:
        """The likelihood has no intercept. So that the report has the form of any other, it gains
        (events + 1)/2 × the mean score², which the site's own intercept takes away again."""
        sums, rows_behind = self._sums(weights)
        counts = np.bincount(self.problem.outcomes(self.rows).astype(np.intp), minlength=2)
        if counts[1] and not rows_behind >= least_rows:
            return None
        mean = self.rows.features(weights.size).mean(0)
        shift = -np.clip([mean @ weights], -SHIFT_STEPS, SHIFT_STEPS)
        plain, shifted = (
            sums.plus(Sums(x**2 / 2, x * mean, np.outer(mean, mean)).scaled(counts[1] + 1))
            for x in (mean @ weights, mean @ weights + shift[0])
        )
        return Report(held, counts, plain, shift, shifted)

    def sums(self, weights: Array) -> Sums:
        return self._sums(weights)[0]

    def _sums(self, weights: Array) -> tuple[Sums, float]:
        """And over how many rows they are spread."""
        rows = self.rows[np.argsort(-self.rows.time, kind="stable")]
        features, is_event = rows.features(weights.size), self.problem.outcomes(rows)
        scores, events, ago = features @ weights, np.flatnonzero(is_event), -rows.time
        risks = np.exp(scores := scores - scores.max())
        # At an event all rows up to `last` are at risk, less a growing `part` of the tied events.
        last = ago.searchsorted(ago[events], "right") - 1
        start, end = last.searchsorted(last), last.searchsorted(last, "right")
        part = (np.arange(events.size) - start) / (end - start)
        weighed = risks[:, None] * features
        ended = np.vstack([0 * weights, weighed[events].cumsum(0)])
        at_risk = weighed.cumsum(0)[last] - part[:, None] * (ended[end] - ended[start])
        totals = at_risk[:, -1]  # The last feature is 1.
        hazards, squares = (
            np.bincount(last, totals**-power, len(rows))[::-1].cumsum()[::-1] for power in (1, 2)
        )
        expected, means = risks * hazards, at_risk / totals[:, None]
        expected[events] -= risks[events] * np.bincount(start, part / totals)[start]
        loss, slopes = np.log(totals).sum() - scores[events].sum(), expected - is_event
        sums = Sums(loss, slopes @ features, (features.T * expected) @ features - means.T @ means)
        return sums, min(spread(abs(expected - risks**2 * squares)), spread(abs(slopes)))


def spread(parts: Array) -> float:
    """Kish's effective number of rows, in a sum in which they have these parts."""
    largest = parts.max()
    return float((parts / largest).sum() ** 2 / np.square(parts / largest).sum()) if largest else 0
