"""One worker's stream: what it owes, and checking what it sends. No socket here."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass

import grpc

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.wire.chunks import Assembler, PeerError
from byzmd.common.wire.frames import Piece
from byzmd.master.evaluation import MAX_METRICS
from byzmd.master.protocol.exchange import Exchange
from byzmd.master.record.events import Allowance


class Refused(Exception):
    """Ends a stream with a status; protos/byzmd.proto says what each means to the worker."""

    def __init__(self, code: grpc.StatusCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code


@dataclass
class Debt:
    """The report that a worker owes."""

    exchange: Exchange
    since: float
    assembler: Assembler | None = None


class Session:
    def __init__(self, name: str, instance: int) -> None:
        self.name, self.instance = name, instance
        self.index: int | None = None
        """The index in the Setup that it was sent."""
        self.ready: pb.Ready | None = None
        self.seat: int | None = None
        self.question: int | None = None
        """The number of the question that it owes an answer to."""
        self.answer: str | None = None
        self.debt: Debt | None = None
        self.told: object = None
        """The exclusion that it was last told of."""
        self.strays = Allowance(20, 1)
        self.outbox: deque[bytes] = deque()
        self.has_mail = asyncio.Event()
        self.ended: asyncio.Future[Refused | None] = asyncio.get_running_loop().create_future()
        """Set to end the stream: with a refusal, or with None for the status OK."""

    def send(self, *messages: bytes) -> None:
        self.outbox.extend(messages)
        self.has_mail.set()

    def tell(self, message: pb.MasterMessage) -> None:
        self.send(message.SerializeToString())

    def end(self, refusal: Refused | None = None) -> None:
        if not self.ended.done():
            self.ended.set_result(refusal)

    @property
    def overdue(self) -> bool:
        exchange = self.debt and self.debt.exchange
        return bool(exchange and (exchange.stalled or not exchange.open))

    @property
    def measures(self) -> bool:
        return self.ready is not None and (self.ready.buffers > 0 or self.ready.has_metrics)

    def ask(self, exchange: Exchange, seat: int) -> None:
        self.debt = Debt(exchange, time.monotonic())
        exchange.asked(seat)
        self.send(*exchange.messages)

    def take(self, message: pb.WorkerMessage, piece: Piece, debt: Debt, seat: int) -> None:
        """Take a Report or a Chunk that is owed. A PeerError says why the report is invalid."""
        exchange = debt.exchange
        reports = exchange.reports
        try:
            if debt.assembler is None:
                self._check_head(message, exchange, seat)
                debt.assembler = Assembler(message.report.tensor, reports.rows[seat])
                debt.assembler.add(0, piece, keep=exchange.open)
            elif message.HasField("chunk"):
                debt.assembler.add(message.chunk.offset, piece, keep=exchange.open)
            else:
                raise PeerError("a report in the middle of another")
        except PeerError:
            if exchange.open:
                reports.invalid[seat] = True
            self._settle(debt, seat)
            raise
        if debt.assembler.done:
            if exchange.open:
                reports.admit(seat)
            self._settle(debt, seat)
            if exchange.open and reports.not_finite[seat]:
                raise PeerError("numbers that are not finite, or beyond float32's range")

    def _check_head(self, message: pb.WorkerMessage, exchange: Exchange, seat: int) -> None:
        report, values = message.report, exchange.reports.values
        if not message.HasField("report"):
            raise PeerError("a chunk in place of a report")
        if (report.task, report.number) != (exchange.task, exchange.number):
            raise PeerError(f"a report for round {report.number} in round {exchange.number}")
        if len(report.values) != values.shape[1]:
            raise PeerError(f"{len(report.values)} constraint values, not {values.shape[1]}")
        if len(report.metrics) > MAX_METRICS:
            raise PeerError(f"more than {MAX_METRICS} metrics")
        if exchange.open and values.size:
            values[seat] = report.values
        if exchange.open and exchange.task == pb.TASK_MEASURE:
            exchange.metrics[seat] = dict(report.metrics)

    def _settle(self, debt: Debt, seat: int) -> None:
        self.debt = None
        if debt.exchange.open:
            debt.exchange.replied(seat)
        debt.exchange.patience.replied(seat, time.monotonic() - debt.since)
