"""Which workers to show as unusual: they differ from the others, and are accused of nothing."""

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses.auto import thresholds
from byzmd.common.defenses.auto.memory import Memory
from byzmd.common.defenses.auto.shares import Shares

REASONS = {
    1: "its gradients differ much more from the others' than theirs do from each other",
    2: "it leans the same way as some others, and they count for less together",
    3: "its gradients seem to work against the others' progress, though not beyond doubt",
}
MOST_ODD = 3.0
"""What one review counts for at most, so that one wild report makes nobody unusual."""


def follow_oddness(memory: Memory, shares: Shares, seats: Array, rate: float) -> None:
    """Update who is unusual. A worker keeps its first reason for as long as it stays so."""
    signs = np.stack(
        [
            shares.lengths / thresholds.UNUSUAL_LENGTH,
            thresholds.CLIPPED / shares.bloc,
            thresholds.CLIPPED / shares.doubt,
        ]
    )
    oddness, reasons = memory.oddness[seats], memory.unusual[seats]
    oddness += rate * (np.minimum(signs.max(axis=0), MOST_ODD) - oddness)
    stays = oddness > np.where(reasons, thresholds.ORDINARY, 1)
    memory.oddness[seats] = oddness
    memory.unusual[seats] = stays * np.where(reasons, reasons, signs.argmax(axis=0) + 1)


def unusual(memory: Memory) -> dict[int, str]:
    seats = (memory.unusual * ~memory.excluded).nonzero()[0]
    return {seat: REASONS[memory.unusual[seat]] for seat in seats.tolist()}
