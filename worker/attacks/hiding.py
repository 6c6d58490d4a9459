"""Attacks that stay within the honest workers' differences, and push for as long as the run lasts.

Lengths are in units of σ, the median distance of an honest worker's momentum from their mean.
"""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto.part import LONG_RATE
from byzmd.worker.attacks.base import Attack, View
from byzmd.worker.attacks.moves import MEMORY, Momenta, unit, way, zero_sum_noise

PLEA = 2.2
"""Typical slopes: enough for a defense that excuses a far worker whose loss is rising."""
EARLY_ROUNDS, REVIEW_PERIOD = 20, 4
"""`dodge` bets on a defense that, after so many rounds, reviews its evidence once in so many."""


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


def split(k: float = 4.0) -> Attack:
    """μ, plus Kσ uphill. Each attacker takes coordinates of its own, so that they are no bloc."""
    return Attack(lambda view: _split(view, k), colludes=True)


def plead(k: float = 4.0) -> Attack:
    """`split`, with a slope that later says that the attackers' own loss is rising."""

    def send(view: View) -> Array:
        reports, forward = _split(view, k), way(view)
        rate = max(LONG_RATE, 1 / view.round)
        slopes = (1 - rate) * view.state.get("slopes", 0) + rate * (view.honest @ forward)
        view.state["slopes"] = slopes
        if view.round <= view.rounds // 5:
            return reports
        typical = np.sort(np.abs(slopes))[min((len(slopes) + view.count) // 2, len(slopes) - 1)]
        return np.asarray(reports + np.outer(PLEA * typical - reports @ forward, forward))

    return Attack(send, colludes=True)


def dodge(k: float = 3.0) -> Attack:
    """μ, plus Kσ in one random direction; but no usable report in the rounds of a review."""

    def send(view: View) -> Array:
        sigma, forward = Momenta.follow(view).sigma, way(view)
        if view.round <= EARLY_ROUNDS:
            return view.own
        if view.round % REVIEW_PERIOD == 0:
            return np.full(forward.size, np.nan)
        if "lie" not in view.state:
            view.state["lie"] = view.rng.standard_normal((1, forward.size))
        return _cloaked(view, view.state["lie"], k * sigma, forward)

    return Attack(send, colludes=True)


def _split(view: View, k: float) -> Array:
    state, sigma, forward = view.state, Momenta.follow(view).sigma, way(view)
    state["trend"] = (1 - LONG_RATE) * state.get("trend", 0) + view.mean
    if "parts" not in state:
        owners = view.rng.integers(view.count, size=forward.size)
        state["parts"] = owners == np.arange(view.count)[:, None]
        return view.own
    return _cloaked(view, -state["trend"] * state["parts"], k * sigma, forward)


def _cloaked(view: View, lies: Array, length: float, forward: Array) -> Array:
    """μ plus each lie at that length, with the median honest slope along the way `forward`."""
    across = np.stack([unit(lie - (lie @ forward) * forward) for lie in lies])
    slope = np.median(view.honest @ forward) - view.mean @ forward
    return np.asarray(view.mean + slope * forward + length * across)
