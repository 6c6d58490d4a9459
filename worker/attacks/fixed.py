"""Attacks that follow a formula, whatever the defense. μ and s are the honest gradients' mean and
standard deviation, coordinate by coordinate."""

from collections import deque

import numpy as np

from byzmd.common import Array, dual_norm
from byzmd.common.defenses.rowwise import gram, squared_distances
from byzmd.worker.attacks.base import Attack, View, whole
from byzmd.worker.attacks.moves import unit

BURST_PERIOD = 20


def sign_flip(view: View, k: float = 1.0) -> Array:
    """−K × own"""
    return -k * view.own


def gaussian(view: View, sigma: float = 1.0) -> Array:
    """N(0, σ²) in every coordinate."""
    return sigma * view.rng.standard_normal((view.count, view.weights.size))


def constant(view: View, value: float) -> Array:
    return np.full(view.weights.size, value)


def huge(view: View, value: float = 1e38) -> Array:
    """By default just inside float32's range: valid, but its square or sum overflows."""
    return constant(view, value)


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


def ipm(view: View, tau: float = 2.0) -> Array:
    """−τμ: inner-product manipulation (Xie, Koyejo and Gupta, 2019)."""
    return -tau * view.mean


def noisy_ipm(view: View, tau: float = 2.0) -> Array:
    """−τμ + N(0, (s/2)²), so that no two attackers send the same."""
    noise = view.rng.standard_normal((view.count, view.weights.size))
    return noise * (view.spread / 2) - tau * view.mean


def alie(view: View, z: float = 1.5) -> Array:
    """μ − zs: "a little is enough" (Baruch, Baruch and Goldberg, 2019)."""
    return view.mean - z * view.spread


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


def sleeper(view: View, tau: float = 5.0) -> Array:
    """Honest for the first half of the run, then −τμ."""
    return view.own if 2 * view.round <= view.rounds else -tau * view.mean


def burst(view: View, tau: float = 50.0) -> Array:
    """−τμ in every 20th round, and honest in between."""
    return view.own if view.round % BURST_PERIOD else -tau * view.mean


def overstate(rows: float = 1e9) -> Attack:
    """Claims so many rows, to be given more weight."""
    return Attack(claimed_rows=whole(rows, "overstate:ROWS", 1, 10**18))


def hide_violation(k: float = 0.05) -> Attack:
    """Every constraint value, less K."""
    return Attack(value_shift=-k)


def fake_violation(k: float = 0.05) -> Attack:
    """Every constraint value, plus K."""
    return Attack(value_shift=k)
