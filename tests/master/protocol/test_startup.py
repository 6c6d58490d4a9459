"""Starting without the workers that cannot take part, on a made-up clock."""

import pytest
from support.rig import Rig

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.errors import RunError
from byzmd.common.queries.columns import ColumnKinds
from byzmd.common.queries.summaries import Summaries
from byzmd.master.protocol.deadline import LONGEST, UNTIMED_CAP
from byzmd.master.protocol.outputs import Ending
from byzmd.master.protocol.stages import GRACE


def gathering(workers, ready, failing, **settings):
    rig = Rig(workers, **settings)
    rig.do("gather")
    for name in failing:
        rig.connect(name)
        rig.send(name, pb.WorkerMessage(failure=pb.Failure(text="no rows")))
    for name in ready:
        rig.join(name)
    rig.wait(0)
    return rig


def test_the_rest_start_after_a_grace_and_the_cause_is_a_warning():
    rig = gathering(5, "abcd", "e")
    rig.wait(GRACE - 1)
    assert not rig.decisions
    rig.wait(1)
    assert rig.decisions == [None] and rig.said("unfit") == ["going on without e: no rows"]


def test_a_worker_that_mends_its_file_in_time_starts_with_the_rest():
    rig = gathering(3, "ab", "c")
    rig.join("c")
    rig.wait(0)
    assert rig.decisions == [None] and not rig.said("unfit")


@pytest.mark.parametrize(
    ("ready", "failing", "settings"),
    [
        ("abc", "d", {}),
        ("ab", "cde", {}),
        ("ab", "cde", {"quorum": 2}),
        ("abcd", "e", {"quorum": 5}),
        ("abcd", "e", {"defense": "paper"}),
    ],
    ids=["one is yet to come", "a minority", "a small quorum", "a large quorum", "a fixed roster"],
)
def test_too_few_go_on_waiting_and_the_error_names_the_causes(ready, failing, settings):
    rig = gathering(5, ready, failing, **settings)
    rig.wait(3599)
    assert not rig.decisions
    rig.wait(1)
    (failed,) = rig.decisions
    assert isinstance(failed, RunError) and f"{failing[-1]} (no rows)" in str(failed)


@pytest.mark.parametrize(
    ("claims", "warning"),
    [
        ({"rows": 10, "rows_checksum": 7}, None),
        ({"rows": 10}, None),
        ({"rows": 10, "rows_checksum": 8}, "as many rows, with other values"),
        ({"rows": 12}, "10 rows before, 12 now"),
    ],
)
def test_a_worker_that_returns_with_other_data_is_named_once(claims, warning):
    rig = Rig(1)
    rig.join("a", rows=10, rows_checksum=7)
    rig.start("")
    for _ in range(2):
        rig.join("a", **claims)
    assert rig.said("data") == ([f"the data of a has changed: {warning}"] if warning else [])


def reply(rig, names, query):
    for name in names:
        rig.read(name)
        rig.send(name, pb.WorkerMessage(report=pb.Report(query=query)))
    rig.wait(0)


def opened(names):
    rig = Rig(len(names), prepared=False)
    rig.do("gather")
    for name in names:
        rig.connect(name)
    reply(rig, names, "opening")
    assert rig.decisions.pop() is None
    return rig


@pytest.mark.parametrize("how", ["dies", "leaves", "hangs"])
def test_one_that_describes_its_table_and_no_more_is_left_behind(how):
    cause = "it does not get ready" if how == "hangs" else "it has left, or lost its connection"
    rig = opened("abcde")
    rig.do("inquire", ColumnKinds())
    reply(rig, "abcde", "columns")
    rig.decisions.clear()
    rig.prepare()
    rig.do("gather")
    for name in "abcd":
        rig.get_ready(name)
    if how == "dies":
        rig.do("disconnect", rig.sessions["e"])
    if how == "leaves":
        rig.send("e", pb.WorkerMessage(leave=pb.Leave()))
    rig.wait(0)
    assert not rig.decisions
    rig.wait(GRACE)
    assert rig.decisions == [None] and rig.said("unfit") == [f"going on without e: {cause}"]


@pytest.mark.parametrize("connections", [1, 10])
def test_one_that_connects_and_never_gets_ready_is_left_behind(connections):
    rig = gathering(3, "ab", "")
    for _ in range(connections):
        rig.connect("c")
        rig.wait(0)
        rig.wait(LONGEST / connections)
    assert not rig.decisions
    rig.wait(GRACE)
    assert rig.decisions == [None]


def test_a_silent_worker_holds_up_one_query_and_not_the_next():
    rig = opened("abc")
    rig.do("inquire", ColumnKinds())
    reply(rig, "ab", "columns")
    rig.wait(UNTIMED_CAP)
    rig.do("inquire", Summaries())
    reply(rig, "ab", "summaries")
    assert rig.decisions == [{"a": "", "b": ""}] * 2


@pytest.mark.parametrize(("protocol", "side"), [(1, "worker"), (3, "master")])
def test_a_mismatch_says_which_side_to_upgrade(protocol, side):
    with pytest.raises(Ending, match=f"upgrade the {side}"):
        Rig(1).do("connect", "a", pb.Hello(protocol=protocol), None)
