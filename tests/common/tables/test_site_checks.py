import json

import numpy as np
import polars as pl
import pytest
from support.sites import TableSite, converse
from support.tables import deal, job, patients, save

from byzmd.common.errors import InputError
from byzmd.common.queries.summaries import Summaries
from byzmd.common.tables import votes
from byzmd.common.tables.inspection import inspect
from byzmd.common.tables.reading.read import read_table
from byzmd.common.tables.schema import survey

MIXES = [(600, 62, 0.3), (300, 78, 0.6), (200, 35, 0.1), (150, 55, 0.5), (40, 70, 0.4)]
"""Each site's rows, mean age and share of the sick."""
DISEASES = ["sepsis", "heart failure", "cancer", "coma", "cirrhosis", "copd"]


def hospital(index):
    rows, age, share = MIXES[index]
    rng = np.random.default_rng(index)
    return pl.DataFrame(
        {
            "age": rng.normal(age, 8, rows).round(),
            "glucose": rng.lognormal(4.8 + share, 0.45, rows).round(),
            "temperature": rng.normal(36.8 + share, 1, rows).round(1),
            "diabetes": (rng.random(rows) < share + 0.1).astype(int),
            "sex": rng.choice(["male", "female"], rows),
            "disease": rng.choice(DISEASES[index : index + 2], rows),
            "label": np.where(rng.random(rows) < share, "sick", "well"),
        }
    )


def sometimes(column, code):
    return pl.when(pl.int_range(pl.len()) % 8 == 0).then(code).otherwise(column)


FAULTS = {
    "mmol/L": ("glucose", pl.col("glucose") / 18, "check its units"),
    "Fahrenheit": ("temperature", pl.col("temperature") * 1.8 + 32, "check its units"),
    "9999": ("glucose", sometimes("glucose", 9999), "holds 9999, which looks like a code"),
    "-999": ("age", sometimes("age", -999), "holds -999, which looks like a code"),
    "0": ("temperature", sometimes("temperature", 0), "holds 0, which looks like a code"),
    "constant": ("glucose", pl.lit(150), "has one value throughout"),
    "constant flag": ("diabetes", pl.lit(0), "has one value throughout"),
    "empty": ("glucose", pl.lit(None), "is empty"),
    "M and F": ("sex", pl.col("sex").str.head(1), "in place of 'female', 'male'"),
    "0 and 1": ("label", (pl.col("label") == "sick").cast(int), "in place of 'sick', 'well'"),
    "1 and 2": ("diabetes", pl.col("diabetes") + 1, "holds 1 and 2 where other sites hold 0 and 1"),
    "words": ("diabetes", pl.col("diabetes") == 1, "holds text where numbers are expected"),
    "one class": ("label", pl.lit("well"), "holds one class only"),
    "id": ("age", pl.int_range(pl.len()).shuffle(1) + 5000, "looks like an id"),
}


def hospitals(count=5, fault=None):
    frames = [hospital(index) for index in range(count)]
    if fault:
        column, change, _ = FAULTS[fault]
        frames[1] = frames[1].with_columns(change.alias(column))
    return frames


@pytest.fixture
def check(tmp_path):
    def checked(frames, tolerance=None, edits=None, **settings):
        """The findings and the schema. `edits` changes the named sites' summaries."""
        whole = job(workers=len(frames), tolerate=tolerance, **settings)

        def speaker(name, frame):
            site = TableSite(save(frame, tmp_path / f"{name}.csv"), whole)
            edit = (edits or {}).get(name)
            return lambda q: (
                json.dumps(edit(site.facts(q))) if edit and q.name == "summaries" else site(q)
            )

        speakers = {f"s{at}": speaker(f"s{at}", frame) for at, frame in enumerate(frames)}
        schema, findings = converse(whole, speakers)[0]
        return [finding for finding in findings if finding.site], schema

    return checked


def places(findings):
    return [(finding.site, finding.column) for finding in findings]


@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize("tolerance", [0, None])
def test_another_case_mix_is_no_fault(check, count, tolerance):
    assert check(hospitals(count), tolerance)[0] == []


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("count", [3, 5])
def test_a_fault_is_named_with_its_site_and_column(check, count, fault):
    column, _, words = FAULTS[fault]
    (finding,), _ = check(hospitals(count, fault))
    assert (finding.site, finding.column) == ("s1", column)
    assert finding.text.startswith(f"s1: column '{column}' ") and words in finding.text


def test_a_mean_that_is_almost_zero_by_chance_is_no_other_unit(check):
    frames = []
    for index, frame in enumerate(hospitals(4)):
        change = np.random.default_rng(index).standard_normal(len(frame))
        frames.append(frame.with_columns(change=change - change.mean() + (0.1 if index else 1e-6)))
    assert check(frames)[0] == []


def test_of_two_sites_in_other_units_both_are_told(check):
    found, _ = check(hospitals(2, "mmol/L"))
    assert places(found) == [("s0", "glucose"), ("s1", "glucose")]


@pytest.mark.parametrize("fault", ["mmol/L", "M and F"])
def test_a_declared_schema_is_checked_and_kept(check, tmp_path, fault):
    _, schema = check(hospitals())
    declared = save(schema.to_json(), tmp_path / "schema.json")
    found, kept = check(hospitals(5, fault), schema=declared)
    assert kept == schema and places(found) == [("s1", FAULTS[fault][0])]


def test_a_missing_column_is_named(check):
    frames = hospitals()
    frames[2] = frames[2].drop("age")
    assert places(check(frames)[0]) == [("s2", "age")]


@pytest.mark.parametrize("fault", [None, "mmol/L", "9999", "constant", "0 and 1"])
def test_a_deal_by_column_is_checked(tmp_path, fault):
    frames = [one.with_columns(town=pl.lit(f"t{i}")) for i, one in enumerate(hospitals(5, fault))]
    path = save(pl.concat(frames, how="vertical_relaxed"), tmp_path / "all.csv")
    if fault == "0 and 1":
        with pytest.raises(
            InputError, match=r"no row of the classes .*; worker-1 \('t1'\): column"
        ):
            deal(job(path, partition="column:town"))
        return
    found = [one for one in deal(job(path, partition="column:town")).findings if one.site]
    assert places(found) == ([("worker-1", FAULTS[fault][0])] if fault else [])
    assert all(finding.text.startswith("worker-1 ('t1'): column") for finding in found)


def as_under_privacy(answer):
    return {"numbers": answer["numbers"], "texts": answer["texts"], "rows": answer["rows"]}


def test_workers_that_say_less_are_still_compared(check):
    edits = {f"s{index}": as_under_privacy for index in range(5)}
    assert check(hospitals(), edits=edits)[0] == []
    assert places(check(hospitals(5, "mmol/L"), edits=edits)[0]) == [("s1", "glucose")]


@pytest.mark.parametrize(
    "lie",
    [
        *({"numbers": [[m, s]] * 4} for m in (0, 1e-300, -1e100) for s in (1e-300, 1e100)),
        {"numbers": [[1.5, 0.5]] * 4},
        {"varieties": ["varied"] * 7},
        {"varieties": ["empty"] * 7, "rows": 2**62},
        {"varieties": ["varied"], "codes": {"nothing": 1, "age": 1e100}, "identifiers": ["x"]},
        {"texts": [["a", "b"]] * 3},
        {"rows": -1},
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("error")
def test_liars_get_no_honest_site_named(check, lie):
    found, _ = check(hospitals(), edits=dict.fromkeys(["s3", "s4"], lambda answer: answer | lie))
    assert {finding.site for finding in found} <= {"s3", "s4"}


def test_liars_cannot_side_with_one_case_mix_against_another(check):
    adults = hospital(0)
    children = hospital(1).with_columns(pl.col("age") / 4, disease=pl.Series(["flu", "burn"] * 150))
    assert check([adults, children, adults])[0] == []


def test_a_site_reports_only_words_and_codes_beside_its_old_summary(tmp_path):
    site = TableSite(save(hospitals(2, "9999")[1], tmp_path / "t.csv"), job())
    answer = site.facts(Summaries(numbers=("glucose",)))
    del answer["numbers"], answer["texts"]
    notes = {"varieties": ["varied"], "codes": {"glucose": [9999]}}
    assert answer == {"rows": 300, **notes}


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([*range(60, 1100, 7), *[999] * 30], 999),
        ([*range(20), 99, 99], 99),
        ([*range(5, 50), -1, -1, -1], -1),
        ([*range(60, 1100, 3)], None),
        ([*range(18, 100), *[99] * 9], None),
        ([-1, 0, 1, 2] * 9, None),
        ([*range(-20, 30), *[-9] * 3], None),
        ([*range(40), *[0] * 90], None),
    ],
)
def test_a_code_is_told_from_a_real_value(values, code):
    assert survey.missing_codes(*survey.tally(np.array(values, float))) == (code,) * bool(code)


@pytest.mark.parametrize(
    "fault", [None, "9999", "0", "constant", "empty", "one class", "id"]
)  # fmt: skip
def test_a_site_can_check_its_own_file(tmp_path, fault):
    table = read_table(save(hospitals(2, fault)[1], tmp_path / "t.csv"))
    _, found = inspect(table, "label", [])
    assert len(found) == bool(fault)
    assert all(repr(FAULTS[fault][0]) in text and FAULTS[fault][2] in text for text in found)


def test_rows_weigh_the_scaling_as_if_they_were_pooled(check):
    ages = pl.concat(hospitals())["age"]
    weighed, equal = (
        check(hospitals(), 0, weighting=how)[1].columns[0] for how in ("rows", "equal")
    )
    assert (weighed.center, weighed.scale) == pytest.approx((ages.mean(), ages.std(ddof=0)))
    assert equal.center == pytest.approx(hospital(0)["age"].mean())
    own = check(hospitals(), 0, weighting="s2=1000000,s0=1")[1].columns[0]
    assert own.center == pytest.approx(hospital(2)["age"].mean(), abs=0.01)


@pytest.mark.parametrize("lie", [(1e9, 1e9), (-1e9, 1e-9), (50, 95)])
def test_liars_with_most_of_the_weight_stay_within_the_honest_range(lie):
    honest = [(40, 10), (50, 10), (55, 10), (60, 10)]
    center, scale = votes.scaling([*honest, lie, lie], 2, [1, 1, 1, 1, 1e6, 1e6])
    assert 40 <= center <= 60 and 10 <= scale <= np.hypot(10, 20)


def test_sparse_columns_are_not_taken_for_other_units(tmp_path):
    """One site has a few faint pixels where the others have a few bright ones."""
    rows = np.arange(1000)
    ink = np.where(rows % 50 == 7, np.where(rows < 250, 1, 255), 0)
    frame = patients(1000).select("age", "label").with_columns(ink=ink, ward=rows // 250)
    whole = job(save(frame, tmp_path / "t.csv"), workers=4, partition="column:ward")
    assert not [one.text for one in deal(whole).findings if one.column == "ink"]
