"""Attacks that stay within the honest workers' differences, and push for as long as the run lasts.

Lengths are in units of σ, the median distance of an honest worker's momentum from their mean.
"""

import numpy as np

from byzmd.common import Array
from byzmd.common.defenses.auto.part import LONG_RATE
from byzmd.worker.attacks.base import View
from byzmd.worker.attacks.moves import MEMORY, Momenta, unit, way, zero_sum_noise

PLEA = 2.2
"""Typical slopes: enough for a defense that excuses a far worker whose loss is rising."""
EARLY_ROUNDS, REVIEW_PERIOD = 20, 4
"""`dodge` bets on a defense that, after so many rounds, reviews its evidence once in so many."""


def fan(view: View, k: float = 0.6) -> Array:
    """μ, moved Kσ against the honest momenta's mean. Lasting offsets of length σ, which add up
    to zero, hide that the attackers lean the same way."""
    momenta = Momenta(view)
    offsets = view.once("masks", lambda: zero_sum_noise(view, 1.0)) - k * unit(momenta.mean)
    return np.asarray(view.mean + momenta.sigma * offsets)


def creep(view: View, k: float = 1.0) -> Array:
    """μ, plus Kσ up the loss on each attacker's own rows: like sites whose rows are mislabelled."""
    trends = view.state["trends"] = MEMORY * view.state.get("trends", 0) + view.own
    uphill = -np.stack([unit(trend) for trend in trends])
    return np.asarray(view.mean + k * Momenta(view).sigma * uphill)


def split(view: View, k: float = 4.0) -> Array:
    """μ, plus Kσ uphill. Each attacker takes coordinates of its own, so that they are no bloc."""
    state, sigma, forward = view.state, Momenta(view).sigma, way(view)
    state["trend"] = (1 - LONG_RATE) * state.get("trend", 0) + view.mean
    if "parts" not in state:
        owners = view.rng.integers(view.count, size=forward.size)
        state["parts"] = owners == np.arange(view.count)[:, None]
        return view.own
    return _cloaked(view, -state["trend"] * state["parts"], k * sigma, forward)


def plead(view: View, k: float = 4.0) -> Array:
    """`split`, with a slope that later says that the attackers' own loss is rising."""
    reports, forward = split(view, k), way(view)
    rate = max(LONG_RATE, 1 / view.round)
    slopes = (1 - rate) * view.state.get("slopes", 0) + rate * (view.honest @ forward)
    view.state["slopes"] = slopes
    if view.round <= view.rounds // 5:
        return reports
    typical = np.sort(np.abs(slopes))[min((len(slopes) + view.count) // 2, len(slopes) - 1)]
    return np.asarray(reports + np.outer(PLEA * typical - reports @ forward, forward))


def dodge(view: View, k: float = 3.0) -> Array:
    """μ, plus Kσ in one random direction; but no usable report in the rounds of a review."""
    sigma, forward = Momenta(view).sigma, way(view)
    if view.round <= EARLY_ROUNDS:
        return view.own
    if view.round % REVIEW_PERIOD == 0:
        return np.full(forward.size, np.nan)
    lie = view.once("lie", lambda: view.rng.standard_normal((1, forward.size)))
    return _cloaked(view, lie, k * sigma, forward)


def _cloaked(view: View, lies: Array, length: float, forward: Array) -> Array:
    """μ plus each lie at that length, with the median honest slope along the way `forward`."""
    across = np.stack([unit(lie - (lie @ forward) * forward) for lie in lies])
    slope = np.median(view.honest @ forward) - view.mean @ forward
    return np.asarray(view.mean + slope * forward + length * across)
