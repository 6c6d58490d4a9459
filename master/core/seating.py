"""Who sits where in one round, and what is held against whom."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.job.weighting import site_weights


@dataclass(frozen=True)
class Seating:
    """An entry for each seat that has ever been taken."""

    names: list[Any]
    taken: Mask
    joined: Mask
    """A new worker took the seat since the last round."""
    rows: Array
    """How many rows each worker claims; 0 for a stream."""

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.taken))

    def overlap(self, samples: int) -> Array:
        """The share of its rows that each worker draws in a round; 0 for a stream."""
        return np.asarray(samples / np.where(self.rows > 0, self.rows, np.inf))

    def weights(self, weighting: str, tolerance: int) -> Array | None:
        """How much each seat counts; None if all count alike. A vacant seat sets no cap."""
        weights = site_weights(weighting, self.names, self.rows * self.taken, tolerance)
        return weights if np.ptp(weights[self.taken]) else None


@dataclass(frozen=True)
class Standing:
    """What the defense holds against whom, as a round opens."""

    excluded: frozenset[int] = frozenset()
    notices: dict[str, str] = field(default_factory=dict)
    """By name, the words in which a worker is told."""
