"""The weights as the workers know them, when they are sent as packed differences."""

import numpy as np

from byzmd.common.arrays import Array, State
from byzmd.common.wire.packing import Packed, pack, unpack


class Reference:
    """Each difference is taken from what the workers have, so rounding never adds up."""

    def __init__(self, codec: str, weights: Array) -> None:
        self._codec = codec
        self.state: State = {"weights": np.zeros_like(weights)}
        self._followed: Array | None = None
        self.follow(weights)

    @property
    def weights(self) -> Array:
        return self.state["weights"]

    @property
    def difference(self) -> Packed | None:
        """What led to `weights` from the round before; None after a checkpoint was restored."""
        return self._difference if self._followed is self.weights else None

    def follow(self, weights: Array) -> None:
        self._difference, self._followed = pack(self._codec, weights - self.weights), self.weights
        self._followed += unpack(self._difference)

    def toward(self, weights: Array) -> Packed | None:
        """For a measurement after a step, when the workers still have the weights from before."""
        if self.difference is None:
            return None
        return pack(self._codec, weights - self.weights + unpack(self.difference))
