"""A site sends its header to the master, so a row of data must never pass for one."""

import pytest
from support.tables import patients, save

from byzmd.common.errors import InputError
from byzmd.common.tables.reading.read import read_table

ROWS = "Ann Lee,61,sick\nBo Chan,48,well\nCy Dorn,70,sick\nDi Eng,55,well\nEd Fry,66,sick\n"
WORDS = "Ann Lee,f,sick\nBo Chan,m,well\nCy Dorn,f,sick\nDi Eng,f,well\nEd Fry,m,sick\n"


@pytest.mark.parametrize("row_wise", [False, True])
@pytest.mark.parametrize("expected", [(), ("61",), ("Ann Lee",), ("sick",)])
@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("name,age,state\n" + ROWS, ["name", "age", "state"]),
        ("name,age,\n" + ROWS, ["name", "age"]),
        ("name,sex,\n" + WORDS, ["name", "sex"]),
        ("name,age,,,\n" + ROWS.replace("\n", ",1,2\n"), ["name", "age"]),
        ("name,age,\nZo Orr,unknown,gone\n" + ROWS, ["name", "age"]),
        ("first,last,\n\nAnn,Lee,Rome\nBo,Chan,Oslo\nCy,Dorn,Bern\n", ["first", "last"]),
        ("Ward 7\nname,2023,2024\nAnn,61,5\nBo,48,7\n", ["name", "2023", "2024"]),
        ("0,1,2,label\n0,5,7,a\n0,3,2,b\n", ["0", "1", "2", "label"]),
        ("age,2024,cost\n61,1,5\n48,2,7\n", ["age", "2024", "cost"]),
        (ROWS, None),
        (WORDS, None),
        ("Ward 7\n\n" + ROWS, None),
        ("Ann Lee,2024-01-31\nBo Chan,2024-02-03\n", None),
        (patients(40).write_csv(include_header=False), None),
    ],
)
def test_the_file_alone_says_what_its_header_is(tmp_path, text, names, expected, row_wise):
    path = save(text, tmp_path / "t.csv")
    if names:
        found = read_table(path, expected, row_wise=row_wise).names
        assert [name for name in found if name != "(index)"] == names
    else:
        with pytest.raises(InputError, match="the first row looks like data"):
            read_table(path, expected, row_wise=row_wise)
