"""A worker's surprises point against those of more workers than can be attackers."""

from byzmd.common import Array
from byzmd.common.defenses.auto.momenta import Cosines
from byzmd.common.defenses.auto.part import ERRORS, Majority, ratio

ECHO = 0.25
"""Of the cosine, −1/√n, that a worker has with each of n others if it reverses their mean."""
REASON = "its gradients mirror the changes in the others', as if built from theirs"


def echo(cosines: Cosines, majority: Majority) -> Array:
    """The q-th smallest of its −cos with the others, over 0.25/√n plus 5 standard errors."""
    limits = ECHO / len(majority.seats) ** 0.5 + ERRORS * cosines.errors(majority)
    return majority.typical(ratio(-cosines.mean_cosines, limits))
