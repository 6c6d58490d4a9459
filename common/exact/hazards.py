"""The sums of Cox's partial likelihood over one site's rows, with Efron's rule for ties."""

import numpy as np

from byzmd.common import Array
from byzmd.common.exact.jury import Pool
from byzmd.common.exact.sums import DAMPING, SHIFT_STEPS, Report, Summand, Sums, spread


class Hazards(Summand):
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


def relative(weights: Array, pool: Pool) -> Array:
    """The model whose risks are relative to the mean row's, with no weight on what only tells the
    sites apart."""
    information = pool.sums.total(pool.factors).hessian.diagonal()
    weights = weights * (information > 100 * DAMPING * pool.factors @ pool.firsts.diagonal(0, 1, 2))
    means = pool.firsts[:, -1] / pool.firsts[:, -1, -1:]
    weights[-1] -= np.average(means @ weights, weights=pool.factors * pool.rows)
    return np.asarray(weights)
