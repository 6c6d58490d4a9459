"""Rounds under --slices: the coordinator hands out tickets, and counts the slices' receipts.

Both are signed with a key that only the coordinator and the slices have. So a worker carries them
from one to the other, and those two need not speak about any single report.
"""

import hmac
from collections.abc import Iterator

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.wire.chunks import PeerError


class Seal:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def on_ticket(self, ticket: pb.Ticket) -> bytes:
        return self._sign(
            "ticket", ticket.serial, ticket.seat, ticket.task, ticket.number, ticket.name
        )

    def on_receipt(self, serial: int, index: int, finite: bool) -> bytes:
        """From the slice of that `index`, which holds the whole part that came with that ticket."""
        return self._sign("receipt", serial, index, finite)

    def _sign(self, *fields: object) -> bytes:
        return hmac.digest(self._key, repr(fields).encode(), "sha256")


class Tickets:
    """A round whose weights are at the slices that `order` lists. A seat's latest ticket counts."""

    def __init__(self, order: pb.Round, seal: Seal, serials: Iterator[int]) -> None:
        self.task, self.number = order.task, order.number
        self._order, self._seal, self._serials = order, seal, serials
        self._latest: dict[int, int] = {}

    def ask(self, name: str, seat: int, holds: int | None) -> list[bytes]:
        serial = self._latest[seat] = next(self._serials)
        ticket = pb.Ticket(name=name, seat=seat, serial=serial, task=self.task, number=self.number)
        ticket.seal = self._seal.on_ticket(ticket)
        message = pb.MasterMessage(round=self._order)
        message.round.ticket = ticket.SerializeToString()
        return [message.SerializeToString()]

    def is_finite_elsewhere(self, seat: int, report: pb.Report) -> bool:
        if self.task != pb.TASK_GRADIENT:
            return True
        if len(report.receipts) != len(self._order.slices):
            raise PeerError(f"{len(report.receipts)} receipts for {len(self._order.slices)} slices")
        for index, receipt in enumerate(report.receipts):
            seal = self._seal.on_receipt(self._latest[seat], index, receipt.finite)
            if not hmac.compare_digest(receipt.seal, seal):
                raise PeerError(f"no valid part to slice {index}")
        return all(receipt.finite for receipt in report.receipts)
