"""The stages before the first round: waiting for the workers, and asking about their tables."""

from collections.abc import Set

from byzmd.common.errors import RunError
from byzmd.common.names import listed, natural_order
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.deadline import LONGEST, MARGIN, UNTIMED_CAP
from byzmd.master.protocol.members import Members
from byzmd.master.protocol.outputs import Answered, Decision, Done, Failed, Outputs
from byzmd.master.protocol.session import Session

REMINDER = 30.0
"""Seconds between two lines about whom the master waits for."""
GRACE = 10.0
"""Seconds that the rest get to join, at least, once enough workers are there to go on."""


class Gathering:
    """Until --workers have arrived. Those that cannot take part count, if the rest are a quorum.

    `given_up` holds the names that an earlier gathering has already gone on without, and
    `expected` those that have described a table: one that is gone now cannot take part either.
    """

    def __init__(
        self,
        now: float,
        members: Members,
        outputs: Outputs,
        given_up: set[str],
        expected: Set[str],
    ) -> None:
        self._members, self._outputs, self._expected = members, outputs, expected
        self._given_up, self._since, self._reminded = given_up, now, now
        self._enough_at: float | None = None

    def poll(self, now: float) -> Decision | None:
        job, sessions = self._members.job, self._members.sessions
        here = [name for name, session in sessions.items() if self._arrived(session)]
        if len(here) >= job.workers:
            return Done()
        unfit = {name: why for name, why in self._causes(now).items() if name not in here}
        if self._may_go_on(now, len(here), unfit):
            for name in unfit.keys() - self._given_up:
                self._outputs.warn("unfit", f"going on without {name}: {unfit[name]}", worker=name)
            self._given_up.update(unfit)
            return Done()
        if now >= self._since + job.wait:
            only = self._count(here, unfit)
            return Failed(RunError(f"gave up after {job.wait:g} s (--wait): only {only}"))
        if now >= self._reminded + REMINDER:
            self._reminded = now
            self._outputs.tell("waiting", f"waiting for workers; {self._count(here, unfit)}")
        return None

    def _arrived(self, session: Session) -> bool:
        return (session.ready if self._members.terms else session.answer) is not None

    def _causes(self, now: float) -> dict[str, str]:
        """Why each worker would be left out, if it had not arrived."""
        sessions = self._members.sessions
        causes = dict.fromkeys(self._expected - sessions.keys(), "it has lost its connection")
        for name, session in sessions.items():
            # What is left to do once a table is open takes about as long as opening it did.
            opened = session.opened_in
            patience = LONGEST if opened is None else min(LONGEST, MARGIN * opened)
            if now >= max(self._since, session.since) + patience:
                causes[name] = "it does not get ready"
        return causes | self._members.failures

    def _may_go_on(self, now: float, here: int, unfit: dict[str, str]) -> bool:
        job = self._members.job
        enough = here + len(unfit) >= job.workers and here >= max(job.quorum_of(here), job.majority)
        if not enough or job.traits.fixed_roster:
            return False
        if self._enough_at is None:
            self._enough_at = now
        # A site may mend its file at once, or the one that failed may have been a stranger.
        grace = 0 if unfit.keys() <= self._given_up else GRACE
        return now >= min(self._enough_at + grace, self._since + job.wait)

    def _count(self, here: list[str], unfit: dict[str, str]) -> str:
        names = f": {listed(sorted(here, key=natural_order))}" if here else ""
        causes = [f"{name} ({why})" for name, why in unfit.items()]
        failed = f"; these cannot take part: {listed(causes, 3)}" if unfit else ""
        return f"{len(here)} of {self._members.job.workers} workers have joined{names}{failed}"


class Inquiry:
    """One query to the workers that have opened their tables. A minority can hold up only one."""

    def __init__(self, now: float, members: Members, broadcast: Broadcast) -> None:
        self._wait, self._since = members.job.wait, now
        self._end = now + self._wait
        self._asked = [s for s in members.sessions.values() if s.answer is not None]
        self._majority_seen = False
        for session in self._asked:
            session.question(broadcast)

    def poll(self, now: float) -> Decision | None:
        answers = {s.name: s.answer for s in self._asked if s.answer is not None}
        majority = len(answers) > len(self._asked) / 2
        if majority and not self._majority_seen:
            self._majority_seen = True
            self._end = now + min(max(UNTIMED_CAP, MARGIN * (now - self._since)), self._wait)
        if now < self._end and any(s.answer is None and not s.ending for s in self._asked):
            return None
        if majority:
            return Answered(answers)
        silent = listed([s.name for s in self._asked if s.name not in answers])
        return Failed(RunError(f"too few workers described their tables; no answer from {silent}"))


class Regathering:
    """Gives the seated workers `grace` seconds to be ready, and again once a quorum of them is.

    A round that starts short of its quorum goes on waiting, and says for whom.
    """

    def __init__(self, now: float, members: Members, grace: float) -> None:
        self._members, self._grace = members, grace
        self._end = now + min(grace, members.job.wait)
        self._quorum_seen = False

    def poll(self, now: float) -> Decision | None:
        members, taken = self._members, self._members.roster.taken
        ready = sum(s.ready is not None and s.seat is not None for s in members.sessions.values())
        if ready >= members.job.quorum_of(taken) and not self._quorum_seen:
            self._quorum_seen, self._end = True, now + self._grace
        return Done() if ready >= taken or now >= self._end else None
