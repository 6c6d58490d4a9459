"""The protocol that every problem follows, a user's own included."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from byzmd.common import Array, Rng


@dataclass(frozen=True)
class Shard:
    """What the function that makes a user's problem is called with."""

    index: int | None
    """This worker's number, from 0; None for the copy that computes the metrics."""
    count: int
    data: Path | None
    batch_size: int


class Problem(Protocol):
    """A loss that one worker can sample. `CompleteProblem` lists the optional members."""

    def initial_weights(self) -> Array:
        """Flat; its dtype, float32 or float64, is the run's."""
        ...

    def gradient(self, weights: Array, rng: Rng) -> Array: ...
