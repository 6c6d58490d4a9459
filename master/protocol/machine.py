"""The master's side of the protocol, as one state machine.

Each input takes the time first. The machine is in one stage at a time, which the master's loop
starts, and which ends with a decision. `outputs` gathers what the inputs have caused.
"""

import logging
import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import PROTOCOL, VERSION, Array, PeerError, RunError, printable, wire
from byzmd.common.job import Job
from byzmd.common.queries.base import Query
from byzmd.common.wire.chunks import decode
from byzmd.master.core import Reports, Roster, Seating, Standing
from byzmd.master.protocol.absences import Absences
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.deadline import Deadline, Waits
from byzmd.master.protocol.exchange import Exchange
from byzmd.master.protocol.members import AWAY, Members, Terms
from byzmd.master.protocol.outputs import Accounts, Decision, Ending, Outputs, Status
from byzmd.master.protocol.session import Session
from byzmd.master.protocol.stages import Asking, Farewell, Stage, gathering, inquiry, regathering


class Machine:
    def __init__(self, job: Job, run: str, roster: Roster, waits: Waits) -> None:
        self._job, self.roster, self.outputs = job, roster, Outputs()
        self._members = Members(job, run, roster, self.outputs)
        # One that is late for another query misses rounds, so --deadline can only add to its time.
        others = Waits(None, max(waits.least, waits.fixed or 0), waits.for_excluded)
        self._deadline = Deadline(replace(waits, longest=math.inf) if job.is_loop else waits)
        self._other_deadlines: dict[str, Deadline] = defaultdict(lambda: Deadline(others))
        self._absences = Absences(job.roster_size, self.outputs)
        self._stage: Stage | None = None
        self._farewell: Farewell | None = None
        self._asking: Asking | None = None
        self._has_begun = False
        self.accounts = Accounts()

    # What the streams and the operator do.

    def connect(self, now: float, name: str, hello: pb.Hello, fingerprint: str | None) -> Session:
        """An Ending refuses the stream."""
        if hello.protocol != PROTOCOL:
            cause = (
                f"{name} speaks protocol {hello.protocol}, and the master (byzmd {VERSION}) "
                f"{PROTOCOL}: upgrade the {'worker' if hello.protocol < PROTOCOL else 'master'}"
            )
            self._members.fail(name, cause)
            raise Ending(Status.FAILED_PRECONDITION, cause)
        old = self._members.sessions.get(name)
        owed = old.owes if old else None
        stuck = owed is not None and (not owed.open or self.phase == "waiting")
        session = Session(now, name, hello, fingerprint)
        return self._members.join(now, session, stuck, self._farewell is not None)

    def receive(self, now: float, session: Session, raw: bytes) -> None:
        if session.ending is None:
            self.accounts.count(len(raw), 0)
            try:
                self._route(now, session, raw)
            except Ending as ending:
                self._end(now, session, ending)
            self._poll_round(now)

    def next_message(self, now: float, session: Session) -> bytes:
        """For a stream that has mail, and is able to take a message."""
        was_busy, message = session.busy, session.next_message()
        self.accounts.count(0, len(message))
        if was_busy and not session.busy:
            self._offer(now, session)
        return message

    def beat(self, now: float, session: Session) -> None:
        """Call this about every second for each stream."""
        if (beat := session.beat(now)) and beat.done:
            self._members.tell("transfer", session, f"has sent {wire.progress(beat)}")

    def disconnect(self, now: float, session: Session) -> None:
        self._end(now, session, AWAY)
        self._poll_round(now)

    def dismiss(self, now: float, name: str, why: str, ending: Ending | None = None) -> None:
        """End a worker's stream and free its seat."""
        seat = self._members.vacate(name, why)
        if session := self._members.sessions.get(name):
            self._end(now, session, ending or Ending(Status.OK))
        if seat is not None and self._asking:
            self._asking.exchange.withdraw(now, seat)
        self._poll_round(now)

    def revoke(self, now: float, session: Session, ending: Ending) -> None:
        """The stream's invite no longer holds. A later stream of that name has one of its own."""
        if self._members.sessions.get(session.name) is session:
            self.dismiss(now, session.name, "lost its invite", ending)

    def tick(self, now: float) -> None:
        """Time has passed."""
        try:
            if self._stage:
                self._stage.send(now)
        except StopIteration as end:
            self._decide(end.value)
        except RunError as error:
            self._decide(error)

    # What the master does. All but `prepare` and `shut_down` start a stage.

    def gather(self, now: float) -> None:
        """Wait for the first workers: until they have opened their tables, or else are ready."""
        self._start(now, gathering(self._members))

    def inquire(self, now: float, query: Query[Any]) -> None:
        """Ask about the tables, before anybody has a seat. The first query waits for them."""
        self._start(now, inquiry(self._members, Broadcast(query)))

    def prepare(self, now: float, terms: Terms) -> None:
        self._members.prepare(terms)

    def fill_seats(self, now: float, grace: float) -> None:
        """Seat the first workers, or after a resume give the roster time to come back."""
        if not self._members.started:
            self._members.seat_everyone()
        self._start(now, regathering(self._members, grace))

    def open(self, now: float, broadcast: Broadcast, reports: Reports, standing: Standing) -> None:
        """Put a query to every seat that it concerns, for replies into `reports`."""
        query, majority = broadcast.query, max(self.roster.taken // 2 + 1, self._job.majority)
        reports.open(len(self.roster.seats))
        if query.patience > (waits := self._deadline.waits).least:
            self._deadline.waits = replace(waits, least=query.patience)
        deadline = self._deadline if query.is_round else self._other_deadlines[query.name]
        exchange = Exchange(now, broadcast, reports, deadline, standing.excluded, majority)
        self._asking, self._has_begun = Asking(self._members, exchange, standing), True
        self._asking.offer_all(now)
        needs_quorum = query.is_round or query.needs_quorum
        self._start(now, self._asking.round() if needs_quorum else self._asking.canvass())

    def finish(
        self, now: float, number: int, model: Array, standing: Standing, stay: float
    ) -> None:
        """Hand out the model: briefly to those around, or `stay` seconds to every seat."""
        self._farewell = Farewell(self._members, number, model, standing)
        self._start(now, self._farewell.until_gone(stay, self._deadline.slowest))

    def shut_down(self, now: float, ending: Ending) -> None:
        """End every stream. Only those that were sent the whole final model end well."""
        self._stage = self._asking = None
        for session in list(self._members.sessions.values()):
            served = self._farewell is not None and session.ready and not session.has_mail
            self._members.part(now, session, Ending(Status.OK) if served else ending, quietly=True)

    # What can be read.

    @property
    def phase(self) -> str:
        if self._farewell:
            return "finished"
        if self._asking and self._asking.stalled:
            return "waiting"
        return "training" if self._has_begun else "starting"

    @property
    def connected(self) -> dict[str, bool]:
        """For each worker that has a stream, whether it has done all that joining asks so far."""
        arrived = set(self._members.arrived())
        return {name: name in arrived for name in self._members.sessions}

    def concerns_anyone(self, query: Query[Any]) -> bool:
        return any(s.ready and query.concerns(s.ready) for s in self._members.sessions.values())

    @property
    def last_failure(self) -> str | None:
        return next(reversed(self._members.failures.values()), None)

    def _start(self, now: float, stage: Stage) -> None:
        next(stage)
        self._stage = stage
        self.tick(now)

    def _decide(self, decision: Decision) -> None:
        if self._asking and self._members.terms and isinstance(decision, Seating):
            exchange, core = self._asking.exchange, self._members.terms.core
            if exchange.is_round and decision.joined.any():
                self.roster.introduce()
            self._absences.note(exchange, decision, core.tolerance(decision.count))
        self._stage = self._asking = None
        self.outputs.decisions.append(decision)

    def _route(self, now: float, session: Session, raw: bytes) -> None:
        try:
            message, piece = decode(pb.WorkerMessage, raw)
        except PeerError as error:
            return self._stray(now, session, str(error))
        self.accounts.note_spent(session.name, message.report)
        match message.WhichOneof("kind"):
            case "report" if session.take_answer(now, message.report):
                self._members.take_late_answer(session)
            case "report" | "chunk" if owed := session.owes:
                try:
                    session.take_report(now, message, piece)
                except PeerError as error:
                    self._members.tell("invalid", session, f"sent {error}", logging.WARNING)
                if not owed.open:
                    self._offer(now, session)
            case "ready" if session.ready is None and message.ready.index == session.index:
                self._take_ready(now, session, message.ready)
            case "failure":
                self._take_failure(now, session, message.failure)
            case "heartbeat" if session.strays.take(now):
                if (beat := message.heartbeat).done:
                    session.downloading_at = now
                    self._members.tell("transfer", session, f"has received {wire.progress(beat)}")
            case "leave":
                self.dismiss(now, session.name, "left")
            case kind:
                self._stray(now, session, f"a message that was not asked for ({kind or 'empty'})")
        return None

    def _take_failure(self, now: float, session: Session, failure: pb.Failure) -> None:
        name, cause = session.name, printable(failure.text)
        self._members.fail(name, cause)
        if failure.leaves and session.seat is not None:
            self.outputs.warn("unfit", f"{name} leaves: {cause}", worker=name)
        else:
            self._members.tell("failure", session, f"failed: {cause}", logging.WARNING)
        if failure.leaves:
            self.dismiss(now, name, "left")
        raise Ending(Status.OK)

    def _take_ready(self, now: float, session: Session, ready: pb.Ready) -> None:
        members = self._members
        members.take_ready(session, ready)
        if self._farewell:
            self._farewell.offer(session)
            return
        members.look_at_table(now, session)
        if not members.started:
            count = sum(other.ready is not None for other in members.sessions.values())
            what = f"joined ({count} of {self._job.workers})"
            members.tell("joined", session, what, fingerprint=session.fingerprint)
        elif session.seat is None:
            returns = self.roster.holds_seat(session.name)
            seat = members.seat_late(session)
            if self.roster.seats[seat].joined and not returns:
                for deadline in self._deadline, *self._other_deadlines.values():
                    deadline.forget(seat)
                self._absences.forget(seat)
        self._offer(now, session)

    def _offer(self, now: float, session: Session) -> None:
        if self._asking:
            self._asking.offer(now, session)

    def _poll_round(self, now: float) -> None:
        """All that cannot end an exchange can wait for the next tick."""
        if self._asking and self._asking.may_close:
            self.tick(now)

    def _end(self, now: float, session: Session, ending: Ending) -> None:
        self._members.part(now, session, ending, quietly=self._farewell is not None)

    def _stray(self, now: float, session: Session, what: str) -> None:
        self._members.tell("stray", session, f"sent {what}", logging.WARNING)
        if not session.strays.take(now):
            raise Ending(Status.RESOURCE_EXHAUSTED, f"{session.name} floods the master")
