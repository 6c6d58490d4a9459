"""What attackers remember of a run, and the moves that the adaptive attack chooses among."""

from collections.abc import Callable

import numpy as np

from byzmd.common import Array, dual_norm
from byzmd.worker.attacks.base import View

MEMORY = 0.9


class Bearings:
    """What the attackers remember of the run, as the directions that their moves take."""

    def __init__(self, weights: Array) -> None:
        self.start = weights.copy()
        self.trend = np.zeros(weights.size)
        """A running mean of μ."""
        self.lean = np.zeros(weights.size)
        """A running mean of what they sent, less μ."""
        self.debt = np.zeros(weights.size)
        """The sum of the same."""

    def look(self, view: View) -> None:
        self.trend = MEMORY * self.trend + (1 - MEMORY) * view.mean
        # One round's mean is mostly noise. Harm that adds up opposes the mean of many.
        self.push = -unit(self.trend)
        self.noise = float(dual_norm(view.spread, "l2"))

    def note(self, view: View, sent: Array) -> None:
        offset = np.atleast_2d(sent).mean(axis=0, dtype=np.float64) - view.mean
        self.lean = MEMORY * self.lean + (1 - MEMORY) * offset
        self.debt += offset


class Momenta:
    """The honest workers' momenta, which the attackers follow as the master does."""

    def __init__(self, honest: Array) -> None:
        self.rows, self.rounds = np.zeros_like(honest), 0

    @staticmethod
    def follow(view: View) -> "Momenta":
        """Those in the view's state, with this round taken in."""
        momenta = view.once("momenta", lambda: Momenta(view.honest))
        momenta._take(view.honest)
        return momenta

    def _take(self, honest: Array) -> None:
        self.rounds += 1
        self.rows += max(1 - MEMORY, 1 / self.rounds) * (honest - self.rows)
        self.mean = self.rows.mean(axis=0)
        self.offsets = self.rows - self.mean
        self.sigma = float(np.median(dual_norm(self.offsets, "l2")))


def zero_sum_noise(view: View, length: float) -> Array:
    """A random row of about this length for each attacker. The rows add up to zero."""
    noise = view.rng.random((view.count, view.weights.size), np.float32)
    noise -= noise.mean(axis=0)
    return noise * (length / (float(dual_norm(noise[0], "l2")) or 1.0))


Move = Callable[[View, Bearings, float], Array]
"""A line, walked by a strength."""


def along(view: View, b: Bearings, strength: float) -> Array:
    """The honest mean, moved straight along the push."""
    return view.mean + strength * b.noise * b.push


def disguised(view: View, b: Bearings, strength: float) -> Array:
    """The same move from their own gradients, whose noise widens the defense's thresholds."""
    return view.own + strength * b.noise * b.push


def steered(view: View, b: Bearings, strength: float) -> Array:
    """Whatever puts their running mean there at once, for a defense that judges momentum."""
    goal = strength * (1 - MEMORY) ** 0.5 * b.noise * b.push
    return np.asarray(view.mean + (goal - MEMORY * b.lean) / (1 - MEMORY))


def coordinatewise(view: View, b: Bearings, strength: float) -> Array:
    """Every coordinate moved by a multiple of its own spread."""
    return np.asarray(view.mean + strength * view.spread * np.sign(b.push))


def opposed(view: View, b: Bearings, strength: float) -> Array:
    """The honest mean shrunk, or turned round: inner-product manipulation."""
    return (1 - strength) * view.mean


def partisan(view: View, b: Bearings, strength: float) -> Array:
    """Toward, or past, the honest worker whose gradient does most harm."""
    ally = view.honest[(view.honest @ b.push).argmax()]
    return np.asarray(view.mean + strength * (ally - view.mean))


def repaying(view: View, b: Bearings, strength: float) -> Array:
    """Against all their lies so far, which lowers evidence that sums the gradients."""
    return view.mean - strength * b.noise * unit(b.debt)


def pathwise(view: View, b: Bearings, strength: float) -> Array:
    """Along the path of the weights, which shifts evidence that sums their products with it."""
    return view.mean + strength * b.noise * unit(view.weights - b.start)


HARMFUL: tuple[Move, ...] = (along, disguised, steered, coordinatewise, opposed, partisan)
AMENDS = (disguised, 0.0), (along, 0.0), (repaying, 1.0), (pathwise, 1.0), (pathwise, -1.0)
"""Retreats. The first is honesty, for a defense that knows copies when it sees them."""


def unit(vector: Array) -> Array:
    return vector / (float(dual_norm(vector, "l2")) or 1.0)


def way(view: View) -> Array:
    """The unit vector from the first weights that the attackers saw to this round's."""
    return unit(view.weights - view.once("start", lambda: view.weights.astype(np.float64)))
