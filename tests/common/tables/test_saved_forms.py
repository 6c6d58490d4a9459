"""Tables as spreadsheets and pandas save them."""

import datetime
import gzip
import logging
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from support.sites import TableSite
from support.tables import deal, job, patients, save

from byzmd.common.errors import InputError
from byzmd.common.tables.reading.read import read_table

TOWNS = "town,x\nZürich,1\nŒuilly,2\n"


@pytest.fixture(autouse=True)
def notes(caplog):
    caplog.set_level(logging.INFO, "byzmd")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_gives_the_rows_of_its_csv(tmp_path, caplog):
    frame = patients()
    rows = [["Ward 7"], [], frame.columns, *frame.rows(), ["Total", 9000]]
    path = workbook(tmp_path / "t.xlsx", notes=[["Read me"]], data=rows)
    found, wanted = deal(job(path)), deal(job(save(frame, tmp_path / "t.csv")))
    assert found.schema == wanted.schema
    assert np.array_equal(found.test.records, wanted.test.records)
    assert "read the sheet 'data', and not 'Sheet', 'notes'" in caplog.text
    assert "t.xlsx: read 300 rows and 6 columns" in caplog.text


def test_a_workbook_keeps_its_numbers_and_dates_and_names_a_row(tmp_path):
    day = datetime.date(2024, 1, 31)
    rows = [[None, "x", "day", "y"], [None, 1.134, day, 1], [], [None, 968, day, "ten"]]
    table = read_table(workbook(tmp_path / "t.xlsx", data=rows))
    assert table.numbers("x").tolist() == [1.134, 968]
    assert table.text("day").to_list() == ["2024-01-31"] * 2
    with pytest.raises(InputError, match="row 4, column 'y': 'ten' is not a number"):
        table.numbers("y")


def test_a_damaged_workbooks_long_cell_is_not_quoted_whole(tmp_path):
    sound = workbook(tmp_path / "sound.xlsx", data=[["x", "y"], [1, 12345]])
    with zipfile.ZipFile(sound) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as damaged:
        for name in source.namelist():
            damaged.writestr(name, source.read(name).replace(b">12345<", b">%s<" % (b"x." * 9000)))
    with pytest.raises(InputError, match=r"no readable \.xlsx workbook") as refusal:
        read_table(tmp_path / "t.xlsx")
    assert len(str(refusal.value)) < 1000


def test_a_file_that_inflates_hugely_is_refused(tmp_path):
    packed = save(gzip.compress(b"0,0\n" * 2**20) * 500, tmp_path / "t.csv.gz")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * 2**25 + b" ")
    sparse = workbook(tmp_path / "sparse.xlsx", data=[{"XFD": 1}] + [[1]] * 600)
    for path in (packed, tmp_path / "t.xlsx", sparse):
        with pytest.raises(InputError, match="inflates to over"):
            read_table(path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be"])
def test_another_encoding_is_read_once_it_is_named(tmp_path, encoding):
    path = save(TOWNS.replace("\n", "\r\n").encode(encoding), tmp_path / "t.csv")
    assert read_table(path, encoding=encoding).text("town").to_list() == ["Zürich", "Œuilly"]
    with pytest.raises(InputError, match=r"not UTF-8 text; .* --encoding"):
        read_table(path)


@pytest.mark.parametrize("name", ["ansi-ish", "base64", "a\0b"])
def test_an_unknown_encoding_is_named(tmp_path, name):
    with pytest.raises(InputError, match=r"--encoding .* is unknown"):
        read_table(save(TOWNS, tmp_path / "t.csv"), encoding=name)


def test_the_encoding_reaches_every_table_of_a_job(tmp_path):
    text = patients().write_csv().replace("north", "Zürich")
    path = save(text.encode("cp1252"), tmp_path / "t.csv")
    settings = job(path, test_data=path, encoding="cp1252")
    dealt = deal(settings)
    assert dealt.schema.texts[0].categories == ("south", "west", "Zürich")
    train, _ = TableSite(path, settings).split(dealt.schema, 0)
    assert np.array_equal(train.records, dealt.test.records)


def numbered(**changed):
    lines = ["x,note,y", *(f"{line},fine,1" for line in range(2, 601))]
    for name, line in changed.items():
        lines[int(name.removeprefix("line")) - 1] = line
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"line100": '1,"odd,1', "line495": '1,odd",1'}, "line 100: .* until line 495"),
        ({"line100": '1,"odd,1', "line101": '1,odd",1'}, "line 100: .* until line 101"),
        ({"line100": '1,odd,"1', "line495": '1",odd,1'}, "line 100: .* until line 495"),
        ({"line100": '1,"odd,1', "line495": '1,"odd,1'}, "line 100: a double quote"),
        ({"line3": '1,"odd,1', "line90": '1,odd",1'}, "line 3: .* until line 90"),
        ({"line1": 'x,"note,y', "line9": '1,odd",1'}, "line 1: .* until line 9"),
    ],
)
def test_stray_quotes_swallow_no_rows(tmp_path, changed, message):
    with pytest.raises(InputError, match=message):
        read_table(save(numbered(**changed), tmp_path / "t.csv"))


def test_inch_marks_and_a_cell_of_several_lines_are_no_stray_quotes(tmp_path):
    text = numbered(line100='1,5" nail,1', line495='1,6" nail,1', line550='1,"a, b\nc, d\ne",1')
    notes = read_table(save(text, tmp_path / "t.csv")).text("note")
    assert len(notes) == 599
    assert notes.filter(notes != "fine").to_list() == ['5" nail', '6" nail', "a, b\nc, d\ne"]


def test_an_index_that_pandas_saved_is_no_feature(tmp_path, caplog):
    path = save(patients().sort("label"), tmp_path / "t.csv")
    for _ in range(3):
        pd.read_csv(path).to_csv(path)
    pd.read_csv(path).reset_index().to_csv(path, index=False)
    for settings in ({}, {"ignore": "Unnamed: 0"}):
        schema = deal(job(path, **settings)).schema
        assert [column.name for column in schema.columns] == ["age", "site", "dose", "cost"]
    assert "'Unnamed: 0', as a saved index" in caplog.text
    assert read_table(path).numbers("Unnamed: 0")[-1] == 299  # A stored model may need it.


@pytest.mark.parametrize("top", ["3+", ">2", "3-5", "3 or more"])
def test_grades_with_a_range_are_categories(tmp_path, caplog, top):
    frame = patients().with_columns(children=pl.Series(["0", "1", "2", top] * 75))
    schema = deal(job(save(frame, tmp_path / "t.csv"))).schema
    assert schema.texts[-1].categories == ("0", "1", "2", top)
    assert f"column 'children': read as categories, because it holds '{top}'" in caplog.text


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("x\ty\n1.134\t1\n2.500\t1\n", [1.134, 2.5]),
        ("x\ty\n1.134\t1\n1.200,5\t1\n968\t1\n", [1134, 1200.5, 968]),
        ("x;y\n1.134;1\n0.75;1\n968;1\n", [1.134, 0.75, 968]),
        ("x;y\n1,134;1\n2,500;1\n", [1.134, 2.5]),
        ("x,y\n45%,1\n0,1\n", [0.45, 0]),
        ("PAR1,x\n1,2\nPAR1,3", [2, 3]),
        ("x,y\n1,2\n3,4,,,\n", [1, 3]),
    ],
)
def test_what_only_resembles_a_fault_is_read(tmp_path, text, values):
    assert read_table(save(text, tmp_path / "t.csv")).numbers("x").tolist() == values


def test_a_value_under_no_name_is_reported(tmp_path, caplog):
    assert read_table(save("x,y,,\n1,2,,\n3,4,,9\n", tmp_path / "t.csv")).names == ["x", "y"]
    assert "line 3: left out column 4, which holds '9' but has no name" in caplog.text
