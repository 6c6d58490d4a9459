"""Under an entropic step, offsets are compared in the max norm: the dimension hides no pull."""

from dataclasses import dataclass, field

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto.majority import Majority, ratio
from byzmd.common.defenses.auto.part import Part
from byzmd.common.defenses.base import Setting


@dataclass
class Drift(Part):
    drifts: Array = field(default_factory=lambda: np.zeros(0))
    """A long running mean of each momentum less the median one, in which noise fades."""

    def ratios(
        self, momenta: Array, rates: Array, sizes: Array, majority: Majority, setting: Setting
    ) -> Array:
        if self.drifts.shape != momenta.shape:
            self.drifts = np.zeros_like(momenta)
        offsets = momenta / 4 - majority.median(momenta.T) / 4  # These cannot overflow.
        self.drifts += (rates[:, None] / 2 * (offsets - self.drifts)).astype(momenta.dtype)
        # A small site's rows lie farther from the truth.
        scales = np.sqrt(sizes / majority.median(sizes)).clip(0, 1)
        longest = scales * setting.columns.max(np.abs(self.drifts).max(axis=1, initial=0))
        slack = 1 + 1.5 / np.log1p(setting.dim)  # The largest of many offsets varies less.
        return np.asarray(ratio(longest, slack * majority.typical(longest)).clip(0, 1e6) ** 6)
