"""Separate machines, as network namespaces that share nothing but a bridge."""

import os
import shutil
import subprocess

import pytest
from support.tables import patients, save

import byzmd

pytestmark = [
    pytest.mark.netns,
    pytest.mark.skipif(os.geteuid() or not shutil.which("ip"), reason="needs root and iproute2"),
]

SITES = ("north", "south", "west")
MASTER = "192.0.2.1"


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


@pytest.fixture
def hosts():
    """For each host, the prefix that runs a command on it. The bridge is in the master's."""
    spaces = {host: f"byzmd-{os.getpid()}-{host}" for host in ("master", *SITES)}
    hub, made = spaces["master"], []
    try:
        for space in spaces.values():
            if subprocess.run(["ip", "netns", "add", space]).returncode:
                pytest.skip("this machine allows no network namespaces")
            made.append(space)
            ip(f"-n {space} link set lo up")
        ip(f"-n {hub} link add lan up type bridge")
        ip(f"-n {hub} address add {MASTER}/24 dev lan")
        for number, site in enumerate(SITES, 2):
            ip(f"-n {hub} link add {site} up master lan type veth peer eth0 netns {spaces[site]}")
            ip(f"-n {spaces[site]} address add 192.0.2.{number}/24 dev eth0")
            ip(f"-n {spaces[site]} link set eth0 up")
        yield {host: ("ip", "netns", "exec", space) for host, space in spaces.items()}
    finally:
        for space in made:
            ip(f"netns delete {space}")


@pytest.mark.slow
def test_three_hosts_train_from_private_files_and_a_stranger_is_refused(hosts, spawn, tmp_path):
    def on(host, line):
        return spawn(line, prefix=hosts[host], env={"no_grpc_proxy": MASTER})

    spawn(f"init --address {MASTER}:50051").wait()
    spawn("invite", *SITES).wait()
    job = "--problem logistic --target label --workers 3 --rounds 200 --seed 1 --fit stochastic"
    master = on("master", f"master {job} --json")
    spawn(f"init --address {MASTER}:50051 --cluster other").wait()
    spawn("invite north --cluster other --out other").wait()
    for seed, site in enumerate(SITES):
        save(patients(seed=seed), tmp_path / f"{site}.csv")
    master.wait_for(r"listening on 0.0.0.0:50051 \(TLS\)")

    stranger = on("north", "worker --invite other/north.invite --data north.csv").wait(1)
    assert "These credentials are for another master" in stranger.log
    crew = [on(s, f"worker --invite {s}.invite --data {s}.csv --out {s}") for s in SITES]
    result = master.result()
    assert (result["rounds"], result["workers"], result["excluded"]) == (200, 3, [])

    unseen = patients(2000, seed=9)
    for site, worker in zip(SITES, crew, strict=True):
        worker.wait()
        predicted = byzmd.load(tmp_path / site).predict(unseen)
        assert (predicted == unseen["label"].to_numpy()).mean() > 0.9
