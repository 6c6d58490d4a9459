"""What the master broadcasts in a round."""

from dataclasses import dataclass

from byzmd.common.arrays import Array


@dataclass(frozen=True)
class Order:
    number: int
    weights: Array
    step: float = 0.0
    """For local steps."""
    multipliers: tuple[float, ...] = ()
