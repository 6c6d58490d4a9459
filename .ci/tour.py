"""Use an installed byzmd as a newcomer would, in an empty folder, on any system.

    python .ci/tour.py [PART ...]

The parts are the functions in PARTS; by default, those that need no extra. Unlike the tests, this
imports nothing but byzmd and its dependencies, so it finds a file or a dependency that is missing.
"""

import contextlib
import importlib
import json
import logging
import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import byzmd

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.processes import Process, free_address
from support.tables import patients

PROGRAM = next(Path(sys.prefix).glob("Scripts/byzmd.exe" if os.name == "nt" else "bin/byzmd"))
TABLE = "--problem logistic --target label --ignore name --ignore cost"
ATTACKED = "--workers 5 --byzantine 1 --attack gaussian:10 --seed 1"
NETWORK = """
import torch
from byzmd.torch import TorchProblem, split

def problem(shard):
    torch.manual_seed(0)
    x = torch.randn(600, 5)
    rows = torch.utils.data.TensorDataset(x, (x[:, 0] > 0).long())
    layers = torch.nn.Linear(5, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU(), torch.nn.Linear(8, 2)
    network, loss = torch.nn.Sequential(*layers), torch.nn.CrossEntropyLoss()
    return TorchProblem(shard, network, loss, split(rows, shard), test=rows)
"""
cleanup = contextlib.ExitStack()


def start(line):
    process = Process([PROGRAM, *shlex.split(line)], Path.cwd())
    cleanup.callback(process.kill)
    return process


def output(line):
    return start(line).wait().stdout


def trained(line):
    result = start(f"{line} {ATTACKED} --rounds 100 --json").result()
    assert result["excluded"] == result["byzantine"] and result["metrics"]["accuracy"] > 0.8, result


def tables():
    assert byzmd.__version__ in output("--version") and "--invite" in output("worker --help")
    assert "did you mean" in start("simulate --defense medain").wait(2).log
    assert "dose" in output("check rows.csv --target label")
    trained(f"simulate {TABLE} --data rows.csv --out simulated")
    assert "odds ratio" in output("summary simulated")
    predicted = pl.read_csv(output("predict simulated rows.csv").encode())["prediction"]
    assert (predicted == pl.read_csv("rows.csv")["label"]).mean() > 0.8
    assert "uPlot" in Path(output("report simulated").strip()).read_text(encoding="utf-8")


def launcher():
    line = f"run {TABLE} --data rows.csv --out launched"
    if os.name == "nt":
        assert "does not work on Windows" in start(line).wait(2).log
    else:
        trained(f"{line} --dashboard 0")


def cluster():
    output(f"init --address {free_address()}")
    output("invite north south west")
    line = f"master {TABLE} --workers 3 --rounds 400 --pace 0.4 --out served --json"
    line += " --fit stochastic"
    master = start(line)
    crew = [
        start(f"worker --invite {name}.invite --data rows.csv --out {name}")
        for name in ("north", "south", "west")
    ]
    master.wait_for("training: 3 workers")
    assert "another run is writing" in start(f"{line} --resume").wait(2).log
    output("inject --attack gaussian:10")
    master.wait_for(r"injected-\S+ is excluded")
    live, stored = output("status"), output("status served")
    assert "excluded since" in live and "Training" in stored, (live, stored, master.log)
    output("inject --remove")
    for process in *master.children(), master:  # On Windows the program is a launcher.
        process.kill()
    stopped = json.loads(output("status served --json"))
    assert stopped["state"] == "stopped", stopped
    result = start(f"{line} --resume --pace 0").result()
    assert result["metrics"]["accuracy"] > 0.8, result
    assert all("has finished" in worker.wait().log for worker in crew)
    assert output("predict north rows.csv") == output("predict served rows.csv")


def gauntlet():
    cells = "--defenses auto,mean --attacks none,nan --seeds 1 --jobs 2"
    assert "mean" in output(f"gauntlet {cells} --rounds 10 --out contest")
    assert list(Path("contest").glob("*.png"))


def aggregator():
    judge, rng = byzmd.Aggregator(), np.random.default_rng(0)
    for _ in range(30):
        outcome = judge.aggregate(rng.normal(size=(5, 20)) * [[1], [1], [1], [1], [50]])
    assert list(outcome.excluded) == [4]


def flower():
    from support.flower import FIRST, LIARS, Clients, enter_a_run, error, packed, pull_back

    from byzmd.flower import RobustFedAvg

    logging.getLogger("flwr").setLevel(logging.ERROR)
    enter_a_run(setattr)
    strategy = RobustFedAvg()
    assert error(strategy.start(Clients(pull_back), packed(FIRST), 30)) < 0.05
    assert set(strategy.excluded) == LIARS


def onnx():
    trained(f"simulate {TABLE} --data rows.csv --out exported")
    output("export exported")
    assert Path("exported/model.onnx").stat().st_size


def privacy():
    line = f"simulate {TABLE} --data rows.csv --test-data rows.csv --workers 3 --rounds 30"
    assert start(f"{line} --epsilon 8 --json").result()["metrics"]["accuracy"] > 0.7


def ray():
    """Only the imports. The slow tests train on the pinned Ray."""
    importlib.import_module("byzmd.master.slices.coordinator")


def tensorboard():
    output("simulate --rounds 10 --tensorboard logged")
    assert list(Path("logged").rglob("events.out.*"))


def torch():
    Path("network.py").write_text(NETWORK)
    trained("simulate --problem network.py:problem")


BASIC = tables, launcher, cluster, gauntlet, aggregator
EXTRAS = flower, onnx, privacy, ray, tensorboard, torch
PARTS = {part.__name__: part for part in BASIC + EXTRAS}

if __name__ == "__main__":
    assert Path(byzmd.__file__).is_relative_to(sys.prefix), "this is no installed byzmd"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), cleanup:
        patients(1000).write_csv("rows.csv")
        for part in [PARTS[name] for name in sys.argv[1:]] or BASIC:
            began = time.monotonic()
            part()
            print(f"{part.__name__}: passed in {time.monotonic() - began:.0f} s", flush=True)
