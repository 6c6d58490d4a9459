"""--problem cox, beside statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support.browser import chromium, visiting
from support.exact import design, trial

import byzmd
from byzmd.common.exact.sums import Hazards
from byzmd.common.job import make_job
from byzmd.master.page.report import make_report

JOB = {"problem": "cox", "target": "y", "time": "days", "seed": 1}


@pytest.fixture
def rows():
    """Five sites with their own baselines and treatment rates, and many ties."""
    rng, sites = np.random.default_rng(0), []
    for k, count in enumerate([400, 300, 200, 200, 150]):
        site = trial(rng, count, treated=0.3 + k / 10, noise=2)
        risk = np.exp(k / 2 + 0.4 * site.drug + 0.7 * site.x0 + 0.5 * (site.stage == "c"))
        event, end = rng.exponential(60 / risk), rng.uniform(0, 80, count)
        sites.append(site.assign(y=(event < end) * 1, days=np.ceil(np.minimum(event, end)), site=k))
    return pd.concat(sites, ignore_index=True)


@pytest.fixture
def job(rows, tmp_path):
    rows.to_csv(tmp_path / "all.csv", index=False)
    return JOB | {"data": tmp_path / "all.csv", "workers": 5, "partition": "column:site"}


def features(rows):
    return design(rows).drop(columns=["days", "site", "intercept"])


def stratified(rows):
    return sm.PHReg(rows.days, features(rows), rows.y, strata=rows.site, ties="efron").fit()


def assert_is_the_fit_of(rows, result):
    table, reference = {row["name"]: row for row in result["coefficients"]}, stratified(rows)
    assert result["converged"] and result["rounds"] <= 8 and "intercept" not in table
    for name, estimate, error in zip(features(rows), reference.params, reference.bse, strict=True):
        assert table[name]["estimate"] == pytest.approx(estimate, abs=0.002 * error)
        assert table[name]["se"] == pytest.approx(error, rel=0.002)


def concordance(rows, scores):
    days, y, scores = rows.days.to_numpy(), rows.y.to_numpy(), np.asarray(scores)
    pairs = (y[:, None] == 1) & ((days[:, None] < days) | ((days[:, None] == days) & (y == 0)))
    return (np.sign(scores[:, None] - scores)[pairs].mean() + 1) / 2


def test_it_is_the_stratified_fit_with_its_risks_concordance_and_curves(job, rows, tmp_path):
    result = byzmd.simulate(**job, by="stage", out=tmp_path / "run")
    assert_is_the_fit_of(rows, result)
    assert not result["excluded"] and not result["unusual"]
    assert "site (it does not vary within a site)" in result["warnings"][-1].replace("'", "")
    risks = byzmd.load(tmp_path / "run").predict(rows.drop(columns=["y", "days"]))
    scores = features(rows) @ stratified(rows).params
    assert risks == pytest.approx(np.exp(scores - scores.mean()), rel=1e-3)
    each = [concordance(own, scores[own.index]) for _, own in rows.groupby("site")]
    assert result["metrics"] == {
        "concordance": pytest.approx(np.average(each, weights=rows.groupby("site").y.sum()), 1e-3)
    }
    first, rest = rows[rows.site == 0], rows[rows.site > 0]
    unseen = concordance(first, features(first) @ stratified(rest).params)
    assert result["left_out"]["worker-0"]["concordance"] == pytest.approx(unseen, abs=0.002)
    for curve, (stage, own) in zip(result["survival"], rows.groupby("stage"), strict=True):
        reference = sm.SurvfuncRight(own.days, own.y)
        ours = np.array(curve["survival"])[np.searchsorted(curve["times"], reference.surv_times)]
        assert curve["name"] == f"stage={stage}" and ours == pytest.approx(reference.surv_prob)


@pytest.mark.parametrize("attack", ["sign-flip", "gaussian", "ipm"])
def test_an_attacker_is_named_and_the_rest_is_the_fit_of_the_others(job, rows, attack):
    result = byzmd.simulate(**job, ignore="site", byzantine=1, attack=attack)
    assert result["excluded"] == ["worker-4"]
    assert_is_the_fit_of(rows[rows.site < 4], result)
    assert result["survival"][0]["at_risk"][0] == sum(rows.site < 4)


@pytest.mark.parametrize("labels", [(1, 2), ("survived", "died")])
def test_the_event_is_known_by_its_label_and_rows_without_a_time_are_left_out(job, rows, labels):
    rows.loc[:9, "days"] = None
    rows.assign(y=np.take(labels, rows.y)).to_csv(job["data"], index=False)
    assert_is_the_fit_of(rows[10:], byzmd.simulate(**job, ignore="site"))


@pytest.mark.parametrize(
    ("change", "settings", "words"),
    [
        ({"y": lambda rows: rows.y * (1 + rows.drug)}, {}, "two classes, such as 0 and 1"),
        ({"y": lambda rows: np.take(["a", "b"], rows.y)}, {}, "there was no event"),
        ({"days": lambda rows: rows.days - 2}, {}, "line .* is a time below 0"),
        ({}, {"time": None}, "needs --time"),
        ({}, {"time": "day"}, "day"),
        ({}, {"by": "stag"}, "--by is a column"),
        ({}, {"epsilon": 1}, "cox needs, is not possible: --epsilon"),
        ({}, {"holdout": 0.2}, "leave out --fit and --holdout"),
        ({}, {"problem": "logistic"}, "are for --problem cox"),
    ],
)
def test_what_cox_cannot_fit_is_refused_in_words(job, rows, change, settings, words):
    rows.assign(**change).to_csv(job["data"], index=False)
    with pytest.raises(byzmd.InputError, match=words):
        byzmd.simulate(**job | settings)


def test_weights_that_single_out_a_few_rows_get_no_sums(job):
    from support.tables import deal

    from byzmd.common.problems.table import make_table_problem

    dealt = deal(made := make_job(**job))
    hazards = Hazards(
        make_table_problem(made.problem_settings(), dealt.schema, None, None), dealt.train[0]
    )
    mild = np.random.default_rng(1).normal(size=dealt.schema.width) / 2
    assert hazards.report(mild, 400, 5)
    with np.errstate(all="ignore"):
        assert not any(hazards.report(size * mild, 400, 5) for size in (200, 1e4, 1e30))


@pytest.mark.slow
def test_real_sites_keep_their_floors_and_the_model_is_validated(spawn, rows, tmp_path):
    rare = (rows.site == 0) & (rows.stage == "c")
    rows = rows[~rare | (rare.cumsum() <= 6)]
    job = "--problem cox --target y --time days --by stage --ignore site --workers 5"
    master = spawn(f"master {job} --listen 127.0.0.1:0 --out run --json")
    for k, own in rows.groupby("site"):
        own.to_csv(tmp_path / f"{k}.csv", index=False)
        spawn(f"worker {master.address} --name s{k} --data {k}.csv")
    result = master.result()
    assert_is_the_fit_of(rows, result)
    assert "survival curves lack" in result["warnings"][-1]
    curve, own = result["survival"][0], rows[rows.stage == "a"]
    reference = sm.SurvfuncRight(own.days, own.y)
    ours = np.array(curve["survival"])[np.searchsorted(curve["times"], [5, 10, 20], "right") - 1]
    theirs = reference.surv_prob[reference.surv_times.searchsorted([5, 10, 20], "right") - 1]
    assert ours == pytest.approx(theirs, abs=0.04) and min(-np.diff(curve["at_risk"])[1:]) >= 5
    printed = spawn("summary run").wait().stdout
    assert "hazard ratio" in printed and "stage=a: " in printed and "s0, under the" in printed
    one = f"concordance {result['sites']['s0']['metrics']['concordance']:.3g}"
    assert one in spawn("predict run 0.csv").wait().log
    validated = spawn("simulate --study validate --init run --data 0.csv --workers 1 --json")
    assert validated.result()["metrics"] == pytest.approx(result["sites"]["s0"]["metrics"])


def test_the_exported_model_gives_the_same_risks(job, rows, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    from byzmd.onnx_export import to_onnx

    byzmd.simulate(**job, ignore="site", out=tmp_path / "run")
    session = onnxruntime.InferenceSession(to_onnx(tmp_path / "run").SerializeToString())
    inputs = {name: rows[name].to_numpy(float) for name in ("x0", "x1", "drug")}
    risks = session.run(None, inputs | {"stage": rows.stage.to_numpy(object)})[0]
    assert risks == pytest.approx(byzmd.load(tmp_path / "run").predict(rows))


@pytest.mark.browser
@pytest.mark.slow
def test_the_report_draws_the_curves_and_the_hazard_ratios(job, tmp_path):
    byzmd.simulate(**job, by="drug", out=tmp_path / "run")
    (path := tmp_path / "report.html").write_text(make_report([tmp_path / "run"]), "utf-8")
    with chromium() as browser, visiting(browser) as visit:
        page = visit(path.as_uri())
        assert "Hazard" in page.locator("#forest-card h2").inner_text()
        assert page.locator("#survival-legend li").count() == 2
        page.locator("#survival").hover()
        assert "drug > " in page.locator("#survival").get_attribute("data-tip")
