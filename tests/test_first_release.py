"""This code beside the first release's, which is taken from the repository's history."""

import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import datasets
from support.folders import lines, weights

FIRST_RELEASE = "391780a"
TABLE = "--problem logistic --target label --seed 1"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The environment in which `spawn` starts the first release."""
    folder, root = tmp_path_factory.mktemp("first-release"), Path(__file__).parents[1]
    archive = ["git", "-C", root, "archive", "-o", folder / "code.tar", FIRST_RELEASE]
    if not shutil.which("git") or subprocess.run(archive, capture_output=True).returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-xf", "code.tar"], cwd=folder, check=True)
    return {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize("master_is_old", [False, True])
def test_workers_of_both_releases_train_with_a_master_of_either(
    spawn, old, tmp_path, master_is_old
):
    rows = pl.read_csv(datasets.breast_cancer(tmp_path / "all.csv"))
    master = spawn(
        f"master {TABLE} --listen 127.0.0.1:0 --workers 2 --rounds 100 --out run --json"
        + " --compress int8" * (not master_is_old),
        env=old if master_is_old else None,
    )
    workers = []
    for index, (name, env) in enumerate({"old": old, "new": None}.items()):
        rows[index::2].write_csv(tmp_path / f"{name}.csv")
        line = f"worker {master.address} --name {name} --data {name}.csv --out {name}"
        workers.append(spawn(line, env=env))
    result = master.result()
    assert result["metrics"]["accuracy"] > 0.9 and ("unusual" not in result) == master_is_old
    for name, worker in zip(("old", "new"), workers, strict=True):
        worker.wait()
        np.testing.assert_array_equal(weights(tmp_path / name), weights(tmp_path / "run"))


def test_a_first_worker_is_told_to_upgrade_for_a_private_job(spawn, old):
    master = spawn(f"master {TABLE} --listen 127.0.0.1:0 --epsilon 1")
    assert "lacks --epsilon: upgrade" in spawn(f"worker {master.address}", env=old).wait(2).log


@pytest.mark.slow
def test_a_run_that_the_first_release_was_stopped_in_resumes(spawn, old, tmp_path):
    datasets.breast_cancer(tmp_path / "all.csv")
    job = f"{TABLE} --data all.csv --workers 3 --partition dirichlet:1 --rounds 300 --defense mean"
    stopped = spawn(f"run {job} --out run --pace 0.1", env=old)
    stopped.wait_for("round 1/")
    stopped.signal(signal.SIGTERM)
    stopped.wait(1)
    assert "going on from round" in spawn("run --resume --out run --pace 0").wait().log
    spawn(f"simulate {job} --out unbroken", env=old).wait()
    np.testing.assert_allclose(weights(tmp_path / "run"), weights(tmp_path / "unbroken"), 1e-10)
    assert [line["round"] for line in lines(tmp_path / "run")] == list(range(1, 301))
