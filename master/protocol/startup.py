"""The stages before the first round: waiting for the workers, and asking about their tables."""

import math
from collections.abc import Generator
from typing import TypeAlias

from byzmd.common.errors import RunError
from byzmd.common.names import listed, natural_order
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.deadline import LONGEST, MARGIN, UNTIMED_CAP
from byzmd.master.protocol.members import Members
from byzmd.master.protocol.outputs import Decision

REMINDER = 30.0
"""Seconds between two lines about whom the master waits for."""
GRACE = 10.0
"""Seconds that the rest get to join, at least, once enough workers are there to go on."""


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
