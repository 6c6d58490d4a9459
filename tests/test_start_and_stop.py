"""Starting, stopping and failing, with real processes on a table."""

import json
import os
import resource
import shutil
import signal

import numpy as np
import polars as pl
import psutil
import pytest
from support import datasets
from support.folders import contents, lines, weights
from support.processes import free_address

import byzmd
from byzmd.master.record.checkpoint import read_checkpoint
from byzmd.master.studies.train import Training
from byzmd.simulator import Simulation

TABLE = "--problem logistic --target label --seed 1 --fit stochastic"
ENDLESS = "--rounds 100000000"


@pytest.fixture
def table(tmp_path):
    """The whole table is all.csv, and its thirds are a.csv, b.csv and c.csv."""
    rows = pl.read_csv(datasets.breast_cancer(tmp_path / "all.csv"))
    for index, name in enumerate("abc"):
        rows[index::3].write_csv(tmp_path / f"{name}.csv")
    return rows


@pytest.fixture
def site(spawn):
    return lambda address, name, more="": spawn(
        f"worker {address} --name {name} --data {name}.csv {more}"
    )


@pytest.fixture
def stopped(tmp_path, table):
    job = {"problem": "logistic", "target": "label", "data": tmp_path / "all.csv", "workers": 3}
    byzmd.simulate(**job, fit="stochastic", rounds=30, seed=1, out=tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("command", ["run", "simulate", "master"])
def test_ctrl_c_saves_and_a_sigterm_after_it_does_no_harm(spawn, site, table, tmp_path, command):
    where = "--listen 127.0.0.1:0" if command == "master" else "--data all.csv"
    process = spawn(f"{command} {TABLE} {ENDLESS} {where} --workers 1 --out run --pace 0.5")
    if command == "master":
        site(process.address, "a")
    process.wait_for("round 1/")
    process.signal(signal.SIGINT)
    process.wait_for("go on with --resume")
    process.signal(signal.SIGTERM)
    process.wait(None)
    assert process.popen.returncode in (1, -signal.SIGTERM) and "Traceback" not in process.log
    assert (tmp_path / "run" / "checkpoint.safetensors").exists()


IMPATIENT = """
import signal
from byzmd.common.defenses.base import Verdict

class Defense:
    def __init__(self, setting, presses):
        self.state, self.presses = {}, presses

    def aggregate(self, round):
        for _ in range(self.presses * (round.number == 7)):
            signal.raise_signal(signal.SIGINT)
        return Verdict(round.gradients[0], ~round.present)
"""


@pytest.mark.parametrize("presses", [1, 2])
def test_a_simulation_finishes_and_saves_its_step_unless_ctrl_c_comes_twice(tmp_path, presses):
    (tmp_path / "impatient.py").write_text(IMPATIENT)
    job = {"defense": f"{tmp_path}/impatient.py:Defense:presses={presses}", "workers": 1}
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        byzmd.simulate(**job, rounds=9, out=tmp_path / "run")
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert len(lines(tmp_path / "run")) == 8 - presses
    if presses == 1:  # Round 7 would interrupt it again.
        assert byzmd.simulate(resume=True, out=tmp_path / "run")["rounds"] == 9


def test_a_run_that_is_stopped_while_it_measures_keeps_that_round(tmp_path, monkeypatch):
    put = Simulation._put

    def stopping(simulation, poll):
        if poll.query.name == "measurement" and poll.query.number == 1:
            raise KeyboardInterrupt
        return put(simulation, poll)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Simulation, "_put", stopping)
        patch.setattr(Training, "_is_measurement_due", lambda _: True)
        byzmd.simulate(rounds=9, out=tmp_path / "run")
    assert read_checkpoint(tmp_path / "run" / "checkpoint.safetensors").done == 1
    byzmd.simulate(resume=True, out=tmp_path / "run")
    assert [line["round"] for line in lines(tmp_path / "run")] == list(range(1, 10))


@pytest.mark.slow
def test_the_rest_start_without_the_workers_that_cannot_take_part(spawn, site, table, tmp_path):
    column = table.columns[0]
    table.rename({column: "other heading"}).write_csv(tmp_path / "renamed.csv")
    table.clear().write_csv(tmp_path / "empty.csv")
    master = spawn(f"master {TABLE} --listen 127.0.0.1:0 --workers 5 --rounds 20 --wait 25 --json")
    unfit = [site(master.address, name) for name in ("renamed", "empty")]
    for name in "abc":
        site(master.address, name)
    result = master.result()
    assert (result["workers"], result["rounds"]) == (3, 20)
    causes = sorted(w for w in result["warnings"] if w.startswith("going on without"))
    assert "empty: its table has no rows" in causes[0]
    assert f"renamed: its table has no column '{column}'" in causes[1]
    assert "left out 'other heading'" in master.log
    assert ".csv" not in master.log  # A site discloses its columns' names, and not its file's.
    for worker in unfit:
        worker.wait(2)


@pytest.mark.slow
def test_a_worker_outlasts_the_masters_full_disk(spawn, site, table, tmp_path):
    listen = f"--listen {free_address()} --out run"
    master = spawn(f"master {TABLE} {listen} --workers 1 --rounds 3000")
    resource.prlimit(master.pid, resource.RLIMIT_FSIZE, (60_000, 60_000))
    worker = site(master.address, "a", "--out kept")
    assert "cannot write" in master.wait(1).lines[-1] and "Traceback" not in master.log
    worker.wait_for("trying .* again")
    spawn(f"master --resume {listen}").wait()
    worker.wait()
    np.testing.assert_array_equal(weights(tmp_path / "kept"), weights(tmp_path / "run"))


@pytest.mark.parametrize("line", [f"master {TABLE} --listen 127.0.0.1:0", "worker 127.0.0.1:1"])
def test_an_out_that_takes_no_files_is_refused_at_the_start(spawn, tmp_path, line):
    (tmp_path / "full").mkdir()
    process = spawn(f"{line} --out full", prefix=["sh", "-c", 'ulimit -f 0; exec "$@"', "sh"])
    assert "--out full cannot be written to" in process.wait(2).lines[-1]


def test_a_finished_run_hands_out_its_model_again(spawn, site, table, tmp_path):
    first = spawn(f"master {TABLE} --listen 127.0.0.1:0 --workers 1 --rounds 5 --out run --json")
    site(first.address, "a")
    result, before = first.result(), contents(tmp_path / "run")
    again = spawn("master --listen 127.0.0.1:0 --resume --out run --json --wait 1000")
    site(again.address, "a", "--out kept").wait()
    assert again.result() == result and contents(tmp_path / "run") == before
    assert contents(tmp_path / "kept")["model.safetensors"] == before["model.safetensors"]


@pytest.mark.parametrize("train", [byzmd.simulate, byzmd.run])
@pytest.mark.parametrize("change", ["a value", "a row"])
def test_a_table_that_has_changed_is_refused_on_resume(stopped, table, tmp_path, train, change):
    train(resume=True, out=stopped, rounds=35)
    edited = table[1:] if change == "a row" else table.clone()
    edited[0, 0] += 1
    edited.write_csv(tmp_path / "all.csv")
    before = contents(stopped)
    with pytest.raises(byzmd.InputError, match=r"all.csv have changed.*--allow-changed-data"):
        train(resume=True, out=stopped, rounds=40)
    assert contents(stopped) == before
    byzmd.simulate(resume=True, out=stopped, rounds=40, allow_changed_data=True)
    assert byzmd.simulate(resume=True, out=stopped, rounds=45)["rounds"] == 45


def test_a_remote_worker_whose_data_has_changed_is_named(spawn, site, table, tmp_path):
    for more in f"{TABLE} --workers 2 --rounds 5", "--resume --rounds 10":
        master = spawn(f"master {more} --listen 127.0.0.1:0 --out run --json")
        site(master.address, "a"), site(master.address, "b")
        warnings = master.result()["warnings"]
        pl.read_csv(tmp_path / "b.csv").reverse().write_csv(tmp_path / "b.csv")
    changed = [warning for warning in warnings if "has changed" in warning]
    assert changed == ["the data of b has changed: as many rows, with other values"]


def test_a_killed_run_leaves_no_rows_and_its_drafts_are_swept(spawn, table, tmp_path):
    (scratch := tmp_path / "temp").mkdir()
    line = f"run {TABLE} --data all.csv --workers 2 --rounds 400 --out run --pace 0.05"
    process = spawn(line, env={"TMPDIR": str(scratch)})
    process.wait_for(r"round [\d,]+/", count=2)
    children = process.children()
    process.kill()
    psutil.wait_procs(children, timeout=0)
    assert not list(scratch.iterdir())
    for draft in ".tmpAb3dE9", ".result.json.draft":
        (tmp_path / "run" / draft).write_bytes(b"half")
    byzmd.simulate(resume=True, out=tmp_path / "run", pace=0)
    assert not list((tmp_path / "run").glob(".*"))


def test_the_launcher_signals_no_group_that_it_has_reaped(table, tmp_path, monkeypatch):
    killpg, signalled = os.killpg, []

    def spy(group, number):
        signalled.append(psutil.pid_exists(group))
        killpg(group, number)

    monkeypatch.setattr(os, "killpg", spy)
    job = {"problem": "logistic", "target": "label", "data": tmp_path / "all.csv", "workers": 3}
    byzmd.run(**job, byzantine=1, attack="crash:2", rounds=20, pace=0.02)
    assert signalled == [True] * 3


def test_a_full_temporary_folder_is_named(spawn, table):
    limit = ["sh", "-c", 'ulimit -f 50; exec "$@"', "sh"]
    process = spawn(f"run {TABLE} --data all.csv --workers 2", prefix=limit).wait(1)
    assert "temporary folder (TMPDIR)" in process.lines[-1] and "Traceback" not in process.log


def cut_short(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


def test_a_result_that_is_cut_short_is_named_and_written_again(spawn, stopped):
    before = json.loads((stopped / "result.json").read_text())
    cut_short(stopped / "result.json", 0.5)
    assert "result.json is damaged" in spawn("status run").wait().stdout
    again = spawn("run --resume --out run --json")
    assert again.result()["metrics"] == before["metrics"] and "is damaged" in again.log
    assert json.loads((stopped / "result.json").read_text())["rounds"] == 30


def test_a_job_file_that_is_cut_short_anywhere_is_named(stopped, tmp_path):
    whole = (stopped / "job.toml").read_bytes()
    for size in [*range(0, len(whole), 23), len(whole) - 1]:
        (stopped / "job.toml").write_bytes(whole[:size])
        with pytest.raises(byzmd.InputError, match=r"job.toml is cut short"):
            byzmd.simulate(resume=True, out=stopped, rounds=40)


def test_a_history_that_is_cut_short_goes_on_from_its_last_whole_line(stopped, tmp_path):
    whole = shutil.copytree(stopped, tmp_path / "whole")
    cut_short(stopped / "history.jsonl", 0.5)
    kept = (stopped / "history.jsonl").read_text().count("\n")
    result, _ = (byzmd.simulate(resume=True, out=path, rounds=40) for path in (stopped, whole))
    assert [line["round"] for line in lines(stopped)] == [*range(1, kept + 1), *range(31, 41)]
    assert "history.jsonl has lost its end" in result["warnings"][-1]
    assert weights(stopped).tobytes() == weights(whole).tobytes()
