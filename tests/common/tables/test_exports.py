"""Tables as statistics packages and spreadsheets export them."""

import datetime

import numpy as np
import openpyxl
import polars as pl
import pyreadstat
import pytest
from support.tables import patients, save

from byzmd.common.errors import InputError
from byzmd.common.tables.reading.read import read_table

CODED = pl.DataFrame({"age": [61.0, None, 48, 99, 70], "sex": [1.0, 2, 2, None, 1]})
MEANINGS = {"sex": {1: "male", 2: "female"}, "age": {99: "99 or more"}}


@pytest.mark.parametrize(
    ("write", "options"),
    [
        (pyreadstat.write_dta, {"version": 15}),
        (pyreadstat.write_dta, {"version": 10}),
        (pyreadstat.write_sav, {}),
        (pyreadstat.write_sav, {"compress": True}),
    ],
)
def test_a_code_is_read_as_its_label(tmp_path, write, options):
    write(CODED, tmp_path / "t", variable_value_labels=MEANINGS, **options)
    table = read_table(tmp_path / "t")
    assert (table.kind("age"), table.kind("sex")) == ("number", "text")
    np.testing.assert_array_equal(table.numbers("age"), [61, np.nan, 48, 99, 70])
    assert table.labels("sex").positions(("female", "male")).tolist() == [1, 0, 0, -1, 1]


def test_what_spss_declares_missing_is_empty(tmp_path):
    pyreadstat.write_sav(CODED, tmp_path / "t", missing_ranges={"age": [{"lo": 70, "hi": 99}]})
    assert np.nanmax(read_table(tmp_path / "t").numbers("age")) == 61


@pytest.mark.parametrize("version", [5, 8])
def test_a_sas_transport_file_is_read_and_a_damaged_one_named(tmp_path, version):
    pyreadstat.write_xport(CODED, tmp_path / "t", file_format_version=version)
    np.testing.assert_array_equal(read_table(tmp_path / "t").numbers("age"), CODED["age"])
    with pytest.raises(InputError, match="cannot be read as a SAS file"):
        read_table(save((tmp_path / "t").read_bytes()[:300], tmp_path / "t"))


@pytest.mark.parametrize("form", ["sav", "sav that hides its rows", "dta"])
def test_long_texts_that_would_fill_the_memory_are_refused_unread(tmp_path, monkeypatch, form):
    path, name = tmp_path / "t", form[:3]
    write, read = getattr(pyreadstat, f"write_{name}"), getattr(pyreadstat, f"read_{name}")
    options = {"compress": True} if name == "sav" else {"version": 15}
    write(pl.DataFrame({"note": ["x" * 30_000] * 3}), path, **options)
    assert read_table(path).text("note").to_list() == ["x" * 30_000] * 3

    write(pl.DataFrame({"note": ["x" * 30_000] * 1500}), path, **options)
    if "hides" in form:
        save(path.read_bytes()[:80] + b"\xff" * 4 + path.read_bytes()[84:], path)
    rows = []

    def counting(*arguments, **keys):
        frame, about = read(*arguments, **keys)
        rows.append(len(frame))
        return frame, about

    monkeypatch.setattr(pyreadstat, f"read_{name}", counting)
    monkeypatch.setattr("byzmd.common.tables.limits.MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="inflates to over 1 MiB"):
        read_table(path)
    assert sum(rows) == ("hides" in form) * (2**20 // 30_000 + 1)


def sheet_of(path, rows, merged=(), hidden=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for number in hidden:
        book.active.row_dimensions[number].hidden = True
    book.save(path)
    return read_table(path)


def test_merged_cells_all_have_the_value(tmp_path):
    rows = [["Ward 7"], ["ward", "labs"], [None, "x", "y"], ["a", 1, 2], [None, 3], ["b", 5, 6]]
    table = sheet_of(tmp_path / "t.xlsx", rows, ["A1:C1", "A2:A3", "B2:C2", "A4:A5", "B5:C5"])
    assert [table.text(name).to_list() for name in table.names] == [
        ["a", "a", "b"],
        ["1", "3", "5"],
        ["2", "3", "6"],
    ]


def test_text_in_a_workbook_may_have_thousands(tmp_path):
    with pytest.raises(InputError, match=r"row 2, column 'x': '4\.345' could have thousands"):
        sheet_of(tmp_path / "t.xlsx", [["x", "y"], ["4.345", 1], [866, 2]]).numbers("x")


def test_hidden_rows_error_cells_and_unsaved_formulas(tmp_path, caplog):
    day = datetime.date(2024, 1, 31)
    rows = [["x", "y", "day"], [1, "=A2*2", day], ["#NULL!", "=A3*2", day], [3, 6, day]]
    table = sheet_of(tmp_path / "t.xlsx", rows, hidden=[3, 4])
    np.testing.assert_array_equal(table.numbers("x"), [1, np.nan, 3])
    assert "hidden rows are read like the others: 2, the first at row 3" in caplog.text
    with pytest.raises(InputError, match="column 'y': the formula in row 2 has no saved value"):
        table.kind("y")


@pytest.mark.parametrize(
    "closing",
    [
        ["Somme,{age},{cost:.2f}"],
        [",,{cost:.0f}"],
        ['合計,,"{cost:,.2f}"'],
        ["Mittel,55,1000", "Summe,{age},{cost}"],
        ["all,{age},{cost}", "mean,55,1000"],
    ],
)
def test_a_row_of_sums_is_left_out_whatever_its_label(tmp_path, caplog, closing):
    frame = patients(50).select("name", "age", "cost")
    text = frame.write_csv() + "\n".join(closing).format(**frame[:, 1:].sum().row(0, named=True))
    assert len(read_table(save(text, tmp_path / "t.csv"))) == 50
    assert "line 52: left out a row of totals" in caplog.text


def test_a_large_last_row_is_no_sum(tmp_path):
    text = patients(50).select("age", "cost").write_csv() + "90,70000\n"
    assert len(read_table(save(text, tmp_path / "t.csv"))) == 51


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["Bb", "BB", "bb"], 3),
        (["R/r", "r/r"], 2),
        (["401.1", "401.10", "401.2"], 3),
        (["Male", "male", "MALE "], 1),
        (["1", "01", "1.0", "x", "y", "z", "w"], 5),
    ],
)
def test_only_spellings_of_one_thing_are_one_label(tmp_path, cells, labels):
    table = read_table(save(pl.DataFrame({"x": cells * 3, "y": 1}), tmp_path / "t.csv"))
    assert (table.kind("x"), len(table.labels("x").names)) == ("text", labels)


def test_a_small_file_of_too_many_cells_is_refused_unread(tmp_path):
    wide = ",".join(f"c{index}" for index in range(4000)) + "\n" + "1\n" * 60_000
    with pytest.raises(InputError, match=r"60,000 rows of 4,000 columns; .* 200,000,000 cells"):
        read_table(save(wide, tmp_path / "t.csv"))
    flags = pl.select(x=pl.repeat(True, 10_000_000))
    flags.write_parquet(tmp_path / "t.parquet", row_group_size=len(flags))
    with pytest.raises(InputError, match="inflates to over"):
        read_table(tmp_path / "t.parquet")


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Binary])
def test_a_long_text_in_many_rows_of_a_small_parquet_file_is_refused(tmp_path, kind):
    pl.select(x=pl.repeat("x" * 10_000, 4_000).cast(kind)).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="inflates to over"):
        read_table(tmp_path / "t.parquet")
