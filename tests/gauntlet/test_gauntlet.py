"""`byzmd gauntlet` as a user runs it."""

import csv
import json
import shlex
import signal
import statistics

import psutil
import pytest
from matplotlib.image import imread
from typer.testing import CliRunner

import byzmd
from byzmd.cli import make_app
from byzmd.common.errors import InputError

SMALL = "--dim 10 --rounds 30 --step 0.5 --workers 10"
OWN = """
import numpy as np

class Bowl:
    def __init__(self, shard): print("made a bowl")
    def initial_weights(self): return np.zeros(2)
    def gradient(self, weights, rng): return weights - 1 + rng.normal(0, 0.01, 2)
    def evaluate(self, weights):
        return {"gap": float(np.abs(weights - 1).sum()), "=height": float(weights[0])}

class Mute(Bowl):
    def evaluate(self, weights): return {}

class Told:
    '''Steps only if it is told of exactly two attackers.'''
    def __init__(self, setting, a=0, b=0): pass
    def aggregate(self, round):
        return np.median(round.gradients, axis=0) * (round.tolerance == 2)

def push(view): return view.own + 100
"""
GATED = """
import os, sys, time
from pathlib import Path

def attack(view):
    journal, parent = Path("g/runs.jsonl"), os.getppid()
    while Path("gate").exists() and os.getppid() == parent:
        if journal.exists() and journal.read_text().endswith("\\n"):
            print("the other run is stored", file=sys.stderr, flush=True)
        time.sleep(0.05)
    return view.own
"""


@pytest.fixture
def gauntlet(tmp_path, monkeypatch):
    """Runs the command in this process, in a folder that holds own.py, and returns its output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)

    def run(line):
        arguments = ["gauntlet", "--jobs", "1", *shlex.split(line)]
        return CliRunner().invoke(make_app(), arguments, catch_exceptions=False).stdout

    return run


def runs(folder):
    with (folder / "results.csv").open() as file:
        return list(csv.DictReader(file))


def journal(folder):
    return [json.loads(line) for line in (folder / "runs.jsonl").read_text().splitlines()]


def test_every_file_holds_the_figures_that_simulate_gives(gauntlet, tmp_path):
    names = "--defenses oracle,auto,median,bulyan --attacks none,gaussian:100"
    shown = gauntlet(f"{SMALL} {names} --byzantine 1,3 --seeds 2 --out g")
    folder = tmp_path / "g"
    job = {"dim": 10, "rounds": 30, "step": 0.5, "byzantine": 3, "attack": "gaussian:100"}
    risks = [
        byzmd.simulate(**job, defense="median", seed=seed)["metrics"]["excess_risk"]
        for seed in (0, 1)
    ]
    rows = runs(folder)
    assert len(rows) == 4 * (1 + 2) * 2
    ours = [row for row in rows if (row["defense"], row["byzantine"]) == ("median", "3")]
    assert [float(row["excess_risk"]) for row in ours] == risks

    summary = json.loads((folder / "summary.json").read_text())
    one, three = (board["defenses"] for board in summary["boards"])
    score = three["median"]["attacks"]["gaussian:100"]
    assert (score["mean"], score["spread"]) == (statistics.mean(risks), statistics.stdev(risks))
    assert (one["bulyan"]["worst"]["status"], three["bulyan"]["worst"]["status"]) == ("ok", "n/a")
    for text in (shown, (folder / "table.md").read_text(), (folder / "table.tex").read_text()):
        assert f"{score['mean']:#.3g}" in text and "n/a" in text
        assert f"byzmd {summary['versions']['byzmd']}" in text
    assert imread(folder / "heatmap.png").std() > 0.05

    told = {(run["job"]["defense"], run["job"].get("tolerate")) for run in journal(folder)}
    assert {count for name, count in told if name == "auto"} == {None}
    assert {count for name, count in told if name == "median"} == {0, 1, 3}


def test_a_users_problem_defense_and_attack_run_from_a_job_file(gauntlet, tmp_path):
    (tmp_path / "job.toml").write_text('problem = "own.py:Bowl"\nrounds = 40\nbyzantine = 2\n')
    line = "job.toml --defenses mean,own.py:Told:a=1,b=2 --attacks own.py:push --seeds 1 --json"
    summary = json.loads(gauntlet(f"{line} --steps 0.001,0.5,50"))
    [board] = summary["boards"]
    mean, told = board["defenses"].values()
    assert board["metric"] == {"name": "gap", "maximize": False}
    assert (mean["step"], told["step"]) == (0.001, 0.5)
    assert told["worst"]["mean"] < 0.1 < mean["worst"]["mean"]
    rows = runs(tmp_path / summary["out"])
    assert {row["status"] for row in rows if row["step"] == "50.0"} == {"failed"}
    assert "'=height" in rows[0]


def test_the_defaults_leave_out_what_the_problem_cannot_run(gauntlet):
    job = "--problem own.py:Bowl --rounds 2 --seeds 1 --json"
    [board] = json.loads(gauntlet(f"{job} --attacks zero"))["boards"]
    assert "paper" not in board["defenses"] and {"auto", "krum"} < set(board["defenses"])
    [board] = json.loads(gauntlet(f"{job} --defenses mean"))["boards"]
    attacks = board["defenses"]["mean"]["attacks"]
    assert "label-flip" not in attacks and "adaptive" in attacks


def test_finished_runs_are_reused_until_the_job_or_its_code_changes(gauntlet, tmp_path):
    line = "--rounds 5 --defenses median --attacks own.py:push --out g"
    counts = []
    for more in ("--seeds 1", "--seeds 1", "--seeds 2", "--seeds 1 --noise 1"):
        gauntlet(f"{line} {more}")
        counts.append(len(journal(tmp_path / "g")))
    (tmp_path / "own.py").write_text(OWN + "# edited\n")
    gauntlet(f"{line} --seeds 1")
    assert [*counts, len(journal(tmp_path / "g"))] == [1, 1, 2, 3, 4]
    assert len(runs(tmp_path / "g")) == 1


@pytest.mark.slow
def test_a_parallel_gauntlet_goes_on_after_ctrl_c_and_a_torn_line(spawn, tmp_path):
    (tmp_path / "gated.py").write_text(GATED)
    (tmp_path / "gate").touch()
    line = f"gauntlet {SMALL} --defenses median --attacks ipm,gated.py:attack --seeds 1"
    first = spawn(f"{line} --jobs 2 --out g")
    first.wait_for("the other run is stored")
    pool = first.children()
    first.signal(signal.SIGINT)
    log = first.wait(130).log
    assert "the same command goes on" in log and "Traceback" not in log
    assert not psutil.wait_procs(pool, timeout=60)[1]

    (tmp_path / "gate").unlink()
    with (tmp_path / "g" / "runs.jsonl").open("a") as file:
        file.write('{"format": 1, "ke')
    second = spawn(f"{line} --jobs 2 --out g").wait()
    assert second.lines[0].startswith("1 of 2 runs")
    assert [row["status"] for row in runs(tmp_path / "g")] == ["ok", "ok"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--defenses medain", "did you mean 'median'"),
        ("--defenses ,", "from 1 to"),
        ("--attacks ipm:x", "not a finite number"),
        ("--byzantine 2,some", "numbers of attackers"),
        ("--byzantine 10", "no honest worker"),
        ("--steps 0.1,-1", "above 0"),
        ("--metric acuracy", "unknown metric"),
        ("--out own.py/g", "in the way"),
        ("--problem own.py:Mute", "evaluate"),
        ("--problem own.py:Bowl --defenses paper", "--deviation-bound"),
        ("--problem logistic --data missing.csv --target y", "missing.csv"),
    ],
)
def test_bad_input_gets_a_message(gauntlet, flags, message):
    with pytest.raises(InputError, match=message):
        gauntlet(f"--rounds 2 --defenses mean --attacks zero {flags}")


def test_a_users_own_results_are_not_replaced(gauntlet, tmp_path):
    own = tmp_path / "results.csv"
    own.write_text("mine")
    with pytest.raises(InputError, match=r"results\.csv of your own"):
        gauntlet(f"{SMALL} --defenses mean --attacks none --out {tmp_path}")
    assert own.read_text() == "mine"
