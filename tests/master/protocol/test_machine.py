"""Any schedule of joins, junk, repeats, silences, reconnects and revocations.

The test keeps its own account of who sits, who was asked when, and who answered what. No worker is
marked as honest: each promise must hold for any one of them, whatever all the others do.
"""

import contextlib

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from support.puppets import report
from support.rig import DIM, Rig

from byzmd import Verdict
from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.job import make_job
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.problems.synthetic import Synthetic
from byzmd.master.holding import HERE
from byzmd.master.protocol.deadline import CAP, CAP_FACTOR, HICCUP, MARGIN
from byzmd.master.protocol.outputs import Ending, Status
from byzmd.master.studies.start import make_core

FIRST, LATECOMERS = "abcde", "xyz"
NAMES = st.sampled_from(FIRST + LATECOMERS)
ONE_BROADCAST = 4 * DIM + 200
JUNK = {
    "bytes": lambda number: [b"\xff"],
    "nan": lambda number: report(number, np.full(DIM, np.nan, np.float32)),
    "short": lambda number: report(number, np.ones(2, np.float32)),
    "future": lambda number: report(number + 1, np.ones(DIM, np.float32)),
    "chunk": lambda number: [pb.WorkerMessage(chunk=pb.Chunk(offset=4))],
    "ready": lambda number: [pb.WorkerMessage(ready=pb.Ready(dim=DIM))],
}


class Listener:
    """A defense that only notes what it is given."""

    def __init__(self):
        self.state = {}

    def aggregate(self, round):
        self.round = round
        return Verdict(round.gradients[0])


class Schedule(RuleBasedStateMachine):
    @initialize(deadline=st.sampled_from([None, 3.0]))
    def start(self, deadline):
        self.rig = Rig(len(FIRST), deadline=deadline, max_workers=6, wait=1e9).start(FIRST)
        self.deadline, self.defense = deadline, Listener()
        problem = CompleteProblem(Synthetic(DIM, 0, 1))
        job = make_job(workers=len(FIRST), max_workers=6, dim=DIM)
        self.core, _ = make_core(job, problem, HERE)
        self.core.defense = self.defense
        self.seated, self.excluded, self.seats = set(FIRST), set(), {}
        self.missed, self.last_reply, self.owes, self.longest = set(), {}, {}, 0.0
        self.begin_round()

    def connected(self, name):
        return name in self.rig.sessions and self.rig.sessions[name].ending is None

    def begin_round(self):
        rig = self.rig
        rig.open(self.excluded & self.seated)
        self.began, self.valid, self.quorum_at = rig.now, {}, None
        self.note_questions()
        self.promised = {
            name: self.promise(name)
            for name, (number, _) in self.owes.items()
            if number == rig.number and name not in self.excluded | self.missed
        }

    def promise(self, name):
        """The seconds that a worker is sure of, from its own replies alone."""
        last = self.last_reply.get(name)
        own = CAP if last is None else min(CAP, max(HICCUP, MARGIN * last))
        return (
            min(own, self.deadline or own) if (last or 0) <= min(CAP, self.deadline or CAP) else 0
        )

    def note_questions(self):
        for name, session in self.rig.sessions.items():
            if session.owes is None:
                self.owes.pop(name, None)
            elif self.owes.get(name, (None,))[0] != session.owes.number:
                self.owes[name] = session.owes.number, self.rig.now

    def forfeit(self, name):
        self.promised.pop(name, None)
        if self.rig.now - self.owes.pop(name, (0, self.rig.now))[1] > HICCUP:
            self.missed.add(name)

    @rule(seconds=st.sampled_from([0.01, 0.3, 0.9, 1.1, 2.5, 9.0, 40.0]))
    def time_passes(self, seconds):
        self.rig.wait(seconds)

    @rule(names=st.lists(NAMES, min_size=1, max_size=4), repeats=st.integers(1, 2))
    def answer(self, names, repeats):
        for name in names:
            if self.connected(name):
                self.rig.read(name)
                self.note_questions()
            if name in self.owes:
                (number, since), value = self.owes.pop(name), float(ord(name))
                self.last_reply[name] = self.rig.now - since
                self.longest = max(self.longest, self.rig.now - since)
                self.missed.discard(name)
                if number == self.rig.number:
                    self.valid[name] = value
                self.rig.answer(name, number, value)
                for _ in range(repeats - 1):
                    self.rig.answer(name, number, -value)
                self.forfeit(name)
            self.settle()

    @rule(name=NAMES, kind=st.sampled_from(list(JUNK)))
    def junk(self, name, kind):
        """Without reading what it was sent. NaN from a majority would end the run."""
        if self.connected(name) and (kind != "nan" or name == "e"):
            self.forfeit(name)
            self.last_reply[name] = np.inf if kind == "nan" else self.last_reply.get(name)
            self.longest = max(self.longest, self.rig.now)
            self.rig.send(name, *JUNK[kind](self.rig.number))

    @rule(name=NAMES)
    def connect(self, name):
        with contextlib.suppress(Ending):
            known = self.rig.roster.find(name) is not None
            self.rig.connect(name)
            self.forfeit(name)
            self.seated.add(name)
            if not known:
                self.last_reply.pop(name, None)
            index = self.rig.read(name)[0].setup.index
            self.rig.send(name, pb.WorkerMessage(ready=pb.Ready(index=index, dim=DIM)))

    @rule(name=NAMES, how=st.sampled_from(["drops", "leaves", "is revoked"]))
    def go(self, name, how):
        if not self.connected(name):
            return None
        self.forfeit(name)
        if how == "drops":
            return self.rig.do("disconnect", self.rig.sessions[name])
        self.seated.discard(name)
        self.valid.pop(name, None)
        if how == "leaves":
            return self.rig.send(name, pb.WorkerMessage(leave=pb.Leave()))
        return self.rig.do("revoke", self.rig.sessions[name], Ending(Status.PERMISSION_DENIED))

    @precondition(lambda self: len(self.excluded) < 2)
    @rule(name=NAMES)
    def exclude(self, name):
        self.excluded.add(name)

    @property
    def quorum(self):
        return max(len(self.seated), len(FIRST)) // 2 + 1

    @invariant()
    def settle(self):
        rig = self.rig
        self.note_questions()
        if closed := rig.closed():
            self.check_closing(closed)
            self.missed |= {n for n, (number, _) in self.owes.items() if number == rig.number}
            self.begin_round()
        elif len(self.valid) < self.quorum:
            self.quorum_at = None
        else:
            self.quorum_at = rig.now if self.quorum_at is None else self.quorum_at
            cap = max(CAP, CAP_FACTOR * self.longest)
            assert rig.now <= self.quorum_at + cap, "a round with a quorum has not ended"
            assert self.owes, "a round with a quorum waits for nobody"

    def check_closing(self, closed):
        rig, seating = self.rig, closed
        assert len(self.valid) >= self.quorum, "a minority has closed the round"
        for name, seconds in self.promised.items():
            assert rig.now >= self.began + seconds, f"{name} was made late"
        self.core.filter(rig.reports, seating)
        given = self.defense.round
        counted = {seating.names[s]: given.gradients[s, 0] for s in np.flatnonzero(given.present)}
        assert counted == self.valid
        assert {seating.names[seat] for seat in np.flatnonzero(seating.taken)} == self.seated
        assert given.tolerance == (len(self.seated) - 1) // 2 < len(self.valid)
        assert not given.gradients[~given.present].any() and not given.invalid[~seating.taken].any()

    @invariant()
    def queues_are_bounded(self):
        for session in self.rig.sessions.values():
            assert sum(map(len, session._outbox)) <= ONE_BROADCAST

    @invariant()
    def a_name_keeps_its_seat_and_so_its_evidence(self):
        for name in self.seated:
            seat = self.rig.roster.find(name)
            assert self.seats.setdefault(name, seat) == seat
        assert all(self.rig.roster.find(name) == seat for name, seat in self.seats.items())

    def teardown(self):
        """Whatever has happened, a majority that answers ends the round."""
        if hasattr(self, "rig"):
            number = self.rig.number
            self.rig.wait(100)
            self.settle()
            for name in [*self.seated, *FIRST][:6]:
                self.connect(name)
                self.settle()
                self.answer([name], 1)
            self.rig.wait(1e4)
            self.settle()
            assert self.rig.number > number


TestSchedule = Schedule.TestCase
TestSchedule.settings = settings(settings.default, max_examples=150, stateful_step_count=40)
