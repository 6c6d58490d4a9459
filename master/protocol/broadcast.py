"""A tensor's messages, encoded once for all the workers that get them."""

from functools import cached_property
from typing import Any, Protocol

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.queries.base import Query
from byzmd.common.wire import frames
from byzmd.common.wire.chunks import dtype_code


class Request(Protocol):
    """How an exchange puts its query: by a `Broadcast`, or under --slices by `Tickets`."""

    query: Query[Any]

    def ask(self, name: str, seat: int, holds: int) -> list[bytes]:
        """The messages for that worker's stream, which `holds` the weights of that round."""
        ...

    def is_finite_elsewhere(self, seat: int, report: pb.Report) -> bool:
        """Of the columns that the report does not carry. A PeerError if some are missing."""
        ...


class Broadcast:
    """A query with its weights: whole, or as a difference from those of the round before."""

    def __init__(self, query: Query[Any]) -> None:
        self.query, self._base = query, query.number - query.is_round

    def ask(self, name: str, seat: int, holds: int) -> list[bytes]:
        return self._packed if self.query.difference and holds == self._base else self.whole

    def is_finite_elsewhere(self, seat: int, report: pb.Report) -> bool:
        return True

    @cached_property
    def whole(self) -> list[bytes]:
        return list(frames.encode(pb.MasterMessage(ask=self.query.head()), self.query.weights))

    @cached_property
    def _packed(self) -> list[bytes]:
        query, head = self.query, self.query.head()
        assert query.difference is not None
        head.from_zero, head.unpacked = self._base == 0, dtype_code(query.weights)
        return list(frames.encode(pb.MasterMessage(ask=head), query.difference))
