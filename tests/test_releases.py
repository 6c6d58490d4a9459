"""This code beside the earlier releases', which is taken from the repository's history."""

import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import datasets
from support.folders import lines, weights

RELEASES = ["391780a", "938192f"]
TABLE = "--problem logistic --target label --seed 1"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory):
    """The environment in which `spawn` starts that release."""
    folder, root = tmp_path_factory.mktemp("release"), Path(__file__).parents[1]
    archive = ["git", "-C", root, "archive", "-o", folder / "code.tar", request.param]
    if not shutil.which("git") or subprocess.run(archive, capture_output=True).returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-xf", "code.tar"], cwd=folder, check=True)
    return {"PYTHONPATH": str(folder)}


def test_an_older_worker_is_told_to_upgrade_and_so_is_the_operator(spawn, old):
    master = spawn(f"master {TABLE} --listen 127.0.0.1:0")
    assert "upgrade the worker" in spawn(f"worker {master.address}", env=old).wait(2).log
    master.wait_for("upgrade the worker")


def test_an_older_master_is_told_to_upgrade_and_so_is_the_site(spawn, old):
    master = spawn(f"master {TABLE} --listen 127.0.0.1:0", env=old)
    assert "upgrade any older master" in spawn(f"worker {master.address}").wait(2).log
    master.wait_for("upgrade any older master")


def test_a_run_that_an_earlier_release_was_stopped_in_resumes(spawn, old, tmp_path):
    datasets.breast_cancer(tmp_path / "all.csv")
    job = f"{TABLE} --data all.csv --workers 3 --partition dirichlet:1 --rounds 300 --defense mean"
    job += " --tolerate 0"  # The cap on rows has risen, and this caps nobody in any release.
    stopped = spawn(f"run {job} --out run --pace 0.1", env=old)
    stopped.wait_for("round 1/")
    stopped.signal(signal.SIGTERM)
    stopped.wait(1)
    assert "going on from round" in spawn("run --resume --out run --pace 0").wait().log
    spawn(f"simulate {job} --out unbroken", env=old).wait()
    np.testing.assert_allclose(weights(tmp_path / "run"), weights(tmp_path / "unbroken"), 1e-10)
    assert [line["round"] for line in lines(tmp_path / "run")] == list(range(1, 301))
