"""The constants of Ding, Wei and Jovanović's theorem, and what follows from them."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    """The assumptions of one run; docs/reference/algorithm.md defines them."""

    deviation_bound: float
    """C"""
    diameter: float
    """W"""
    divergence_bound: float
    """R²"""
    failure_probability: float
    """δ"""
    workers: int
    """m"""
    rounds: int
    """T"""

    @property
    def delta(self) -> float:
        """Δ = R + 2 √(2 log(8√2 mT/δ))"""
        events = 8 * math.sqrt(2) * self.workers * self.rounds / self.failure_probability
        return math.sqrt(self.divergence_bound) + 2 * math.sqrt(2 * math.log(events))

    @property
    def drift_threshold(self) -> float:
        """I_B = 4 C Δ √(2T)"""
        return 4 * self.deviation_bound * self.delta * math.sqrt(2 * self.rounds)

    @property
    def pull_threshold(self) -> float:
        """I_A = 4 W C Δ √(2T)"""
        return self.diameter * self.drift_threshold


def theory_step(c: float, smoothness: float, alpha: float, workers: int, rounds: int) -> float:
    """The step that gives the published rate, for a fraction `alpha` of attackers."""
    return 1 / max(2 * smoothness, max(alpha, 1 / math.sqrt(workers)) * c * math.sqrt(rounds))


def risk_bound(k: Constants, step: float, alpha: float, simplex: bool) -> float:
    """The bound on the excess risk of the mean of all iterates, for a step of at most 1/(2L)."""
    c, m, t = k.deviation_bound, k.workers, k.rounds
    start = 2 * k.divergence_bound / (step * t)
    bias = c * k.delta * (1 + 4 * alpha * math.sqrt(m)) / math.sqrt(m * t)
    noise, attack = (c * k.delta) ** 2 / m, (alpha * c) ** 2
    if simplex:
        return start + 8 * bias + step * (4 * noise + 32 * attack)
    return start + 8 * math.sqrt(2) * k.diameter * bias + step * (32 * noise + 64 * attack)
