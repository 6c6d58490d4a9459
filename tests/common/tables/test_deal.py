import io

import numpy as np
import polars as pl
import pytest
from support.tables import deal, job, patients, save

from byzmd.common.errors import InputError
from byzmd.common.tables.rows import Rows
from byzmd.common.tables.schema import Schema


@pytest.fixture
def data(tmp_path):
    return save(patients(), tmp_path / "patients.csv")


def costs(schema, rows):
    column = schema.numbers[-1]
    return (rows.records["numbers"][:, -2] * column.scale + column.center).round(2).tolist()


def test_rows_are_standardized_numbers_then_indicators_then_a_one(data):
    dealt = deal(job(data, partition="shared", holdout=0))
    frame = patients()
    numbers = frame.select("age", "dose", "cost")
    scaled = numbers.select((pl.all() - pl.all().mean()) / pl.all().std(ddof=0)).fill_null(0)
    expected = np.column_stack([scaled, frame["site"].to_dummies(), np.ones(300)])
    np.testing.assert_allclose(dealt.test.features(dealt.schema.width), expected, atol=1e-12)
    assert dealt.schema.classes == ("sick", "well")
    assert dealt.test.target.tolist() == (frame["label"] == "well").to_list()


def test_a_column_of_names_is_left_out_and_said_to_be(data):
    dealt = deal(job(data))
    assert "Patient" not in dealt.schema.to_json()
    assert any("left out 'name'" in finding.text for finding in dealt.findings)


def test_a_class_of_one_row_is_left_out_as_a_master_would_and_said_to_be(tmp_path, caplog):
    data = save(patients().write_csv().replace(",sick\n", ",sikc\n", 1), tmp_path / "t.csv")
    dealt = deal(job(data))
    assert dealt.schema.classes == ("sick", "well") and "('sikc') count as wrong" in caplog.text
    assert any("column 'label': left out 1 of its values" in one.text for one in dealt.findings)


def test_a_nearly_constant_column_stays_small_and_a_constant_one_is_zero(tmp_path):
    frame = patients(2000).with_columns(lit=255 * (pl.int_range(2000) == 7), flat=0.1)
    dealt = deal(job(save(frame, tmp_path / "t.csv"), holdout=0))
    lit, flat = dealt.test.records["numbers"][:, -3:-1].T
    assert lit.max() == pytest.approx(3, abs=0.01)
    assert not flat.any()


@pytest.mark.parametrize(
    "how", ["iid", "dirichlet:0.01", "Dirichlet:5", "column:site", "column:age"]
)
def test_every_row_goes_to_one_worker_and_the_seed_decides_which(data, how):
    dealt, again, other = (deal(job(data, partition=how, seed=seed)) for seed in (1, 1, 2))
    own = [costs(dealt.schema, rows) for rows in dealt.train + dealt.held]
    assert sorted(cost for some in own for cost in some) == sorted(patients()["cost"])
    assert all(len(rows) for rows in dealt.train)
    for train, held in zip(dealt.train, dealt.held, strict=True):
        assert len(held) == round((len(train) + len(held)) / 5)
    assert costs(dealt.schema, dealt.test) == [cost for some in own[5:] for cost in some]
    assert own[0] == costs(dealt.schema, again.train[0]) != costs(dealt.schema, other.train[0])


def test_a_smaller_alpha_skews_the_classes_more(data):
    def skew(how):
        return np.std([rows.target.mean() for rows in deal(job(data, partition=how)).train])

    assert skew("dirichlet:0.1") > 0.25 > 0.1 > skew("dirichlet:1000")


@pytest.mark.parametrize(("workers", "sizes"), [(2, [1, 2]), (3, [1, 1, 1]), (5, [1] * 5)])
def test_a_column_keeps_its_values_apart(data, workers, sizes):
    dealt = deal(job(data, partition="column:site", workers=workers))
    assert sorted(len(np.unique(rows.records["codes"])) for rows in dealt.train) == sizes


def test_shared_rows_are_one_copy_and_exclude_the_held_out(data):
    dealt = deal(job(data, partition="shared"))
    assert all(rows is dealt.train[0] for rows in dealt.train)
    assert (len(dealt.train), len(dealt.train[0]), len(dealt.test)) == (5, 240, 60)


def test_a_test_file_may_have_another_order_and_a_class_of_its_own(data, tmp_path, caplog):
    frame = patients(3).with_columns(label=pl.Series(["WELL", "cured", None]))
    test = save(frame.select(reversed(frame.columns)), tmp_path / "test.csv")
    dealt = deal(job(data, test_data=test))
    cost = dealt.schema.numbers[0]
    read = dealt.test.records["numbers"][:, 0] * cost.scale + cost.center
    assert read.round(2).tolist() == frame["cost"][:2].to_list()
    assert dealt.schema.classes == ("cured", "sick", "WELL") and dealt.test.target.tolist() == [
        2,
        0,
    ]
    assert "rows with no 'label' are left out: 1, the first at line 4" in caplog.text
    assert sum(map(len, dealt.train)) == 300


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "lable"}, "patients.csv: no column 'lable'; did you mean 'label'"),
        ({"ignore": "nmae"}, "no column 'nmae'"),
        ({"ignore": "Label"}, "both the --target and in --ignore"),
        ({"ignore": ["age", "site", "dose", "cost"]}, "no column is left"),
        ({"target": "cost"}, "too many for classes; .* --problem linear"),
        ({"problem": "linear"}, "line 2, column 'label': .* is not a number"),
        ({"workers": 301}, "300 rows are too few"),
        ({"partition": "dirichlet"}, "is written dirichlet:ALPHA"),
        ({"partition": "dirichlet:0"}, "ALPHA is from"),
        ({"partition": "idd"}, "did you mean 'iid'"),
        ({"partition": "column:ward"}, "no column 'ward'"),
        ({"constraint": "loss[site=east]<=1"}, "no row .* has 'east' .* it has .*'north'"),
    ],
)
def test_a_job_that_does_not_fit_its_table_is_refused(data, settings, message):
    with pytest.raises(InputError, match=message):
        deal(job(data, **settings))


def test_declarations_override_what_the_rows_suggest(data, tmp_path):
    declared = """
        classes = ["well", "sick", "cured"]
        [columns]
        Site = ["west", "north"]
        age = "category"
        dose = {center = 1000, scale = 500}
    """
    schema = deal(job(data, schema=save(declared, tmp_path / "s.toml"))).schema
    site, age, dose, cost = schema.columns
    assert schema.classes == ("well", "sick", "cured")
    assert (site.categories, dose.center, dose.scale) == (("west", "north"), 1000, 500)
    assert len(age.categories) > 20
    assert cost.center == pytest.approx(patients()["cost"].mean(), rel=0.05)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("clases = []", "did you mean 'classes'"),
        ("classes = [", "Invalid"),
        ("", "holds no settings"),
        ("classes = []".encode("utf-16"), "save it as UTF-8"),
        ("classes =\u00a0[]", "no-break space"),
        ('classes = ["a", "A"]', "lists a value twice"),
        ('{"columns": {"age": "integer"}}', "column 'age' is \"number\""),
        ("columns.age = {center = 0, scale = -1}", "a scale of 0 or more"),
        ('columns.label = "number"', "no target for logistic"),
        ('{"version": 3}', "only versions up to 2"),
        ('{"version": 1, "columns": 3}', "not the JSON that a run writes"),
    ],
)
def test_a_bad_declaration_names_its_file(data, tmp_path, declared, message):
    with pytest.raises(InputError, match=f"declared:? .*{message}"):
        deal(job(data, schema=save(declared, tmp_path / "declared")))


def test_an_earlier_schema_is_kept_for_other_rows_but_not_for_another_target(data, tmp_path):
    first = deal(job(data)).schema
    assert Schema.from_json(first.to_json()) == first
    other = save(patients(seed=1), tmp_path / "other.csv")
    stored = save(first.to_json(), tmp_path / "schema.json")
    assert deal(job(other), first).schema.columns == first.columns
    assert deal(job(other, schema=stored)).schema.columns == first.columns
    with pytest.raises(InputError, match="--target 'label'"):
        deal(job(other, target="site"), first)


@pytest.mark.parametrize("count", [0, 7])
def test_written_rows_are_read_back_with_their_checksum(data, count):
    rows, file = deal(job(data)).test[:count], io.BytesIO()
    rows.write(file)
    back = Rows.read(file.getbuffer())
    assert np.array_equal(back.records, rows.records) and back.checksum == rows.checksum
