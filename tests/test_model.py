import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import r2_score
from support import datasets
from support.tables import patients, save

import byzmd

NEW = patients(50, seed=1)


@pytest.fixture
def train(tmp_path):
    def trained(frame=None, out="run", **settings):
        defaults = {"problem": "logistic", "target": "label", "defense": "mean", "workers": 2}
        data = save(patients() if frame is None else frame, tmp_path / "train.csv")
        test = save(NEW if frame is None else frame, tmp_path / "test.csv")
        files = {"data": data, "test_data": test, "out": tmp_path / out}
        result = byzmd.simulate(**defaults | files | settings, rounds=60, seed=0)
        return byzmd.load(tmp_path / out), result["metrics"]

    return trained


def by_hand(model, row, label=None):
    """A row's score from the coefficients alone."""
    cells = {f"{n}={v}" if isinstance(v, str) else n: v for n, v in row.items()}
    terms = [(model.intercept, 1)] + [
        (slope, 1 if isinstance(cells[name], str) else cells[name])
        for name, slope in model.coefficients.items()
        if name in cells
    ]
    return sum((slope if label is None else slope[label]) * value for slope, value in terms)


def test_a_classifier_reproduces_its_runs_accuracy_and_its_own_log_odds(train):
    model, metrics = train()
    assert np.mean(model.predict(NEW) == NEW["label"].to_numpy()) == metrics["accuracy"] > 0.9
    full = NEW.drop_nulls()
    odds = [by_hand(model, row) for row in full.to_dicts()]
    np.testing.assert_allclose(model.predict_proba(full)[:, 1], expit(odds))


def test_many_classes_have_coefficients_each(train):
    model, _ = train(target="site")
    row = NEW.drop_nulls().to_dicts()[0]
    scores = [by_hand(model, row, label) for label in model.classes]
    assert model.classes == ["north", "south", "west"]
    np.testing.assert_allclose(model.predict_proba([row])[0], softmax(scores))


def test_a_regression_predicts_and_explains_in_the_users_units(train):
    frame = patients(600).with_columns(ward="w" + (pl.int_range(600) % 20).cast(str), flat=4)
    model, metrics = train(frame, problem="linear", target="cost", ignore="label")
    assert r2_score(frame["cost"], model.predict(frame)) == pytest.approx(metrics["r2"])
    assert model.coefficients["age"] == pytest.approx(20, abs=2)
    full = frame.drop_nulls()
    np.testing.assert_allclose(model.predict(full), [by_hand(model, r) for r in full.to_dicts()])
    with pytest.raises(byzmd.InputError, match="no probabilities"):
        model.predict_proba(frame)


def test_every_form_of_table_gives_the_same_predictions(train, tmp_path):
    model, _ = train()
    path = tmp_path / "test.csv"
    forms = [str(path), pd.read_csv(path), pd.read_csv(path).convert_dtypes(), NEW.to_dicts()]
    forms += [NEW.to_dict(as_series=False), NEW.select("site", "dose", "cost", AGE="age")]
    for form in forms:
        np.testing.assert_allclose(model.predict_proba(form), model.predict_proba(NEW))
    with pytest.raises(byzmd.InputError, match="a table is a file's path"):
        model.predict(4)


def test_labels_that_are_numbers_come_back_as_numbers(train):
    frame = patients().with_columns(label=10 * (pl.col("age") // 30))
    model, metrics = train(frame)
    assert model.classes == [0, 10, 20]
    assert np.mean(model.predict(frame) == frame["label"].to_numpy()) == metrics["accuracy"]


def test_an_unseen_category_warns_and_a_missing_column_fails(train):
    model, _ = train()
    with pytest.warns(UserWarning, match=r"row 1, column 'site': unseen categories \('east'\)"):
        unseen = model.predict_proba(NEW.with_columns(site=pl.lit("east")))
    np.testing.assert_array_equal(unseen, model.predict_proba(NEW.with_columns(site=None)))
    with pytest.raises(byzmd.InputError, match="no columns 'age', 'dose'"):
        model.predict(NEW.drop("age", "dose"))


def test_a_row_with_nothing_to_go_on_keeps_its_place_and_warns(train):
    model, _ = train()
    with pytest.warns(UserWarning, match="row 2: no value in any of the model's columns"):
        assert len(model.predict([NEW.row(0, named=True), {"name": "a footnote"}])) == 2


def test_a_portfolio_lists_its_weights_by_asset(train, tmp_path):
    prices = pl.read_csv(datasets.prices(tmp_path / "prices.csv", days=100, assets=3))
    model, metrics = train(prices, problem="portfolio", target=None)
    assert model.coefficients == {f"asset{i}": model.weights[i] for i in range(3)}
    assert model.predict(prices).mean() == pytest.approx(metrics["mean_return"])


def test_another_problem_has_only_weights(tmp_path):
    byzmd.simulate(dim=7, rounds=3, defense="mean", out=tmp_path / "run")
    model = byzmd.load(tmp_path / "run")
    assert model.weights.shape == (7,)
    with pytest.raises(byzmd.InputError, match="not of a table"):
        model.predict(NEW)


def test_a_schema_from_another_run_is_refused(train, tmp_path):
    train(out="first"), train(out="second", target="site")
    shutil.copy(tmp_path / "second" / "schema.json", tmp_path / "first")
    with pytest.raises(byzmd.InputError, match="do not fit"):
        byzmd.load(tmp_path / "first").predict(NEW)


def test_values_far_from_those_trained_on_name_their_column(train):
    model, _ = train(patients().with_columns(age=pl.format("{}%", "age")))
    with pytest.raises(byzmd.InputError, match=r"column 'age': '\d+' is far from what the model"):
        model.predict(NEW)
    model, _ = train(out="plain")
    for ages in ("45%", -99, 4500):
        with pytest.warns(UserWarning, match="row 1, column 'age'.* is far from"):
            model.predict(NEW.head(1).with_columns(age=pl.lit(ages)))


def test_only_a_classifier_has_probabilities(train):
    assert hasattr(train()[0], "predict_proba")
    model, _ = train(out="linear", problem="linear", target="cost")
    assert not hasattr(model, "predict_proba")
    with pytest.raises(byzmd.InputError, match="gives no probabilities"):
        model.predict_proba(NEW)


def test_the_model_settles_whether_a_point_groups_thousands(train, tmp_path):
    model, _ = train()
    row = {"age": [61.125], "site": ["north"], "dose": [1250], "cost": [990]}
    path = save("age;site;dose;cost\n61.125;north;1.250;990\n", tmp_path / "new.csv")
    np.testing.assert_array_equal(model.predict_proba(path), model.predict_proba(row))
