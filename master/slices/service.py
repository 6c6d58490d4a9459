"""Where workers meet a slice: a stream for each ticket, with the weights out and a gradient in."""

import asyncio

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array, PeerError, Record, is_valid
from byzmd.common.queries import query_named
from byzmd.common.wire import HOLDS, TICKET
from byzmd.common.wire.chunks import Assembler, decode
from byzmd.master.protocol.broadcast import Broadcast, Seal, Ticket
from byzmd.master.protocol.outputs import Accounts, Ending, Status
from byzmd.master.transport.listener import Context, Door, Service


class SliceService(Service):
    """A seat's row is written only by the stream of its latest ticket, and only until `close`.

    The coordinator accepts only that ticket's receipts. So a row that it counts is whole, and
    cannot be changed afterwards.
    """

    name, method = "byzmd.v1.Slice", "Exchange"

    def __init__(self, door: Door, index: int, seal: Seal) -> None:
        super().__init__(door)
        self._index, self.accounts = index, Accounts()
        self._running: dict[int, asyncio.Timeout] = {}
        self.start_over(seal)

    def start_over(self, seal: Seal) -> None:
        """End every stream. Earlier tickets are void."""
        self._seal, self._serials = seal, dict[int, int]()
        self.close()
        while self._running:
            self._running.popitem()[1].reschedule(0)

    def open(self, broadcast: Broadcast, rows: Array) -> None:
        self._broadcast: Broadcast | None = broadcast
        self._rows = rows

    def close(self) -> None:
        """A download that has begun goes on, and an upload ends without a receipt."""
        self._broadcast = None

    async def serve(self, context: Context) -> None:
        ticket, holds = self._admit(context)
        self._count_stream(ticket.name)
        try:
            async with (running := asyncio.timeout(None)):
                self._running[ticket.seat] = running
                return await self._converse(ticket, holds, context)
        except TimeoutError:
            pass  # An Ending that is raised here would keep this error, and so the weights.
        finally:
            if self._running.get(ticket.seat) is running:
                del self._running[ticket.seat]
        raise Ending(Status.UNAVAILABLE, "the ticket no longer holds")

    def _admit(self, context: Context) -> tuple[Ticket, int]:
        given: Record = dict(context.invocation_metadata() or ())
        if not (ticket := self._seal.read(given.get(TICKET, b""))):
            raise Ending(Status.PERMISSION_DENIED, "the ticket is forged, or from before a restart")
        self._check_invite(ticket, context)
        if ticket.serial <= self._serials.get(ticket.seat, 0):
            raise Ending(Status.PERMISSION_DENIED, "the ticket has been used, or a later one has")
        self._serials[ticket.seat] = ticket.serial
        if earlier := self._running.pop(ticket.seat, None):
            earlier.reschedule(0)
        holds = given.get(HOLDS, "")[:20]
        return ticket, int(holds) if holds.isdecimal() else 0

    def _check_invite(self, ticket: Ticket, context: Context) -> None:
        if self.door.worker_name(context, ticket.name) != ticket.name:
            raise Ending(Status.PERMISSION_DENIED, "the ticket is another worker's")

    def _is_current(self, ticket: Ticket) -> bool:
        """It is its seat's latest, and its round has not closed."""
        if self._broadcast is None or self._serials.get(ticket.seat) != ticket.serial:
            return False
        query = self._broadcast.query
        return (query.name, query.number) == (ticket.query, ticket.number)

    async def _converse(self, ticket: Ticket, holds: int, context: Context) -> None:
        if not (self._broadcast and self._is_current(ticket)):
            return
        for message in self._broadcast.ask(ticket.name, ticket.seat, holds):
            self._check_invite(ticket, context)
            self.accounts.count(0, len(message))
            await context.write(message)
        if not query_named(ticket.query).is_round:
            return
        try:
            receipt = await self._take_part(ticket, context)
        except PeerError as error:
            receipt = pb.Receipt(fault=str(error))
        if receipt is not None:
            await context.write(pb.MasterMessage(receipt=receipt).SerializeToString())

    async def _take_part(self, ticket: Ticket, context: Context) -> pb.Receipt | None:
        row, assembler = self._rows[ticket.seat], None
        while assembler is None or not assembler.done:
            if not isinstance(raw := await context.read(), bytes):
                raise PeerError("only some of its part")
            self._check_invite(ticket, context)
            self.accounts.count(len(raw), 0)
            message, piece = decode(pb.WorkerMessage, raw)
            if not self._is_current(ticket):
                return None
            if assembler is None:
                if not message.HasField("report") or message.report.number != ticket.number:
                    raise PeerError(f"something else than its report for round {ticket.number}")
                assembler = Assembler(message.report.tensor, row, may_be_packed=True)
            assembler.add(message.chunk.offset, piece)
        seal = self._seal.on_receipt(ticket.serial, self._index, finite := is_valid(row))
        return pb.Receipt(seal=seal, finite=finite)
