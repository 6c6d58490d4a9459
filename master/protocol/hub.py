"""The workers that are connected: admitting and seating them, and routing what they send."""

import logging
import re
import time
from collections import defaultdict

import numpy as np
from google.protobuf.message import DecodeError
from grpc import StatusCode

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import wire
from byzmd.common.brief import Brief
from byzmd.common.job import Job
from byzmd.common.names import natural_order, printable
from byzmd.common.seeds import sub_seed
from byzmd.common.wire import frames
from byzmd.common.wire.chunks import PeerError, checksum
from byzmd.master.core.roster import Roster
from byzmd.master.protocol.exchange import Exchange, broadcast
from byzmd.master.protocol.session import Refused, Session
from byzmd.master.record.events import Allowance, Journal
from byzmd.master.training import Training


class Hub:
    def __init__(self, job: Job, journal: Journal, roster: Roster) -> None:
        self.job, self.journal, self.roster = job, journal, roster
        self.sessions: dict[str, Session] = {}
        self.brief: Brief | None = None
        self.training: Training | None = None
        """Known, like the brief, once the workers agree on a schema."""
        self.exchange: Exchange | None = None
        self.farewell: list[bytes] | None = None
        """The final model, once there is one."""
        self.lost: dict[str, float] = {}
        """When each seated worker that is not connected lost its stream."""
        self.last_failure = ""
        self._returns: dict[int, Allowance] = defaultdict(lambda: Allowance(10, 2))

    @property
    def started(self) -> bool:
        return bool(self.roster.seats)

    def prepare(self, training: Training) -> None:
        self.training, self.brief = training, self.job.brief(training.schema)
        self._fixed = broadcast(None, np.frombuffer(training.fixed, np.uint8))
        self._fixed_checksum = checksum(training.fixed)
        for session in self.sessions.values():
            self._set_up(session, self._likely_seat(session.name))

    def join(self, name: str, instance: int) -> Session:
        old, seat = self.sessions.get(name), self.roster.find(name)
        if seat is not None and not self._returns[seat].take():
            raise Refused(StatusCode.RESOURCE_EXHAUSTED, f"{name} connects too often")
        if old is not None:
            taken = Refused(StatusCode.ALREADY_EXISTS, f"another process is connected as {name}")
            if old.instance != instance and not old.overdue:
                raise taken
            old.end(taken)
            self.part(old)
        if not self.roster.holds_seat(name):
            standing = sum(not self.roster.holds_seat(other) for other in self.sessions)
            if self.roster.taken + standing >= self.job.seats:
                full = f"all {self.job.seats} seats are taken (--max-workers)"
                raise Refused(StatusCode.OUT_OF_RANGE, full)
        session = self.sessions[name] = Session(name, instance)
        if self.brief is None:
            self.question(session, 0, "")
        else:
            self._set_up(session, self._likely_seat(name))
        return session

    def part(self, session: Session) -> None:
        """The stream has ended. The worker keeps its seat."""
        if self.sessions.get(session.name) is not session:
            return
        del self.sessions[session.name]
        if session.seat is not None and self.roster.holds_seat(session.name):
            if self.farewell is None:
                self.lost[session.name] = time.monotonic()
                self._tell("disconnected", session, "lost its connection")
            if session.debt and session.debt.exchange.open:
                session.debt.exchange.gone(session.seat)
        session.debt = session.seat = None

    def dismiss(self, name: str, why: str, refusal: Refused | None = None) -> bool:
        """End a worker's stream and free its seat. False if there is no such worker."""
        session, seat = self.sessions.get(name), self.roster.find(name)
        seated = self.roster.holds_seat(name)
        if seated and seat is not None and not self.job.traits.fixed_roster:
            self.roster.vacate(name)
            self.lost.pop(name, None)
            self.journal.tell("vacated", f"{name} {why}", worker=name, seat=seat)
            if self.exchange and self.exchange.open:
                self.exchange.reports.present[seat] = False
                self.exchange.gone(seat)
        if session:
            session.end(refusal)
            self.part(session)
        return seated or session is not None

    def receive(self, session: Session, raw: bytes) -> None:
        try:
            message, piece = frames.decode(pb.WorkerMessage, raw)
        except DecodeError:
            self._stray(session, "bytes that are no message")
            return
        match message.WhichOneof("kind"):
            case "report" | "chunk" if session.debt and session.seat is not None:
                debt = session.debt
                try:
                    session.take(message, piece, debt, session.seat)
                except PeerError as error:
                    self._tell("invalid", session, f"sent {error}", logging.WARNING)
                if session.debt is None and debt.exchange is not self.exchange:
                    self.offer(session)
            case "answer" if message.answer.number == session.question:
                session.question, session.answer = None, message.answer.text
            case "ready" if session.ready is None and message.ready.index == session.index:
                self._take_ready(session, message.ready)
            case "failure":
                self.last_failure = printable(message.failure.text)
                self._tell("failure", session, f"failed: {self.last_failure}", logging.WARNING)
                session.end()
            case "leave":
                self.dismiss(session.name, "left")
            case kind:
                self._stray(session, f"a message that was not asked for ({kind or 'empty'})")

    def question(self, session: Session, number: int, text: str) -> None:
        session.question, session.answer = number, None
        problem = wire.encode_problem(self.job.problem_settings())
        session.tell(
            pb.MasterMessage(question=pb.Question(number=number, problem=problem, text=text))
        )

    def seat_everyone(self) -> None:
        """Start the roster, in the order of the names: a run does not depend on who came first."""
        ready = [name for name, session in self.sessions.items() if session.ready]
        for name in sorted(ready, key=natural_order):
            session = self.sessions[name]
            session.seat = self.roster.seat(name, self._rows(session))
            if self.job.code and session.index != session.seat % self.job.workers:
                self._set_up(session, session.seat)

    def offer(self, session: Session) -> None:
        """Hand a worker the open exchange, if it is free and has not answered it."""
        exchange, seat, ready = self.exchange, session.seat, session.ready
        if exchange is None or not exchange.open or seat is None or ready is None or session.debt:
            return
        if exchange.task == pb.TASK_MEASURE and not session.measures:
            return
        if not exchange.reports.present[seat]:
            self.notify(session)
            session.ask(exchange, seat)

    def notify(self, session: Session) -> None:
        """Tell a worker that it has been excluded or readmitted, and why."""
        exclusion = self.training.history.exclusions.get(session.name) if self.training else None
        if exclusion is session.told:
            return
        session.told, text = exclusion, "this worker is trusted again"
        if exclusion:
            text = (
                f"this worker is excluded since round {exclusion['round']}: {exclusion['reason']}. "
                "That shows disagreement with the others, not guilt: check its data"
            )
        session.tell(pb.MasterMessage(notice=pb.Notice(text=text, warning=bool(exclusion))))

    def _likely_seat(self, name: str) -> int:
        """A worker is set up before the order is known, so that a misfit hears of it at once."""
        if (seat := self.roster.find(name)) is not None:
            return seat
        numbered = None if self.started else re.fullmatch(r"worker-([0-9]+)", name)
        return int(numbered[1]) if numbered else max(len(self.roster.seats), len(self.sessions) - 1)

    def _set_up(self, session: Session, seat: int) -> None:
        assert self.brief is not None
        session.index, session.ready = seat % self.job.workers, None
        setup = wire.encode_setup(self.brief, session.index, sub_seed(self.job.seed, session.name))
        session.tell(pb.MasterMessage(setup=setup))

    def _take_ready(self, session: Session, ready: pb.Ready) -> None:
        assert self.training is not None
        reports, name = self.training.reports, session.name
        sizes = {
            "weights (its dimension)": (ready.dim, reports.rows.shape[1]),
            "buffers": (ready.buffers, self.training.evaluation.measured.rows.shape[1]),
            "constraints": (ready.constraints, reports.values.shape[1]),
            "bytes of fixed state": (ready.fixed_size, len(self.training.fixed)),
        }
        for what, (has, needs) in sizes.items():
            if has != needs:
                misfit = f"{name}'s problem has {has:,} {what}, and the master's has {needs:,}"
                self.last_failure = misfit
                raise Refused(StatusCode.FAILED_PRECONDITION, misfit)
        session.ready = ready
        if ready.fixed_size and ready.fixed_checksum != self._fixed_checksum:
            session.send(*self._fixed)
        if self.farewell is not None:
            self.lost.pop(name, None)
            session.send(*self.farewell)
        elif not self.started:
            count = sum(other.ready is not None for other in self.sessions.values())
            self._tell("joined", session, f"joined ({count} of {self.job.workers})")
        elif session.seat is None:
            returns = self.roster.holds_seat(name)
            session.seat = self.roster.seat(name, self._rows(session), late=True)
            self.lost.pop(name, None)
            self._tell(
                "reconnected" if returns else "seated", session, "is back" if returns else "joined"
            )
        self.offer(session)

    def _rows(self, session: Session) -> int:
        return 0 if session.ready is None or self.job.partition == "shared" else session.ready.rows

    def _stray(self, session: Session, what: str) -> None:
        self._tell("stray", session, f"sent {what}", logging.WARNING)
        if not session.strays.take():
            raise Refused(StatusCode.RESOURCE_EXHAUSTED, f"{session.name} floods the master")

    def _tell(self, kind: str, session: Session, what: str, level: int = logging.INFO) -> None:
        name = session.name
        self.journal.tell(kind, f"{name} {what}", level, worker=name, seat=session.seat)
