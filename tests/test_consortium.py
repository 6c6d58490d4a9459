"""Unequal sites and a rare outcome: weights, pooled metrics, early stopping, the latest model."""

import json
import shutil
import signal

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from support.folders import lines, weights
from support.problems import HERE

import byzmd
from byzmd.common.job import make_job
from byzmd.common.weighting import capped
from byzmd.master.core.stopping import Stopping

SIZES = {"large": 3000, "middle": 400, "small": 60}


def patients(rows, seed, columns=4):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, columns))
    risk = 1 / (1 + np.exp(2.5 - 1.2 * x[:, 0] + 0.8 * x[:, 1]))
    outcome = np.where(rng.random(rows) < risk, "died", "lived")
    return pl.DataFrame({f"x{k}": x[:, k] for k in range(columns)} | {"outcome": outcome})


@pytest.fixture
def job(tmp_path):
    sites = [patients(n, k).with_columns(site=pl.lit(s)) for k, (s, n) in enumerate(SIZES.items())]
    pl.concat(sites).write_csv(tmp_path / "all.csv")
    for name, site in zip(SIZES, sites, strict=True):
        site.drop("site").write_csv(tmp_path / f"{name}.csv")
    return {
        "problem": "logistic",
        "data": tmp_path / "all.csv",
        "target": "outcome",
        "seed": 1,
        "ignore": "site",
        "partition": "column:site",
        "workers": 3,
        "rounds": 200,
        "fit": "stochastic",
    }


def shares(result):
    return sorted(site["weight"] for site in result["sites"].values())


@pytest.mark.parametrize(
    ("claims", "tolerance", "expected"),
    [
        ([4205, 1300, 900, 560, 40], 2, [4205, 1300, 900, 560, 40]),
        ([1e9, 1300, 900, 560, 40], 1, [6500, 1300, 900, 560, 40]),
        ([5, 7], 0, [5, 7]),
        ([0, 0, 1], 1, [1, 1, 1]),
        ([0, 30, 20], 1, [20, 30, 20]),
    ],
)
def test_claims_are_capped_at_five_times_one_that_an_honest_site_matches(
    claims, tolerance, expected
):
    assert capped(np.array(claims, float), tolerance).tolist() == expected


def test_sites_count_by_their_capped_rows_and_the_note_names_the_remedy(job):
    result = byzmd.simulate(**job)
    assert shares(result) == pytest.approx(np.array([48, 320, 1600]) / 1968)
    assert "no site counts for more than 1,600 rows" in result["weighting_note"]
    remedy = result["weighting_note"].split("--weighting ")[1].split(", or")[0]
    own = byzmd.simulate(**job, weighting=remedy)
    assert shares(own) == pytest.approx(np.array([48, 320, 2400]) / 2768)
    assert "has 87% of each step" in own["weighting_note"] and not own["warnings"]
    plain = byzmd.simulate(**job, defense="mean")
    assert shares(plain) == shares(own) and plain["weighting_note"] is None
    equal = byzmd.simulate(**job, weighting="equal")
    assert shares(equal) == pytest.approx([1 / 3] * 3) and equal["weighting_note"] is None


@pytest.mark.parametrize("defense", ["mean", "oracle"])
def test_the_step_is_the_weighted_mean(tmp_path, defense):
    own = {"worker-0": 3, "worker-1": 1, "wroker-2": 2}
    job = {"problem": f"{HERE}:Pulled", "workers": 3, "rounds": 1, "step": 1, "weighting": own}
    result = byzmd.simulate(**job, defense=defense, out=tmp_path)
    np.testing.assert_allclose(weights(tmp_path), (3 * 1 + 10 + 100) / 5)
    assert "names wroker-2" in result["warnings"][0] and "out worker-2" in result["warnings"][1]


@pytest.mark.parametrize("train", [byzmd.simulate, byzmd.run])
def test_a_claim_of_a_billion_rows_gets_no_more_than_five_times_an_honest_one(job, train):
    result = train(**job | {"rounds": 5}, byzantine=1, attack="overstate")
    liar, *honest = reversed(result["sites"].values())
    assert liar["rows"] == 10**9 and liar["weight"] == pytest.approx(
        5 * max(site["weight"] for site in honest)
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weighting": "rows", "defense": "median"}, "counts every site alike"),
        ({"weighting": "a=1,5"}, "plain numbers above 0"),
        ({"weighting": "a=0"}, "plain numbers above 0"),
        ({"weighting": "a=1,a=2"}, "names a twice"),
        ({"class_weight": "balanced", "problem": "linear"}, "is for --problem logistic"),
        ({"patience": 5, "holdout": 0}, "needs rows to judge by"),
        ({"patience": 5, "defense": "paper"}, "leave out --patience"),
        ({"patience": 5, "constraint": "loss[outcome=died]<=1"}, "leave out --patience"),
    ],
)
def test_settings_that_cannot_work_together_are_refused(job, settings, message):
    with pytest.raises(byzmd.InputError, match=message):
        byzmd.simulate(**job | settings)


def test_balanced_classes_raise_the_recall_of_the_rare_one(job):
    plain, balanced = (byzmd.simulate(**job, class_weight=how) for how in ("none", "balanced"))
    assert plain["positive_class"] == "died"
    assert plain["metrics"]["recall"] < 0.4 and balanced["metrics"]["recall"] > 0.65
    assert balanced["metrics"]["auc"] > plain["metrics"]["auc"] - 0.01


def test_remote_sites_get_pooled_figures_a_table_and_word_of_a_wrong_column(job, spawn, tmp_path):
    middle = pl.read_csv(tmp_path / "middle.csv")
    middle.with_columns(x3=1.0).write_csv(tmp_path / "middle.csv")
    master = spawn(
        "master --problem logistic --target outcome --workers 3 --rounds 300 --seed 1 --json "
        "--fit stochastic "
        "--listen 127.0.0.1:0 --patience 40"
    )
    workers = {n: spawn(f"worker {master.address} --name {n} --data {n}.csv") for n in SIZES}
    result = master.result()
    sites = result["sites"]
    # The small site holds out fewer than five who died, so sends no tally.
    assert [sites[name]["held_out"] for name in SIZES] == [600, 80, None]
    by_site = [sites[name]["metrics"]["accuracy"] for name in ("large", "middle")]  # Capped.
    assert result["metrics"]["accuracy"] == pytest.approx(np.average(by_site, weights=[5, 1]))
    fresh, model = patients(20_000, 9), byzmd.load(tmp_path / result["out"])
    truth = roc_auc_score(fresh["outcome"] == "lived", model.predict_proba(fresh)[:, 1])
    low, high = result["intervals"]["auc"]
    assert low - 0.02 < truth < high + 0.02 and high - low < 0.25
    (finding,) = (warning for warning in result["warnings"] if "x3" in warning)
    assert "middle" in finding and finding in workers["middle"].wait().log
    assert "warning" not in workers["large"].wait().log


def test_patience_stops_an_overfitting_run_and_keeps_its_best_model(tmp_path):
    patients(150, 0, columns=60).write_csv(tmp_path / "wide.csv")
    job = {"problem": "logistic", "data": tmp_path / "wide.csv", "target": "outcome", "seed": 1}
    job |= {"workers": 3, "rounds": 1000, "defense": "mean"}
    early = byzmd.simulate(**job, patience=9, out=tmp_path / "run")
    assert early["stopped_early"] and early["rounds"] == early["best_round"] + 9 < 500
    losses = [line["loss"] for line in lines(tmp_path / "run")]
    assert early["metrics"]["loss"] == losses[early["best_round"] - 1] < 1.001 * min(losses)
    assert early["metrics"]["loss"] < 0.7 * byzmd.simulate(**job)["metrics"]["loss"]
    before = weights(tmp_path / "run")
    assert byzmd.run(resume=True, out=tmp_path / "run", rounds=2000)["rounds"] == early["rounds"]
    assert (weights(tmp_path / "run") == before).all()


@pytest.mark.parametrize("lie", [lambda t: 1e30 * t, lambda t: -1e30 * t, lambda t: np.nan])
def test_a_minority_neither_stops_a_run_early_nor_prolongs_it(lie):
    stopping = Stopping(make_job(workers=5, max_workers=5, patience=5), np.zeros(1))
    for number in range(1, 100):
        honest = 1 + (number - 20) ** 2
        stopping.judge(number, np.array([honest] * 3 + [lie(number)] * 2 + [np.nan] * 5))
        if stopping.over:
            break
    assert (stopping.best_round, number) == (20, 25)


def test_a_killed_run_gives_its_latest_model(job, spawn, tmp_path):
    flags = " ".join(f"--{key} {value}" for key, value in (job | {"rounds": 10**8}).items())
    process = spawn(f"simulate {flags} --out run")
    process.wait_for(r"round [\d,]+/", count=2)
    process.signal(signal.SIGKILL)
    process.wait(None)
    fresh = patients(2000, 9)
    scores = byzmd.load(tmp_path / "run").predict_proba(fresh)[:, 1]
    assert roc_auc_score(fresh["outcome"] == "lived", scores) > 0.75
    assert "has not finished" in spawn("predict run small.csv").wait().log
    assert byzmd.simulate(**job | {"rounds": 1}, init=tmp_path / "run")["metrics"]["auc"] > 0.75


def test_an_extended_run_that_was_stopped_gives_the_later_model(job, tmp_path):
    byzmd.simulate(**job, out=tmp_path / "run")
    longer = shutil.copytree(tmp_path / "run", tmp_path / "longer")
    byzmd.simulate(resume=True, out=longer, rounds=400)
    for name in "job.toml", "checkpoint.safetensors":
        shutil.copy(longer / name, tmp_path / "run")
    assert json.loads((tmp_path / "run" / "result.json").read_text())["rounds"] == 200
    np.testing.assert_array_equal(byzmd.load(tmp_path / "run").weights, weights(longer))


def test_tensorboard_reads_the_metrics(job, tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    result = byzmd.simulate(**job, tensorboard=tmp_path / "board")
    events = reader.EventAccumulator(str(tmp_path / "board")).Reload()
    assert events.Scalars("loss")[-1].step == 200
    assert events.Scalars("model/auc")[-1].value == pytest.approx(result["metrics"]["auc"])


def test_an_excluded_site_has_no_weight():
    result = byzmd.simulate(workers=5, byzantine=1, attack="gaussian:100", rounds=30, seed=0)
    assert result["excluded"] == ["worker-4"] and shares(result) == [0, 0.25, 0.25, 0.25, 0.25]
