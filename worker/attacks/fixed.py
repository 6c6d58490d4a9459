"""Attacks that follow a formula, whatever the defense. μ and s are the honest gradients' mean and
standard deviation, coordinate by coordinate."""

from collections import deque
from typing import Any

import numpy as np

from byzmd.common import Array, dual_norm
from byzmd.common.defenses.rowwise import gram, squared_distances
from byzmd.worker.attacks.base import Attack, View, whole
from byzmd.worker.attacks.moves import unit

BURST_PERIOD = 20


def _noise(view: View) -> Array:
    return view.rng.standard_normal((view.count, view.weights.size))


def rush(view: View, k: float = 1.0) -> Array:
    """One fixed vector of ±K. It takes no gradient, so it answers before any honest worker."""
    fixed = np.random.default_rng(0)  # Not the run's seed: rushers that never meet have to agree.
    return np.asarray(k * view.once("signs", lambda: fixed.choice([-1.0, 1.0], view.weights.size)))


def stale(rounds: float = 10) -> Attack:
    """Its own gradient of ROUNDS rounds ago, or its first while it has none that old."""
    age = whole(rounds, "stale:ROUNDS", least=1, most=10**9)

    def send(view: View) -> Array:
        sent: deque[Array] = view.state.setdefault("sent", deque(maxlen=age + 1))
        sent.append(view.own.copy())
        return sent[0].copy()

    return Attack(send)


def min_max(view: View) -> Array:
    """μ − γs, with the largest γ that leaves it no farther from any honest gradient than two of
    those are from each other (Shejwalkar and Houmansadr, 2021)."""
    length = dual_norm(view.spread, "l2")
    if length == 0:
        return view.mean
    direction = view.spread / length
    offsets = view.honest - view.mean
    products = gram(offsets)
    # ‖offset + γ·direction‖² = diameter² is a quadratic in γ for each honest gradient.
    room = squared_distances(products).max() - products.diagonal()
    along = offsets @ direction
    return np.asarray(view.mean - (np.sqrt(along**2 + room) - along).min() * direction)


def mimic(worker: float = 0) -> Attack:
    """One honest worker's gradient, to overweight its data (Karimireddy, He and Jaggi, 2022)."""
    index = whole(worker, "mimic:WORKER", least=0, most=10**9)
    return Attack(lambda view: view.honest[index % len(view.honest)].copy(), colludes=True)


def shift(view: View, k: float = 1.5) -> Array:
    """own + K‖s‖₂·u, for a random unit vector u that is drawn once."""
    direction = view.once("direction", lambda: unit(view.rng.standard_normal(view.weights.size)))
    return np.asarray(view.own + k * dual_norm(view.spread, "l2") * direction)


ALONE: dict[str, Any] = {
    "sign-flip": lambda view, k=1.0: -k * view.own,
    "gaussian": lambda view, sigma=1.0: sigma * _noise(view),
    # By default just inside float32's range: valid, but its square or sum overflows.
    "huge": lambda view, value=1e38: np.full(view.weights.size, value),
    "zero": lambda view: np.zeros(view.weights.size),
    "nan": lambda view: np.full(view.weights.size, np.nan),
    "inf": lambda view: np.full(view.weights.size, np.inf),
    "rush": rush,
}
COLLUDING: dict[str, Any] = {
    # Inner-product manipulation (Xie, Koyejo and Gupta, 2019). With noise, no two send the same.
    "ipm": lambda view, tau=2.0: -tau * view.mean,
    "noisy-ipm": lambda view, tau=2.0: _noise(view) * (view.spread / 2) - tau * view.mean,
    # "A little is enough" (Baruch, Baruch and Goldberg, 2019).
    "alie": lambda view, z=1.5: view.mean - z * view.spread,
    "sleeper": lambda view, tau=5.0: -tau * view.mean if 2 * view.round > view.rounds else view.own,
    "burst": lambda view, tau=50.0: view.own if view.round % BURST_PERIOD else -tau * view.mean,
    "min-max": min_max,
    "shift": shift,
}
