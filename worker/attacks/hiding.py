"""Attacks that stay within the honest workers' differences, and push for as long as the run lasts.

Lengths are in units of σ, the median distance of an honest worker's momentum from their mean.
"""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.worker.attacks.base import Attack, View
from byzmd.worker.attacks.moves import MEMORY, Momenta, unit, zero_sum_noise


def fan(k: float = 0.6) -> Attack:
    """μ, moved Kσ against the honest momenta's mean. Lasting offsets of length σ, which add up
    to zero, hide that the attackers lean the same way."""

    def send(view: View) -> Array:
        momenta = Momenta.follow(view)
        if "masks" not in view.state:
            view.state["masks"] = zero_sum_noise(view, 1.0)
        offsets = view.state["masks"] - k * unit(momenta.mean)
        return np.asarray(view.mean + momenta.sigma * offsets)

    return Attack(send, colludes=True)


def creep(k: float = 1.0) -> Attack:
    """μ, plus Kσ up the loss on each attacker's own rows: like sites whose rows are mislabelled."""

    def send(view: View) -> Array:
        trends = view.state["trends"] = MEMORY * view.state.get("trends", 0) + view.own
        uphill = -np.stack([unit(trend) for trend in trends])
        return np.asarray(view.mean + k * Momenta.follow(view).sigma * uphill)

    return Attack(send, colludes=True)
