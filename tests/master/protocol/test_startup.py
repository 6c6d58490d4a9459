"""Starting without the workers that cannot take part, on a made-up clock."""

import pytest
from support.rig import Rig

from byzmd._proto import byzmd_pb2 as pb
from byzmd.master.protocol.outputs import Done, Failed
from byzmd.master.protocol.startup import GRACE


def gathering(workers, ready, failing, **settings):
    rig = Rig(workers, **settings)
    rig.do("gather")
    for name in failing:
        rig.sessions[name] = rig.do("connect", name, pb.Hello())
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
    assert rig.decisions == [Done()] and rig.said("unfit") == ["going on without e: no rows"]


def test_a_worker_that_mends_its_file_in_time_starts_with_the_rest():
    rig = gathering(3, "ab", "c")
    rig.join("c")
    rig.wait(0)
    assert rig.decisions == [Done()] and not rig.said("unfit")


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
    assert isinstance(failed, Failed) and f"{failing[-1]} (no rows)" in str(failed.error)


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
