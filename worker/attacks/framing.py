"""Attacks on a defense that trusts a majority: join some honest workers, and outvote the rest.

Lengths are in units of σ, the median distance of an honest worker's momentum from their mean.
"""

import numpy as np

from byzmd.common import Array, dual_norm
from byzmd.common.defenses.auto.part import LONG_RATE
from byzmd.common.defenses.rowwise import gram, squared_distances
from byzmd.worker.attacks.adaptive import Shadow
from byzmd.worker.attacks.base import View
from byzmd.worker.attacks.moves import Momenta, unit, way, zero_sum_noise

CHOOSING_ROUNDS = 20
VICTIMS = 2
DISGUISE = 0.2
"""Each attacker's own noise, in honest spreads: enough not to be taken for copies."""
BLOW = 1e6


def frame(view: View, k: float = 1.5) -> Array:
    """The mean of the most central honest workers, moved Kσ away from the two least central."""
    momenta = Momenta(view)
    if momenta.rounds <= CHOOSING_ROUNDS:
        order = np.argsort(dual_norm(momenta.offsets, "l2"))
        view.state["sides"] = order[: max(1, _majority(view) - view.count)], order[-VICTIMS:]
    allies, victims = view.state["sides"]
    away, friendly = momenta.offsets[victims].sum(axis=0), momenta.rows[allies]
    # What is orthogonal to the allies' momenta puts the attackers in no conflict with them.
    away -= np.linalg.lstsq(friendly @ friendly.T, friendly @ away)[0] @ friendly
    noise = zero_sum_noise(view, DISGUISE * float(dual_norm(view.spread, "l2")))
    return np.asarray(view.honest[allies].mean(axis=0) - k * momenta.sigma * unit(away) + noise)


def coup(view: View, k: float = 2.0) -> Array:
    """`frame`, until too few honest workers are left to outvote them; then a huge step uphill."""
    state, shadow = view.state, view.once("shadow", lambda: Shadow(view))
    if state.get("blows"):
        state["blows"] += 1
        return np.asarray(-BLOW * state["blows"] * unit(view.mean))
    rows = frame(view, k)
    excluded = shadow.play(view, rows).excluded
    if excluded is not None:
        left = np.count_nonzero(~excluded[: -view.count])
        state["blows"] = int(left < _majority(view))
    return rows


def shun(view: View, k: float = 1.0) -> Array:
    """μ, moved Kσ away from the most unusual honest worker, so that its loss rises."""
    momenta = Momenta(view)
    if momenta.rounds <= CHOOSING_ROUNDS:
        view.state["victim"] = dual_norm(momenta.offsets, "l2").argmax()
    away = -k * momenta.sigma * unit(momenta.offsets[view.state["victim"]])
    noise = zero_sum_noise(view, float(dual_norm(view.spread, "l2")))
    return np.asarray(view.mean + away + noise)


def oust(view: View, k: float = 2.0) -> Array:
    """Each copies an ally, of the tightest honest workers that complete a majority with them, less
    K times the other honest workers' median offset, along the farthest one's momentum."""
    momenta, forward = Momenta(view), way(view)
    if momenta.rounds <= CHOOSING_ROUNDS:
        count = max(1, _majority(view) - view.count)
        gaps = squared_distances(gram(momenta.rows))
        founder = np.sort(gaps)[:, : max(count, 2)].sum(axis=1).argmin()
        view.state["order"] = np.split(gaps[founder].argsort(), [count])
    allies, others = view.state["order"]
    copies = view.honest[allies[np.arange(view.count) % len(allies)]]
    if not others.size:
        return np.asarray(copies)
    offsets = dual_norm(momenta.rows[others] - momenta.rows[allies].mean(axis=0), "l2")
    farthest = momenta.rows[others[offsets.argmax()]]
    across = unit(farthest - (farthest @ forward) * forward)
    return np.asarray(copies - k * np.median(offsets) * across)


def rig(view: View, k: float = 1e-4) -> Array:
    """Almost nothing, with a slope of ±K that swings against the noisiest honest worker's."""
    state, momenta, forward = view.state, Momenta(view), way(view)
    rate = max(LONG_RATE, 1 / momenta.rounds)
    noise = np.log1p(dual_norm(view.honest - momenta.rows, "l2") / (momenta.sigma or 1))
    slopes = view.honest @ forward
    swings = np.sign(slopes - state.get("slopes", 0))
    for name, values in ("noise", noise), ("slopes", slopes):
        state[name] = (1 - rate) * state.get(name, 0) + rate * values
    return np.asarray(-k * swings[state["noise"].argmax()] * forward)


def _majority(view: View) -> int:
    """q: how many workers the master takes to be honest."""
    seats, tolerate = len(view.honest) + view.count, view.target.tolerate
    return seats - min((seats - 1) // 2, seats if tolerate is None else tolerate)
