import io
import json
import os
import subprocess
import sys

import polars as pl
import pytest
from support import datasets
from support.tables import patients, save

import byzmd
from byzmd.cli.files import predict as predict_here


def predict(*arguments):
    command = [sys.executable, "-m", "byzmd", "predict", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    test = save(patients(80, seed=1), folder / "test.csv")
    files = {
        "data": save(patients(), folder / "train.csv"),
        "test_data": test,
        "out": folder / "run",
    }
    result = byzmd.simulate(problem="logistic", target="label", defense="mean", rounds=50, **files)
    return folder / "run", test, result["metrics"]["accuracy"]


def test_predictions_on_the_test_rows_have_the_runs_accuracy(run):
    folder, test, accuracy = run
    done = predict(folder, test, "--keep", "label")
    frame = pl.read_csv(io.StringIO(done.stdout))
    assert frame.columns == ["prediction", "probability_sick", "probability_well", "label"]
    assert (frame["prediction"] == frame["label"]).mean() == accuracy
    assert f"accuracy {accuracy:.4g} (" in done.stderr


def test_a_written_file_keeps_formulas_as_text_and_a_new_category_is_named(run, tmp_path):
    new = save("id,age,site,dose,cost\n=1+1,50,east,,900\n-7,60,west,,990\n", tmp_path / "new.csv")
    done = predict(run[0], new, "--keep", "id", "--out", tmp_path / "out.tsv")
    assert (done.returncode, done.stdout) == (0, "")
    assert "line 2, column 'site': unseen categories ('east')" in done.stderr
    assert pl.read_csv(tmp_path / "out.tsv", separator="\t")["id"].to_list() == ["'=1+1", "-7"]


def test_a_missing_column_is_bad_input(run, tmp_path):
    done = predict(run[0], save(patients().drop("age"), tmp_path / "new.csv"))
    assert (done.returncode, done.stdout) == (2, "")
    assert "new.csv: no column 'age'" in done.stderr


def test_the_table_is_never_overwritten(run):
    folder, test, _ = run
    before = test.read_bytes()
    assert predict(folder, test, "--out", test).returncode == 2
    assert test.read_bytes() == before


def test_without_a_file_the_coefficients_are_listed(run):
    model = byzmd.load(run[0])
    listed = {
        row["column"]: row["coefficient"] for row in json.loads(predict(run[0], "--json").stdout)
    }
    assert listed == {**model.coefficients, "(intercept)": model.intercept}


def test_a_portfolios_returns_come_with_their_dates(tmp_path):
    data = save(
        "date,a,b\n2024-01-03,121,242\n2024-01-01,100,200\n2024-01-02,80,160\n", tmp_path / "p"
    )
    prices = pl.read_csv(
        datasets.prices(tmp_path / "all.csv", 50, 2), new_columns=["date", "a", "b"]
    )
    settings = {"problem": "portfolio", "defense": "mean", "rounds": 5, "out": tmp_path / "run"}
    byzmd.simulate(data=save(prices, tmp_path / "all.csv"), **settings)
    frame = pl.read_csv(io.StringIO(predict(tmp_path / "run", data).stdout))
    assert frame["date"].to_list() == ["2024-01-02", "2024-01-03"]
    assert frame["return"].to_list() == pytest.approx([-0.2, 0.5125])


@pytest.mark.parametrize(
    "locale", [{"PYTHONIOENCODING": "cp1252"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}]
)
def test_any_letters_work_under_any_locale(tmp_path, locale):
    text = patients().write_csv().replace("sick", "болен").replace("name", "Größe")
    data = save(text.encode("utf-16"), tmp_path / "données.csv")
    settings = {"problem": "logistic", "target": "label", "defense": "mean", "rounds": 30}
    byzmd.simulate(**settings, data=data, encoding="utf-16", out=tmp_path / "é")
    command = [sys.executable, "-m", "byzmd", "predict", tmp_path / "é", data, "--keep", "Größe"]
    printed = subprocess.check_output([*command, "--encoding", "utf-16"], env=os.environ | locale)
    frame = pl.read_csv(printed)
    wanted = byzmd.load(tmp_path / "é").predict(data, encoding="utf-16").tolist()
    assert frame["prediction"].to_list() == wanted and "болен" in wanted
    assert frame["Größe"][0] == "Patient 0-0"


def test_only_earlier_predictions_are_replaced(run, tmp_path):
    folder, test, _ = run
    other = save(patients(), tmp_path / "site.csv")
    for out in (other, folder.parent / "train.csv", *folder.iterdir(), tmp_path / "p.xlsx"):
        with pytest.raises(byzmd.InputError, match=r"--out .* (would replace|should end in)"):
            predict_here(folder, test, out, None, None, False)
    for name in ("p.csv", "p.tsv", "p.parquet"):
        for file in (test, None, other):
            predict_here(folder, file, tmp_path / name, None, None, False)
    assert len(pl.read_parquet(tmp_path / "p.parquet")) == 300


@pytest.mark.parametrize(
    "text",
    [
        "prediction,probability_sick,probability_well,reviewed by\nsick,0.9,0.1,north\n",
        "prediction,probability_sick,probability_well\nsick,0.9,0.1\nall checked\n",
        "prediction,probability_sick,probability_well\nsick,0.9,0.1,call back\n",
        "prediction,actual\n1,0\n",
        "return,risk\n0.1,0.2\n",
        "asset,weight\ngold,1\n",
    ],
)
def test_a_users_own_file_that_only_starts_like_predictions_stays(run, tmp_path, text):
    with pytest.raises(byzmd.InputError, match="would replace"):
        predict_here(run[0], run[1], out := save(text, tmp_path / "p.csv"), None, None, False)
    assert out.read_text() == text


@pytest.mark.parametrize("name", ["p[1].csv", "p[1].parquet"])
def test_a_kept_column_is_replaced_only_while_the_table_has_it(run, tmp_path, name):
    new = save(patients(5).with_columns(pl.lit("a").alias("=ward")), tmp_path / "new.csv")
    for keep in ["=ward", "age"], ["=ward"]:
        predict_here(run[0], new, tmp_path / name, keep, None, False)
    with pytest.raises(byzmd.InputError, match="would replace"):
        predict_here(run[0], run[1], tmp_path / name, None, None, False)


@pytest.mark.parametrize("json_too", [False, True])
def test_control_characters_are_spelled_out(run, tmp_path, capsys, json_too):
    note = "\x1b[31mred\x07\x9b2J"
    new = save(patients(3).with_columns(pl.lit(note).alias(f"n{note}")), tmp_path / "new.csv")
    predict_here(run[0], new, None, [f"n{note}"], None, json_too)
    printed = capsys.readouterr().out
    assert printed.replace("\n", "").isprintable()
    assert json.loads(printed)[0][f"n{note}"] == note if json_too else r"\x1b[31mred" in printed
