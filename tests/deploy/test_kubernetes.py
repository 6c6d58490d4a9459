"""The manifests against Kubernetes' schemas, and against the commands that they run."""

import copy
import signal
from pathlib import Path

import kubernetes_validate
import pytest
import typer
import yaml
from support.credentials import saved
from support.processes import free_address

from byzmd.api import merged_settings
from byzmd.cli import make_app
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.job import make_job

FOLDER = Path(__file__).parents[2] / "deploy/kubernetes"
ITEMS = yaml.safe_load((FOLDER / "cluster.yaml").read_text())["items"]
JOBS = {item["metadata"]["name"]: item["spec"] for item in ITEMS if item["kind"] == "Job"}


@pytest.mark.parametrize("version", ["1.33", "1.37"])
def test_every_object_fits_the_strict_schema(version):
    for item in ITEMS:
        assert kubernetes_validate.validate(item, version, strict=True) == version
    misspelt = copy.deepcopy(next(item for item in ITEMS if item["kind"] == "Job"))
    misspelt["spec"]["template"]["spec"]["containers"][0]["livenesProbe"] = {}
    with pytest.raises(kubernetes_validate.ValidationError, match="livenesProbe"):
        kubernetes_validate.validate(misspelt, version, strict=True)


@pytest.mark.parametrize("name", JOBS)
def test_each_command_parses_and_names_only_what_is_mounted(name):
    pod = JOBS[name]["template"]["spec"]
    (container,) = pod["containers"]
    _, command, *words = container["command"] + container.get("args", [])
    typer.main.get_command(make_app()).commands[command].make_context(command, list(words))

    mounts = container["volumeMounts"]
    assert {mount["name"] for mount in mounts} == {volume["name"] for volume in pod["volumes"]}
    paths = [Path(word.rpartition("=")[2]) for word in words if "/" in word]
    assert paths
    assert all(any(path.is_relative_to(one["mountPath"]) for one in mounts) for path in paths)


@pytest.mark.parametrize("name", ["worker", "attacker", "injected"])
def test_each_worker_has_a_lasting_state_folder_of_its_own(name):
    pod = JOBS[name]["template"]["spec"]
    (container,) = pod["containers"]
    (home,) = (one["value"] for one in container["env"] if one["name"] == "XDG_STATE_HOME")
    (mount,) = (one for one in container["volumeMounts"] if one["mountPath"] == home)
    (volume,) = (one for one in pod["volumes"] if one["name"] == mount["name"])
    claims = [one["metadata"]["name"] for one in ITEMS if one["kind"] == "PersistentVolumeClaim"]
    assert volume["persistentVolumeClaim"]["claimName"] in claims
    assert mount["subPathExpr"] == "$(JOB)-$(JOB_COMPLETION_INDEX)"
    assert JOBS[name]["completionMode"] == "Indexed"


def test_the_job_waits_for_the_pods_that_start_and_has_seats_for_the_rest():
    job = make_job(**merged_settings(FOLDER / "job.toml", {}))
    pods = {name: spec["completions"] for name, spec in JOBS.items() if name != "byzmd-master"}
    assert all(JOBS[name]["parallelism"] == count for name, count in pods.items())
    assert job.workers == pods["worker"] + pods["attacker"]
    assert sum(pods.values()) <= min(job.seats, 2 * pods["worker"] - 1)


def test_an_evicted_pod_counts_as_failed_and_its_successor_has_its_seat_and_evidence(
    spawn, tmp_path
):
    def pod(job, name):
        (container,) = JOBS[job]["template"]["spec"]["containers"]
        _, *words = container["command"] + container.get("args", [])
        return spawn(" ".join(words).replace("/invite", f"{name}.invite"))

    cluster = Cluster.create(tmp_path / "cluster", free_address())
    for invite in cluster.invite(["a", "b", "c", "liar"]):
        saved(invite, tmp_path)
    master = spawn("master --workers 4 --rounds 1000000 --pace 0.01")
    honest, *_ = [pod("worker", name) for name in "abc"]
    liar = pod("attacker", "liar")
    caught = master.wait_for(r"round (\d+): liar is excluded")[1]

    for job, evicted in ("attacker", liar), ("worker", honest):
        evicted.signal(signal.SIGTERM)
        _, by_status = JOBS[job]["podFailurePolicy"]["rules"]
        assert by_status["action"] == "Ignore"
        evicted.wait(*by_status["onExitCodes"]["values"])
    pod("attacker", "liar").wait_for(f"excluded since round {caught}:")
    pod("worker", "a")
    master.wait_for(r"\ba is back")
    assert " left" not in master.log
