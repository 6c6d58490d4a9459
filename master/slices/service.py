"""Where workers meet a slice: a stream for each ticket, with the weights out and a gradient in."""

import asyncio
import contextlib
import hmac
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.arrays import Array, is_valid
from byzmd.common.queries import query_named
from byzmd.common.wire import HOLDS, TICKET
from byzmd.common.wire.chunks import Assembler, PeerError, Piece, decode
from byzmd.master.protocol.broadcast import Broadcast, Seal
from byzmd.master.protocol.outputs import Accounts, Ending, Status
from byzmd.master.transport.access import Access, Context, OpenStreams, abort


class SliceService:
    """A seat's row is written only by the stream of its latest ticket, and only until `close`.

    The coordinator accepts only that ticket's receipts. So a row that it counts is whole, and
    cannot be changed afterwards.
    """

    def __init__(self, access: Access, index: int) -> None:
        self._access, self._index = access, index
        self.accounts = Accounts()
        self._seal: Seal | None = None
        self._open: tuple[Broadcast, Array] | None = None
        self._serials: dict[int, int] = {}
        self._running: dict[int, asyncio.Timeout] = {}
        self._streams = OpenStreams()

    def handler(self) -> grpc.GenericRpcHandler:
        exchange: Any = grpc.stream_stream_rpc_method_handler(self._exchange)
        return grpc.method_handlers_generic_handler("byzmd.v1.Slice", {"Exchange": exchange})

    def start_over(self, seal: Seal) -> None:
        """End every stream. Earlier tickets are void."""
        self._seal, self._open, self._serials = seal, None, {}
        for seat in list(self._running):
            self._cut(seat)

    def open(self, broadcast: Broadcast, rows: Array) -> None:
        self._open = broadcast, rows

    def close(self) -> None:
        """A download that has begun goes on, and an upload ends without a receipt."""
        self._open = None

    async def _exchange(self, messages: object, context: Context) -> None:
        with contextlib.ExitStack() as counted:
            try:
                ticket, holds = self._admit(context)
                counted.enter_context(self._streams.of(ticket.name))
                await self._serve(ticket, holds, context)
            except Ending as ending:
                # An abort waits for the peer to read, and the traceback would keep the weights.
                await abort(context, ending.with_traceback(None))

    def _admit(self, context: Context) -> tuple[pb.Ticket, int]:
        given: dict[str, Any] = dict(context.invocation_metadata() or ())
        try:
            ticket = pb.Ticket.FromString(given.get(TICKET, b""))
            holds = int(given.get(HOLDS, 0))
        except (DecodeError, ValueError):
            raise Ending(Status.FAILED_PRECONDITION, "the stream has no ticket") from None
        if not (self._seal and hmac.compare_digest(ticket.seal, self._seal.on_ticket(ticket))):
            raise Ending(Status.PERMISSION_DENIED, "the ticket is forged, or from before a restart")
        self._check_invite(ticket, context)
        if ticket.serial <= self._serials.get(ticket.seat, 0):
            raise Ending(Status.PERMISSION_DENIED, "the ticket has been used, or a later one has")
        self._serials[ticket.seat] = ticket.serial
        self._cut(ticket.seat)
        return ticket, holds

    def _check_invite(self, ticket: pb.Ticket, context: Context) -> None:
        if self._access.worker_name(context, ticket.name) != ticket.name:
            raise Ending(Status.PERMISSION_DENIED, "the ticket is another worker's")

    def _cut(self, seat: int) -> None:
        if running := self._running.pop(seat, None):
            running.reschedule(0)

    async def _serve(self, ticket: pb.Ticket, holds: int, context: Context) -> None:
        running, seat = asyncio.timeout(None), ticket.seat
        with contextlib.suppress(TimeoutError):
            try:
                async with running:
                    self._running[seat] = running
                    return await self._converse(ticket, holds, context, running)
            finally:
                if self._running.get(seat) is running:
                    del self._running[seat]
        raise Ending(Status.UNAVAILABLE, "the ticket no longer holds")

    async def _converse(
        self, ticket: pb.Ticket, holds: int, context: Context, running: asyncio.Timeout
    ) -> None:
        if (
            not await self._send_weights(ticket, holds, context)
            or not query_named(ticket.query).is_round
        ):
            return
        try:
            receipt = await self._take_part(ticket, context, running)
        except PeerError as error:
            receipt = pb.Receipt(fault=str(error))
        if receipt is not None:
            await context.write(pb.MasterMessage(receipt=receipt).SerializeToString())

    def _row(self, ticket: pb.Ticket) -> Array | None:
        """None once the ticket's round has closed."""
        if self._open is None:
            return None
        query, rows = self._open[0].query, self._open[1]
        return (
            rows[ticket.seat]
            if (query.name, query.number) == (ticket.query, ticket.number)
            else None
        )

    async def _send_weights(self, ticket: pb.Ticket, holds: int, context: Context) -> bool:
        if self._open is None or self._row(ticket) is None:
            return False
        for message in self._open[0].ask(ticket.name, ticket.seat, holds):
            self._check_invite(ticket, context)
            self.accounts.count(0, len(message))
            await context.write(message)
        return True

    async def _take_part(
        self, ticket: pb.Ticket, context: Context, running: asyncio.Timeout
    ) -> pb.Receipt | None:
        message, piece = await self._read(ticket, context)
        if not message.HasField("report") or message.report.number != ticket.number:
            raise PeerError(f"something else than its report for round {ticket.number}")
        if (row := self._row(ticket)) is None:
            return None
        assembler, offset = Assembler(message.report.tensor, row, may_be_packed=True), 0
        while self._row(ticket) is not None and self._running.get(ticket.seat) is running:
            assembler.add(offset, piece)
            if assembler.done:
                assert self._seal is not None
                finite = is_valid(row)
                seal = self._seal.on_receipt(ticket.serial, self._index, finite)
                return pb.Receipt(seal=seal, finite=finite)
            message, piece = await self._read(ticket, context)
            offset = message.chunk.offset
        return None

    async def _read(self, ticket: pb.Ticket, context: Context) -> tuple[pb.WorkerMessage, Piece]:
        if not isinstance(raw := await context.read(), bytes):
            raise PeerError("only some of its part")
        self._check_invite(ticket, context)
        self.accounts.count(len(raw), 0)
        return decode(pb.WorkerMessage, raw)
