"""What the master broadcasts in a round."""

from dataclasses import dataclass

from byzmd.common.arrays import Array
from byzmd.common.privacy.settings import Release
from byzmd.common.wire.packing import Packed


@dataclass(frozen=True)
class Order:
    number: int
    weights: Array
    step: float = 0.0
    """For local steps."""
    multipliers: tuple[float, ...] = ()
    difference: Packed | None = None
    """Under --compress: what leads to `weights` from those that the workers have."""
    release: Release | None = None
    """Under privacy: what the site has entered in its ledger. It never comes from the wire."""
