"""The protocol's state machine on a made-up clock, with no socket."""

import heapq
import itertools
import math

import numpy as np
from support.puppets import report

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import PROTOCOL
from byzmd.common.job import make_job
from byzmd.common.queries.gradient import Gradient
from byzmd.master.core.reports import Reports
from byzmd.master.core.roster import Roster, Seating, Standing
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.deadline import Waits
from byzmd.master.protocol.machine import Machine
from byzmd.master.protocol.members import Terms

DIM = 50


class Rig:
    def __init__(self, workers, prepared=True, **settings):
        job = self.job = make_job(workers=workers, dim=DIM, seed=0, **settings)
        self.roster, self.reports = (
            Roster(),
            Reports(job.roster_size, DIM, np.float32),
        )
        self.machine = Machine(job, "1" * 16, self.roster, Waits(job.deadline))
        self.now, self.number, self.sessions = 0.0, 0, {}
        self.events, self.decisions = self.machine.outputs.events, self.machine.outputs.decisions
        self.excluded = np.zeros(job.roster_size, bool)
        if prepared:
            self.prepare()

    def prepare(self):
        self.do("prepare", Terms(None, DIM, 0, 0, b"", self))

    def tolerance(self, taken):
        """With `excluded`, the rig stands in for the core."""
        return (taken - 1) // 2

    def connect(self, name, **hello):
        self.sessions[name] = self.do("connect", name, pb.Hello(protocol=PROTOCOL, **hello), None)

    def do(self, step, *arguments):
        return getattr(self.machine, step)(self.now, *arguments)

    def wait(self, seconds):
        self.now += seconds
        self.do("tick")

    def read(self, name):
        session, messages = self.sessions[name], []
        while session.has_mail:
            messages.append(pb.MasterMessage.FromString(self.do("next_message", session)))
        return messages

    def send(self, name, *messages):
        for message in messages:
            raw = message if isinstance(message, bytes) else message.SerializeToString()
            self.do("receive", self.sessions[name], raw)

    def join(self, name, unnamed=False, **claims):
        self.connect(name, unnamed=unnamed)
        self.get_ready(name, **claims)

    def get_ready(self, name, **claims):
        index = self.read(name)[0].setup.index
        self.send(name, pb.WorkerMessage(ready=pb.Ready(index=index, dim=DIM, **claims)))

    def start(self, names):
        for name in names:
            self.join(name)
        self.do("fill_seats", 1)
        self.wait(0)
        assert self.decisions.pop() is None
        return self

    def open(self, excluded=()):
        self.number += 1
        query = Gradient(self.number, np.zeros(DIM, np.float32))
        seats = frozenset(self.roster.find(name) for name in excluded)
        self.excluded[:] = [seat in seats for seat in range(self.excluded.size)]
        self.do("open", Broadcast(query), self.reports, Standing(seats))

    def answer(self, name, number, value=1.0):
        self.send(name, *report(number, np.full(DIM, value, np.float32)))

    def closed(self):
        """The round's closing, if it has come. Other decisions are dropped."""
        decisions, self.decisions[:] = list(self.decisions), []
        return next((one for one in decisions if isinstance(one, Seating)), None)

    def said(self, kind):
        return [event.message for event in self.events if event.kind == kind]


def play(times, rounds, excluded=(), meddle=None, **settings):
    """Rounds among workers whose reply times are `times(round)`, with infinity for never.

    Returns each round's length, who counted in it, and the rig. `meddle(rig)` runs at each instant.
    """
    names = [f"w{seat}" for seat in range(len(times(0)))]
    rig = Rig(len(names), **settings).start(names)
    due, order, lengths, counted = [], itertools.count(), [], []
    for number in range(rounds):
        began = rig.now
        rig.open([names[seat] for seat in excluded])
        while not rig.closed():
            for name, seconds in zip(names, times(number), strict=True):
                for message in rig.read(name):
                    if message.HasField("ask") and seconds < math.inf:
                        task = name, rig.sessions[name], message.ask.number
                        heapq.heappush(due, (rig.now + seconds, next(order), task))
            tick = rig.now + max(0.002, (rig.now - began) / 50)
            if due and due[0][0] <= tick:
                rig.now, _, (name, session, asked) = heapq.heappop(due)
                if rig.sessions[name] is session:
                    rig.answer(name, asked)
            else:
                rig.wait(tick - rig.now)
            if meddle:
                meddle(rig)
            assert rig.now < began + 1e4, "the round never closes"
        lengths.append(rig.now - began)
        counted.append(rig.reports.present[: len(names)].copy())
    return np.array(lengths), np.array(counted), rig
