"""A tensor's messages, encoded once for all the workers that get them."""

from functools import cached_property
from typing import Protocol

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.arrays import Array
from byzmd.common.wire import frames
from byzmd.common.wire.chunks import Payload, dtype_code
from byzmd.common.wire.packing import Packed


def encode(round: pb.Round | None, tensor: Payload) -> list[bytes]:
    """The messages of a round, or else of the fixed state."""
    head = pb.MasterMessage(round=round, fixed_state=pb.Tensor() if round is None else None)
    return list(frames.encode(head, tensor))


class Request(Protocol):
    """How an exchange asks for reports: by a `Broadcast`, or under --slices by `Tickets`."""

    task: "pb.Task.ValueType"
    number: int

    def ask(self, name: str, seat: int, holds: int | None) -> list[bytes]:
        """The messages for that worker's stream, which `holds` the weights of that round."""
        ...

    def is_finite_elsewhere(self, seat: int, report: pb.Report) -> bool:
        """Of the columns that the report does not carry. A PeerError if some are missing."""
        ...


class Broadcast:
    """A round's weights, whole or as a `difference` from those of the gradients' round before."""

    def __init__(self, order: pb.Round, weights: Array, difference: Packed | None = None) -> None:
        self.task, self.number = order.task, order.number
        self._order, self._weights, self._difference = order, weights, difference
        self._base = order.number - (order.task == pb.TASK_GRADIENT)

    def ask(self, name: str, seat: int, holds: int | None) -> list[bytes]:
        return self.messages(holds)

    def is_finite_elsewhere(self, seat: int, report: pb.Report) -> bool:
        return True

    def messages(self, holds: int | None) -> list[bytes]:
        """For a stream that `holds` that round's weights: 0 for none, None if it cannot unpack."""
        return self._packed if self._difference and holds == self._base else self._whole

    @cached_property
    def _whole(self) -> list[bytes]:
        return encode(self._order, self._weights)

    @cached_property
    def _packed(self) -> list[bytes]:
        assert self._difference is not None
        order = pb.Round(from_zero=self._base == 0, unpacked=dtype_code(self._weights))
        order.MergeFrom(self._order)
        return encode(order, self._difference)
