"""Attacks that stay within the honest workers' differences, and push for as long as the run lasts.

Lengths are in units of σ, the median distance of an honest worker's momentum from their mean.
"""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.worker.attacks.base import Attack, View
from byzmd.worker.attacks.moves import Momenta, unit, zero_sum_noise


def brake(k: float = 0.6) -> Attack:
    """μ, moved Kσ against the honest momenta's mean: the attackers look the most central."""

    def send(view: View) -> Array:
        momenta = Momenta.follow(view)
        return np.asarray(view.mean - k * momenta.sigma * unit(momenta.mean))

    return Attack(send, colludes=True)


def fan(k: float = 0.6) -> Attack:
    """`brake`, plus lasting offsets of length σ that add up to zero and hide what they share."""

    def send(view: View) -> Array:
        momenta = Momenta.follow(view)
        if "masks" not in view.state:
            view.state["masks"] = zero_sum_noise(view, 1.0)
        offsets = view.state["masks"] - k * unit(momenta.mean)
        return np.asarray(view.mean + momenta.sigma * offsets)

    return Attack(send, colludes=True)


def rewind(k: float = 0.6) -> Attack:
    """μ, moved Kσ so that the step undoes the way that the weights have come."""

    def send(view: View) -> Array:
        start = view.state.setdefault("start", view.weights.copy())
        return np.asarray(view.mean + k * Momenta.follow(view).sigma * unit(view.weights - start))

    return Attack(send, colludes=True)
