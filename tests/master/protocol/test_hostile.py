"""The project's own hostile clients, against a real master process."""

import contextlib
import json
import signal

import grpc
import numpy as np
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support.folders import lines, weights
from support.puppets import Puppet, report

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.defenses import DEFENSES
from byzmd.common.wire import MAX_MESSAGE
from byzmd.master.transport.service import SPARE_STREAMS

DIM = 2**18 + 10  # Two pieces.
ONES = np.ones(DIM, np.float32)
POISON = np.linspace(-1, 1, DIM, dtype=np.float32)
SMALL = np.ones(3, np.float32)


def with_one(value):
    return np.concatenate([POISON[1:], [value]]).astype(np.float32)


def edited(number, edit):
    head, chunk = report(number, POISON)
    return edit(head, chunk) or [head, chunk]


def chunk_of(offset, size):
    return pb.WorkerMessage(chunk=pb.Chunk(offset=offset, data=bytes(size)))


BAD_REPORTS = {
    "nan": lambda n: report(n, with_one(np.nan)),
    "infinity": lambda n: report(n, with_one(-np.inf)),
    "too short": lambda n: report(n, POISON[:5]),
    "another type": lambda n: report(n, POISON.astype(np.float64))[:1],
    "a vast size": lambda n: edited(n, lambda h, c: setattr(h.report.tensor, "size", 2**60))[:1],
    "a bad checksum": lambda n: edited(n, lambda h, c: setattr(h.report.tensor, "checksum", 1)),
    "an old round": lambda n: report(n - 1, POISON)[:1],
    "a future round": lambda n: report(n + 1, POISON)[:1],
    "two heads": lambda n: edited(n, lambda head, chunk: [head, head]),
    "no head": lambda n: edited(n, lambda head, chunk: [chunk]),
    "out of order": lambda n: edited(n, lambda head, chunk: [head, chunk_of(0, 40)]),
    "overflowing": lambda n: edited(n, lambda head, chunk: [head, chunk_of(2**20, 2**20)]),
    "a byte at a time": lambda n: edited(n, lambda head, chunk: [head, chunk_of(2**20, 1)]),
    "unasked values": lambda n: report(n, POISON, facts='{"values": [1]}'),
    "deep facts": lambda n: report(n, POISON, facts="[" * 100_000),
    "negative noise": lambda n: report(n, POISON, facts='{"noise": -1}'),
    "another query": lambda n: report(n, POISON, "measurement")[:1],
}


@pytest.mark.parametrize("defense", DEFENSES)
def test_no_bad_report_reaches_the_model_or_stalls_its_round(master, tmp_path, defense):
    constants = "--deviation-bound 1 --diameter 1 --divergence-bound 1"
    process, channel = master(
        f"--workers 3 --dim {DIM} --rounds {len(BAD_REPORTS)} --defense {defense} {constants} "
        "--deadline 1000 --step 1 --quorum 1"
    )
    first, last, hostile = puppets = [Puppet(channel, name).ready() for name in "abz"]
    for bad in BAD_REPORTS.values():
        first.answer(ONES)  # A round that lacks its quorum for a second asks the hostile one again.
        number = hostile.round().number
        next(hostile.call)  # One that answers before it has both pieces is asked again too.
        hostile.send(*bad(number))
        last.answer(ONES)
    for puppet in puppets:
        assert isinstance(puppet.round(), pb.Finish)
        puppet.hang_up()
    process.wait()
    assert {line["states"].replace("C", "T") for line in lines(tmp_path / "run")} <= {"TTI", "TTX"}
    model = weights(tmp_path / "run")
    assert model.max() < 0 and np.ptp(model) < 1e-4 * abs(model[0])


def test_streams_that_do_not_belong_are_turned_away_and_the_run_goes_on(master, tmp_path):
    process, channel = master("--workers 2 --max-workers 3 --dim 3 --rounds 1 --deadline 1000")
    a = Puppet(channel, "a").ready()
    answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING

    def refused(puppet, *messages):
        puppet.send(*messages)
        code, details = puppet.ending()
        return f"{code.name}: {details}"

    assert "no hello" in refused(Puppet(channel), b"\xff\xfe not a message")
    assert "no hello" in refused(Puppet(channel), *report(1, SMALL))
    assert "upgrade the master" in refused(Puppet(channel, "x", protocol=99))
    for name in "<script>alert(1)</script>", "=1+1", "x\nround 5: a is excluded", "\x1b[2J", "":
        assert "no worker's name" in refused(Puppet(channel, name))
    assert refused(Puppet(channel, "a", instance=2)).startswith("ALREADY_EXISTS")
    assert "has 4 weights (its dimension), and the master's has 3" in refused(
        Puppet(channel, "x").ready(dim=4)
    )
    assert "larger than max" in refused(Puppet(channel, "x"), bytes(MAX_MESSAGE + 1))
    assert "floods" in refused(Puppet(channel, "y"), *[b"\xff", chunk_of(0, 9), b""] * 300)
    failure = pb.WorkerMessage(failure=pb.Failure(text="one\nline\x1b[31m" + "!" * 10**5))
    assert refused(Puppet(channel, "z"), failure).startswith("OK")

    b, loiterer = Puppet(channel, "b").ready(), Puppet(channel, "never-ready")
    next(loiterer.call)
    assert "all 3 seats are taken" in refused(Puppet(channel, "fourth"))
    for puppet in a, b:
        puppet.answer(SMALL)
    assert process.result()["workers"] == 2
    assert len(process.lines) < 70 and max(map(len, process.lines)) < 400
    assert "\x1b" not in process.log and "\nround 5" not in process.log


def test_a_stream_that_ends_during_the_masters_first_write_still_gets_its_status(master):
    _, channel = master("--workers 2 --dim 3 --rounds 1")
    for number in range(300):  # Only some end in that moment.
        puppet = Puppet(channel, f"w{number}")
        puppet.send(pb.WorkerMessage(leave=pb.Leave()))
        assert puppet.ending()[0] == StatusCode.OK, number


def test_a_flood_of_mute_streams_does_not_keep_a_worker_out(master):
    process, channel = master("--workers 1 --dim 3 --rounds 1")
    with contextlib.ExitStack() as stack:
        own = [("grpc.use_local_subchannel_pool", 1)]
        channels = [
            stack.enter_context(grpc.insecure_channel(process.address, own)) for _ in range(5)
        ]
        mute = [Puppet(one) for one in channels for _ in range(SPARE_STREAMS // 2)]
        process.wait_for("did not say hello in time")
        worker = Puppet(channel, "a").ready()
        worker.answer(SMALL)
        assert isinstance(worker.round(), pb.Finish)
        worker.hang_up()
        assert process.result()["rounds"] == 1
        assert {puppet.ending()[0] for puppet in mute} != {StatusCode.OK}
    assert len(process.lines) < 50, process.log


@pytest.mark.slow
def test_a_stream_that_never_reads_stalls_neither_the_rounds_nor_the_end(master, tmp_path):
    dim = 5 * 2**20  # More than gRPC and the system buffer for a stream.
    process, channel = master(
        f"--workers 3 --dim {dim} --rounds 3 --defense mean --step 1 --deadline 2"
    )
    with grpc.insecure_channel(process.address, [("grpc.use_local_subchannel_pool", 1)]) as own:
        *honest, _deaf = [
            Puppet(c, n).ready() for c, n in [(channel, "a"), (channel, "b"), (own, "z")]
        ]
        for _ in range(3):
            for puppet in honest:
                puppet.answer(np.ones(dim, np.float32))
        process.wait()
    assert [line["states"] for line in lines(tmp_path / "run")] == ["TTL"] * 3


@pytest.mark.slow
def test_what_comes_after_the_deadline_or_twice_is_dropped(master, tmp_path):
    process, channel = master(
        f"--workers 3 --dim {DIM} --rounds 2 --defense mean --step 1 --average last --deadline 0.2"
    )
    a, b, late = puppets = [Puppet(channel, name).ready() for name in "abz"]
    head, tail = report(late.round().number, POISON)
    late.send(head)
    for puppet in a, b:
        puppet.answer(ONES)
    a.send(*report(a.round().number, ONES), *report(2, POISON))
    process.wait_for("a sent a message that was not asked for", count=2)
    late.send(tail)
    assert late.round().number == 2
    b.answer(ONES)
    for puppet in puppets:
        assert isinstance(puppet.round(), pb.Finish)
        puppet.hang_up()
    process.wait()
    np.testing.assert_array_equal(weights(tmp_path / "run"), -2 * ONES)


def test_a_worker_cannot_wash_its_evidence_by_leaving_and_is_told_why(master):
    process, channel = master(
        "--workers 3 --dim 3 --rounds 9 --deadline 1000 --defense paper "
        "--deviation-bound 1 --diameter 1 --divergence-bound 1"
    )
    a, b, liar = [Puppet(channel, name).ready() for name in "abz"]
    for puppet in a, b, liar:
        puppet.answer(SMALL * (100 if puppet is liar else 1))
    assert liar.round().number == 2
    liar.send(pb.WorkerMessage(leave=pb.Leave()))
    liar.ending()
    again = Puppet(channel, "z", instance=2).ready()
    assert again.round().number == 2
    for puppet in liar, again:
        assert "excluded since round 1: one of its gradients lay" in puppet.notices[0]
    process.signal(signal.SIGTERM)
    assert a.ending()[0] == StatusCode.UNAVAILABLE


def test_a_minority_cannot_invent_a_metric(master, tmp_path):
    process, channel = master("--workers 3 --rounds 1 --deadline 1000 --dim 3")
    puppets = [Puppet(channel, name).ready(has_metrics=True) for name in "abz"]
    said = [{"score": 0.8}, {"score": 0.9}, {"score": 1e9, "<b>": 1, "loss": np.nan}]
    for when in "at the start", "during training", "of the final model":
        for puppet in puppets if when == "during training" else ():
            puppet.answer(SMALL)
        for puppet, metrics in zip(puppets, said, strict=True):
            puppet.send(
                *report(puppet.round().number, SMALL[:0], "measurement", facts=json.dumps(metrics))
            )
    process.wait()
    sample = lines(tmp_path / "run", "evidence")[-1]
    assert sample["holdout"] == {"score": [0.8, 0.9, 1e9]}
