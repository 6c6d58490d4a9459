"""A model outside byzmd: in ONNX Runtime, and in scikit-learn."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import cross_val_score
from support import datasets
from support.imports import imports_of
from support.tables import patients, save

import byzmd
from byzmd.cli.files import export

NEW = patients(120, seed=1).drop("name")
FRAME = NEW.to_dict(as_series=False)
SITES = {"north": "Zürich (a+b)", "south": "Straße 1", "west": "1.5"}


@pytest.fixture
def train(tmp_path):
    def trained(frame=None, **settings):
        data = save(patients() if frame is None else frame, tmp_path / "train.csv")
        defaults = {"problem": "logistic", "target": "label", "defense": "mean", "workers": 2}
        byzmd.simulate(**defaults | settings, data=data, out=tmp_path / "run", rounds=60, seed=0)
        return tmp_path / "run"

    return trained


def run_onnx(path, frame):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(path, full_check=True)
    session, feed = runtime.InferenceSession(path), {}
    for column in session.get_inputs():
        cells = frame[column.name.removeprefix("input_")]
        is_text = column.type == "tensor(string)"
        cells = cells.cast(pl.String).fill_null("") if is_text else cells.cast(pl.Float64)
        feed[column.name] = cells.to_numpy()
    return session.run(None, feed), session.get_modelmeta().custom_metadata_map


def awkward(frame):
    return frame.with_columns(
        pl.col("site").replace(SITES),
        prediction=7,
        ward=pl.format("w{}", pl.col("age") % 12),
        gene=pl.Series(["BB", "Bb", "bb", "7.1", "7.10"] * (len(frame) // 5)),
        decade=pl.col("age") // 30,
        children=pl.Series(["0", "1", "2", "3+"] * (len(frame) // 4)),
    )


@pytest.mark.filterwarnings("ignore:.*unseen categories")
@pytest.mark.parametrize("target", ["label", "site", "decade", "cost"])
def test_onnx_runtime_gives_the_same_predictions_from_raw_columns(train, target):
    pytest.importorskip("onnx")
    problem = "linear" if target == "cost" else "logistic"
    folder = train(awkward(patients()), problem=problem, target=target)
    export(folder, "onnx", None)
    sites = [" zÜRICH  (A+B) ", "STRASSE 1", "01.50", "unseen", None, "Zürich (aab)", "105", "NA"]
    new = awkward(NEW).with_columns(
        site=pl.Series(sites * 15),
        children=pl.Series(["0.0", "01", "２", "３＋", "3", None] * 20),
        gene=pl.Series(["BB", " Bb", "ｂｂ", "bB", "7.10", "7.1"] * 20),
    )
    assert new["dose"].null_count()
    (predicted, *chances), about = run_onnx(folder / "model.onnx", new)
    model = byzmd.load(folder)
    if problem == "linear":
        np.testing.assert_allclose(predicted, model.predict(new), rtol=1e-12)
    else:
        assert predicted.tolist() == model.predict(new).tolist()
        np.testing.assert_allclose(chances[0], model.predict_proba(new), atol=1e-12)
        assert json.loads(about["classes"]) == model.classes


def test_export_refuses_what_it_cannot_do_and_keeps_the_files(train, tmp_path):
    pytest.importorskip("onnx")
    prices = pl.read_csv(datasets.prices(tmp_path / "p.csv", 50, 3, 0))
    folder = train(prices, problem="portfolio", target=None)
    with pytest.raises(byzmd.InputError, match="a portfolio is only its weights"):
        export(folder, "onnx", None)
    with pytest.raises(byzmd.InputError, match="format"):
        export(folder, "pmml", None)
    with pytest.raises(byzmd.InputError, match=r"is no \.onnx file"):
        export(folder, "onnx", folder / "model.safetensors")


@pytest.fixture
def pandas_rows():
    return pytest.importorskip("pandas").DataFrame(FRAME)


def test_scikit_learn_inspects_scores_and_calibrates_a_classifier(train, pandas_rows):
    model = byzmd.load(train(ignore="cost"))
    assert model.feature_names_in_.tolist() == ["age", "site", "dose"]
    X, y = pandas_rows[model.feature_names_in_], pandas_rows["label"]
    for rows in (X, X.to_numpy()):
        found = permutation_importance(model, rows, y, scoring="roc_auc", random_state=0)
        assert found.importances_mean.argsort().tolist() == [2, 1, 0]
    auc = metrics.roc_auc_score(y, model.predict_proba(X)[:, 1])
    assert metrics.get_scorer("roc_auc")(model, X, y) == auc > 0.95
    assert model.score(X, y) == metrics.accuracy_score(y, model.predict(X))
    curve = partial_dependence(model, X.astype({"age": float}), ["age"])["average"][0]
    assert curve[0] > 0.8 and curve[-1] < 0.2
    assert CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y).score(X, y) > 0.85
    assert cross_val_score(FrozenEstimator(model), X, y, cv=3).mean() > 0.85
    with pytest.raises(byzmd.InputError, match="trained already"):
        model.fit(X, y)
    with pytest.raises(byzmd.InputError, match=r"the 3 columns 'age', 'site', 'dose'; .* \(2, 4\)"):
        model.predict(np.zeros((2, 4)))


def test_scikit_learn_scores_a_regressor(train, pandas_rows):
    model = byzmd.load(train(problem="linear", target="cost", ignore="label"))
    X, y = pandas_rows[model.feature_names_in_], pandas_rows["cost"]
    r2 = metrics.r2_score(y, model.predict(X), sample_weight=X["age"])
    assert model.score(X, y, sample_weight=X["age"]) == pytest.approx(r2)
    assert permutation_importance(model, X, y, random_state=0).importances_mean.argmax() == 0
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    ("target", "classes"), [("label", ["well", "sick"]), ("site", ["west", "north", "south"])]
)
def test_classes_in_another_order_can_be_sorted(train, tmp_path, pandas_rows, target, classes):
    folder = train(target=target, schema=save(f"classes = {classes}", tmp_path / "s.toml"))
    model, ordered = byzmd.load(folder), byzmd.load(folder, sort_classes=True)
    with pytest.warns(UserWarning, match="sort_classes=True"):
        assert model.classes_.tolist() == classes
    assert ordered.classes_.tolist() == sorted(classes)
    wanted = model.predict_proba(pandas_rows)[:, np.argsort(classes)]
    np.testing.assert_allclose(ordered.predict_proba(pandas_rows), wanted)


def test_a_model_needs_no_scikit_learn(train):
    asked = imports_of(f"import byzmd; byzmd.load({str(train())!r}).classes_")
    assert "byzmd.model" in asked and "sklearn" not in asked
