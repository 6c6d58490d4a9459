"""Privacy, consent and the audit trail, as users meet them."""

import contextlib
import hashlib
import json
import sqlite3
import time
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from support.folders import lines, weights
from support.problems import HERE
from support.processes import free_address

import byzmd

JOB = "--problem logistic --target outcome"


@pytest.fixture
def tables(tmp_path):
    rng = np.random.default_rng(0)
    for name in "a", "b", "test":
        x = rng.standard_normal((2, 3000))
        outcome = np.where(x[0] - x[1] + 0.3 * rng.standard_normal(3000) > 0, "ill", "well")
        columns = {"age": 60 + 9 * x[0], "ph": 7.4 + 0.1 * x[1], "outcome": outcome}
        pl.DataFrame(columns | {"hiv": rng.choice(["yes", "no"], 3000)}).write_csv(
            tmp_path / f"{name}.csv"
        )
    return {"problem": "logistic", "target": "outcome", "data": tmp_path / "a.csv", "workers": 3}


@pytest.mark.slow
def test_one_flag_trains_privately_and_both_ends_keep_a_record(tables, spawn, tmp_path):
    address = free_address()
    spawn(f"init --address {address}").wait(), spawn("invite a b").wait()
    master = spawn(f"master {JOB} --workers 2 --rounds 150 --epsilon 3 --out run --json")
    a = spawn("worker --invite a.invite --data a.csv --out kept --audit a.jsonl")
    b = spawn("worker --invite b.invite --data b.csv --epsilon 2")
    result = master.result()
    spent = {name: one["epsilon"] for name, one in result["privacy"].items()}
    assert 2.9 < spent["a"] <= 3 and 1.9 < spent["b"] <= 2 and result["metrics"] == {}
    truth = pl.read_csv(tmp_path / "test.csv")
    assert (
        np.mean(byzmd.load(tmp_path / "run").predict(truth) == truth["outcome"].to_numpy()) > 0.88
    )
    assert (
        "target outcome; columns age, ph, hiv; batch size 32; 150 rounds; privacy ε = 2"
        in b.wait().log
    )
    assert "warning" not in b.log
    assert "on this site's held-out rows, loss" in a.wait().log

    events = lines(tmp_path / "run", "events")
    assert all(datetime.fromisoformat(event["time"]).tzinfo for event in events)
    invited = json.loads((tmp_path / "cluster" / "cluster.json").read_text())["invited"]
    assert {e["fingerprint"]: e["worker"] for e in events if e["event"] == "joined"} == invited
    digest = hashlib.sha256((tmp_path / "run" / "model.safetensors").read_bytes()).hexdigest()
    own = lines(tmp_path, "a")
    assert events[-1]["sha256"] == own[-1]["sha256"] == digest
    assert {entry["event"] for entry in own} == {"disclosed", "job", "joined", "finished"}

    again = spawn(f"master {JOB} --workers 1 --out again")
    spent = spawn("worker --invite b.invite --data b.csv --epsilon 2").wait(1)
    assert "budget for all runs on its data is spent" in spent.lines[-1]
    again.wait_for("b .*privacy budget for all runs on its data is spent")


@pytest.mark.slow
def test_workers_refuse_a_new_master_on_the_same_port_unless_they_stay(tables, spawn, tmp_path):
    address = free_address()
    listen = f"--listen {address} --problem logistic --fit stochastic"
    first = spawn(f"master {listen} --target outcome --ignore hiv --workers 2 --rounds 100000000")
    plain = spawn(f"worker {address} --name a --data a.csv")
    (tmp_path / "policy.toml").write_text('target = ["outcome"]\nignore = ["hiv"]\n')
    staying = spawn(
        f"worker {address} --name b --data b.csv --policy policy.toml --stay --out kept"
        " --audit audit"
    )
    first.wait_for("round 1/")
    first.kill()
    second = spawn(f"master {listen} --target hiv --workers 2")
    assert "this is another: it trains 'logistic' on the target 'hiv'" in plain.wait(1).lines[-1]
    second.wait_for("a .*refuses the job: it has joined one run")
    second.wait_for("b .*refuses the job: its policy does not allow the target 'hiv'")
    second.kill()
    for out in "third", "fourth":
        spawn(f"master {listen} --target outcome --workers 1 --rounds 5 --out {out}").wait()
        kept = tmp_path / "kept" / (tmp_path / out / "run-id").read_text().strip()
        staying.wait_for(f"the model is in .*{kept.name}")
        np.testing.assert_array_equal(weights(kept), weights(tmp_path / out))
        assert "hiv" not in (kept / "schema.json").read_text()
    spawn(f"master --listen {address} --resume --out fourth --rounds 9").wait()
    staying.wait_for("finished after 9 rounds")
    np.testing.assert_array_equal(weights(kept), weights(tmp_path / "fourth"))
    audited = json.loads((tmp_path / "audit").read_text().splitlines()[-1])["sha256"]
    assert audited == hashlib.sha256((kept / "model.safetensors").read_bytes()).hexdigest()


@pytest.mark.slow
def test_only_the_simulator_seeds_the_noise_and_says_so(tables, tmp_path):
    job = tables | {"epsilon": 3, "rounds": 60, "seed": 1, "workers": 2, "local_steps": 2}
    results = [byzmd.simulate(**job), byzmd.simulate(**job), byzmd.run(**job, out=tmp_path / "run")]
    losses = [result["metrics"]["loss"] for result in results]
    assert losses[0] == losses[1] != losses[2] and min(r["metrics"]["auc"] for r in results) > 0.95
    assert "protects nobody" in results[0]["warnings"][0] and not results[2]["warnings"]
    assert results[0]["privacy"]["worker-1"] == pytest.approx(results[2]["privacy"]["worker-1"])
    assert (tmp_path / "run" / "ledgers" / "worker-1").exists()
    with pytest.raises(byzmd.InputError, match="planned for its 60 rounds"):
        byzmd.run(resume=True, out=tmp_path / "run", rounds=61)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": 0}, "--epsilon should be from"),
        ({"delta": 1e-6}, "need --epsilon"),
        ({"epsilon": 1, "class_weight": "balanced"}, "depend on the others'"),
        ({"epsilon": 1, "constraint": "loss[hiv=yes]<=1"}, "choose one"),
        ({"epsilon": 1, "defense": "paper"}, "leave out --epsilon"),
        ({"epsilon": 1, "problem": f"{HERE}:Quadratic", "target": None}, "`row_gradients`"),
    ],
)
def test_what_privacy_cannot_cover_is_refused(tables, settings, message):
    with pytest.raises(byzmd.InputError, match=message):
        byzmd.simulate(**tables | settings)


@pytest.mark.slow
def test_a_private_run_ends_though_its_master_is_killed_near_the_end(tables, spawn, tmp_path):
    address = free_address()
    flags = f"master --listen {address} --out run --json"
    first = spawn(f"{flags} {JOB} --workers 1 --rounds 30 --epsilon 3 --pace 0.05")
    spawn(f"worker {address} --name a --data a.csv")
    ledger = tmp_path / "a.csv.ledger"
    first.wait_for("training")
    query = "SELECT SUM(count) FROM releases WHERE rate < 1"
    with contextlib.closing(sqlite3.connect(ledger)) as db:
        while (db.execute(query).fetchall()[0][0] or 0) < 28:
            time.sleep(0.01)
    first.kill()
    result = spawn(f"{flags} --resume").result()
    assert result["rounds"] == 30 and 2.9 < result["privacy"]["a"]["epsilon"] <= 3


@pytest.mark.slow
def test_the_others_go_on_without_a_tiny_site_and_with_one_that_wants_privacy(
    tables, spawn, tmp_path
):
    pl.read_csv(tmp_path / "test.csv").head(3).write_csv(tmp_path / "tiny.csv")
    master = spawn(f"master {JOB} --workers 3 --rounds 20 --listen 127.0.0.1:0 --json")
    spawn(f"worker {master.address} --name a --data a.csv")
    spawn(f"worker {master.address} --name b --data b.csv --epsilon 3")
    tiny = spawn(f"worker {master.address} --name tiny --data tiny.csv --audit tiny.jsonl")
    result = master.result()
    assert (
        "least_batch" in tiny.wait(1).lines[-1]
        and lines(tmp_path, "tiny")[-1]["event"] == "refused"
    )
    assert any("tiny" in one and "least_batch" in one for one in result["warnings"])
    assert result["fit"] == "stochastic" and list(result["privacy"]) == ["b"]
    assert result["metrics"] == {}  # One site of two is no majority.
