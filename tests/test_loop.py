"""A training loop of the user's own as a site, in real processes."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.folders import lines
from support.processes import Process, free_address
from support.rig import Rig, play

import byzmd
from byzmd.common.problems.layout import TRAINED, Entry, Layout
from byzmd.common.queries.first_stripe import stitched
from byzmd.master.studies.loop import common_start

SITE = Path(__file__).parent / "support" / "loop_site.py"
MASTER = "master --problem loop --json --out run --listen"


@pytest.fixture
def site(tmp_path):
    started = []

    def start(index, address, **settings):
        settings = json.dumps({"address": address, "name": f"s{index}"} | settings)
        started.append(Process([sys.executable, SITE, index, settings], tmp_path))
        return started[-1]

    yield start
    for process in started:
        process.kill()


def fedavg(rounds, sites=(0, 1, 2)):
    goal = np.average([10 + index / 10 for index in sites], weights=[index + 1 for index in sites])
    return goal + (1 - goal) * 0.75**rounds


def test_the_defaults_are_fedavg_and_every_turn_starts_from_the_masters_arrays(
    spawn, site, tmp_path
):
    (tmp_path / "policy.toml").write_text('problem = "loop"\nmax_rounds = 4')
    master = spawn(f"{MASTER} 127.0.0.1:0 --workers 3 --rounds 4")
    own = {"policy": "policy.toml", "audit": "audit.jsonl", "out": "kept"}
    sites = [site(index, master.address, **own if index == 0 else {}) for index in range(3)]
    result, (first, *others) = master.result(), [one.result() for one in sites]

    assert others == [first, first]
    for done, arrays in enumerate([*first["seen"].values(), first["final"]]):
        np.testing.assert_allclose(arrays["w"], np.full((2, 3), fedavg(done)), rtol=1e-6)
        assert (arrays["scale"], arrays["steps"]) == (pytest.approx(2 + done), [2 * done])
    assert result["metrics"] == {"number": 1} and result["sites"]["s2"]["rows"] == 300
    for folder in "run", "kept":
        kept = byzmd.load(tmp_path / folder).arrays
        assert {name: array.tolist() for name, array in kept.items()} == first["final"]
    audit = [json.loads(line) for line in (tmp_path / "audit.jsonl").read_text().splitlines()]
    assert {"layout", "first_stripe", "gradient", "measurement"} <= {x.get("query") for x in audit}


@pytest.mark.slow
def test_a_loop_that_raises_leaves_and_a_late_one_takes_its_place(spawn, site, tmp_path):
    master = spawn(f"{MASTER} 127.0.0.1:0 --workers 2 --rounds 3")
    steady, failing = site(0, master.address), site(1, master.address, fails_in=2)
    assert "ZeroDivisionError: a secret" in failing.wait(1).log
    master.wait_for("s1 leaves: its loop raised an error in round 2")
    assert "has 10 weights" in site(3, master.address, shape=[3, 3]).wait(1).log
    assert "it has w (trained, float64 [3, 2])" in site(4, master.address, shape=[3, 2]).wait(1).log
    late = site(2, master.address).result()
    assert list(late["seen"]) == ["2", "3"] and late["final"] == steady.result()["final"]
    assert "secret" not in master.wait().log


@pytest.mark.parametrize(("odd_start", "uploads"), [(1.0, 1 + 3), (50.0, 1 + 3 + 3)])
def test_sites_that_start_alike_share_the_upload_and_a_minority_only_delays_it(
    spawn, site, odd_start, uploads
):
    master = spawn(f"{MASTER} 127.0.0.1:0 --workers 3 --rounds 1")
    starts = enumerate([odd_start, 1.0, 1.0])
    sites = [site(index, master.address, shape=[3001], start=x) for index, x in starts]
    assert all(one.result()["seen"]["1"]["w"] == [1.0] * 3001 for one in sites)
    assert master.result()["bytes"]["up"] / (8 * 3001) == pytest.approx(uploads, abs=0.2)


def test_stripes_make_up_only_a_start_that_most_sites_have():
    start, planted = np.arange(7.0), np.arange(7.0) + np.eye(7)[1]
    stripes = np.pad(start, (0, 2)).reshape(3, 3).T[[2, 0, 1]]
    true, false = (hashlib.sha256(x).hexdigest() for x in (start, planted))
    facts = {0: (2, true), 1: (0, true), 2: (1, false)}
    assert stitched(stripes, facts, 7).tolist() == start.tolist()
    assert stitched(stripes, facts | {2: (0, true)}, 7) is None
    assert stitched(stripes, {0: facts[0], 1: facts[1]}, 7) is None
    stripes[2, 0] += 1  # Now they make up the start that the third site has chosen.
    assert stitched(stripes, facts, 7) is None


def test_without_buffers_a_round_is_one_query_and_has_the_sites_metrics(spawn, tmp_path):
    master = spawn(f"{MASTER} 127.0.0.1:0 --workers 1 --rounds 2")
    script = f"""
import byzmd.loop, numpy
byzmd.loop.SiteLoop.holdout_metrics = lambda loop, _: print("asked") or loop.metrics
for turn in byzmd.join({{"w": numpy.ones(2)}}, "{master.address}"):
    print("turn")
    turn.report(score=turn.number, broken=float("nan"))
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert master.result()["metrics"] == {"score": 2}
    assert [line["score"] for line in lines(tmp_path / "run")] == [1, 2]
    assert ran.stdout.split() == ["turn", "turn", "asked"]  # The last is for the result.


def test_compression_packs_the_first_round_too(spawn, site):
    master = spawn(f"{MASTER} 127.0.0.1:0 --workers 1 --rounds 1 --compress int8")
    site(0, master.address, shape=[100, 100]).result()
    assert 10_000 < master.result()["bytes"]["down"] < 20_000


@pytest.mark.slow
def test_a_master_that_is_killed_in_a_turn_resumes_and_then_seeds_a_new_run(spawn, site, tmp_path):
    address = free_address()
    line = f"{MASTER} {address} --workers 3 --rounds 5 --compress int8"
    master, sites = spawn(line), [site(index, address, holds_in=3) for index in range(3)]
    for one in sites:
        one.wait_for("turn 3")
    master.signal(2)
    master.wait(None)
    master = spawn(f"{line} --resume")
    (tmp_path / "go").touch()
    ended = sites[0].result()
    assert list(ended["seen"]) == list("12345") and ended["final"]["steps"] == [10]
    np.testing.assert_allclose(ended["final"]["w"], np.full((2, 3), fedavg(5)), rtol=0.01)

    master = spawn("master --problem loop --init run --workers 1 --rounds 1 --listen 127.0.0.1:0")
    first = site(0, master.address).result()["seen"]["1"]
    assert first == ended["final"] | {"scale": pytest.approx(ended["final"]["scale"])}


@pytest.mark.slow
def test_sites_without_a_common_model_hear_what_to_do(spawn, site):
    master = spawn(f"{MASTER} 127.0.0.1:0 --workers 2")
    for one in [site(index, master.address, shape=[index + 1]) for index in range(2)]:
        assert "no majority of the sites has the same model" in one.wait(1).log
    assert "Traceback" not in master.wait(2).log


@pytest.mark.slow
def test_run_starts_copies_of_a_script_of_which_one_attacks(spawn):
    flags = "--workers 5 --byzantine 1 --attack sign-flip:3 --rounds 12 --json"
    run = spawn(f"run {flags} --script", f"{SITE} {{index}}")
    assert run.result()["excluded"] == ["worker-4"]
    finals = [json.loads(line)["final"]["w"] for line in run.lines if line.startswith("{")]
    assert len(finals) >= 4 and abs(finals[0][0][0] - fedavg(12, range(4))) < 0.3


def test_ctrl_c_ends_a_site_that_waits_for_its_master(site):
    waiting = site(0, free_address())
    waiting.wait_for("connection refused")
    waiting.signal(2)
    assert "KeyboardInterrupt" in waiting.wait(None).log


def test_a_start_keeps_what_a_majority_shares_and_no_direction_of_a_minoritys():
    rng = np.random.default_rng(0)
    layout = Layout(tuple(Entry((name,), (5000,), "float64", TRAINED) for name in ("base", "head")))
    starts, planted = rng.normal(size=(5, 10_000)), rng.choice([-50.0, 50.0], 10_000)
    starts[:3, :5000], starts[3:] = starts[0, :5000], planted
    start, drawn = common_start(starts, layout, rng)
    assert drawn == ["head"] and (start[:5000] == starts[0, :5000]).all()
    assert abs(np.corrcoef(start[5000:], planted[5000:])[0, 1]) < 0.05
    assert start[5000:].std() == pytest.approx(1, abs=0.05)


def test_turns_of_hours_and_of_unlike_lengths_are_waited_for():
    assert play(lambda t: [4000, 4000, 9000], 2, problem="loop")[1].all()


def test_wait_runs_from_when_too_few_sites_are_at_work():
    rig = Rig(2, problem="loop", wait=100).start(["a", "b"])
    rig.open()
    rig.wait(5000)
    rig.do("disconnect", rig.sessions["b"])
    rig.wait(90)
    assert not any(isinstance(one, byzmd.RunError) for one in rig.decisions)
    rig.wait(20)
    assert "gave up after 100 s" in str(rig.decisions[-1])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"epsilon": 1}, "cannot see how it uses a row"),
        ({"patience": 3}, "choose --rounds"),
        ({"local_steps": 5, "data": "x"}, "leave out --data, --local-steps"),
        ({"defense": "paper"}, "do not cover a loop"),
        ({"problem": "linear", "script": "x.py"}, "--script is for --problem loop"),
        ({"problem": "train.py"}, "given by --script"),
        ({}, "give byzmd run its --script"),
    ],
)
def test_what_a_loop_cannot_do_is_refused_in_words(settings, words):
    with pytest.raises(byzmd.InputError, match=words):
        byzmd.simulate(**{"problem": "loop"} | settings)


@pytest.mark.parametrize(
    ("arrays", "settings", "words"),
    [
        ({"w": np.ones(2)}, {"epsilon": 1}, "cannot see how it uses a row"),
        ({"w": np.ones(2)}, {"nmae": "a"}, "did you mean 'name'"),
        ({"w": np.ones(2, int)}, {}, "floating-point weights"),
        ({"layer": {"w": np.ones(2)}}, {}, "flat dict"),
        ({"w": np.ones(2), "key": np.uint32([0, 2**24 + 1])}, {}, "'key' has whole numbers too"),
        ([np.ones(2)], {}, "takes a dict"),
    ],
)
def test_join_names_a_mistake_before_it_dials(arrays, settings, words):
    with pytest.raises(byzmd.InputError, match=words):
        next(byzmd.join(arrays, "127.0.0.1:1", **settings))
