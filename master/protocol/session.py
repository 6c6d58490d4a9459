"""One worker's stream: what waits to be sent, what it owes, and checking what it sends."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Allowance, PeerError
from byzmd.common.wire import HEARTBEAT
from byzmd.common.wire.chunks import Assembler, Piece
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.exchange import Exchange
from byzmd.master.protocol.outputs import Ending

STRAYS_AT_ONCE, STRAYS_A_SECOND = 20, 1
"""An invalid report of many chunks leaves some strays behind, so a few are no flood."""


@dataclass
class _Debt:
    """The report that a worker owes."""

    exchange: Exchange
    seat: int
    since: float
    begun: tuple[pb.Report, Assembler] | None = None


class Session:
    def __init__(self, now: float, name: str, hello: pb.Hello, fingerprint: str | None) -> None:
        self.name, self.instance, self.fingerprint = name, hello.instance, fingerprint
        self.unnamed = hello.unnamed and fingerprint is None
        """An invite is a name. Or two invited workers could shed their evidence by taking turns."""
        self.on_news: Callable[[], object] = lambda: None
        """Set by the shell, to hear that there are messages to send, or that it has ended."""
        self._holds = 0
        """The last round whose weights it was sent, to which it can add a difference."""
        self.since, self._beaten = now, -HEARTBEAT
        self.index: int | None = None
        """The index in the Setup that it was sent."""
        self.ready: pb.Ready | None = None
        self.seat: int | None = None
        self.answer: str | None = None
        """The facts of its reply to the latest query about its table."""
        self.opened_in = math.inf
        """The seconds that it took to open its table, once it has."""
        self.downloading_at = -math.inf
        """When it last said that it was receiving a tensor."""
        self.ending: Ending | None = None
        self._question: str | None = None
        self._debt: _Debt | None = None
        self._standing = ""
        self.strays = Allowance(STRAYS_AT_ONCE, STRAYS_A_SECOND)
        self._outbox: deque[bytes] = deque()
        self._unsent_round = 0
        """How many messages must still go before the last round's broadcast has gone."""

    @property
    def has_mail(self) -> bool:
        return bool(self._outbox)

    @property
    def busy(self) -> bool:
        """It owes a report, or has not taken the last weights: either way it gets no new ones."""
        return self._debt is not None or self._unsent_round > 0

    @property
    def owes(self) -> Exchange | None:
        return self._debt.exchange if self._debt else None

    def send(self, *messages: bytes) -> None:
        self._outbox.extend(messages)
        self.on_news()

    def tell(self, **message: Any) -> None:
        self.send(pb.MasterMessage(**message).SerializeToString())

    def next_message(self) -> bytes:
        self._unsent_round = max(0, self._unsent_round - 1)
        return self._outbox.popleft()

    def end(self, now: float, ending: Ending) -> None:
        if self._debt:
            self._debt.exchange.abandon(now, self._debt.seat)
        self.ending, self._debt, self._unsent_round = ending, None, 0
        self._outbox.clear()
        self.on_news()

    def beat(self, now: float) -> pb.Heartbeat | None:
        """Send a heartbeat if one is due, with how much has come of a report that is on its way."""
        debt = self._debt
        if debt is None or self._outbox or now - max(debt.since, self._beaten) < HEARTBEAT:
            return None
        self._beaten, beat = now, debt.begun[1].heartbeat() if debt.begun else pb.Heartbeat()
        self.tell(heartbeat=beat)
        return beat

    def question(self, broadcast: Broadcast) -> None:
        self._question, self.answer = broadcast.query.name, None
        self.send(*broadcast.whole)

    def take_answer(self, now: float, report: pb.Report) -> bool:
        """False if it was not asked for."""
        if report.query != self._question:
            return False
        self._question, self.answer = None, report.facts
        self.opened_in = min(self.opened_in, now - self.since)
        return True

    def set_up(self, setup: pb.Setup) -> None:
        self.index, self.ready = setup.index, None
        self.tell(setup=setup)

    def notify(self, text: str, warning: bool = True) -> None:
        self.tell(notice=pb.Notice(text=text, warning=warning))

    def tell_standing(self, standing: str) -> None:
        """Say what the defense holds against the worker, if that has changed."""
        if standing != self._standing:
            self._standing = standing
            self.notify(standing or "this worker is trusted again", warning=bool(standing))

    def ask(self, now: float, exchange: Exchange, seat: int) -> None:
        self._debt = _Debt(exchange, seat, now)
        self.send(*exchange.ask(now, self.name, seat, self._holds))
        if exchange.is_round:
            self._holds = exchange.number
        self._unsent_round = len(self._outbox)

    def take_report(self, now: float, message: pb.WorkerMessage, piece: Piece) -> None:
        """Take a Report or a Chunk that is owed. A PeerError says why the report is invalid."""
        debt, is_head = self._debt, message.HasField("report")
        assert debt is not None
        self._debt = None
        try:
            if debt.begun is None:
                if not is_head:
                    raise PeerError("a chunk in place of a report")
                debt.begun = message.report, debt.exchange.begin_report(debt.seat, message.report)
            elif is_head:
                raise PeerError("a report in the middle of another")
            head, assembler = debt.begun
            assembler.add(message.chunk.offset, piece, keep=debt.exchange.open)
        except PeerError:
            debt.exchange.reject(now, debt.seat)
            raise
        if assembler.done:
            debt.exchange.end_report(now, debt.seat, head, now - debt.since)
        else:
            self._debt = debt
