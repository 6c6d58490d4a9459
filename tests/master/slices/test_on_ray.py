"""--slices and --ray with real workers, on a Ray cluster of several nodes."""

import contextlib
import signal

import numpy as np
import polars as pl
import psutil
import pytest
from support import datasets
from support.credentials import saved
from support.folders import lines, weights
from support.processes import free_address
from support.ray_cluster import RayCluster

import byzmd
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.errors import InputError

ATTACKED = {"workers": 3, "byzantine": 1, "attack": "gaussian:10", "rounds": 60, "seed": 1}


def flags(settings):
    return " ".join(f"--{key} {value}" for key, value in settings.items())


@pytest.fixture(scope="module")
def ray():
    with contextlib.ExitStack() as stack:
        cluster = RayCluster(stack)
        cluster.add_node(), cluster.add_node()
        yield cluster


@pytest.mark.slow
def test_a_run_outlives_a_node_and_ends_as_the_whole_master_does(ray, spawn, tmp_path):
    run = spawn(
        f"run {flags(ATTACKED)} --slices 2 --ray {ray.address} --pace 0.1 --out run --json",
        env=ray.env,
    )
    run.wait_for("worker-2 is excluded")
    ray.kill(next(node for node in ray.nodes if ray.slices_on(node)))
    run.wait_for("a slice was lost; going back")
    result, whole = run.result(), byzmd.simulate(**ATTACKED, out=tmp_path / "whole")
    ray.add_node()

    assert result["exclusions"].keys() == whole["exclusions"].keys() == {"worker-2"}
    np.testing.assert_allclose(weights(tmp_path / "run"), weights(tmp_path / "whole"), atol=1e-5)
    assert [line["round"] for line in lines(tmp_path / "run")] == list(range(1, 61))
    assert result["bytes"]["up"] > 60 * 3 * 400


@pytest.mark.slow
def test_sites_train_a_table_through_slices_under_tls_and_go_on_without_them(ray, spawn, tmp_path):
    rows = pl.read_csv(datasets.breast_cancer(tmp_path / "all.csv"))
    cluster, workers = Cluster.create(tmp_path / "cluster", free_address()), []
    job = "master --problem logistic --target label --workers 2 --rounds 200 --compress bf16"
    master = spawn(f"{job} --out run --slices 2 --ray {ray.address} --pace 0.1", env=ray.env)
    for index, invite in enumerate(cluster.invite(["north", "south"])):
        rows[index::2].write_csv(tmp_path / f"{index}.csv")
        workers.append(
            spawn(f"worker --data {index}.csv --out {index} --invite", saved(invite, tmp_path))
        )
    master.wait_for(r"round \d\d+/")
    master.signal(signal.SIGTERM)
    master.wait(1)
    assert len(list((tmp_path / "run/slices").iterdir())) == 2
    assert (byzmd.load(tmp_path / "run").predict(rows) == rows["label"].to_numpy()).mean() > 0.9

    result = spawn("master --resume --out run --pace 0 --json").result()
    assert result["metrics"]["accuracy"] > 0.9 and not (tmp_path / "run/slices").exists()
    for index, worker in enumerate(workers):
        worker.wait()
        np.testing.assert_array_equal(weights(tmp_path / str(index)), weights(tmp_path / "run"))


@pytest.mark.slow
def test_a_gauntlet_on_ray_scores_as_one_on_this_machine(ray, spawn, tmp_path):
    datasets.breast_cancer(tmp_path / "all.csv")
    line = (
        "gauntlet --problem logistic --data all.csv --target label --workers 5 --rounds 20 "
        "--defenses mean,median --attacks sign-flip:3 --seeds 2 --json"
    )
    spread = spawn(f"{line} --out spread --ray {ray.address}", env=ray.env).result()
    here = spawn(f"{line} --out here --jobs 1").result()
    assert spread | {"out": ""} == here | {"out": ""}


@pytest.mark.slow
def test_without_an_address_ray_is_started_and_ends_with_the_run(spawn, tmp_path):
    job = ATTACKED | {"dim": 1500, "compress": "int8", "geometry": "ball:1"}
    job["attack"] = "gaussian:100"  # Here honest noise is about 1, and up to ten times it may pass.
    byzmd.simulate(**job | {"rounds": 20}, average="last", out=tmp_path / "run")
    run = spawn("run --resume --out run --rounds 30 --slices 3 --json")
    run.wait_for("slice 2 holds 476 weights at 127.0.0.1:")
    children = run.children()
    assert run.result()["excluded"] == ["worker-2"]
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(children, 30)[1])


@pytest.mark.slow
def test_nothing_outlives_a_killed_master_that_started_ray(spawn):
    run = spawn("run --workers 1 --rounds 1000000 --pace 0.1 --slices 1 --out run")
    run.wait_for(r"round \d+/")
    children = run.children()
    run.kill()
    left = [one for one in psutil.wait_procs(children, 20)[1] if one.status() != "zombie"]
    for process in left:
        process.kill()
    assert not left


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"defense": "median"}, "auto and mean, not median"),
        ({"defense": "mean:pre=nnm", "weighting": "equal"}, "auto and mean, not mean:pre=nnm"),
        ({"geometry": "simplex-euclidean"}, "use simplex"),
        ({"patience": 5}, "--patience"),
        ({"slices": 0}, "1 to 256"),
        ({"slices": None, "ray": "127.0.0.1:1"}, "--ray needs --slices"),
        ({"out": None}, "give --out"),
    ],
)
def test_what_cannot_be_sliced_is_refused_before_anything_starts(tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        byzmd.run(**{"slices": 2, "out": tmp_path / "run"} | settings)
    assert not (tmp_path / "run").exists()
