"""A table does not change by itself. This worker was like the rest, and at once its gradients
became twice as long and as noisy. That accuses it for as long as they stay so."""

import math
from dataclasses import dataclass

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses.auto.majority import TINY, Majority
from byzmd.common.defenses.auto.part import ERRORS, Part, per_seat

LOUD = math.log(2)
SPAN = 32
"""Reports on each side of a jump: enough to find a threefold one in batches of a single row."""
REASON = "its gradients suddenly became far longer and noisier, and the others' did not"


@dataclass
class Jump(Part):
    logs: Array = per_seat(2 * SPAN, 3)
    """Newest first: the logarithms of a surprise's and a report's length less the median's, and
    the report's as it is."""
    jumped: Mask = per_seat(start=False)

    def follow(self, noise: Array, squares: Array, majority: Majority) -> None:
        logs = np.log(np.array([noise, squares, squares]) + TINY) / 2
        logs[:2] = (logs[:2] - majority.median(logs[:2])[:, None]).clip(-ERRORS, ERRORS)
        np.copyto(self.logs, np.concatenate([logs[None], self.logs[:-1]]), where=majority.present)

    def ratios(self, reports: Array, majority: Majority) -> Array:
        parts = self.logs.reshape(8, -1, *self.logs.shape[1:]).mean(axis=1)
        parts[:, :2] -= majority.median(parts[:, :2])[..., None]
        (noisy, long, _), (_, sudden, own) = parts[:4].mean(axis=0), parts[3] - parts[4]
        before = parts[4:, 1].mean(axis=0) * SPAN / (reports - SPAN).clip(SPAN / 2, SPAN)
        size, error = long - before, self.logs[:SPAN, 1].std(axis=0) / SPAN**0.5
        found = (np.minimum(noisy, size) > np.maximum(LOUD, ERRORS * error)) & (before < LOUD / 2)
        found &= (sudden > 0.75 * size) & (own > LOUD / 2) & (reports > 1.5 * SPAN)
        loud = np.maximum(np.minimum(noisy, long), before) / LOUD
        self.jumped = found | self.jumped & (loud > 0.5)
        return np.asarray(self.jumped * loud.clip(0))
