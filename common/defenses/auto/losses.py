"""How each worker's loss has changed, which its gradients tell without its reporting a loss."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from byzmd.common import Array
from byzmd.common.defenses.auto.part import LONG_RATE, Majority, Part, per_seat

BEND_RATE = 0.25
"""Quick enough to name a reversed sign in the first dozen rounds."""


class Gaps(NamedTuple):
    """How far each loss lies outside the narrowest interval that holds q of them."""

    behind: Array
    ahead: Array
    width: float
    excuse: Array


@dataclass
class Losses(Part):
    risen: Array = per_seat(start=np.nan)
    """Σ ⟨report, step⟩. Errors add up in it, so it fades into the climb, ⟨report, w − w₁⟩, which
    is how steeply the loss rises along the model's way."""
    variance: float = 0.0
    """Of the noise in a typical worker's sum."""
    bend: Array = per_seat()
    """The running mean of climb − risen, the loss's Bregman divergence from the first weights."""
    bend_variance: Array = per_seat()
    fall: float = 0.0
    """How far the median loss is below its highest."""
    progress: float = 0.0
    """The most that it has been."""
    past_progress: float = 0.0
    """Its mean over the run so far, in which a round counts by its number."""

    def follow(self, climbs: Array, rises: Array, number: float, majority: Majority) -> None:
        """A newcomer starts from its climb, and whoever is away fares as the median does."""
        here, usual = majority.present, float(majority.median(rises))
        if (new := np.isnan(self.risen) & here).any():
            self.risen[new] = (climbs - rises - majority.median(self.bend))[new]
        self.risen += np.where(here, rises, usual)
        news = np.where(here, climbs - self.risen - self.bend, 0)
        self.risen += LONG_RATE / 2 * (self.bend + news)
        self.bend += BEND_RATE * news
        self.bend_variance += BEND_RATE * here * (news**2 - self.bend_variance)
        self.variance += float(majority.typical((rises - usual) ** 2)) - LONG_RATE * self.variance
        self.fall = max(self.fall - usual, 0)
        self.progress = max(self.progress, self.fall)
        self.past_progress += 2 / (number + 1) * (self.progress - self.past_progress)

    def gaps(self, units: Array, prior: Array, majority: Majority) -> Gaps:
        """The least gaps in any line of `units`, beyond the `prior`: the intercepts' part of a
        loss, which says only how common an outcome is."""
        risen, q = self.risen / units, majority.honest
        ordered = np.sort(risen[:, majority.seats])
        widths = ordered[:, q - 1 :] - ordered[:, : len(majority.seats) - q + 1]
        low = np.take_along_axis(ordered, widths.argmin(axis=1, keepdims=True), axis=1)
        width, excuse = widths.min(axis=1, keepdims=True), np.abs(prior - majority.median(prior))
        sides = np.fmax(np.array([risen - low - width, low - risen]) - excuse, 0).min(axis=1)
        return Gaps(sides[0], sides[1], float(width.max()), excuse)
