"""A table does not change by itself. This worker was always like the rest, and at once its
gradients became twice as long and as noisy. That accuses it for as long as they stay so."""

import math
from dataclasses import dataclass

import numpy as np

from byzmd.common import Array, Mask
from byzmd.common.defenses.auto.part import ERRORS, TINY, Majority, Part, per_seat

LOUD = math.log(2)
SPAN = 64
"""Reports on each side of a jump, to find one in batches of a single row. Half is tried too."""
REASON = "its gradients suddenly became far longer and noisier, and the others' did not"


@dataclass
class Jump(Part):
    logs: Array = per_seat(2 * SPAN, 3)
    """Newest first, in units of LOUD: the logarithms of a surprise's and a report's length less
    the median's, and the report's as it is."""
    loudest: Array = per_seat(2)
    """Before a jump, for each span. A class's only holder starts loud, and then comes and goes."""
    jumped: Mask = per_seat(start=False)

    def follow(self, noise: Array, squares: Array, majority: Majority) -> None:
        logs = np.log(np.array([noise, squares, squares]) + TINY) / (2 * LOUD)
        logs[:2] = (logs[:2] - majority.median(logs[:2])[:, None]).clip(-ERRORS, ERRORS)
        np.copyto(self.logs, np.concatenate([logs[None], self.logs[:-1]]), where=majority.present)

    def ratios(self, reports: Array, majority: Majority) -> tuple[Array, Array]:
        """The ratios, and how loud each worker is, whether it has jumped or not."""
        loud = np.zeros(len(reports))
        for span, loudest in zip((SPAN // 2, SPAN), self.loudest, strict=True):
            parts = self.logs[: 2 * span].reshape(8, -1, *self.logs.shape[1:]).mean(axis=1)
            before = parts[4:].mean(axis=0) * span / (reports - span).clip(span / 2, span)
            means = np.array([parts[:4].mean(axis=0), before, parts[3] - parts[4]])
            means[:, :2] -= majority.median(means[:, :2])[..., None]
            after, before, (*sudden, own) = means
            size, error = (after - before)[:2].min(axis=0), self.logs[:span, 1].std(axis=0)
            level = after[:2].min(axis=0)  # A quiet spell, and then a usual one, is no jump.
            found = (size > np.maximum(1, ERRORS * error / span**0.5)) & (reports > 1.5 * span)
            found &= (level > 1) & (np.maximum(*sudden) > 1) & (own > 0.5)
            self.jumped |= found & (np.fmax(loudest, before[1], out=loudest) < 1)
            loud = np.maximum(loud, level)
        self.jumped &= loud > 0.5
        return self.jumped * loud, loud
