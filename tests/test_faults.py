"""Crashes and bad networks, with real processes."""

import signal

import numpy as np
import pytest
from support.folders import contents, lines, weights
from support.problems import HERE
from support.processes import free_address
from support.relay import Relay

import byzmd
from byzmd.common.files.locks import retrying

QUADRATIC = f"--problem {HERE}:Quadratic"


def states(tmp_path, seat):
    return "".join(line["states"][seat] for line in lines(tmp_path / "run"))


@pytest.fixture
def cluster(spawn):
    """Starts a master and its workers; returns them, and a way to start one more worker."""

    def start(count, flags, address="127.0.0.1:0"):
        master = spawn(
            f"master {QUADRATIC} --listen {address} --workers {count} --out run --json {flags}"
        )

        def worker(index, more=QUADRATIC, address=master.address):
            return spawn(f"worker {address} --name worker-{index} {more}")

        return master, worker

    return start


@pytest.mark.parametrize(
    ("attack", "seen"),
    [
        ("crash:5", "A"),
        ("silent:5", "L"),
        ("flap:5", "A"),
        ("corrupt", "I"),
        ("replay", "I"),
        ("wrong-shape", "I"),
        ("flood", "IAL"),
    ],
)
def test_a_run_survives_each_fault_on_the_wire(tmp_path, attack, seen):
    job = {"workers": 3, "byzantine": 1, "attack": attack, "defense": "mean", "seed": 1}
    result = byzmd.run(
        **job, problem=f"{HERE}:Quadratic", rounds=60, step=0.3, out=tmp_path / "run"
    )
    assert result["metrics"]["loss"] < 0.01
    assert set(seen) & set(states(tmp_path, 2))
    assert states(tmp_path, 0) == states(tmp_path, 1) == "T" * 60


def test_attackers_who_rush_do_not_become_a_rounds_majority(tmp_path):
    job = {"workers": 5, "byzantine": 2, "attack": "rush", "defense": "median", "rounds": 15}
    byzmd.run(**job, problem=f"{HERE}:Slow", out=tmp_path / "run")
    assert {line["states"] for line in lines(tmp_path / "run")} == {"TTTTT"}


def test_a_slower_worker_is_waited_for_and_the_log_says_what_that_costs(spawn, tmp_path):
    process = spawn(f"run --problem {HERE}:Uneven --workers 3 --rounds 10 --out run").wait()
    assert not {"L", "A"} & set(states(tmp_path, 2))
    assert "worker-2 is slow" in process.log and "Waiting for it has cost" in process.log


def test_one_that_misses_a_fixed_deadline_does_not_starve_in_silence(tmp_path):
    job = {"workers": 3, "byzantine": 1, "attack": "slow:0.5", "deadline": 0.3, "defense": "mean"}
    result = byzmd.run(**job, problem=f"{HERE}:Quadratic", rounds=200, out=tmp_path / "run")
    assert states(tmp_path, 2).count("L") > 150
    assert any("worker-2 is late for most rounds" in warning for warning in result["warnings"])


@pytest.mark.slow
def test_killed_and_frozen_workers_return_to_their_seats_unaccused(cluster, tmp_path):
    master, worker = cluster(5, "--rounds 1000000 --seed 1")
    workers = [worker(index) for index in range(5)]
    master.wait_for("round 1/")
    workers[0].kill()
    workers[1].signal(signal.SIGSTOP)
    master.wait_for("warning: .*absences have eaten the margin")
    master.wait_for("worker-1 is late")
    workers[1].signal(signal.SIGCONT)
    worker(0)
    master.wait_for("worker-0 is back")
    master.wait_for(r"round [\d,]+/", count=master.log.count("/1,000,000") + 2)
    master.signal(signal.SIGINT)
    assert "go on with --resume" in master.wait(1).log
    for seat, letter in enumerate("AL"):
        counted_since = set(states(tmp_path, seat).partition(letter)[2]) & set("TCU")
        assert counted_since and "X" not in states(tmp_path, seat)


@pytest.mark.slow
def test_without_a_quorum_the_master_saves_waits_goes_on_and_at_last_gives_up(cluster, tmp_path):
    master, worker = cluster(2, "--rounds 1000000 --wait 15")
    worker(0)
    second = worker(1)
    master.wait_for("round 1/")
    second.kill()
    master.wait_for("1 of the 2 reports.*waiting for worker-1")
    saved = tmp_path / "run" / "checkpoint.safetensors"  # Just after that line.
    assert retrying(10, lambda error: True)(saved.stat).st_size
    second = worker(1)
    master.wait_for("has its quorum again")
    second.signal(signal.SIGSTOP)
    assert "gave up after 15 s (--wait)" in master.wait(1).log


def test_a_master_whose_workers_never_come_gives_up_and_leaves_no_folder(cluster, tmp_path):
    master, _ = cluster(2, "--wait 0.2")
    assert "only 0 of 2 workers have joined" in master.wait(1).log
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_master_that_is_killed_resumes_to_the_same_bits(spawn, tmp_path):
    address = free_address()
    job = {"problem": f"{HERE}:Quadratic", "workers": 3, "rounds": 900, "seed": 7}
    workers = [spawn(f"worker {address} --name worker-{i} {QUADRATIC}") for i in range(3)]
    workers[0].wait_for("trying .* again")
    flags = " ".join(f"--{key} {value}" for key, value in job.items())
    master = spawn(f"master {flags} --listen {address} --out run --deadline 100 --pace 0.006")
    for said in "training", "going on from|training":
        master.wait_for(said)
        master.wait_for(r"round [\d,]+/", count=2)
        master.kill()
        pace = 0.006 if said == "training" else 0
        master = spawn(f"master --resume --out run --listen {address} --pace {pace}")
    assert "going on from round" in master.wait().log
    for worker in workers:
        worker.wait()
    byzmd.simulate(**job, out=tmp_path / "unbroken")
    assert weights(tmp_path / "run").tobytes() == weights(tmp_path / "unbroken").tobytes()
    assert [line["round"] for line in lines(tmp_path / "run")] == list(range(1, 901))


def test_a_worker_that_is_cut_off_comes_back_by_itself(cluster, tmp_path):
    master, worker = cluster(3, "--rounds 5 --quorum 3 --deadline 0.1")
    with Relay(master.address) as relay:
        (tmp_path / "hold-0").touch()
        workers = [worker(0), worker(1), worker(2, address=relay.address)]
        workers[0].wait_for("holding")
        relay.cut()
        master.wait_for("worker-2 is back")
        (tmp_path / "hold-0").unlink()
        assert master.result()["rounds"] == 5
        for one in workers:
            one.wait()


@pytest.mark.slow
def test_a_worker_that_is_still_computing_when_the_master_exits_ends_well(cluster, tmp_path):
    master, worker = cluster(3, "--rounds 5")
    (tmp_path / "hold-2").touch()
    workers = [worker(0), worker(1), worker(2, f"{QUADRATIC} --out kept")]
    master.wait()
    (tmp_path / "hold-2").unlink()
    for one in workers:
        one.wait()
    np.testing.assert_array_equal(weights(tmp_path / "kept"), weights(tmp_path / "run"))


@pytest.mark.slow
def test_pings_carry_a_long_gradient_through_a_nat_that_drops_idle_flows(cluster, tmp_path):
    master, worker = cluster(1, "--rounds 1")
    with Relay(master.address, idle=3) as relay:
        (tmp_path / "hold").touch()
        lone = worker(0, f"{QUADRATIC} --keepalive 0.2", relay.address)
        lone.wait_for("holding")
        relay.wait_for_traffic(seconds=4)
        (tmp_path / "hold").unlink()
        master.wait()
        lone.wait()
    assert relay.connections == 1 and "lost its connection" not in master.log


@pytest.mark.slow
def test_a_failing_or_misfitting_worker_is_told_and_the_master_says_so(cluster):
    master, worker = cluster(3, "--rounds 20")
    misfit = worker(9, f"--problem {HERE}:Wider").wait(2)
    assert "has 5 weights (its dimension), and the master's has 4" in misfit.log
    assert "give --problem FILE.py:NAME" in worker(8, "").wait(2).log
    assert "Traceback" not in misfit.log
    _, _, broken = worker(0), worker(1), worker(2, f"--problem {HERE}:Broken")
    assert "Traceback" in broken.wait(1).log and "1 / 0" in broken.log
    assert "worker-2 failed: ZeroDivisionError: division by zero" in master.wait().log
    assert "Traceback" not in master.log


def test_a_worker_that_leaves_frees_its_seat_and_the_tolerance_follows(cluster, spawn):
    master, worker = cluster(2, "--rounds 1000000 --pace 0.01")
    worker(0), worker(1)
    master.wait_for("tolerating 0")
    visitor = worker(2)
    master.wait_for("worker-2 joined")
    status = spawn(f"status {master.address} --json").result()
    assert (status["tolerance"], len(status["workers"])) == (1, 3)
    visitor.signal(signal.SIGTERM)
    visitor.wait()
    master.wait_for("worker-2 left")
    assert spawn(f"status {master.address} --json").result()["tolerance"] == 0


def test_a_port_or_a_folder_in_use_is_refused_and_nothing_is_touched(cluster, spawn, tmp_path):
    master, _ = cluster(1, "")
    second = spawn(f"master --listen {master.address} --out other").wait(1)
    assert "the port is in use" in second.log and not (tmp_path / "other").exists()
    assert "another run is writing" in spawn("simulate --out run").wait(2).log
    assert contents(tmp_path / "run").keys() <= {"starting.json"}
