"""How an exact fit does at a site, once the part that some of its rows had in it is taken out.

Two fits, with and without the held-out rows, would differ by the sums of a few rows. So all rows
are in the one fit, and the site itself steps back to the model that the others give. The fit's
Hessian follows the weights. The reply is that of a measurement, with more metrics: those of all the
site's rows, under the model without any of them.
"""

from collections.abc import Iterable

import numpy as np

from byzmd.common import Array
from byzmd.common.exact import MOST_WEIGHTS
from byzmd.common.problems.supervised import Supervised
from byzmd.common.queries.base import Answer, Data
from byzmd.common.queries.measurement import Measurement, within_limits
from byzmd.common.queries.sums import kept_rows, summand, supervised
from byzmd.common.tables.rows import Rows

LEFT_OUT = {f"left out: {x}": x for x in ("loss", "accuracy", "auc", "r2", "rmse", "concordance")}


class HeldOut(Measurement):
    discloses = "metrics on its held-out rows, and on all its rows"

    @staticmethod
    def tensor_size(dim: int) -> int:
        return dim + dim**2 * (dim <= MOST_WEIGHTS)

    def answer(self, data: Data) -> Answer:
        own = supervised(data.problem)
        dim, kept = own.initial_weights().size, kept_rows(own)[0]
        fit = self.weights[:dim], self.weights[dim:].reshape(dim, dim)
        tally, metrics = Measurement(0, without(own, [own.held or kept[:0]], *fit)).answer(data)
        whole, weights = own.on(None, own.all_rows()), without(own, [kept], *fit)
        found = whole.evaluate(weights)
        if (counted := whole.tally(weights)).size:
            found |= own.scorer.figures(counted).metrics
        left_out = {key: found[name] for key, name in LEFT_OUT.items() if name in found}
        return Answer(tally, within_limits(left_out) | (metrics or {}))


def without(problem: Supervised, parts: Iterable[Rows], weights: Array, hessian: Array) -> Array:
    """The fit without some of its rows, by one Newton step. For least squares that is exact."""
    gradient = np.zeros(weights.size)
    for rows in filter(len, map(problem.with_loss, parts)):
        sums = summand(problem, rows).sums(weights)
        gradient, hessian = gradient + sums.gradient, hessian - sums.hessian
    # A direction in which only those rows vary has no curvature left, or less than none.
    sizes, directions = np.linalg.eigh(hessian)
    return np.asarray(weights + directions @ (gradient @ directions / np.maximum(sizes, 0.1)))
