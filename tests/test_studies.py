"""`--study describe` and `--study validate`."""

import itertools
import json
from collections import defaultdict

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn import metrics
from support.sites import TableSite
from support.tables import patients, save

import byzmd
from byzmd.api import resolve_job
from byzmd.common.errors import PeerError, Refusal
from byzmd.common.privacy import cells
from byzmd.common.queries.cohort import Cohort
from byzmd.master.page.report import make_report
from byzmd.master.record.events import EventLog
from byzmd.master.studies.base import conduct
from byzmd.master.studies.survey import survey

SIZES = (900, 400, 300, 200, 120)
SITES = {f"s{at}": patients(rows, at).drop("name") for at, rows in enumerate(SIZES)}
POOLED = pl.concat(SITES.values())


@pytest.fixture
def study(tmp_path):
    """Runs one over sites behind their real gates. The last site's reply can be altered."""

    def run(frames=SITES, lie=lambda facts: facts, **settings):
        job = resolve_job({"study": "describe", "workers": len(frames)} | settings)
        sites = {n: TableSite(save(x, tmp_path / f"{n}.csv"), job) for n, x in frames.items()}

        def put(poll):
            replies = {name: site(poll.query) for name, site in sites.items()}
            last = list(sites)[-1]
            if poll.query.is_once:
                replies[last] = json.dumps(lie(json.loads(replies[last])))
            return replies

        return conduct(survey(job, EventLog(None)), put)

    return run


def figure(result, column, level=None, group="(all)", site="(all)"):
    keys = "column", "level", "group", "site"
    (row,) = (x for x in result["table"] if [*map(x.get, keys)] == [column, level, group, site])
    return row


def test_the_description_is_the_pooled_tables(study):
    result = study(target="label")
    parts = [({}, POOLED), ({"site": "s4"}, SITES["s4"])]
    parts += [({"group": x}, POOLED.filter(label=x)) for x in ("sick", "well")]
    for (place, frame), name in itertools.product(parts, ("age", "dose", "cost")):
        row, own = figure(result, name, **place), frame[name]
        assert (row["count"], row["missing"]) == (own.count(), own.null_count())
        assert (row["mean"], row["sd"]) == pytest.approx((own.mean(), own.std()), rel=1e-12)
        quartiles = [own.quantile(x, "linear") for x in (0.25, 0.5, 0.75)]
        reach = (0.03 if "site" in place else 0.01) * (POOLED[name].max() - POOLED[name].min())
        assert [row["q1"], row["median"], row["q3"]] == pytest.approx(quartiles, abs=reach)
    assert figure(result, "site", "west")["count"] == len(POOLED.filter(site="west"))
    assert figure(result, "site", "west", "sick")["count"] == len(
        POOLED.filter(site="west", label="sick")
    )
    assert not result["warnings"]


def test_a_small_cell_is_a_range_and_its_value_is_not_named(study):
    few = pl.int_range(120) < 2
    odd = SITES["s4"].with_columns(site=pl.when(few).then(pl.lit("Tristan")).otherwise("site"))
    frames = {n: x.with_columns(flag=(pl.int_range(len(x)) < 9) * 1) for n, x in SITES.items()}
    said = []
    result = study(frames | {"s4": odd.with_columns(flag=few * 1)}, lambda x: said.append(x) or x)
    assert "Tristan" not in json.dumps(said)
    assert "moments" not in said[0]["columns"]["flag"]["(all)"]
    ranges = [figure(result, "flag", level, site="s4") for level in "01"]
    assert [(x["count"], x["at_least"], x["at_most"]) for x in ranges] == [
        (None, 116, 119),
        (None, 0, 4),
    ]
    pooled = figure(result, "flag", "1")
    assert (pooled["at_least"], pooled["at_most"]) == (36, 40)


@pytest.mark.parametrize(
    ("width", "sums"),
    [(2, [n]) for n in (5, 6, 8, 9, 30)]
    + [(3, [n]) for n in (6, 12, 13, 21)]
    + [(2, pair) for pair in ((5, 5), (6, 20), (9, 10), (12, 30), (20, 24))],
)
def test_no_small_count_follows_from_all_that_is_sent(width, sums):
    """Of all tables with these sums of lines, those with one reply differ in each small count."""
    splits = [[x for x in np.ndindex(*[n + 1] * width) if sum(x) == n] for n in sums]
    alike = defaultdict(list)
    for table in map(np.array, itertools.product(*splits)):
        whole = cells.bounds(table.sum(0), 5)
        groups = cells.bounds_by_group(table, 5) if whole[:, 0].any() and len(sums) > 1 else []
        alike[np.array([whole, *groups]).tobytes()].append(table)
        for counts, ends in zip((table.sum(0), *table), (whole, *groups), strict=False):
            assert (ends[:, 0] <= counts).all() and (counts <= ends[:, 1]).all()
    for tables in map(np.array, alike.values()):
        is_small = (tables[0] > 0) & (tables[0] < 5)
        assert np.ptp(tables, axis=0)[is_small].all(), tables


@pytest.mark.parametrize("factor", [1e3, 1e12, -50])
def test_a_site_far_from_the_others_is_named_and_left_out(study, factor):
    result = study(SITES | {"s4": SITES["s4"].with_columns(pl.col("cost") * factor)})
    rest, row = POOLED[:-120]["cost"], figure(result, "cost")
    assert (row["count"], row["mean"]) == (len(rest), pytest.approx(rest.mean()))
    assert figure(result, "cost", site="all, as reported")["count"] == len(POOLED)
    assert result["warnings"] == [
        "s4: column 'cost' lies far from the others, so counts 0% in the pooled figures"
    ]


def test_another_case_mix_is_marked_and_counts_in_full(study):
    result = study(SITES | {"s4": (young := SITES["s4"].with_columns(pl.col("age") // 8))})
    assert [text[:31] for text in result["warnings"]] == ["s4: column 'age' stands apart: "]
    mean = pl.concat([POOLED[:-120], young])["age"].mean()
    assert figure(result, "age")["mean"] == pytest.approx(mean)


def test_a_claim_of_rows_is_capped_and_nonsense_is_ignored(study):
    def lie(facts):
        huge = {"count": 10**12, "missing": 0, "levels": {"west": [10**12] * 2}, "unnamed": 0}
        return {"columns": facts["columns"] | {"site": {"(all)": huge}}}

    result = study(lie=lie)
    assert figure(result, "site")["count"] == 1800 + 5 * 900
    assert "over five times any other's rows" in result["warnings"][0]
    assert study(lie=lambda _: {"columns": 3})["warnings"] == ["only 4 of 5 sites gave figures"]


def test_a_site_describes_once_and_only_in_a_job_that_says_so(tmp_path):
    path, job = save(POOLED, tmp_path / "t.csv"), resolve_job({"study": "describe"})
    site = TableSite(path, job, ignore=("age",))
    assert list(site.facts(Cohort(is_text={"age": False, "cost": False}))["columns"]) == ["cost"]
    with pytest.raises(PeerError, match="a second time"):
        site(Cohort(is_text={"cost": True}))
    with pytest.raises(Refusal, match="does not allow the problem describe"):
        TableSite(path, job, problem=("logistic",))
    with pytest.raises(Refusal, match="only in a job that says so"):
        TableSite(path, resolve_job({"problem": "logistic", "target": "label"}))(Cohort())


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    job = {"data": save(patients(150, 9).drop("name"), folder / "t.csv"), "workers": 1, "seed": 1}
    byzmd.simulate(**job, problem="logistic", target="label", ignore="cost", out=folder / "label")
    byzmd.simulate(**job, problem="linear", target="cost", ignore="site", out=folder / "cost")
    return folder


@pytest.mark.parametrize("names", [list(SITES), ["s1"]])
def test_a_classifiers_figures_are_scikit_learns(study, models, names):
    frames = {name: SITES[name] for name in names}
    result = study(frames, study="validate", init=models / "label")
    frame, model = pl.concat(frames.values()), byzmd.load(models / "label")
    p = model.predict_proba(frame)[:, model.classes.index(result["positive_class"])]
    y = (frame["label"] == result["positive_class"]).to_numpy()
    line = sm.Logit(y, sm.add_constant(np.log(p / (1 - p)))).fit(disp=0)
    expected = {"auc": metrics.roc_auc_score(y, p), "loss": metrics.log_loss(y, p)}
    expected |= {"recall": metrics.recall_score(y, p > 0.5), "accuracy": np.mean(y == (p > 0.5))}
    expected |= {"calibration_intercept": line.params[0], "calibration_slope": line.params[1]}
    assert {key: result["metrics"][key] for key in expected} == pytest.approx(expected, abs=0.002)
    assert result["intervals"]["calibration_slope"] == pytest.approx(line.conf_int()[1], abs=0.01)
    observed = sum(point["rows"] * point["observed"] for point in result["curve"])
    assert len(result["curve"]) == 10 and observed == pytest.approx(y.sum(), abs=3)


def test_a_regressions_figures_are_too_and_one_site_cannot_set_them(study, models):
    job = {"study": "validate", "init": models / "cost"}
    wild = SITES | {"s4": SITES["s4"].with_columns(pl.col("cost") * 1e6)}
    for result, frame in (study(**job), POOLED), (study(wild, **job), POOLED[:-120]):
        x, y = byzmd.load(models / "cost").predict(frame), frame["cost"].to_numpy()
        assert result["metrics"]["r2"] == pytest.approx(metrics.r2_score(y, x), abs=1e-4)
        slope = np.polyfit(x, y, 1)[0]
        assert result["metrics"]["calibration_slope"] == pytest.approx(slope, abs=1e-4)
    assert "s4 lies far from the others" in result["warnings"][0]


def test_a_site_with_reversed_labels_is_named_and_counts_less(study, models):
    swapped = SITES["s1"].with_columns(pl.col("label").replace({"sick": "well", "well": "sick"}))
    honest, result = (
        study(frames, study="validate", init=models / "label")
        for frames in (SITES, SITES | {"s1": swapped})
    )
    assert not honest["warnings"] and result["warnings"][0].startswith("s1 moves the auc from")
    assert result["metrics"]["auc"] > honest["metrics"]["auc"] - 0.06
    assert result["sites"]["s1"]["metrics"]["auc"] < 0.1


def test_a_false_curve_beside_a_true_tally_cannot_set_the_auc_unnamed(study, models):
    def lie(facts):
        return facts | {"curve": [[n, x, 1 - y, *rest] for n, x, y, *rest in facts["curve"]]}

    sites, job = dict(reversed(SITES.items())), {"study": "validate", "init": models / "label"}
    honest, result = study(sites, **job), study(sites, lie, **job)
    assert result["warnings"][0].startswith("s0 moves the auc from")
    assert result["metrics"]["auc"] == pytest.approx(honest["metrics"]["auc"], abs=0.03)


def test_a_curve_that_no_honest_site_sends_is_no_result(study, tmp_path):
    data, out = save(SITES["s1"], tmp_path / "t.csv"), tmp_path / "model"
    byzmd.simulate(data=data, workers=1, problem="logistic", target="site", out=out)
    curve = [[5, x, y, 1.0, 0.0] for x in (-1.0, 1.0) for y in (0.0, 1.0)]
    result = study(lie=lambda facts: facts | {"curve": curve}, study="validate", init=out)
    assert "calibration_slope" not in result["metrics"] and "s4" not in result["sites"]


def test_a_site_with_few_of_a_class_sends_nothing(study, models):
    few = SITES["s4"].sort("label")[-len(SITES["s4"].filter(label="well")) - 3 :]
    said = []
    job = {"study": "validate", "init": models / "label"}
    result = study(SITES | {"s4": few}, lambda x: said.append(x) or x, **job)
    assert said == [{"tally": [], "curve": []}] and "s4" not in result["sites"]


def test_names_stay_text_in_the_csv_and_the_report(tmp_path):
    frame = POOLED.select(pl.col("site").replace({"west": "=1+<b>"}).alias("<i>"), "age")
    byzmd.simulate(study="describe", data=save(frame, tmp_path / "t"), out=tmp_path / "out")
    assert "'=1+<b>" in (tmp_path / "out" / "describe.csv").read_text()
    page = make_report([tmp_path / "out"])
    assert "=1+&lt;b&gt;" in page and "<i>" not in page


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": 1}, "--epsilon cannot cover it"),
        ({"byzantine": 1, "attack": "sign-flip"}, "trains nothing: leave out --attack"),
        ({"partition": "shared"}, "count shared rows again"),
        ({"study": "validate"}, "needs --init"),
        ({"target": "lable"}, "did you mean 'label'"),
    ],
)
def test_what_does_not_fit_a_study_is_refused(tmp_path, settings, message):
    with pytest.raises(byzmd.InputError, match=message):
        byzmd.simulate(**{"study": "describe", "data": save(POOLED, tmp_path / "t")} | settings)


@pytest.mark.slow
def test_run_and_simulate_give_the_same(tmp_path, models):
    job = {"data": save(POOLED, tmp_path / "t"), "workers": 2, "seed": 1}
    for more in {"study": "describe"}, {"study": "validate", "init": models / "label"}:
        assert byzmd.run(**job, **more)["table"] == byzmd.simulate(**job, **more)["table"]
