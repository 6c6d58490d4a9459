"""The exact fit as users meet it. tests/common/exact has its arithmetic."""

import json
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from support.browser import chromium, visiting
from support.exact import design, distance, pooled, trial

import byzmd
from byzmd.common.exact.newton import Newton
from byzmd.common.job import make_job
from byzmd.master.page.report import make_report

SIZES = {"north": 500, "south": 300, "east": 200, "west": 200, "isle": 150}


@pytest.fixture
def sites(tmp_path):
    rng = np.random.default_rng(0)
    sites = {name: trial(rng, rows, effect=0.5) for name, rows in SIZES.items()}
    for name, site in sites.items():
        site.to_csv(tmp_path / f"{name}.csv", index=False)
    pd.concat(sites.values()).to_csv(tmp_path / "all.csv", index=False)
    return sites


@pytest.fixture
def job(sites, tmp_path):
    data = tmp_path / "all.csv"
    return {"problem": "logistic", "target": "y", "data": data, "workers": 5, "seed": 1}


def table(result):
    return {row["name"]: row for row in result["coefficients"]}


def gap(result, *frames):
    return max(distance(table(result), pooled(pd.concat(frames))))


def test_the_default_is_the_pooled_fit_and_the_model_predicts_as_it_does(job, sites, tmp_path):
    result, rows = byzmd.simulate(**job, out=tmp_path / "run"), pd.concat(sites.values())
    assert (result["fit"], result["converged"], result["excluded"]) == ("exact", True, [])
    assert (
        result["rounds"] <= 7 and result["rows_fitted"] == len(rows) and gap(result, rows) < 0.002
    )
    model, reference = byzmd.load(tmp_path / "run"), pooled(rows)
    assert model.predict_proba(rows)[:, 1] == pytest.approx(reference.fittedvalues, abs=1e-5)
    weights = model.coefficients
    assert weights["drug"] == pytest.approx(reference.params["drug"], abs=1e-4)
    assert weights["stage=c"] - weights["stage=a"] == pytest.approx(
        reference.params["stage=c"], 1e-3
    )


def test_held_out_rows_are_scored_as_by_a_fit_without_them(tmp_path):
    """On noise, a model scores much better on the rows that it was fitted to."""
    from support.tables import deal

    rng = np.random.default_rng(0)
    rows = trial(rng, 500, noise=40).assign(y=rng.integers(2, size=500))
    rows.to_csv(tmp_path / "noise.csv", index=False)
    job = {"problem": "logistic", "target": "y", "data": tmp_path / "noise.csv", "seed": 1}
    result, dealt = byzmd.simulate(**job, workers=1), deal(make_job(**job, workers=1))
    train, held = (
        pd.DataFrame(np.delete(one.features(dealt.schema.width), [-2, -1], 1)).assign(y=one.target)
        for one in (dealt.train[0], dealt.held[0])
    )
    honest = log_loss(held.y, pooled(train).predict(design(held)))
    flattered = log_loss(held.y, pooled(pd.concat([train, held])).predict(design(held)))
    for loss in result["metrics"]["loss"], result["sites"]["worker-0"]["metrics"]["loss"]:
        assert abs(loss - honest) < 0.1 * (honest - flattered)


def test_each_site_is_scored_under_the_model_fitted_without_it(job, sites):
    named = pd.concat(site.assign(site=k) for k, site in enumerate(sites.values()))
    named.to_csv(job["data"], index=False)
    result = byzmd.simulate(**job, ignore="site", partition="column:site")
    assert len(result["left_out"]) == 5 and "left out: auc" not in result["metrics"]
    for k, own in enumerate(sites.values()):
        chances = pooled(named[named.site != k].drop(columns="site")).predict(design(own))
        found = result["left_out"][f"worker-{k}"]
        assert found["auc"] == pytest.approx(roc_auc_score(own.y, chances), abs=0.002)
        assert found["loss"] == pytest.approx(log_loss(own.y, chances), abs=0.001)


def test_rows_of_a_class_that_the_schema_lacks_count_as_wrong(job, sites, tmp_path):
    (schema := tmp_path / "schema.toml").write_text("classes = [0, 1]")
    rows = pd.concat(sites.values())
    rows.assign(y=np.where(rows.x1 > 0, 2, rows.y)).to_csv(job["data"], index=False)
    result = byzmd.simulate(**job, schema=schema)
    assert 0.25 < result["metrics"]["accuracy"] < 0.45
    assert "column 'y': left out 1 of its values" in result["warnings"][0]


def test_a_column_of_rare_values_is_left_out_with_a_warning(job, sites):
    rows = pd.concat(sites.values(), ignore_index=True)
    rows.assign(ward=[f"w{k // 2}" for k in rows.index]).to_csv(job["data"], index=False)
    assert "left out 'ward'" in "".join(byzmd.simulate(**job)["warnings"])


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"batch_size": 32}, "--batch-size"),
        ({"class_weight": "balanced"}, "--class-weight"),
        ({"step": 0.1}, "--step"),
        ({"defense": "median"}, "the defense is median"),
        ({"geometry": "ball:3"}, "the geometry is ball:3"),
        ({"constraint": "loss<=2"}, "--constraint"),
        ({"partition": "shared"}, "--partition shared"),
    ],
)
def test_the_log_says_why_training_is_stochastic(job, tmp_path, settings, why):
    result = byzmd.simulate(**job, **settings, rounds=3, out=tmp_path / "run")
    assert result["fit"] == "stochastic" and "coefficients" not in result
    events = map(json.loads, (tmp_path / "run" / "events.jsonl").read_text().splitlines())
    assert why in next(event["message"] for event in events if event["event"] == "fit")
    if "batch_size" not in settings:
        with pytest.raises(byzmd.InputError, match=f"--fit exact is not possible.*{why}"):
            make_job(**job, **settings, fit="exact")


def test_too_many_weights_for_the_rows_are_trained_unless_the_job_insists(job, tmp_path):
    trial(np.random.default_rng(0), 200, "linear", noise=50).to_csv(job["data"], index=False)
    job |= {"problem": "linear", "rounds": 5}
    assert byzmd.simulate(**job)["fit"] == "stochastic"
    assert byzmd.simulate(**job, fit="exact")["converged"]


@pytest.mark.parametrize(
    "attack", ["sign-flip", "gaussian", "ipm", "label-flip", "nan", "adaptive"]
)
def test_attackers_are_named_and_the_rest_is_the_fit_of_the_honest_sites(job, sites, attack):
    named = pd.concat(site.assign(site=k) for k, site in enumerate(sites.values()))
    named.to_csv(job["data"], index=False)
    job |= {"ignore": "site", "partition": "column:site"}
    result = byzmd.simulate(**job, byzantine=2, attack=attack)
    assert result["excluded"] == result["byzantine"] and result["converged"]
    assert gap(result, *list(sites.values())[:3]) < 0.005


def test_a_fit_that_is_cut_short_says_so_and_resumes_to_the_same_bits(job, tmp_path):
    whole = byzmd.simulate(**job, out=tmp_path / "whole")
    short = byzmd.simulate(**job, rounds=2, out=tmp_path / "run")
    assert not short["converged"] and "has not converged in 2 rounds" in short["warnings"][-1]
    resumed = byzmd.simulate(resume=True, rounds=50, out=tmp_path / "run")
    for key in ("coefficients", "metrics", "warnings", "converged"):
        assert resumed[key] == whole[key]
    assert table(byzmd.simulate(resume=True, out=tmp_path / "run")) == table(whole)


def test_the_schema_file_chooses_references(job, tmp_path):
    (schema := tmp_path / "schema.toml").write_text('[references]\nStage = "C"\ny = 1')
    plain, turned = table(byzmd.simulate(**job)), byzmd.simulate(**job, schema=schema)
    assert turned["reference_class"] == "1"
    assert table(turned)["stage=a"]["estimate"] == pytest.approx(plain["stage=c"]["estimate"])
    schema.write_text('[references]\nstage = "d"')
    with pytest.raises(byzmd.InputError, match="reference for 'stage' is 'd'; it has 'a'"):
        byzmd.simulate(**job, schema=schema)


@pytest.mark.slow
def test_real_sites_keep_their_floors_and_the_result_says_what_is_missing(spawn, sites, tmp_path):
    sites["east"].loc[0, "stage"], sites["isle"] = "rare", sites["isle"][:20]
    sites["west"].loc[:1, "y"] = 7
    for name in ("east", "isle", "west"):
        sites[name].to_csv(tmp_path / f"{name}.csv", index=False)
    master = spawn(
        "master --problem logistic --target y --workers 5 --listen 127.0.0.1:0 --out run --json"
    )
    crew = {n: spawn(f"worker {master.address} --name {n} --data {n}.csv") for n in sites}
    result = master.result()
    assert "the fit is exact" in master.log and not result["excluded"]
    assert result["withheld"] == {"east": 5, "isle": 20, "west": 3}
    assert result["rows_fitted"] == 1200 - 5 - 2 - 3 and result["metrics"]["auc"] > 0.6
    warnings = "\n".join(result["warnings"])
    assert "east withheld 5 of its 200 rows" in warnings and "rare value of stage" in warnings
    assert "isle is not in the fit: its floors ask for 27 rows" in warnings
    assert "least_rows" in crew["east"].wait().log and "27 rows" in crew["isle"].wait().log
    printed = spawn("summary run").wait().stdout
    line = next(line for line in printed.splitlines() if line.startswith("  drug"))
    assert f" {np.exp(table(result)['drug']['estimate']):.3g} " in line
    assert "stage=c (against a)" in printed and "count as x0 " in printed and "east with" in printed


@pytest.mark.slow
def test_a_killed_master_and_a_killed_site_come_back_to_the_pooled_fit(spawn, sites):
    line = "master --problem logistic --target y --workers 5 --out run --json"
    first = spawn(f"{line} --listen 127.0.0.1:0 --pace 1")
    commands = {n: f"worker {first.address} --name {n} --data {n}.csv --wait 60" for n in sites}
    crew = {name: spawn(command) for name, command in commands.items()}
    first.wait_for(r"round [2-9]/")
    for process in first, crew["south"]:
        process.signal(signal.SIGKILL)
    first.wait(None)
    second = spawn(f"{line} --listen {first.address} --resume --pace 0")
    spawn(commands["south"])
    assert gap(second.result(), *sites.values()) < 0.002


@pytest.mark.browser
@pytest.mark.slow
def test_the_report_draws_each_coefficient_by_site(job, tmp_path):
    result = byzmd.simulate(**job, out=tmp_path / "run")
    (path := tmp_path / "report.html").write_text(make_report([tmp_path / "run"]), "utf-8")
    with chromium() as browser, visiting(browser) as visit:
        plots = visit(path.as_uri()).locator("#forests > div")
        drug = plots.filter(has_text="drug")
        assert plots.count() == 7 and drug.locator(".dot").count() == 6
        assert f"{np.exp(table(result)['drug']['estimate']):.3g} (" in drug.inner_text()
        zero, dot = (drug.locator(f".all .{part}").bounding_box() for part in ("zero", "dot"))
        assert dot["x"] > zero["x"]


def test_a_share_that_was_lower_in_the_table_than_in_the_model_is_told(job, monkeypatch):
    def cut_in_the_table(newton):
        estimate = yield from plain(newton)
        shares = np.append(0.4, estimate.at.shares[1:])
        return replace(estimate, at=replace(estimate.at, shares=shares))

    assert not any("share" in warning for warning in byzmd.simulate(**job)["warnings"])
    plain = Newton.fit
    monkeypatch.setattr(Newton, "fit", cut_in_the_table)
    told = "in the coefficients' table worker-0 has a share of 0.4"
    assert told in byzmd.simulate(**job)["warnings"]
