"""The workers that are connected: admitting them, setting them up, and seating them."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Allowance, natural_order, sub_seed, wire
from byzmd.common.job import Job
from byzmd.common.queries.base import Query
from byzmd.common.queries.opening import Opening
from byzmd.common.tables.checks.findings import Finding
from byzmd.common.wire.chunks import checksum, encode
from byzmd.master.core import Core, Roster, Seat
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.outputs import Ending, Outputs, Status
from byzmd.master.protocol.session import Session

RETURNS = 10, 2
"""How often a seat's worker may connect, at once and in a second. Each costs a setup."""
CHECKS = 3, 1 / 60
"""How often one site's new table is compared with the others. A wide one takes a second."""
AWAY = Ending(Status.UNAVAILABLE, "the connection has ended")


class LateCheck(NamedTuple):
    """How a table that comes after the agreement is compared with those that were in it."""

    query: Query[Any]
    compared: Collection[str]
    findings: Callable[[str, str], list[Finding]]
    """From a site's name and the text of its reply."""


@dataclass(frozen=True)
class Terms:
    """What a worker must fit. For a table it is known once the workers agree on a schema."""

    schema: str | None
    dim: int
    buffers: int
    constraints: int
    fixed: bytes
    core: Core
    """It knows who is excluded, and how many attackers the defense withstands."""
    advice: Sequence[Finding] = ()
    """What a worker is told about its data, whenever it connects."""
    late_check: LateCheck | None = None


class Members:
    def __init__(self, job: Job, run: str, roster: Roster, outputs: Outputs) -> None:
        self.job, self.roster, self.outputs = job, roster, outputs
        self._brief = replace(job.brief(None), run=run)
        self.terms: Terms | None = None
        self.sessions: dict[str, Session] = {}
        self.lost: dict[str, float] = {}
        """When each seated worker that is not connected lost its stream."""
        self.failures: dict[str, str] = {}
        """Why each worker that tried cannot take part, the latest last."""
        self.departed: dict[str, bool] = {}
        """Those whose streams have ended before the first round, and whether each is unnamed."""
        self.gathered, self.given_up = False, set[str]()
        """Whether a gathering has ended, and the names that one has gone on without."""
        self._returns = defaultdict[int, Allowance](partial(Allowance, *RETURNS))
        self._newcomers = Allowance(job.seats + RETURNS[0], RETURNS[1])
        """Without credentials names are free, and each one that sits down is written to disk."""
        self._advice: Sequence[Finding] = ()
        self._checks = defaultdict[str, Allowance](partial(Allowance, *CHECKS))

    @property
    def started(self) -> bool:
        return bool(self.roster.seats)

    def prepare(self, terms: Terms) -> None:
        self.terms, self._brief = terms, replace(self._brief, schema=terms.schema)
        head = pb.MasterMessage(fixed_state=pb.Tensor())
        self._fixed = list(encode(head, np.frombuffer(terms.fixed, np.uint8)))
        self._fixed_checksum, self._advice = checksum(terms.fixed), terms.advice
        for session in self.sessions.values():
            self._set_up(session)
            self._advise(session)

    def _advise(self, session: Session) -> None:
        for finding in self._advice:
            if finding.site == session.name:
                session.notify(finding.text)

    def look_at_table(self, now: float, session: Session) -> None:
        """Of a worker that is ready. What was found in it stands until it answers a new check."""
        assert self.terms and session.ready
        name, check, known = session.name, self.terms.late_check, self.roster.known(session.name)
        has_agreed = session.answer is not None and (not check or name in check.compared)
        if has_agreed or not self.terms.schema:
            return
        is_new = not known or known.has_other_rows(self._claim(session))
        # A site that withholds its checksum is not asked, since a summary would cost it privacy.
        if is_new and check and session.ready.rows_checksum and self._checks[name].take(now):
            session.question(Broadcast(check.query))
        else:
            self._advise(session)

    def take_late_answer(self, session: Session) -> None:
        if self.terms and self.terms.late_check and session.ready and session.answer:
            found = self.terms.late_check.findings(session.name, session.answer)
            self.tell("table", session, "brings a table that is new to this run")
            self._advice = [one for one in self._advice if one.site != session.name] + found
            self._advise(session)
            for one in found:
                self.outputs.warn("column", one.text, worker=one.site, column=one.column)

    def arrived(self) -> list[str]:
        """Those that have done all that joining asks so far."""
        sessions = self.sessions.items()
        return [name for name, s in sessions if (s.ready if self.terms else s.answer) is not None]

    def join(self, now: float, session: Session, takeover: bool, seatless: bool) -> Session:
        """With `takeover` it replaces another process. A `seatless` one only fetches the model."""
        name = session.name
        old, seat = self.sessions.get(name), self.roster.find(name)
        if seat is not None and not self._returns[seat].take(now):
            raise Ending(Status.RESOURCE_EXHAUSTED, f"{name} connects too often")
        if seat is None and self.started and not self._newcomers.take(now):
            raise Ending(Status.RESOURCE_EXHAUSTED, "too many new workers connect")
        if old is not None:
            taken = Ending(Status.ALREADY_EXISTS, f"another process is connected as {name}")
            if old.instance != session.instance and not takeover:
                raise taken
            self.part(now, old, taken, quietly=seatless)
        newcomer = seat is None and self.started and not seatless
        lost = self._let_lost_one_go() if newcomer and session.unnamed else None
        if not self.roster.holds_seat(name):
            standing = sum(not self.roster.holds_seat(other) for other in self.sessions)
            if standing + (0 if seatless else self.roster.taken) >= self.job.seats:
                full = f"all {self.job.seats} seats are taken (--max-workers)"
                raise Ending(Status.OUT_OF_RANGE, full)
        if newcomer:
            self._make_room(name, lost)
        self.sessions[name] = session
        twins = (one for one, unnamed in self.departed.items() if unnamed and session.unnamed)
        self.departed.pop(name if name in self.departed else next(twins, name), None)
        if self.terms is None:
            session.tell(job=wire.encode_setup(self._brief))
            session.question(Broadcast(Opening()))
        else:
            self._set_up(session)
        return session

    def _let_lost_one_go(self) -> int | None:
        """An unnamed worker that is started again comes under a new name, so its seat is freed."""
        for seat in self.roster.seats:
            if seat.taken and seat.unnamed and seat.name not in self.sessions:
                return self.vacate(seat.name, "is gone, and a new worker takes its place")
        return None

    def _make_room(self, name: str, lost: int | None) -> None:
        """Evidence belongs to a name. Only a full roster forgets some, and never an exclusion."""
        roster, terms = self.roster, self.terms
        assert terms is not None
        coming = sum(roster.find(other) is None for other in self.sessions)
        is_full = len(roster.seats) + coming >= self.job.roster_size
        vacant = (n for n, x in enumerate(roster.seats) if not (x.taken or x.name in self.sessions))
        seats = chain([] if lost is None else [lost], vacant if is_full else [])
        if (seat := next((n for n in seats if not terms.core.excluded[n]), None)) is not None:
            roster.hand_over(seat, name)
        elif is_full:
            raise Ending(Status.OUT_OF_RANGE, "the roster is full of workers that were excluded")

    def part(self, now: float, session: Session, ending: Ending, quietly: bool = False) -> None:
        """End a stream. The worker keeps its seat."""
        if session.ending is not None:
            return
        session.end(now, ending)
        del self.sessions[session.name]
        is_missed = ending is AWAY or self.gathered  # Until then, one that leaves is waited for.
        if is_missed and not self.started and len(self.departed) < self.job.seats:
            self.departed[session.name] = session.unnamed
        if session.seat is not None and self.roster.holds_seat(session.name) and not quietly:
            self.lost[session.name] = now
            self.tell("disconnected", session, "lost its connection")

    def vacate(self, name: str, why: str) -> int | None:
        """Free a worker's seat, and return it. None if it has none, or the roster is fixed."""
        seat = self.roster.find(name)
        if seat is None or not self.roster.seats[seat].taken or self.job.traits.fixed_roster:
            return None
        self.roster.vacate(seat)
        self.lost.pop(name, None)
        self.outputs.tell("vacated", f"{name} {why}", worker=name, seat=seat)
        return seat

    def fail(self, name: str, cause: str) -> None:
        self.failures.pop(name, None)
        self.failures[name] = cause
        if len(self.failures) > self.job.seats:  # Without credentials, names are free.
            del self.failures[next(iter(self.failures))]

    def take_ready(self, session: Session, ready: pb.Ready) -> None:
        """An Ending if the worker's problem has other sizes than the master's."""
        terms, name = self.terms, session.name
        assert terms is not None
        sizes = {
            "weights (its dimension)": (ready.dim, terms.dim),
            "buffers": (ready.buffers, terms.buffers),
            "constraints": (ready.constraints, terms.constraints),
            "bytes of fixed state": (ready.fixed_size, len(terms.fixed)),
        }
        for what, (has, needs) in sizes.items():
            if has != needs:
                misfit = f"{name}'s problem has {has:,} {what}, and the master's has {needs:,}"
                self.fail(name, misfit)
                raise Ending(Status.FAILED_PRECONDITION, misfit)
        session.ready = ready
        self.failures.pop(name, None)
        self.lost.pop(name, None)
        if ready.fixed_size and ready.fixed_checksum != self._fixed_checksum:
            session.send(*self._fixed)

    def seat_everyone(self) -> None:
        """Start the roster, in the order of the names: a run does not depend on who came first."""
        ready = [name for name, session in self.sessions.items() if session.ready]
        for name in sorted(ready, key=natural_order):
            session = self.sessions[name]
            session.seat = self.roster.seat(self._claim(session))
            if self.job.code and session.index != session.seat % self.job.workers:
                self._set_up(session)

    def seat_late(self, session: Session) -> int:
        """Seat a worker that returns, or joins a run under way."""
        name, claim = session.name, self._claim(session)
        returns, known = self.roster.holds_seat(name), self.roster.known(name)
        seat = session.seat = self.roster.seat(claim, late=True)
        kind, what = ("reconnected", "is back") if returns else ("seated", "joined")
        self.tell(kind, session, what, fingerprint=session.fingerprint)
        if known and known.has_other_rows(claim) and not self.roster.seats[seat].joined:
            counts = f"{known.rows:,} rows before, {claim.rows:,} now"
            how = counts if known.rows != claim.rows else "as many rows, with other values"
            self.outputs.warn("data", f"the data of {name} has changed: {how}", worker=name)
        return seat

    def tell(
        self, kind: str, session: Session, what: str, level: int = logging.INFO, **more: Any
    ) -> None:
        name = session.name
        self.outputs.tell(kind, f"{name} {what}", level, worker=name, seat=session.seat, **more)

    def _claim(self, session: Session) -> Seat:
        assert session.ready is not None
        rows = 0 if self.job.partition == "shared" else session.ready.rows
        # With a table, only a site under privacy has neither a checksum nor metrics.
        is_open = self.job.is_table and session.ready.has_metrics
        digest = session.ready.rows_checksum or int(is_open)
        return Seat(session.name, rows, checksum=digest, unnamed=session.unnamed)

    def _set_up(self, session: Session) -> None:
        """Its seat is a guess until the order is known, so that a misfit hears of it at once."""
        name, job, place = session.name, self.job, [*self.sessions].index(session.name)
        numbered = None if self.started else re.fullmatch(r"worker-([0-9]+)", name)
        if (seat := self.roster.find(name)) is None:
            seat = int(numbered[1]) if numbered else max(len(self.roster.seats), place)
        session.set_up(wire.encode_setup(self._brief, seat % job.workers, sub_seed(job.seed, name)))
