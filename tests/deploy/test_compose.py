"""docker-compose.yml on a real engine, driven by the commands that its log prints."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browser import chromium, visiting
from support.folders import rounds_to_exclude
from support.processes import Process, free_address
from support.tables import patients, save

pytestmark = [pytest.mark.docker, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
PROJECT = f"byzmd-test-{os.getpid()}"
COMPOSE = f"docker compose -p {PROJECT}"
PORT = free_address().split(":")[1]
ROUNDS = "300"
VARIABLES = {"COMPOSE_FILE": str(ROOT / "docker-compose.yml"), "BYZMD_PORT": PORT}


def shell(line, cwd=ROOT, **variables):
    done = subprocess.run(
        shlex.split(line),
        cwd=cwd,
        env=os.environ | VARIABLES | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module", autouse=True)
def image():
    if not shutil.which("docker") or subprocess.run(["docker", "ps", "-q"]).returncode:
        pytest.skip("needs a Docker engine")
    shell(f"{COMPOSE} build")


@pytest.fixture
def up(tmp_path):
    """Starts `docker compose up`, whose whole output is the log."""
    started = []

    def start(flags="", **variables):
        command = ["sh", "-c", f"exec {COMPOSE} up --no-color {flags} >&2"]
        started.append(Process(command, tmp_path, VARIABLES | variables))
        return started[-1]

    yield start
    for process in started:
        process.kill()
    shell(f"{COMPOSE} down --volumes --timeout 0")


def hint(cluster, label):
    return cluster.wait_for(rf"{label} +(docker compose .*)")[1]


def containers():
    ids = shell(f"{COMPOSE} ps --all --quiet")
    found = json.loads(shell(f"docker inspect {ids}"))
    return {one["Name"].removeprefix(f"/{PROJECT}-"): one for one in found}


def test_the_demo_finishes_with_exactly_its_attackers_excluded(up, tmp_path):
    cluster = up(BYZMD_PACE="0", BYZMD_SEED="1", BYZMD_ROUNDS=ROUNDS).wait()
    assert {one["State"]["ExitCode"] for one in containers().values()} == {0}, cluster.log
    assert "attacker-1 is excluded" in cluster.log and f"round {ROUNDS}/{ROUNDS}" in cluster.log

    shell(hint(cluster, "copy the results"), tmp_path)
    (path,) = tmp_path.glob("results/*/result.json")
    result = json.loads(path.read_text())
    assert path.stat().st_mode & 0o777 == 0o600
    assert result["excluded"] == result["byzantine"] == [f"attacker-{n}" for n in (1, 2, 3)]
    assert result["workers"] == 10 and result["metrics"]["excess_risk"] < 1e-3


@pytest.mark.browser
def test_the_page_at_the_logged_address_follows_the_cluster(up):
    few = {"BYZMD_HONEST": "4", "BYZMD_ATTACKERS": "1", "BYZMD_ATTACK": "gaussian:10"}
    with chromium() as browser, visiting(browser) as visit:
        cluster = up(BYZMD_PACE="0.05", BYZMD_SEED="1", BYZMD_ROUNDS="1000000", **few)
        cluster.wait_for("attacker-1 is excluded")
        page = visit(cluster.wait_for(r"live page is at (\S+)")[1] + "#attacker-1")
        expect(page.locator("#phase")).to_have_text("training")
        expect(page.locator("#headline")).to_contain_text("1 of 5 workers is excluded")
        expect(page.locator("#verdict")).to_contain_text("attacker-1 was excluded in round")
        expect(page.locator("#tests")).to_be_visible()

        shell(f"{COMPOSE} stop")
        # Chromium drops its requests when an interface goes, and may so miss the last answer.
        expect(page.locator("#phase")).to_have_text(re.compile("stopped|offline"))
        expect(page.locator("#advice")).to_contain_text("--resume")


def test_a_misspelt_attack_ends_the_cluster(up):
    few = {"BYZMD_HONEST": "1", "BYZMD_ATTACKERS": "1"}
    log = up(BYZMD_ATTACK="gausian", **few).wait().log
    assert "did you mean 'gaussian'" in log and "attacker-1 ended before the first round" in log


def test_a_cluster_on_ones_own_table_is_attacked_and_stopped(up, spawn, tmp_path):
    (job := tmp_path / "job").mkdir()
    save(patients(3000), job / "patients.csv")
    (job / "job.toml").write_text(
        'problem = "logistic"\ntarget = "label"\ndata = "patients.csv"\nfit = "stochastic"'
    )
    own = {"BYZMD_FOLDER": str(job), "BYZMD_JOB": "job.toml", "BYZMD_ROUNDS": "1000000"}
    cluster = up("--scale worker=10 --scale attacker=0", BYZMD_PACE="0.05", BYZMD_SEED="1", **own)
    cluster.wait_for("training: 10 workers")

    shell(hint(cluster, "inject attackers"))
    inject = f"inject --docker --project {PROJECT}"
    spawn(f"{inject} --attack gaussian:10 --count 2").wait()
    names = [cluster.wait_for(r"(injected-\S+) is excluded", count)[1] for count in (1, 2, 3, 4)]
    shown = shell(hint(cluster, "show the status"))
    assert sorted(re.findall(r"(\S+) +excluded since", shown)) == sorted(names)
    assert "accuracy" in shown and "14 of 19" in shown

    master, worker = (containers()[name] for name in ("master-1", "worker-1"))
    published = [host for hosts in master["NetworkSettings"]["Ports"].values() for host in hosts]
    assert published == [{"HostIp": "127.0.0.1", "HostPort": PORT}]
    assert master["Config"]["User"] == worker["Config"]["User"] == "10001:10001"
    assert {mount["Destination"] for mount in worker["Mounts"]} == {"/ca", "/job", "/state"}
    shell(f"docker exec {worker['Id']} sh -c 'touch $XDG_STATE_HOME/writable'")
    search = "grep -rlE 'PRIVATE KEY|CERTIFICATE' /ca /job /tmp /runs"
    assert shell(f"docker exec {worker['Id']} {search}").split() == ["/ca/ca.crt"]

    shell(hint(cluster, "remove them"))
    assert "Removed injected-" in spawn(f"{inject} --remove --count 1").wait().stdout
    cluster.wait_for(r"injected-\S+ (left|lost its invite|was dismissed)", count=3)

    shell(f"{COMPOSE} stop")  # With one container that compose did not start.
    cluster.wait(None).wait_for("saved after round")
    ends = {name: one["State"]["ExitCode"] for name, one in containers().items()}
    assert ends.pop("master-1") == 1 and set(ends.values()) == {0}
    assert not shell(f"docker ps --quiet --filter name={PROJECT}")
    assert "Traceback" not in cluster.log
    shell(hint(cluster, "copy the results"), tmp_path)
    (folder,) = tmp_path.glob("results/*")
    assert all(rounds_to_exclude(folder, name) <= 50 for name in names)
