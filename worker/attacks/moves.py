"""What attackers remember of a run, and the moves that the adaptive attack chooses among."""

import numpy as np

from byzmd.common import Array, dual_norm
from byzmd.worker.attacks.base import View

MEMORY = 0.9


class Bearings:
    """What the attackers remember of the run, and their moves: lines, walked by a strength."""

    def __init__(self, weights: Array) -> None:
        self.start = weights.copy()
        self.trend = np.zeros(weights.size)
        """A running mean of μ."""
        self.lean = np.zeros(weights.size)
        """A running mean of what they sent, less μ."""
        self.debt = np.zeros(weights.size)
        """The sum of the same."""

    def look(self, view: View) -> None:
        self.view, self.mean = view, view.mean
        self.trend = MEMORY * self.trend + (1 - MEMORY) * view.mean
        # One round's mean is mostly noise. Harm that adds up opposes the mean of many.
        self.push = -unit(self.trend)
        self.noise = float(dual_norm(view.spread, "l2"))

    def note(self, sent: Array) -> None:
        offset = np.atleast_2d(sent).mean(axis=0, dtype=np.float64) - self.mean
        self.lean = MEMORY * self.lean + (1 - MEMORY) * offset
        self.debt += offset

    def along(self, strength: float) -> Array:
        """The honest mean, moved straight along the push."""
        return self.mean + strength * self.noise * self.push

    def disguised(self, strength: float) -> Array:
        """The same move from their own gradients, whose noise widens the defense's thresholds."""
        return self.view.own + strength * self.noise * self.push

    def steered(self, strength: float) -> Array:
        """Whatever puts their running mean there at once, for a defense that judges momentum."""
        goal = strength * (1 - MEMORY) ** 0.5 * self.noise * self.push
        return np.asarray(self.mean + (goal - MEMORY * self.lean) / (1 - MEMORY))

    def coordinatewise(self, strength: float) -> Array:
        """Every coordinate moved by a multiple of its own spread."""
        return np.asarray(self.mean + strength * self.view.spread * np.sign(self.push))

    def opposed(self, strength: float) -> Array:
        """The honest mean shrunk, or turned round: inner-product manipulation."""
        return (1 - strength) * self.mean

    def partisan(self, strength: float) -> Array:
        """Toward, or past, the honest worker whose gradient does most harm."""
        ally = self.view.honest[(self.view.honest @ self.push).argmax()]
        return np.asarray(self.mean + strength * (ally - self.mean))

    def repaying(self, strength: float) -> Array:
        """Against all their lies so far, which lowers evidence that sums the gradients."""
        return self.mean - strength * self.noise * unit(self.debt)

    def pathwise(self, strength: float) -> Array:
        """Along the path of the weights, which shifts evidence that sums their products with it."""
        return self.mean + strength * self.noise * unit(self.view.weights - self.start)


HARMFUL = "along", "disguised", "steered", "coordinatewise", "opposed", "partisan"
AMENDS = ("disguised", 0), ("along", 0), ("repaying", 1), ("pathwise", 1), ("pathwise", -1)
"""Retreats. The first is honesty, for a defense that knows copies when it sees them."""


class Momenta:
    """The honest workers' momenta, which the attackers follow as the master does."""

    def __init__(self, view: View) -> None:
        """Takes this round into those of the view's state."""
        rows = self.rows = view.once("momenta", lambda: np.zeros_like(view.honest))
        self.rounds = view.state["rounds followed"] = view.state.get("rounds followed", 0) + 1
        rows += max(1 - MEMORY, 1 / self.rounds) * (view.honest - rows)
        self.mean = rows.mean(axis=0)
        self.offsets = rows - self.mean
        self.sigma = float(np.median(dual_norm(self.offsets, "l2")))


def zero_sum_noise(view: View, length: float) -> Array:
    """A random row of about this length for each attacker. The rows add up to zero."""
    noise = view.rng.random((view.count, view.weights.size), np.float32)
    noise -= noise.mean(axis=0)
    return noise * (length / (float(dual_norm(noise[0], "l2")) or 1.0))


def unit(vector: Array) -> Array:
    return vector / (float(dual_norm(vector, "l2")) or 1.0)


def way(view: View) -> Array:
    """The unit vector from the first weights that the attackers saw to this round's."""
    return unit(view.weights - view.once("start", lambda: view.weights.astype(np.float64)))
