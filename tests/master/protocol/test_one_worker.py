"""What one worker cannot do to a run under way, on a made-up clock."""

import numpy as np
import pytest
from support.puppets import report
from support.rig import DIM, Rig, play

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import PROTOCOL
from byzmd.common.queries.measurement import Measurement
from byzmd.common.queries.opening import Opening
from byzmd.common.tables.checks.findings import Finding
from byzmd.master.core.reports import Reports
from byzmd.master.core.roster import Standing
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.members import LateCheck, Terms
from byzmd.master.protocol.outputs import Ending
from byzmd.master.record.events import SITE_WARNINGS, EventLog

LEAVE = pb.WorkerMessage(leave=pb.Leave())


def play_round(rig, names, excluded=()):
    rig.open(excluded)
    for name in names:
        rig.read(name)
        rig.answer(name, rig.number)
    return rig.closed()


@pytest.mark.parametrize("period", [2, 5])
def test_one_that_sleeps_now_and_then_is_named(period):
    rig = play(lambda number: [0.01] * 4 + [7 if number % period == 0 else 0.01], 20)[2]
    assert rig.said("slower") and all(text.startswith("w4 ") for text in rig.said("slower"))


def test_short_pauses_are_not_worth_a_word():
    assert not play(lambda number: [0.1] * 4 + [0.1 + 0.4 * (number % 50 == 0)], 200)[2].said(
        "slower"
    )


def test_one_that_sleeps_only_when_asked_to_measure_is_named():
    rig = Rig(3)
    for name in "abc":
        rig.join(name, has_metrics=True)
    rig.start("")
    assert play_round(rig, "abc")
    request = Broadcast(Measurement(1, np.zeros(DIM, np.float32)))
    rig.do("open", request, Reports(3, 0, np.float32), Standing())
    for name, seconds in ("a", 0.01), ("b", 0.01), ("c", 7):
        rig.wait(seconds)
        rig.read(name)
        rig.send(name, *report(1, np.zeros(0, np.float32), "measurement"))
    (said,) = rig.said("slower")
    assert said.startswith("c is slow") and "for a measurement" in said and "cost 7 s" in said


def test_unnamed_workers_that_are_started_again_take_their_own_places():
    rig = Rig(3)
    for name in "abc":
        rig.join(name, unnamed=True)
    rig.start("")
    for generation in range(3):
        for session in list(rig.sessions.values()):
            rig.do("disconnect", session)
        rig.wait(10)
        names = [f"{name}{generation}" for name in "abc"]
        for name in names:
            rig.join(name, unnamed=True)
        assert play_round(rig, names).names == names
        assert [rig.sessions[name].index for name in names] == [0, 1, 2]


def test_a_named_worker_that_is_away_keeps_its_seat():
    rig = Rig(3).start("abc")
    rig.do("disconnect", rig.sessions["c"])
    rig.join("x", unnamed=True)
    assert rig.roster.holds_seat("c")


def test_invited_workers_cannot_shed_their_evidence_by_claiming_to_have_no_name():
    rig, hello = Rig(3), pb.Hello(protocol=PROTOCOL, unnamed=True)
    rig.sessions["c"] = rig.do("connect", "c", hello, "c's certificate")
    rig.get_ready("c")
    rig.start("ab").do("disconnect", rig.sessions["c"])
    rig.do("connect", "d", hello, "d's certificate")
    assert rig.roster.holds_seat("c")


def test_an_excluded_name_keeps_its_evidence_however_many_come_and_go():
    rig = Rig(5, max_workers=5).start("abcde")
    assert play_round(rig, "abcde", excluded="e")
    rig.send("e", LEAVE)
    for spare in range(30):
        rig.wait(1)
        rig.join(name := f"spare-{spare}")
        rig.send(name, LEAVE)
    rig.join("e")
    seating = play_round(rig, "abcde", excluded="e")
    assert seating.names[4] == "e" and not seating.joined[4] and len(seating.names) == 10


def test_a_roster_full_of_the_excluded_refuses_a_new_name():
    rig = Rig(1, max_workers=1).start("a")
    rig.send("a", LEAVE)
    rig.join("b")
    rig.send("b", LEAVE)
    rig.excluded[:] = True
    with pytest.raises(Ending, match="roster is full"):
        rig.join("c")


def test_each_site_has_its_share_of_the_warnings(caplog):
    events = EventLog(None)
    for site, count in ("a", 100), ("b", 100), ("c", 1):
        for column in range(count):
            events.warn("column", f"{site}: column {column}", worker=site)
    assert len(events.warnings) == 2 * SITE_WARNINGS + 3
    assert "c: column 0" in events.warnings and "c: column 0" in caplog.text
    assert events.warnings[-1] == f"{100 - SITE_WARNINGS} more warnings about b are not listed"


@pytest.mark.parametrize("answers", [False, True])
def test_a_finding_stays_until_the_new_table_has_been_checked(answers):
    rig, journal, query = Rig(3, prepared=False), EventLog(None), Opening()
    finding = Finding.about("a", "age", "is in months")
    check = LateCheck(query, (), lambda site, text: [])
    rig.do("prepare", Terms("{}", DIM, 0, 0, b"", rig, [finding], check))
    rig.start("abc")
    journal.warn("column", finding.text, worker="a")
    rig.do("disconnect", rig.sessions["a"])
    rig.join("a", rows=5, rows_checksum=7)
    if answers:
        rig.send("a", pb.WorkerMessage(report=pb.Report(query=query.name, facts="{}")))
    for event in rig.events:
        journal.take(event)
    assert (finding.text in journal.warnings) != answers
