"""The stages of a run under way: a round, any other query, and the farewell."""

import functools
import logging
from copy import deepcopy

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.arrays import Array
from byzmd.common.errors import DivergedError, RunError
from byzmd.common.names import listed
from byzmd.common.wire import HEARTBEAT, frames
from byzmd.master.core.reports import Reports
from byzmd.master.protocol.deadline import LONGEST, MARGIN
from byzmd.master.protocol.exchange import Exchange
from byzmd.master.protocol.members import Members
from byzmd.master.protocol.outputs import Closed, Decision, Done, Failed, Outputs, Stalled
from byzmd.master.protocol.session import Session
from byzmd.master.protocol.startup import REMINDER

SECOND_TRY = 1.0
"""Seconds after which a round without a quorum asks again: an invalid report may be an accident."""
LINGER = 3.0
"""Seconds that a finished master waits for workers to take the model, at least."""
SLOWEST_RATE = 12_500
"""Bytes a second: 100 kbit/s."""


class Asking:
    """What a round and any other query share: handing out an exchange, and closing it."""

    def __init__(
        self, members: Members, outputs: Outputs, exchange: Exchange, standings: dict[str, str]
    ) -> None:
        self.exchange, self._members, self._outputs = exchange, members, outputs
        self._standings = standings
        self._passed_over: set[Session] = set()

    def offer(self, now: float, session: Session) -> None:
        """Ask a worker, if it is free and has no valid report in this exchange."""
        exchange, seat = self.exchange, session.seat
        if seat is None or session.ready is None or session.busy or seat in exchange.times:
            return
        if exchange.is_too_late_to_ask(now, seat):
            self._passed_over.add(session)
        elif exchange.concerns(session.ready):
            session.tell_standing(self._standings.get(session.name, ""))
            session.ask(now, exchange, seat)

    def offer_all(self, now: float) -> None:
        for session in self._members.sessions.values():
            self.offer(now, session)

    def _close(self, now: float) -> Closed:
        members, exchange = self._members, self.exchange
        seated = (
            (s.seat, s) for s in members.sessions.values() if s.busy or s in self._passed_over
        )
        late = [seat for seat, _ in seated if seat is not None and seat not in exchange.times]
        exchange.close(now, len(members.roster.seats), late)
        return Closed(members.roster.seating())


class Canvass(Asking):
    """A query that is no round, such as for held-out metrics. It needs no quorum."""

    def poll(self, now: float) -> Decision | None:
        longest = self.exchange.started + min(LONGEST, self._members.job.wait)
        return self._close(now) if self.exchange.complete(now, 0) or now >= longest else None


class OpenRound(Asking):
    """A round: open until it has its quorum, and nobody is left who is worth waiting for."""

    def __init__(
        self,
        members: Members,
        outputs: Outputs,
        exchange: Exchange,
        standings: dict[str, str],
        reports: Reports,
    ) -> None:
        super().__init__(members, outputs, exchange, standings)
        self.stalled = False
        """It has waited so long for its quorum that the operator was told."""
        self._reports, self._asked_at = reports, exchange.started
        self._reminded: float | None = None
        self._seats = self._quorum = -1

    def poll(self, now: float) -> Decision | None:
        exchange, roster = self.exchange, self._members.roster
        if roster.taken != self._seats:
            self._seats, self._quorum = roster.taken, self._members.job.quorum_of(roster.taken)
        quorum = self._quorum
        if exchange.complete(now, quorum):
            if self.stalled:
                self._outputs.tell("continued", f"round {exchange.number} has its quorum again")
            return self._close(now)
        if len(exchange.times) >= quorum:
            return None
        if len(exchange.times) + len(exchange.owed) < quorum:
            try:
                self._reports.check_divergence(roster.taken, exchange.number)
            except DivergedError as error:
                return Failed(error)
        return self._without_quorum(now, quorum) if now > exchange.started + SECOND_TRY else None

    def _without_quorum(self, now: float, quorum: int) -> Decision | None:
        exchange, job = self.exchange, self._members.job
        hopeless = len(exchange.times) + len(exchange.owed) < quorum
        if now > self._asked_at + SECOND_TRY:
            self._asked_at = now
            self.offer_all(now)
        elapsed, usual = now - exchange.started, exchange.majority_time
        if elapsed > job.wait + (0 if hopeless else usual or 0):
            text = self._shortfall(quorum)[0]
            return Failed(RunError(f"gave up after {job.wait:g} s (--wait): {text}"))
        expected = job.deadline or (REMINDER if usual is None else 2 * SECOND_TRY + MARGIN * usual)
        if self._reminded is None and not hopeless and elapsed <= expected:
            return None
        if self._reminded is not None and now <= self._reminded + REMINDER:
            return None
        text, missing = self._shortfall(quorum)
        self._outputs.tell("waiting", text, logging.WARNING, workers=missing)
        first, self._reminded, self.stalled = not self.stalled, now, True
        return Stalled() if first else None

    def _shortfall(self, quorum: int) -> tuple[str, list[str]]:
        exchange, seats = self.exchange, enumerate(self._members.roster.seats)
        missing = [one.name for seat, one in seats if one.taken and seat not in exchange.times]
        text = (
            f"round {exchange.number} has {len(exchange.times)} of the {quorum} reports that it "
            f"needs (--quorum); waiting for {listed(missing, 20) or 'workers to join'}"
        )
        return text, missing


class Farewell:
    """Hands out the final model until the `expected` have taken it and gone, or `seconds` pass.

    A download that goes on may take longer, as long as it keeps up the slowest rate.
    """

    def __init__(
        self,
        now: float,
        members: Members,
        final: tuple[int, Array],
        standings: dict[str, str],
        expected: set[str],
        seconds: float,
    ) -> None:
        head, model = pb.MasterMessage(finish=pb.Finish(rounds=final[0])), final[1]
        self._messages = functools.cache(
            lambda size: list(frames.encode(deepcopy(head), model[:size]))
        )
        self._size = model.size
        self._members, self._standings, self._expected = members, standings, expected
        self._end = now + seconds
        self._latest = self._end + min(model.nbytes / SLOWEST_RATE, members.job.wait)
        for session in members.sessions.values():
            self.offer(now, session)

    def offer(self, now: float, session: Session) -> None:
        if session.ready:
            self._expected.discard(session.name)
            session.tell_standing(self._standings.get(session.name, ""))
            session.send(*self._messages(0 if session.ready.declines_model else self._size))

    def note_download(self, now: float) -> None:
        self._end = max(self._end, min(now + 3 * HEARTBEAT, self._latest))

    def poll(self, now: float) -> Decision | None:
        gone = not self._members.sessions and not self._expected
        return Done() if gone or now >= self._end else None
