"""Rounds under --slices: the coordinator hands out tickets, and counts the slices' receipts.

Both are signed with a key that only the coordinator and the slices have. So a worker carries them
from one to the other, and those two need not speak about any single report.
"""

import hmac
from collections.abc import Iterator
from typing import Any

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.queries.base import Query
from byzmd.common.wire.chunks import PeerError


class Seal:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def on_ticket(self, ticket: pb.Ticket) -> bytes:
        return self._sign(
            "ticket", ticket.serial, ticket.seat, ticket.query, ticket.number, ticket.name
        )

    def on_receipt(self, serial: int, index: int, finite: bool) -> bytes:
        """From the slice of that `index`, which holds the whole part that came with that ticket."""
        return self._sign("receipt", serial, index, finite)

    def _sign(self, *fields: object) -> bytes:
        return hmac.digest(self._key, repr(fields).encode(), "sha256")


class Tickets:
    """A round whose weights are at the slices that `head` lists. A seat's latest ticket counts."""

    def __init__(self, query: Query[Any], head: pb.Ask, seal: Seal, serials: Iterator[int]) -> None:
        self.query, self._head, self._seal, self._serials = query, head, seal, serials
        self._latest: dict[int, int] = {}

    def ask(self, name: str, seat: int, holds: int) -> list[bytes]:
        serial = self._latest[seat] = next(self._serials)
        ticket = pb.Ticket(
            name=name, seat=seat, serial=serial, query=self.query.name, number=self.query.number
        )
        ticket.seal = self._seal.on_ticket(ticket)
        message = pb.MasterMessage(ask=self._head)
        message.ask.ticket = ticket.SerializeToString()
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
