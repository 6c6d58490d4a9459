"""Who sits where in one round."""

from dataclasses import dataclass

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.weighting import site_weights


@dataclass(frozen=True)
class Seating:
    """An entry for each seat that has ever been taken."""

    names: list[str]
    taken: Mask
    joined: Mask
    """A new worker took the seat since the last round."""
    rows: Array
    """How many rows each worker claims; 0 for a stream."""
    overlap: Array
    """The share of those rows that it samples in a round."""

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.taken))

    def weights(self, weighting: str, tolerance: int) -> Array | None:
        """How much each seat counts; None if all count alike. A vacant seat sets no cap."""
        weights = site_weights(weighting, self.names, self.rows * self.taken, tolerance)
        return weights if np.ptp(weights[self.taken]) else None
