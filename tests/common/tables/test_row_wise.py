"""Under differential privacy, a row's encoding depends on that row and the header alone."""

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.tables import save

from byzmd.common.tables.reading.read import read_table
from byzmd.common.tables.rows.encode import encode_features
from byzmd.common.tables.schema import Column, Schema

SCHEMA = Schema(
    "logistic",
    (Column("x"), Column("y"), Column("kind", ("AA", "Aa", "b"))),
    Column("label", ("no", "yes")),
)
CELLS = (
    *("3.250", "3,250", '"3,25"', "3,25", "1.250,5", "990", "12", "45%", "$4", "€4", "3+", "-99"),
    *("", ".", "ten", "1e999", "inf", "Total", "AA", "aa", "b", "yes", "x", '"', '"a', ";", "\t"),
    *("\0", "\udcff"),
)
LINES = st.one_of(
    st.lists(st.sampled_from(CELLS), min_size=4, max_size=4),
    st.lists(st.sampled_from(CELLS), max_size=6),
)


def encoded(path, separator, rows):
    lines = [separator.join(cells) + "\n" for cells in (["x", "y", "kind", "label"], *rows)]
    content = "".join(["Ward 7\n", *lines]).encode(errors="surrogateescape")
    table = read_table(save(content, path), row_wise=True)
    assert table.names == ["x", "y", "kind", "label"]
    features = encode_features(table, SCHEMA).features(SCHEMA.width)
    return np.c_[features, table.labels("label").positions(SCHEMA.classes)].tolist()


@settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.sampled_from(",;\t"), st.lists(LINES, min_size=2, max_size=5))
def test_a_row_is_read_as_if_it_stood_alone(tmp_path, separator, rows):
    alone = [encoded(tmp_path / "t.csv", separator, [cells])[0] for cells in rows]
    assert encoded(tmp_path / "t.csv", separator, rows) == alone


@pytest.mark.parametrize(
    ("separator", "values"),
    [
        (",", [3.25, 3.25, 3250, np.nan]),
        (";", [np.nan, 3.25, 3.25, np.nan]),
        ("\t", [3.25, 3.25, np.nan, np.nan]),
    ],
)
def test_a_cell_that_is_not_plain_is_empty_and_named(tmp_path, caplog, separator, values):
    text = 'x|y\n3.250|1\n"3,25"|1\n"3,250"|1\nten|1\n'.replace("|", separator)
    table = read_table(save(text, tmp_path / "t.csv"), row_wise=True)
    np.testing.assert_array_equal(table.numbers("x"), values)
    assert "is not plainly a number, so counts as empty" in caplog.text


def test_a_blank_row_and_a_row_of_sums_count_in_a_workbook_too(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 2], [], [3, "=A1"], ["Total", 2]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", row_wise=True)
    np.testing.assert_array_equal(table.numbers("y"), [2, np.nan, np.nan, 2])
