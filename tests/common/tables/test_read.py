import gzip

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pytest
from support.tables import save

from byzmd.common.errors import InputError
from byzmd.common.tables.names import in_order, key
from byzmd.common.tables.reading.read import read_table

CLEAN = "age,dose,label\n41,1250.5,well\n57,,sick\n63,-0.25,well\n"
SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "a title": "Ward 7, week 12\n\n" + CLEAN,
    "a padded title": "Ward 7,,\nExported,Monday,\n,,\n" + CLEAN,
    "a separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "a row of totals": CLEAN + "Total,1250.25,\n",
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("well", '"well"'),
    "letter case": CLEAN.upper().replace("WELL", "Well", 1),
    "an exported index": ",age,dose,label\n0,41,1250.5,well\n1,57,,sick\n2,63,-0.25,well\n",
    "a word for no value": CLEAN.replace(",,", ",N/A,"),
    "thousands": CLEAN.replace("1250.5", '"1,250.50"'),
    "European thousands": "age;dose;label\n41;1.250,5;well\n57;-;sick\n63;-0,25;well\n",
    "accounting": CLEAN.replace("1250.5", "$1 250.5").replace("-0.25", "($0.25)"),
    "percentages and a true minus": CLEAN.replace("-0.25", "−25%").replace("1250.5", "125050%"),
    "a note below": CLEAN + "\nSource: ward 7\n",
    "a long title": "Export, ward 7, all patients, final\n" + CLEAN,
    "a header that ends in a separator": CLEAN.replace("label", "label,"),
    "R's row names": "age\tdose\tlabel\n1\t41\t1250.5\twell\n2\t57\tNA\tsick\n3\t63\t-0.25\twell",
    "R's defaults": '"age" "dose" "label"\n"7" 41 1250.5 well\n"2" 57 NA sick\n"5" 63 -0.25 well',
    **{f"{none} for no value": CLEAN.replace(",,", f",{none},") for none in (".", ".b", "#NULL!")},
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.parametrize("expected", [(), ("label",)])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form, expected):
    table = read_table(save(SAME[form], tmp_path / "t.csv"), expected)
    assert [key(name) for name in table.names] == ["age", "dose", "label"]
    assert [table.kind(name) for name in table.names] == ["number", "number", "text"]
    np.testing.assert_array_equal(table.numbers("age"), [41, 57, 63])
    np.testing.assert_array_equal(table.numbers("dose"), [1250.5, np.nan, -0.25])
    assert table.labels("label").positions(("sick", "well")).tolist() == [1, 0, 1]


def test_parquet_is_known_by_its_content_and_keeps_its_types(tmp_path):
    path = tmp_path / "a[1].data"
    pl.DataFrame(
        {
            "x": [1, None, 3],
            "flag": [True, False, True],
            "kind": ["a", "b", None],
            "list": [[1]] * 3,
        }
    ).with_columns(pl.col("kind").cast(pl.Categorical)).write_parquet(path)
    table = read_table(path)
    np.testing.assert_array_equal(table.numbers("x"), [1, np.nan, 3])
    assert table.labels("flag").names == ["true", "false"]
    assert table.labels("kind").positions(("a", "b")).tolist() == [0, 1, -1]
    with pytest.raises(InputError, match=r"'list': it holds lists.*--ignore"):
        table.labels("list")


def test_what_pandas_writes_by_default_loses_only_its_index(tmp_path):
    pd.DataFrame({"x": [0.5, None], "note": ['5\'10", "tall"', "two\nlines"]}).to_csv(
        tmp_path / "t"
    )
    table = read_table(tmp_path / "t")
    assert table.names == ["x", "note"]
    assert table.text("note").to_list() == ['5\'10", "tall"', "two\nlines"]


@pytest.mark.parametrize("heights", [["5'10\"", "6'", "5'"], ["5'10\"", "6'1\"", "5'"]])
def test_a_quote_inside_a_bare_cell_is_text(tmp_path, heights):
    text = "height,x\n" + "".join(f"{height},1\n" for height in heights)
    assert read_table(save(text, tmp_path / "t.csv")).text("height").to_list() == heights


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("\n ,\n", "the file is empty"),
        ("x,y\n\n", "a header but no rows"),
        ("x,x\n1,2\n", "two columns are named 'x'.* --ignore"),
        ("X,x\n1,2\n", "two columns are named 'x', in any letter case"),
        ("x,y,z\n1,2,3\n45,6\n7,8,9\n", "line 3: fewer cells than the header's 3"),
        ('x,y,z\n1,"a,b",3\n45,6\n7,8,9\n', "line 3: fewer cells than the header's 3"),
        ("x,y,z\n1,2,3\n4,5,6\n7,8", "line 4: fewer cells than the header's 3"),
        ("id,x\n1,70,a\n2,80,b\n", "line 2: more cells than the header's 2; .* name every"),
        ("x,y\n1,2\n3,4,,9\n", "line 3: more cells than the header's 2"),
        ("x,y\n1,2\n3,4,,,,,9\n5,6\n", "line 3: more cells than the header's 2"),
        ("x\ty\n968\t1\n1.134\t2\n", "line 3, column 'x': '1.134' could have thousands"),
        ("x|y\n968|1\n1.134|2\n", "line 3, column 'x': '1.134' could have thousands"),
        ("x,y\n45%,1\n45,2\n7%,3\n", "line 3, column 'x': '45' stands beside '45%' at line 2"),
        ("x,y\n45,1\n46,2\n7%,3\n", "line 4, column 'x': '7%' stands beside '45' at line 2"),
        ("x,y\n$4,1\n$5,2\n€7,3\n", "line 4, column 'x': '€7' stands beside .* one currency"),
        ("x,y\n0.7,1\n1.9,2\n<0.5,3\n", "line 4, column 'x': '<0.5' is not a number"),
        (b"\xd0\xcf\x11\xe0", "an .xls workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "a damaged gzip file"),
        ("x,y\n1,2\n\n3,4,5\n6,7\n", "line 4: more cells than the header's 2"),
        ('x,y\n1,2\n3,"4\n5,6\n', "line 3: a double quote"),
        ("x,y\n1,2\nZürich,3\n".encode("cp1252"), "line 3: not UTF-8 text; .* --encoding"),
        (b"PK\x03\x04...", "no readable .xlsx workbook"),
        (b"PAR1\x15\0 and no more", "cannot be read"),
        ("x" * 201 + ",y\n1,2\n", "over 200 characters"),
        ('Title\n\nx,note\n1,"a\nb"\n\n2,c\nten,d\n', "line 8, column 'x': 'ten' is not a number"),
        ("x,y\n1,2\n1e999,3\n", "line 3, column 'x': '1e999' is too large"),
        ("x;y\n950;1\n1,250;2\n", "line 3, column 'x': '1,250' could have thousands or decimals"),
        ("x;y\n950;1\n1.250;2\n", "line 3, column 'x': '1.250' could have thousands or decimals"),
        ("x;y\n1.5;1\n2.5;1\n3,5;2\n", "line 4, column 'x': '3,5' is not a number"),
        ("xs,y\n1,2\n", "no column 'x'; it has 'xs', 'y'"),
    ],
)
def test_a_bad_file_gets_a_message_that_says_where(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"bad\.csv.*{message}"):
        read_table(save(content, tmp_path / "bad.csv")).numbers("x")


def test_a_file_that_cannot_fit_in_memory_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(psutil.virtual_memory().total)  # Sparse: it takes no room on disk.
    with pytest.raises(InputError, match="too large for this machine's memory"):
        read_table(tmp_path / "t.csv")


def test_a_path_that_is_no_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="is a directory"):
        read_table(tmp_path)


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("other", ["0,5", "0.5", "12.30"])
def test_another_column_does_not_settle_what_a_point_means(tmp_path, separator, other):
    text = f"x;y\n1.250;{other}\n870;{other}\n".replace(";", separator)
    with pytest.raises(InputError, match=r"line 2, column 'x': '1\.250' could have thousands"):
        read_table(save(text, tmp_path / "t.csv")).numbers("x")


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(("usual", "odd"), [("2.{}", "2,75"), ("2,{}", "2.75")])
def test_one_cell_does_not_multiply_its_column(tmp_path, separator, usual, odd):
    cells = [usual.format(100 + 7 * row) for row in range(60)]
    cells[40] = odd
    text = pl.DataFrame({"x": cells, "y": 1}).write_csv(separator=separator)
    with pytest.raises(InputError, match="line 42"):
        read_table(save(text, tmp_path / "t.csv")).numbers("x")


def test_labels_that_are_numbers_match_and_sort_by_value():
    assert key("1") == key("1.0") == key(" 01 ") == key("+1") != key("10")
    assert key("12345678901234567890") != key("12345678901234567891")
    assert in_order(["b", "10", "A", "-1", "2", "0.5"]) == ("-1", "0.5", "2", "10", "A", "b")
