"""The weights that a worker keeps under --compress, to which the master's differences are added."""

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.arrays import Array
from byzmd.common.wire.chunks import PeerError


class KeptWeights:
    """They last as long as the stream to the master."""

    def __init__(self) -> None:
        self.number = 0
        """The round that they are of; 0 before the first."""
        self._weights: Array | None = None

    def complete(self, head: pb.Ask, weights: Array, columns: slice = slice(None)) -> None:
        """Make those columns of `weights` whole in place, if they came as a difference."""
        if head.unpacked and not head.from_zero:
            if self._weights is None or self._weights.shape != weights.shape:
                raise PeerError("a difference from weights that it never sent")
            weights[columns] += self._weights[columns]

    def keep(self, number: int, weights: Array) -> None:
        self.number, self._weights = number, weights.copy()  # A problem may write to its argument.
