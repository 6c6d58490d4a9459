"""What a minority of seats must not be able to do to a round, against a real master process."""

import time

import grpc
import numpy as np
from support.folders import lines, weights
from support.puppets import Puppet, report

from byzmd._proto import byzmd_pb2 as pb

ONES = np.ones(3, np.float32)
HONEST_SECONDS = 5.0, 5.2, 5.4


def test_attackers_who_answer_twice_do_not_take_over_the_step(master, tmp_path):
    process, channel = master("--workers 5 --dim 3 --rounds 1 --defense median --step 1")
    puppets = [Puppet(channel, name).ready() for name in "abcyz"]
    honest, attackers = puppets[:3], puppets[3:]
    for attacker in attackers:
        (head,) = report(attacker.round().number, ONES)
        head.report.tensor.checksum += 1
        attacker.send(head)
    began = time.monotonic()
    for attacker in attackers:
        attacker.answer(-100 * ONES)
    for worker, seconds in zip(honest, HONEST_SECONDS, strict=True):
        time.sleep(max(0, began + seconds - time.monotonic()))  # Its gradient takes this long.
        worker.answer(ONES)
    for puppet in puppets:
        assert isinstance(puppet.round(), pb.Finish)
        puppet.hang_up()
    process.wait()
    np.testing.assert_array_equal(weights(tmp_path / "run"), -ONES)
    assert lines(tmp_path / "run")[0]["states"] == "TTTTT"


def test_a_worker_that_sends_junk_and_never_reads_has_no_broadcasts_piling_up(master):
    dim, rounds = 2**20, 12
    process, channel = master(
        f"--workers 3 --dim {dim} --rounds {rounds + 1} --defense mean --step 1 --deadline 0.5"
    )
    small_window = [("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(process.address, small_window) as own:
        honest = [Puppet(channel, name).ready() for name in "ab"]
        deaf = Puppet(own, "z").ready()
        for _ in range(rounds):
            number = [puppet.round().number for puppet in honest][-1]
            deaf.send(*report(number, ONES))
            process.wait_for("z sent", count=number)
            for puppet in honest:
                puppet.send(*report(number, np.ones(dim, np.float32)))
        honest[0].round()
        backlog = 0
        while deaf.round().number <= rounds:
            backlog += 1
    assert backlog <= 2


def test_a_silent_worker_that_is_excluded_holds_up_no_round(master, tmp_path):
    process, channel = master(
        "--workers 3 --dim 3 --rounds 6 --deadline 1000 --defense paper "
        "--deviation-bound 1 --diameter 1 --divergence-bound 1"
    )
    *honest, liar = [Puppet(channel, name).ready() for name in "abz"]
    liar.answer(100 * ONES)
    for number in range(1, 7):
        if number > 1:  # It sheds the report that it owes, and is asked again.
            liar = Puppet(channel, "z").ready()
            assert liar.round().number >= number - 1
        for puppet in honest:
            puppet.answer(ONES)
    process.wait()
    assert [line["states"] for line in lines(tmp_path / "run")] == ["TTX"] * 6
