"""How an exact fit does at a site, once the part that some of its rows had in it is taken out.

Two fits, with and without the held-out rows, would differ by the sums of a few rows. So all rows
are in the one fit, and the site itself steps back to the model that the others give. The fit's
Hessian follows the weights. The reply is that of a measurement, with more metrics: those of all the
site's rows, under the model without any of them.
"""

from dataclasses import dataclass

from byzmd.common.brief import Brief
from byzmd.common.exact import MOST_WEIGHTS
from byzmd.common.exact.sums import without
from byzmd.common.queries.base import Answer, Data
from byzmd.common.queries.measurement import Measurement, within_limits
from byzmd.common.queries.sums import kept_rows, supervised

LEFT_OUT = {f"left out: {x}": x for x in ("loss", "accuracy", "auc", "r2", "rmse", "concordance")}


@dataclass(frozen=True)
class HeldOut(Measurement):
    @staticmethod
    def tensor_size(dim: int) -> int:
        return dim + dim**2 * (dim <= MOST_WEIGHTS)

    def answer(self, data: Data) -> Answer:
        own = supervised(data.problem)
        dim, kept = own.initial_weights().size, kept_rows(own, data.floors.least_rows)[0]
        fit = self.weights[:dim], self.weights[dim:].reshape(dim, dim)
        tally, metrics = Measurement(0, without(own, [own.held or kept[:0]], *fit)).answer(data)
        whole, weights = own.measured_on(own.all_rows()), without(own, [kept], *fit)
        found = whole.evaluate(weights)
        if (counted := whole.tally(weights)).size:
            found |= own.scorer.figures(counted).metrics
        left_out = {key: found[name] for key, name in LEFT_OUT.items() if name in found}
        return Answer(tally, within_limits(left_out) | (metrics or {}))

    def disclosure(self, answer: Answer, brief: Brief) -> str:
        return "metrics on its held-out rows, and on all its rows"
