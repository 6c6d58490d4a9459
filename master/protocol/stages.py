"""The stages of a run: gathering, asking about the tables, a round or other query, the farewell."""

import functools
import logging
import math
from collections.abc import Generator
from typing import TypeAlias

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array, RunError, listed, natural_order
from byzmd.common.wire import HEARTBEAT
from byzmd.common.wire.chunks import encode
from byzmd.master.core import Seating, Standing
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.deadline import LONGEST, MARGIN, UNTIMED_CAP
from byzmd.master.protocol.exchange import Exchange
from byzmd.master.protocol.members import Members
from byzmd.master.protocol.outputs import STALLED, Decision
from byzmd.master.protocol.session import Session

REMINDER = 30.0
"""Seconds between two lines about whom the master waits for."""
GRACE = 10.0
"""Seconds that the rest get to join, at least, once enough workers are there to go on."""
SECOND_TRY = 1.0
"""Seconds after which a round without a quorum asks again: an invalid report may be an accident."""
LINGER = 3.0
"""Seconds that a finished master waits for workers to take the model, at least."""
SLOWEST_RATE = 12_500
"""Bytes a second: 100 kbit/s."""


Stage: TypeAlias = Generator[None, float, Decision]
"""It is sent the time, again and again, until it returns its decision or raises a RunError."""


def gathering(members: Members) -> Stage:
    """Until --workers have arrived. Those that cannot take part count, beside a quorum."""
    job, outputs, given_up = members.job, members.outputs, members.given_up
    enough_at = all_seen_at = math.inf
    now = since = reminded = yield
    while len(here := members.arrived()) < job.workers:
        if len({*members.sessions, *members.departed, *members.failures}) >= job.workers:
            all_seen_at = min(all_seen_at, now)
        unfit = _unfit(members, now, since, all_seen_at + LONGEST)
        is_quorum = len(here) >= max(job.quorum_of(len(here)), job.majority)
        if is_quorum and len(here) + len(unfit) >= job.workers and not job.traits.fixed_roster:
            # A site may mend its file at once, or the one that failed may have been a stranger.
            enough_at, grace = min(enough_at, now), 0 if unfit.keys() <= given_up else GRACE
            if now >= min(enough_at + grace, since + job.wait):
                for name in unfit.keys() - given_up:
                    outputs.warn("unfit", f"going on without {name}: {unfit[name]}", worker=name)
                given_up.update(unfit)
                break
        if now >= since + job.wait:
            only = _count(here, job.workers, unfit)
            raise RunError(f"gave up after {job.wait:g} s (--wait): only {only}")
        if now >= reminded + REMINDER:
            reminded = now
            outputs.tell("waiting", f"waiting for workers; {_count(here, job.workers, unfit)}")
        now = yield
    members.gathered = True
    return None


def _unfit(members: Members, now: float, since: float, end: float) -> dict[str, str]:
    """Why each that has not arrived would be left out. To connect again gains time until `end`."""
    causes = dict.fromkeys(members.departed, "it has left, or lost its connection")
    for name, session in members.sessions.items():
        # What is left to do once a table is open takes about as long as opening it did.
        patience = min(LONGEST, MARGIN * session.opened_in)
        if now >= min(max(since, session.since) + patience, end):
            causes[name] = "it does not get ready"
    here = set(members.arrived())
    return {name: why for name, why in (causes | members.failures).items() if name not in here}


def _count(here: list[str], wanted: int, unfit: dict[str, str]) -> str:
    names = f": {listed(sorted(here, key=natural_order))}" if here else ""
    causes = [f"{name} ({why})" for name, why in unfit.items()]
    failed = f"; these cannot take part: {listed(causes, 3)}" if unfit else ""
    return f"{len(here)} of {wanted} workers have joined{names}{failed}"


def inquiry(members: Members, broadcast: Broadcast) -> Stage:
    """One query to the workers that have opened their tables. A minority can hold up only one."""
    if not members.gathered:
        yield from gathering(members)
    asked, wait = [members.sessions[name] for name in members.arrived()], members.job.wait
    for session in asked:
        session.question(broadcast)
    now = since = yield
    end, majority = now + wait, False
    while True:
        answers = {one.name: one.answer for one in asked if one.answer is not None}
        if not majority and (majority := len(answers) > len(asked) / 2):
            end = now + min(max(UNTIMED_CAP, MARGIN * (now - since)), wait)
        if now >= end or all(one.name in answers or one.ending for one in asked):
            break
        now = yield
    if not majority:
        silent = listed([one.name for one in asked if one.name not in answers])
        raise RunError(f"too few workers described their tables; no answer from {silent}")
    return answers


def regathering(members: Members, grace: float) -> Stage:
    """Gives the seated workers `grace` seconds to be ready, and again once a quorum of them is.

    A round that starts short of its quorum goes on waiting, and says for whom.
    """
    now = yield
    end, quorum = now + min(grace, members.job.wait), False
    while True:
        taken = members.roster.taken
        ready = sum(s.ready is not None and s.seat is not None for s in members.sessions.values())
        if not quorum and (quorum := ready >= members.job.quorum_of(taken)):
            end = now + grace
        if ready >= taken or now >= end:
            return None
        now = yield


class Asking:
    """Hands out an exchange, and closes it. A round needs a quorum, and any other query none."""

    def __init__(self, members: Members, exchange: Exchange, standing: Standing) -> None:
        self.exchange, self._members, self._notices = exchange, members, standing.notices
        self._passed_over: set[Session] = set()
        self.stalled = False
        """It has waited so long for its quorum that the operator was told."""

    @property
    def may_close(self) -> bool:
        exchange, job = self.exchange, self._members.job
        return not exchange.is_round or len(exchange.times) >= (job.quorum or job.majority)

    def offer(self, now: float, session: Session) -> None:
        """Ask a worker, if it is free and has no valid report in this exchange."""
        exchange, seat = self.exchange, session.seat
        if seat is None or session.ready is None or session.busy or seat in exchange.times:
            return
        if exchange.is_too_late_to_ask(now, seat):
            self._passed_over.add(session)
        elif exchange.concerns(session.ready):
            session.tell_standing(self._notices.get(session.name, ""))
            session.ask(now, exchange, seat)

    def offer_all(self, now: float) -> None:
        for session in self._members.sessions.values():
            self.offer(now, session)

    def _close(self, now: float) -> Seating:
        members, exchange = self._members, self.exchange
        seats = (s.seat for s in members.sessions.values() if s.busy or s in self._passed_over)
        late = [seat for seat in seats if seat is not None and seat not in exchange.times]
        exchange.close(now, len(members.roster.seats), late)
        return members.roster.seating()

    def canvass(self) -> Stage:
        end = self.exchange.started + min(LONGEST, self._members.job.wait)
        while not self.exchange.complete(now := (yield), 0) and now < end:
            pass
        return self._close(now)

    def round(self) -> Stage:
        """Open until it has its quorum, and nobody is left who is worth waiting for."""
        exchange, members, job = self.exchange, self._members, self._members.job
        asked_at, since, reminded = exchange.started, exchange.started, -math.inf
        untimed = job.wait if job.is_loop else REMINDER
        while not exchange.complete(now := (yield), quorum := job.quorum_of(members.roster.taken)):
            if hopeless := len(exchange.times) + len(exchange.owed) < quorum:
                exchange.reports.check_divergence(members.roster.taken, exchange.number)
            elif job.is_loop:  # While enough sites are at work, --wait does not run.
                since = now
            elapsed = now - exchange.started
            if len(exchange.times) >= quorum or elapsed <= SECOND_TRY:
                continue
            if now > asked_at + SECOND_TRY:
                asked_at = now
                self.offer_all(now)
            usual = exchange.majority_time
            if now - since > job.wait + (0 if hopeless else usual or 0):
                text = self._shortfall(quorum)[0]
                raise RunError(f"gave up after {job.wait:g} s (--wait): {text}")
            expected = job.deadline or (
                untimed if usual is None else 2 * SECOND_TRY + MARGIN * usual
            )
            if (self.stalled or hopeless or elapsed > expected) and now > reminded + REMINDER:
                text, missing = self._shortfall(quorum)
                members.outputs.tell("waiting", text, logging.WARNING, workers=missing)
                members.outputs.decisions += [STALLED] * (not self.stalled)
                reminded, self.stalled = now, True
        if self.stalled:
            members.outputs.tell("continued", f"round {exchange.number} has its quorum again")
        return self._close(now)

    def _shortfall(self, quorum: int) -> tuple[str, list[str]]:
        exchange, seats = self.exchange, enumerate(self._members.roster.seats)
        missing = [one.name for seat, one in seats if one.taken and seat not in exchange.times]
        text = (
            f"round {exchange.number} has {len(exchange.times)} of the {quorum} reports that it "
            f"needs (--quorum); waiting for {listed(missing, 20) or 'workers to join'}"
        )
        return text, missing


class Farewell:
    """Hands out the final model."""

    def __init__(self, members: Members, rounds: int, model: Array, standing: Standing) -> None:
        self._messages = functools.cache(
            lambda size: [*encode(pb.MasterMessage(finish=pb.Finish(rounds=rounds)), model[:size])]
        )
        self._members, self._model, self._notices = members, model, standing.notices
        self._offered: set[str] = set()

    def offer(self, session: Session) -> None:
        if session.ready:
            self._offered.add(session.name)
            session.tell_standing(self._notices.get(session.name, ""))
            session.send(*self._messages(0 if session.ready.declines_model else self._model.size))

    def until_gone(self, serve_for: float, slowest: float) -> Stage:
        """A download that goes on may take longer, as long as it keeps up the slowest rate."""
        members, now = self._members, (yield)
        for session in members.sessions.values():
            self.offer(session)
        expected = {name for name, since in members.lost.items() if now - since < LINGER}
        if serve_for:
            expected = {seat.name for seat in members.roster.seats if seat.taken}
        end = now + (serve_for or LINGER + min(LONGEST, MARGIN * slowest))
        latest = end + min(self._model.nbytes / SLOWEST_RATE, members.job.wait)
        while (left := members.sessions.values()) or not expected <= self._offered:
            is_downloading = any(now < one.downloading_at + 3 * HEARTBEAT for one in left)
            if now >= (latest if is_downloading else end):
                break
            now = yield
        return None
