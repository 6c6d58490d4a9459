"""A steady pull on a few weights, to which the 2-norm leaves room in a large model."""

from dataclasses import dataclass, field

import numpy as np

from byzmd.common import Array
from byzmd.common.arrays import first_layer
from byzmd.common.defenses.auto.part import TINY, Majority, Part, per_seat, ratio
from byzmd.common.defenses.base import Setting

OUTPUTS, RATE, AT_ONCE = 12, 0.25, 16.0
"""So many outputs tell two inputs' directions apart. A twin counts after three looks, or at once
if it is half so many times as loud as the mean input."""
TWINS, LONE, ALIKE = 3, 3.0, 0.01
"""A patch is so many inputs, so much louder than the typical site's, within this squared sine."""


@dataclass
class Narrow(Part):
    strength: Array = per_seat(1)
    """For each input of the first dense layer, the running mean of how far it stands out."""
    twinned: Array = per_seat(1)
    """And of whether it does so in the direction of the strongest."""
    drifts: Array = field(default_factory=lambda: np.zeros(0))
    """A long running mean of each momentum less the median one, in which noise fades."""

    def patch(self, momenta: Array, setting: Setting, reports: Array, majority: Majority) -> Array:
        """A trigger is a few inputs that one site drives far harder than the rest, all as one.
        The only user of some columns drives each in its own way, so it is not cut."""
        at, seats = first_layer(setting.shapes, OUTPUTS) - setting.first, np.arange(len(momenta))
        if not at.size:
            return np.zeros(len(seats))
        own, both = (at >= 0) & (at < momenta.shape[1]), np.zeros((2, *at.shape, len(seats)))
        both[:, own] = momenta[:, at[own]].T, reports[:, at[own]].T
        layer, latest = setting.columns.sum(both)
        lengths = np.linalg.norm(layer, axis=0) + TINY
        loudness = lengths / lengths.mean(axis=0)
        lone = loudness / (majority.typical(loudness)[:, None] + 0.1)
        self.strength = self.strength + RATE * (np.log1p(lone) - self.strength)
        strongest = (layer / lengths)[:, self.strength.argmax(axis=0), seats]
        sines = 1 - (np.einsum("os,ois->is", strongest, layer) / lengths) ** 2
        # A sole holder's gradient has one direction throughout, and a constant input the bias's.
        limit = np.minimum(np.median(sines, axis=0) / 3, sines[-1] / 2 - 1e-6)
        twins = (sines < limit) & (sines < ALIKE / setting.local_steps)
        twins &= (lone > LONE) & (loudness > 0.7)
        twins &= (latest * layer).sum(axis=0) > lengths**2 / 2  # One odd row is seldom drawn.
        rates = (twins * loudness / AT_ONCE).clip(RATE, 1)
        self.twinned = self.twinned + rates * (twins - self.twinned)
        return np.where((self.twinned > 0.5).sum(axis=0) >= TWINS, np.inf, 0)

    def drift(
        self, momenta: Array, setting: Setting, rates: Array, sizes: Array, majority: Majority
    ) -> Array:
        """Under an entropic step, lasting offsets are compared in its dual, the max norm."""
        if self.drifts.shape != momenta.shape:
            self.drifts = np.zeros_like(momenta)
        offsets = momenta / 4 - majority.median(momenta.T) / 4  # These cannot overflow.
        self.drifts += (rates[:, None] / 2 * (offsets - self.drifts)).astype(momenta.dtype)
        longest = setting.columns.max(np.abs(self.drifts).max(axis=1, initial=0))
        longest = longest * np.sqrt(sizes / majority.median(sizes)).clip(0, 1)  # Few rows err more.
        slack = 1 + 1.5 / np.log1p(setting.dim)  # The largest of many offsets varies less.
        return np.asarray(ratio(longest, slack * majority.typical(longest)).clip(0, 1e6) ** 6)
