"""How an exact fit does on a site's held-out rows, once their part in it is taken out again.

Two fits, with and without those rows, would differ by the sums of a few rows. So all rows are in
the one fit, and the site itself steps back to the model that the others give. The fit's Hessian
follows the weights, and the reply is that of a measurement.
"""

from dataclasses import dataclass

from byzmd.common.exact import MOST_WEIGHTS
from byzmd.common.exact.sums import without
from byzmd.common.queries.base import Answer, Data
from byzmd.common.queries.measurement import Measurement
from byzmd.common.queries.sums import supervised


@dataclass(frozen=True)
class HeldOut(Measurement):
    class_weights: tuple[float, ...] = ()

    @staticmethod
    def tensor_size(dim: int) -> int:
        return dim + dim**2 * (dim <= MOST_WEIGHTS)

    def answer(self, data: Data) -> Answer:
        own = supervised(data.problem)
        dim = own.initial_weights().size
        weights, hessian = self.weights[:dim], self.weights[dim:].reshape(dim, dim)
        weights = without(own, [own.held] if own.held else [], weights, hessian, self.class_weights)
        return Measurement(self.number, weights).answer(data)
