"""The messages that put a query: encoded once for all, or under --slices a ticket for each seat."""

import hmac
import json
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import PeerError
from byzmd.common.queries.base import Query
from byzmd.common.wire.chunks import dtype_code, encode

SEAL_BYTES = 32


class Broadcast:
    """A query with its weights: whole, or as a difference from those of the round before."""

    def __init__(self, query: Query[Any]) -> None:
        self.query, self._base = query, query.number - query.is_round

    def ask(self, name: str, seat: int, holds: int) -> list[bytes]:
        """The messages for that worker's stream, which `holds` the weights of that round."""
        return self._packed if self.query.difference and holds == self._base else self.whole

    def is_finite_elsewhere(self, seat: int, report: pb.Report) -> bool:
        """Of the columns that the report does not carry. A PeerError if some are missing."""
        return True

    @cached_property
    def whole(self) -> list[bytes]:
        return list(encode(pb.MasterMessage(ask=self.query.head()), self.query.weights))

    @cached_property
    def _packed(self) -> list[bytes]:
        query, head = self.query, self.query.head()
        assert query.difference is not None
        head.from_zero, head.unpacked = self._base == 0, dtype_code(query.weights)
        return list(encode(pb.MasterMessage(ask=head), query.difference))


class Ticket(NamedTuple):
    name: str
    seat: int
    serial: int
    query: str
    number: int


class Seal:
    def __init__(self, key: bytes) -> None:
        self._sign = partial(hmac.digest, key, digest="sha256")

    def issue(self, ticket: Ticket) -> bytes:
        return self._sign(text := json.dumps(ticket).encode()) + text

    def read(self, raw: bytes) -> Ticket | None:
        """None unless this seal has issued it."""
        seal, text = raw[:SEAL_BYTES], raw[SEAL_BYTES:]
        is_issued = text.startswith(b"[") and hmac.compare_digest(seal, self._sign(text))
        return Ticket(*json.loads(text)) if is_issued else None

    def on_receipt(self, serial: int, index: int, finite: bool) -> bytes:
        """From the slice of that `index`, which holds the whole part that came with that ticket."""
        return self._sign(f"receipt {serial} {index} {finite}".encode())


class Tickets(Broadcast):
    """A round whose weights are at the slices that `head` lists. A seat's latest ticket counts.

    Tickets and the slices' receipts are signed with a key that only the coordinator and the slices
    have. So a worker carries them between those two, which need not speak about any single report.
    """

    def __init__(self, query: Query[Any], head: pb.Ask, seal: Seal, serials: Iterator[int]) -> None:
        super().__init__(query)
        self._head, self._seal, self._serials = head, seal, serials
        self._latest: dict[int, int] = {}

    def ask(self, name: str, seat: int, holds: int) -> list[bytes]:
        serial = self._latest[seat] = next(self._serials)
        message, query = pb.MasterMessage(ask=self._head), self.query
        message.ask.ticket = self._seal.issue(Ticket(name, seat, serial, query.name, query.number))
        return [message.SerializeToString()]

    def is_finite_elsewhere(self, seat: int, report: pb.Report) -> bool:
        if not self.query.is_round:
            return True
        if len(report.receipts) != len(self._head.slices):
            raise PeerError(f"{len(report.receipts)} receipts for {len(self._head.slices)} slices")
        for index, receipt in enumerate(report.receipts):
            seal = self._seal.on_receipt(self._latest[seat], index, receipt.finite)
            if not hmac.compare_digest(receipt.seal, seal):
                raise PeerError(f"no valid part to slice {index}")
        return all(receipt.finite for receipt in report.receipts)
