"""Proportional hazards: a row's risk is exp(score) times a baseline that is its site's own.

It has only the exact fit, whose sums are in `byzmd.common.exact.hazards`. The target's second
class is the event.
"""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.errors import Refusal
from byzmd.common.problems.logistic import Logistic
from byzmd.common.problems.supervised import all_scores
from byzmd.common.scores.concordance import ConcordanceScorer


class Cox(Logistic):
    scorer = ConcordanceScorer()  # type: ignore[assignment]

    def gradient(self, weights: Array, rng: np.random.Generator) -> Array:
        raise Refusal("cox has only the exact fit")

    def tally(self, weights: Array) -> Array:
        """No row is held out, so a site scores those of the fit."""
        if not (rows := self.held or self._train) or sum(rows.target == 1) < self.means.least_rows:
            return np.zeros(0)
        rows = self.with_loss(rows)
        return self.scorer.tally(all_scores(weights, rows, self._width)[0], rows.time, rows.target)

    def evaluate(self, weights: Array) -> dict[str, float]:
        return self.scorer.figures(tally).metrics if (tally := self.tally(weights)).size else {}

    holdout_metrics = evaluate
