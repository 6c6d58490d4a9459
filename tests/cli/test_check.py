import subprocess
import sys

from support.tables import patients, save


def check(*arguments):
    command = [sys.executable, "-m", "byzmd", "check", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_clean_table_is_described(tmp_path):
    done = check(save(patients(), tmp_path / "t.csv"), "--target", "label")
    assert done.returncode == 0 and "read 300 rows and 6 columns" in done.stderr
    assert "age    numbers from 20 to 89" in done.stdout


def test_every_fault_is_listed_in_one_go(tmp_path):
    text = "age,dose,sex,label\n" + "41,1,male,a\n52,2,M,b\n" * 9 + "9999,ten,female,a\n"
    done = check(save(text, tmp_path / "t.csv"))
    assert done.returncode == 1
    assert "column 'age' holds 9999" in done.stderr and "the first at line 20" in done.stderr
    assert "line 20, column 'dose': 'ten' is not a number" in done.stderr
    assert "column 'sex' holds both 'M' and 'male'" in done.stderr
