"""`run`, `simulate`, `master` and `worker` as a user types them."""

import asyncio
import json
import os
import pty
import signal
import subprocess

import numpy as np
import polars as pl
import psutil
import pytest
from support import datasets
from support.folders import lines, weights
from support.problems import HERE
from support.processes import BYZMD

import byzmd

PAPER = {"workers": 10, "defense": "paper", "step": 0.5, "dim": 1000, "rounds": 2000, "seed": 3}


@pytest.mark.slow
def test_the_published_defense_excludes_exactly_the_attackers_and_loses_little():
    attack = {"byzantine": 3, "attack": "gaussian:100"}
    attacked, clean = byzmd.simulate(**PAPER | attack), byzmd.simulate(**PAPER)
    undefended = byzmd.simulate(**PAPER | attack | {"defense": "mean"})
    assert attacked["excluded"] == attacked["byzantine"] == ["worker-7", "worker-8", "worker-9"]
    risk = attacked["metrics"]["excess_risk"]
    assert risk < min(3 * clean["metrics"]["excess_risk"], attacked["bound"])
    assert undefended["metrics"]["excess_risk"] > 20 * risk


@pytest.mark.parametrize(
    "job",
    [
        {"attack": "gaussian:10", "attack_from": 5, "local_steps": 2},
        {"attack": "adaptive", "geometry": "l1-ball:1"},
        {
            "attack": "label-flip",
            "problem": "logistic",
            "target": "label",
            "partition": "dirichlet:1",
            "fit": "stochastic",
        },
        {"attack": "ipm:3", "problem": "logistic", "target": "label", "fit": "exact"},
        {"attack": "alie", "problem": "logistic", "target": "label", "partition": "shared"},
        {"attack": "ipm", "workers": 40, "byzantine": 10},
    ],
    ids=lambda job: job["attack"],
)
def test_run_and_simulate_give_the_same_weights(tmp_path, job):
    job = {"workers": 5, "byzantine": 2, "rounds": 30, "seed": 5, "deadline": 100} | job
    if "target" in job:
        job["data"] = datasets.breast_cancer(tmp_path / "rows.csv")
    ran = byzmd.run(**job, out=tmp_path / "ran")
    simulated = byzmd.simulate(**job, out=tmp_path / "simulated")
    assert weights(tmp_path / "ran").tobytes() == weights(tmp_path / "simulated").tobytes()
    assert (ran["metrics"], ran["exclusions"]) == (simulated["metrics"], simulated["exclusions"])


def test_json_is_all_of_standard_output_and_a_flag_overrides_the_file(spawn, tmp_path):
    (tmp_path / "job.toml").write_text(f'problem = "{HERE}:Chatty"\nworkers = 2\nrounds = 5\n')
    process = spawn("run job.toml --rounds 20 --batch-size 3 --json")
    result = process.result()
    (folder,) = (tmp_path / "runs").iterdir()
    assert result == json.loads((folder / "result.json").read_text())
    assert (result["rounds"], result["workers"], result["byzantine"]) == (20, 2, [])
    assert result["round_ms"] > 0 and result["bound"] is None
    assert "shard None of 2, batch 3" in process.log and "round 20/20  loss" in process.log


def test_a_terminal_gets_a_bar_and_the_exclusions_above_it(tmp_path):
    screen, terminal = pty.openpty()
    flags = ["simulate", "--rounds", "200", "--byzantine", "1", "--attack", "gaussian:100"]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        [*BYZMD, *flags], cwd=tmp_path, stdout=terminal, stderr=terminal, env=env
    ):
        os.close(terminal)
        shown = b""
        while b"run folder" not in shown:
            shown += os.read(screen, 2**16)
    os.close(screen)
    for part in "━", "200/200", "worker-9 is excluded", "Finished 200 rounds":
        assert part in shown.decode()


def test_json_logs_are_one_object_a_line(spawn):
    process = spawn("simulate --rounds 50 --byzantine 1 --attack gaussian:100 --json-logs").wait()
    records = [json.loads(line) for line in process.lines]
    assert [r["worker"] for r in records if r.get("event") == "excluded"] == ["worker-9"]
    assert records[-1]["round"] == 50 and "loss" in records[-1]["metrics"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_behind(spawn, number):
    process = spawn("run --workers 2 --rounds 100000000")
    process.wait_for("round 1/")
    children = process.children()
    process.signal(number)
    process.wait(-number if number == signal.SIGKILL else 1)  # Its workers hold the pipes too.
    _, alive = psutil.wait_procs(children, timeout=0)
    assert len(children) == 2 and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)
    assert "Traceback" not in process.log


@pytest.mark.parametrize(
    ("problem", "error", "message"),
    [
        ("Broken", byzmd.RunError, "ZeroDivisionError"),
        ("Fatal", byzmd.RunError, "exit status -9"),
        ("Misshapen", byzmd.InputError, r"gradient\(\) returned shape \(2,\)"),
    ],
)
def test_a_run_whose_workers_fail_ends_at_once_with_the_cause(problem, error, message):
    before = psutil.Process().children()
    with pytest.raises(error, match=message):
        byzmd.run(problem=f"{HERE}:{problem}", workers=2)
    assert psutil.Process().children() == before


@pytest.mark.parametrize("train", [byzmd.run, byzmd.simulate])
def test_divergence_is_named(train):
    with pytest.raises(byzmd.RunError, match=r"diverged.*ower --step"):
        train(workers=1, geometry="euclidean", step=1e6, defense="mean")


def test_run_works_inside_an_event_loop_as_in_a_notebook():
    async def cell():
        return byzmd.run(workers=1, rounds=3)

    assert asyncio.run(cell())["rounds"] == 3


@pytest.mark.parametrize("train", [byzmd.run, byzmd.simulate])
def test_workers_take_the_masters_fixed_state_and_the_run_folder_keeps_it(tmp_path, train):
    job = {
        "problem": f"{HERE}:Frozen",
        "workers": 3,
        "step": 0.5,
        "defense": "mean",
        "deadline": 100,
    }
    job |= {"byzantine": 1, "attack": "mimic", "rounds": 40}
    first = train(**job, out=tmp_path / "first")["metrics"]
    assert first["loss"] < 1e-9
    longer = byzmd.simulate(out=tmp_path / "first", resume=True, rounds=41)["metrics"]
    anew = byzmd.simulate(**job | {"rounds": 1}, init=tmp_path / "first")["metrics"]
    assert longer["first"] == anew["first"] == first["first"] and anew["loss"] < 1e-9


def test_indices_follow_the_names_whoever_comes_first(spawn, tmp_path):
    problem = f"--problem {HERE}:Pulled"
    master = spawn(
        f"master {problem} --listen 127.0.0.1:0 --workers 2 --rounds 1 --step 1 "
        "--defense median --out run"
    )
    spawn(f"worker {master.address} --name zurich {problem}")
    master.wait_for("zurich joined")
    spawn(f"worker {master.address} --name athens {problem}")
    master.wait()
    assert lines(tmp_path / "run", "events")[0]["workers"] == ["athens", "zurich"]
    np.testing.assert_array_equal(weights(tmp_path / "run"), (1 + 10) / 2)


@pytest.mark.slow
def test_workers_train_from_private_tables_and_each_can_keep_the_model(spawn, tmp_path):
    table = pl.read_csv(datasets.breast_cancer(tmp_path / "all.csv")).sample(
        fraction=1, shuffle=True, seed=0
    )
    table = table.with_columns(patient=pl.format("Private Name {}", pl.int_range(pl.len())))
    table[:200].write_csv(tmp_path / "a.csv")
    table[200:400].select(reversed(table.columns)).write_csv(tmp_path / "b.tsv", separator="\t")
    table[400:].write_parquet(tmp_path / "c.parquet")
    table.drop("label").write_csv(tmp_path / "unlabelled.csv")
    job = "--problem logistic --target label --ignore patient --workers 3 --rounds 200 --seed 1"
    job += " --fit stochastic"
    master = spawn(f"master {job} --listen 127.0.0.1:0 --out run")
    misfit = spawn(f"worker {master.address} --data unlabelled.csv").wait(2)
    assert "unlabelled.csv" in misfit.log and "label" in misfit.log
    files = "a.csv", "b.tsv", "c.parquet"
    workers = [spawn(f"worker {master.address} --data {file} --out {file[0]}") for file in files]
    assert "over the rows that the trusted sites held out" in master.wait().stdout
    for worker in workers:
        worker.wait()
    result = json.loads((tmp_path / "run" / "result.json").read_text())
    assert result["metrics"]["accuracy"] > 0.9 and "byzantine" not in result
    kept = byzmd.load(tmp_path / "b").predict(tmp_path / "all.csv")
    assert list(kept) == list(byzmd.load(tmp_path / "run").predict(tmp_path / "all.csv"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("master --byzantine 1 --attack zero", "never told who attacks"),
        ("master --listen 0.0.0.0:0", "--insecure"),
        ("run --defense oracle", "simulate"),
        ("run --tolerate 5", "at most 4 of 10"),
        ("run --dim 100000000 --workers 10000", "of memory at the master"),
        ("run --step -1", "--step should be a number above 0"),
        ("run missing.toml", "missing.toml: No such file"),
        ("worker nowhere", "HOST:PORT"),
        ("worker 127.0.0.1:1 --name =1+1", "no worker's name"),
    ],
)
def test_bad_settings_exit_with_2_and_one_clear_line(spawn, tmp_path, line, message):
    process = spawn(line).wait(2)
    assert message in process.lines[-1] and "Traceback" not in process.log
    assert not list(tmp_path.glob("runs/*"))
