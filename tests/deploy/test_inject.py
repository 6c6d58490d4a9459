"""Attacking a running cluster from the command line, and watching it with `byzmd status`."""

import json
import re
import signal
import time

import psutil
import pytest
from support.credentials import saved
from support.folders import lines, rounds_to_exclude
from support.processes import free_address
from support.tables import patients, save

from byzmd.common.credentials.cluster import Cluster
from byzmd.common.errors import InputError
from byzmd.deploy.injection import check_room, danger
from byzmd.deploy.operator import Operator
from byzmd.deploy.processes import Processes

ENDLESS = "--rounds 1000000 --pace 0.02 --seed 1 --out run"


@pytest.fixture
def injected(tmp_path):
    """Lists this test's injected processes, which outlive the command that starts them."""

    def find():
        return [
            process
            for process in psutil.process_iter(["cmdline", "cwd"])
            if process.info["cwd"] == str(tmp_path)
            and any(word.startswith("--name=injected-") for word in process.info["cmdline"] or ())
        ]

    yield find
    for process in find():
        process.kill()


@pytest.mark.slow
def test_two_attackers_join_ten_workers_are_excluded_and_are_removed(spawn, injected, tmp_path):
    master = spawn(f"run --workers 10 {ENDLESS}")
    operator = Operator(address := master.address, None)
    master.wait_for(r"round \d+/")
    assert operator.status()["tolerance"] == 4

    command = spawn(f"inject {address} --attack gaussian:10 --count 2").wait()
    names = re.findall(r"injected-\w+-\d", command.stdout)
    assert len(names) == len(injected()) == 2 and "warning" not in command.log
    master.wait_for("injected-.* is excluded", count=2)
    shown = spawn("status", address).wait().stdout
    assert re.match(r"Training: round [\d,]+ of 1,000,000", shown)
    assert re.search(r"loss +\d", shown) and "tolerating 5" in shown and "12 of 19" in shown
    assert re.findall(r"(\S+) +excluded since round", shown) == names
    assert len(re.findall(r"worker-\d +(trusted|late)", shown)) == 10

    assert names[1] in spawn(f"inject {address} --remove").wait().stdout
    state = operator.status()
    assert (len(state["workers"]), state["tolerance"]) == (10, 4)
    assert not injected()

    master.signal(signal.SIGTERM)
    master.wait(1)
    assert all(rounds_to_exclude(tmp_path / "run", name) <= 50 for name in names)
    stored = json.loads(spawn("status run --json").wait().stdout)
    assert stored["phase"] == "unfinished" and stored["round"] >= state["round"]
    assert stored.keys() == state.keys()
    assert 0 < state["measured_round"] <= stored["measured_round"] <= stored["round"]


@pytest.mark.slow
def test_injecting_and_revoking_while_private_tables_train_over_tls(spawn, injected, tmp_path):
    cluster = Cluster.create(tmp_path / "cluster", free_address())
    master = spawn(
        f"master --problem logistic --target label --fit stochastic --workers 3 {ENDLESS}"
    )
    crew = [
        spawn("worker --invite", saved(invite, tmp_path), "--data", table)
        for seed, invite in enumerate(cluster.invite(["north", "south", "west"]))
        for table in [save(patients(seed=seed), tmp_path / f"{seed}.csv")]
    ]
    operator = Operator(cluster.address, cluster)
    master.wait_for(r"round \d+/")

    refused = spawn("inject --attack gaussian:10 --count 3").wait(2).log
    assert "takes away the honest majority" in refused and "2 of 5 seats are free" in refused
    save(patients().drop("age"), tmp_path / "misfit.csv")
    failed = spawn("inject --attack gaussian:10 --data misfit.csv").wait(1).log
    assert "could not join" in failed and "age" in failed
    assert sorted(cluster.register().invited.values()) == ["north", "south", "west"]

    spawn("inject --attack gaussian:10").wait()  # It has no table.
    name = master.wait_for(r"(injected-\S+) is excluded")[1]
    spawn("revoke", name, "west").wait()
    assert "the invite of west has been revoked" in crew[2].wait(1).log
    master.wait_for(f"{name} lost its invite")
    state = operator.status()
    assert [worker["name"] for worker in state["workers"]] == ["north", "south"]
    master.wait_for(r"^round [\d,]+/", count=master.log.count("/1,000,000") + 1)
    assert operator.status()["round"] > state["round"]


def test_an_attacker_holds_no_file_in_the_folder_that_inject_removes(tmp_path):
    """Windows would refuse to remove it."""
    host = Processes(Operator(free_address(), None), tmp_path)
    host.start(["injected-1"], ["--attack=gausian"])
    while (words := host.last_words("injected-1")) is None:
        time.sleep(0.05)
    assert "did you mean" in words and not list(tmp_path.iterdir())


def test_removing_ends_neither_another_clusters_attacker_nor_the_heir_to_an_id(
    injected, state_folder, tmp_path, monkeypatch
):
    def host(address):
        return Processes(Operator(address, None), tmp_path)

    monkeypatch.chdir(tmp_path)
    ours, theirs = free_address(), free_address()
    host(ours).start(["injected-1", "injected-2"], ["--attack=nan"])
    host(theirs).start(["injected-1"], ["--attack=nan"])
    records = {path: json.loads(path.read_text()) for path in state_folder.glob("injected/*")}
    (other,) = [one for one in records.values() if theirs in one["words"]]
    (second,) = [path for path in records if "injected-2" in path.name]
    psutil.Process(records[second]["pid"]).kill()
    second.write_text(json.dumps(records[second] | {"pid": other["pid"]}))

    host(ours.replace("127.0.0.1", "localhost")).remove(["injected-1", "injected-2"])
    ended = [one["pid"] for one in records.values() if one is not other]
    assert not psutil.wait_procs([p for p in psutil.process_iter() if p.pid in ended], 30)[1]
    assert [process.pid for process in injected()] == [other["pid"]]
    assert len(list(state_folder.glob("injected/*"))) == 1


def test_a_worker_is_trusted_until_the_round_that_it_turns_in(spawn, tmp_path):
    master = spawn("master --listen 127.0.0.1:0 --workers 3 --rounds 120 --deadline 60 --out run")
    for flags in "--name a", "--name b", "--name turncoat --attack nan --attack-from 60":
        spawn(f"worker {master.address} {flags}")
    master.wait()
    states = "".join(row["states"][2] for row in lines(tmp_path / "run"))
    assert re.fullmatch("[TC]{59}I[IX]+X", states)


def cluster_of(honest, excluded=0, away=0, tolerance=None, defense="auto"):
    kinds = [(True, None)] * honest + [(True, {"round": 1})] * excluded + [(False, None)] * away
    workers = [
        {"name": f"w{number}", "connected": connected, "exclusion": exclusion}
        for number, (connected, exclusion) in enumerate(kinds)
    ]
    tolerance = (len(workers) - 1) // 2 if tolerance is None else tolerance
    return {"workers": workers, "tolerance": tolerance, "defense": defense, "seats": len(workers)}


@pytest.mark.parametrize(
    ("state", "most", "warning"),
    [
        (cluster_of(10), 9, "honest majority"),
        (cluster_of(7, excluded=3), 3, "honest majority"),
        (cluster_of(6, away=4), 5, "honest majority"),
        (cluster_of(10, tolerance=2), 2, "tolerates 2"),
    ],
)
def test_the_warning_begins_with_the_first_attacker_too_many(state, most, warning):
    assert danger(state, most) is None
    assert warning in danger(state, most + 1)


def test_a_fixed_roster_is_named_as_the_reason_for_no_room():
    with pytest.raises(InputError, match="fixed roster"):
        check_room(cluster_of(5, defense="paper"), 1)
