"""Ids, dates and codes for "missing" are never trained on, unless a schema insists."""

import datetime
import json

import numpy as np
import polars as pl
import pytest
from support.sites import TableSite, converse
from support.tables import deal, job, patients, save

from byzmd.common.errors import InputError
from byzmd.common.tables.inspection import inspect
from byzmd.common.tables.reading.read import as_table, read_table
from byzmd.common.tables.rows.encode import encode_features
from byzmd.common.tables.schema import Schema, features

BASE = patients(180).select("age", "cost", "label")
DAYS = [datetime.datetime(2021, 11, 3, 14) + datetime.timedelta(row % 12) for row in range(180)]


def sometimes(column, *codes):
    cells = BASE[column].to_list()
    cells[::12] = (codes * 15)[:15]
    return BASE.with_columns(pl.Series(column, cells, strict=False))


@pytest.fixture(params=["dealt", "sites"])
def agreed(request, tmp_path):
    """The schema and the findings, as `simulate` and as `master` reach them."""

    def reach(frame, **settings):
        if request.param == "dealt":
            dealt = deal(job(save(frame, tmp_path / "t.csv"), workers=10, **settings))
            return dealt.schema, " ".join(finding.text for finding in dealt.findings)
        whole, parts = job(workers=3, **settings), enumerate(frame.iter_slices(len(frame) // 3))
        sites = {f"s{at}": TableSite(save(one, tmp_path / f"{at}.csv"), whole) for at, one in parts}
        schema, findings = converse(whole, sites)[0]
        return schema, " ".join(finding.text for finding in findings)

    return reach


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%y %I:%M %p", "%d%b%Y", "%d%b%y:%H:%M:%S"),
        *("%A, %B %d, %Y", "%d. Dezember %Y", "%Y年%m月%d日", "%Y-%m-%dT%H:%M:%SZ", "%d-%b"),
    ],
)
def test_a_date_is_known_in_any_spelling(spelling):
    table = as_table({"seen": [day.strftime(spelling) for day in DAYS]}, ())
    assert features.kind_of(table, "seen") == "date"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("visit_date", [44500 + row % 15 for row in range(60)], "date"),
        ("seen", [44500 + row % 15 for row in range(60)], "date"),
        ("wage", [40000 + 500 * (row % 15) for row in range(60)], "number"),
        ("sales_to_date", [9000 * (row % 15) for row in range(60)], "number"),
        ("band", ["age 18-24", "age 25-34", "decile 10"] * 20, "text"),
        ("born", [1950 + row % 40 for row in range(60)], "number"),
        ("Subject No", [7, 190, 3321, 58, 9004, 612], "id"),
        ("patient_id", [f"P{row // 3}" for row in range(90)], "id"),
        ("site_id", [1, 2, 3] * 20, "number"),
    ],
)
def test_an_id_or_a_date_is_told_from_a_measurement(name, cells, kind):
    assert features.kind_of(as_table({name: cells}, ()), name) == kind


def test_they_are_left_out_with_a_note_unless_declared(agreed, tmp_path):
    frame = BASE.sort("label").with_columns(nr=pl.int_range(180) + 400, seen=pl.Series(DAYS))
    schema, notes = agreed(frame)
    assert [column.name for column in schema.columns] == ["age", "cost"]
    assert "'nr' looks like an id, so is left out" in notes and "'seen' looks like a date" in notes
    insisting = save('[columns]\nnr = "number"\nseen = "category"', tmp_path / "schema.toml")
    assert len(agreed(frame, schema=insisting)[0].columns) == 4


@pytest.mark.parametrize("codes", [(-99,), (999,), (-99, -98)])
def test_a_code_is_an_empty_cell_in_training_and_ever_after(agreed, codes):
    schema, notes = agreed(sometimes("age", *codes))
    assert schema.columns[0].missing == codes and "so those cells count as empty" in notes
    assert schema.columns[0].center == pytest.approx(sometimes("age", None)["age"].mean(), abs=2)
    stored, row = Schema.from_json(schema.to_json()), {"age": [codes[0]], "cost": [1]}
    assert encode_features(as_table(row, ()), stored).features(3)[0, 0] == 0


def test_a_declared_scaling_insists_that_a_code_is_a_number(agreed, tmp_path):
    declared = save("[columns]\nage = {center = 50, scale = 20}", tmp_path / "schema.toml")
    assert agreed(sometimes("age", -99), schema=declared)[0].columns[0].missing == ()


@pytest.mark.parametrize("gap", [".", "-", "-99", "999"])
def test_a_target_that_is_missing_is_no_class(agreed, gap):
    frame = sometimes("label", gap).with_columns(pl.col("label").replace({"sick": 1, "well": 0}))
    assert agreed(frame)[0].classes == ("0", "1")


def test_rows_whose_target_is_a_code_are_left_out(tmp_path):
    path = save(sometimes("cost", -9999.0), tmp_path / "t.csv")
    dealt = deal(job(path, problem="linear", target="cost", holdout=0))
    costs = np.concatenate([rows.target for rows in dealt.train])
    costs = costs * dealt.schema.target.scale + dealt.schema.target.center
    np.testing.assert_allclose(np.sort(costs), sometimes("cost", None)["cost"].drop_nulls().sort())


def test_a_liar_can_neither_drop_a_column_nor_empty_its_usual_values(tmp_path):
    whole = job(workers=3)
    honest = TableSite(save(BASE, tmp_path / "t.csv"), whole)

    def liar(query):
        lies = {"kinds": {"age": "id", "cost": "date"}, "codes": {"age": [77, 61]}}
        return json.dumps({key: lies.get(key, own) for key, own in honest.facts(query).items()})

    schema, _ = converse(whole, {"a": honest, "b": honest, "c": liar})[0]
    assert [(column.name, column.missing) for column in schema.columns] == [
        ("age", ()),
        ("cost", ()),
    ]


def test_forms_on_rows_of_their_own_stop_the_run_and_the_check(tmp_path):
    path = save(pl.concat([BASE.drop("cost"), BASE.select("cost")], how="diagonal"), tmp_path / "t")
    with pytest.raises(InputError, match="'cost' have values only in rows with no 'label'"):
        deal(job(path))
    assert "rows of their own" in inspect(read_table(path), "label", [])[1][0]
    assert len(deal(job(path, ignore="cost")).schema.columns) == 1


def test_columns_of_one_name_can_be_ignored(tmp_path):
    text = BASE.with_columns(a=1, b=2).write_csv().replace(",a,b", ",Done?,Done?", 1)
    assert len(deal(job(save(text, tmp_path / "t.csv"), ignore="Done?")).schema.columns) == 2


def test_genotypes_and_codes_are_kept_apart(agreed):
    values = ["Tt", "TT", "tt", "428.2", "428.20", "V45"]
    schema, _ = agreed(BASE.with_columns(x=pl.Series(values * 30)))
    assert sorted(schema.texts[0].categories) == sorted(values)


def test_a_model_of_version_1_reads_rows_as_it_was_trained_to():
    columns = [{"name": "id"}, {"name": "x", "categories": [".", "250.1", "AA"]}]
    target = {"name": "y", "categories": ["a", "b"]}
    stored = {"version": 1, "problem": "logistic", "columns": columns, "target": target}
    table = as_table({"id": [-99, 1, 2], "x": [".", "250.10", "aa"]}, ())
    features = encode_features(table, Schema.from_json(json.dumps(stored))).features(5)
    np.testing.assert_array_equal(features[:, :4], np.c_[[-99, 1, 2], np.eye(3)])
