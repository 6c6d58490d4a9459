"""A trained model, read back from its folder."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from byzmd.common import Array, InputError, Record
from byzmd.common.brief import LOOP, TABLE_PROBLEMS
from byzmd.common.files.model_folder import SCHEMA, StoredModel
from byzmd.common.problems.layout import Layout
from byzmd.common.problems.supervised import all_scores
from byzmd.common.problems.table import class_scores, softmax
from byzmd.common.tables.names import listing
from byzmd.common.tables.reading.read import as_table
from byzmd.common.tables.reading.returns import returns
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.rows.encode import doubts, encode_features, encode_target
from byzmd.common.tables.schema import Schema
from byzmd.master.record.result import latest_model


def load(folder: str | PathLike[str], *, sort_classes: bool = False) -> "Model":
    """The model in a run folder, or in the folder that a worker kept.

    `sort_classes` puts the classes in scikit-learn's order, where the run had another.
    """
    stored = latest_model(Path(folder))
    schema = table_schema(stored) if sort_classes else None
    if not (schema and schema.target and schema.problem == "logistic"):
        return Model(stored)
    order = np.argsort(Model(stored).classes)
    target = replace(schema.target, categories=tuple(schema.classes[index] for index in order))
    lines = class_scores(stored.weights.reshape(-1, schema.width))[order]
    weights = lines[1] - lines[0] if len(order) == 2 else lines.ravel()
    return Model(replace(stored, weights=weights, schema=replace(schema, target=target).to_json()))


def table_schema(stored: StoredModel) -> Schema:
    if stored.schema is None:
        raise InputError(
            "this model is not of a table; byzmd.load(DIR).weights holds its weights, "
            "and byzmd.torch.state_dict(DIR) a PyTorch module's"
        )
    schema = Schema.from_json(stored.schema)
    if stored.weights.shape != (schema.outputs * schema.width,):
        raise InputError(f"the model's weights do not fit its {SCHEMA}: they are of two runs")
    return schema


def unscaled(stored: StoredModel) -> Array:
    """The weights that give the same scores from the user's own units, a line for each score."""
    schema = table_schema(stored)
    matrix = stored.weights.reshape(-1, schema.width).astype(np.float64)
    if schema.target is None:
        return matrix
    count = len(schema.numbers)
    matrix[:, :count] /= [column.scale or np.inf for column in schema.numbers]
    matrix[:, count:-1] *= [c.height for c in schema.texts for _ in c.categories or ()]
    matrix[:, -1] -= matrix[:, :count] @ [column.center for column in schema.numbers]
    matrix *= schema.target.scale
    matrix[:, -1] += schema.target.center
    return matrix


class _NoProbabilities(InputError, AttributeError):
    pass


class Model:
    """Every model has `weights`; the rest is for the problems on tables.

    A `table` is a file's path, a pandas or Polars data frame, a dict of columns or a list of
    dicts. Its columns can come in any order, and others than the model's are passed over. An
    array has the columns of `feature_names_in_`. `encoding` is that of a file, by default UTF-8.
    """

    def __init__(self, stored: StoredModel) -> None:
        self.weights: Array = stored.weights
        """As trained: flat and, for a table, on scaled features."""
        self.buffers: Array | None = stored.buffers
        self.problem: str = stored.problem.name or "custom"
        self._stored = stored
        self._estimator_type = {"logistic": "classifier", "linear": "regressor"}.get(self.problem)
        """Before version 1.6, scikit-learn reads this in place of the tags."""

    def __repr__(self) -> str:
        return f"<byzmd model: {self.problem}, {self.weights.size:,} weights>"

    @property
    def arrays(self) -> dict[str, Array]:
        """Of a loop of your own: its tensors by name, as floats, without the frozen ones."""
        if self.problem != LOOP:
            raise InputError("only the model of a loop has `arrays`; this one has `weights`")
        return Layout.from_json(self._stored.fixed or "").named(self.weights, self.buffers)

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of the probabilities: numbers if all of them are."""
        names = () if self.problem == "cox" else self._schema.classes
        for kind in (int, float):
            with suppress(ValueError):
                if all(str(kind(name)) == name for name in names):
                    return [kind(name) for name in names]
        return list(names)

    @property
    def coefficients(self) -> Record:
        """By column, for one unit of it; a category is "COLUMN=VALUE", and an asset has its weight.

        Each is a number, or with more than two classes a dict by class. With two, they add up
        to the log-odds of the second.
        """
        names = [column.name for column in self._schema.numbers]
        names += [f"{c.name}={value}" for c in self._schema.texts for value in c.categories or ()]
        return dict(zip(names, map(self._by_class, unscaled(self._stored).T), strict=False))

    @property
    def intercept(self) -> Any:
        return self._by_class(unscaled(self._stored)[:, -1]) if self._schema.target else 0.0

    def predict(self, table: Any, *, encoding: str | None = None) -> Array:
        """Each row's label, value or relative risk; for a portfolio, its return in each period."""
        schema, table = self._schema, self._table(table, encoding)
        if schema.target is None:
            assets = [asset.name for asset in schema.columns]
            return np.asarray(returns(table, assets, schema.quotes)[0] @ self.weights)
        scores = self._scores(table)
        if self.problem == "cox":
            return np.asarray(np.exp(scores[0]))
        if schema.classes:
            return np.asarray(np.array(self.classes)[class_scores(scores).argmax(0)])
        return np.asarray(schema.target.center + schema.target.scale * scores[0])

    @property
    def predict_proba(self) -> Callable[..., Array]:
        """Only a logistic model has this, since libraries know a classifier by it."""
        if self.problem != "logistic":
            raise _NoProbabilities(f"a {self.problem} model gives no probabilities")

        def predict_proba(table: Any, *, encoding: str | None = None) -> Array:
            """A row of probabilities for each row, in the order of `classes`."""
            return softmax(class_scores(self._scores(self._table(table, encoding)))).T

        return predict_proba

    @cached_property
    def _schema(self) -> Schema:
        return table_schema(self._stored)

    def _table(self, table: Any, encoding: str | None) -> Table:
        return as_table(table, [column.name for column in self._schema.columns], encoding)

    def _scores(self, table: Table) -> Array:
        rows = encode_features(table, self._schema)
        for doubt in doubts(table, self._schema, strictly=True):
            warnings.warn(doubt, stacklevel=3)
        return all_scores(self.weights, rows, self._schema.width)

    def _by_class(self, values: Array) -> Any:
        if len(values) == 1:
            return float(values[0])
        return dict(zip(self.classes, values.tolist(), strict=True))

    # What scikit-learn asks of a fitted estimator. It is imported only once it calls.

    @property
    def classes_(self) -> Array:
        if self.problem != "logistic":
            raise AttributeError(f"a {self.problem} model has no classes")
        if self.classes != sorted(self.classes):
            warnings.warn(
                f"the classes {listing(map(str, self.classes))} are not in scikit-learn's order, "
                "so its AUC and log loss will be wrong; use byzmd.load(DIR, sort_classes=True)",
                stacklevel=2,
            )
        return np.array(self.classes)

    @property
    def feature_names_in_(self) -> Array:
        if self.problem not in TABLE_PROBLEMS:
            raise AttributeError(f"a {self.problem} model has no columns")
        return np.array([column.name for column in self._schema.columns], object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of a logistic model, or the R² of a linear one, on rows with an answer."""
        if (target := self._schema.target) is None or self.problem == "cox":
            raise InputError(f"a {self.problem} model has neither an accuracy nor an R²")
        predicted, answers = self.predict(X), as_table({target.name: np.ravel(y)}, ())
        weights = np.ones(len(answers)) if sample_weight is None else np.asarray(sample_weight)
        if not len(predicted) == len(answers) == len(weights):
            raise InputError(f"X has {len(predicted):,} rows, and y or sample_weight has not")
        truth, known = encode_target(answers, target)
        predicted, truth, weights = predicted[known], truth[known], weights[known]
        if self.classes:
            right = (truth >= 0) & (np.array(self.classes)[truth] == predicted)
            return float(np.average(right, weights=weights))
        error = np.average(((predicted - target.center) / target.scale - truth) ** 2, None, weights)
        variance = np.cov(truth, aweights=weights, ddof=0)
        return float(1 - error / variance) if variance else float(error == 0)

    def fit(self, X: Any = None, y: Any = None, **_: Any) -> NoReturn:
        """scikit-learn knows an estimator by this method."""
        raise InputError(
            "this model is trained already; where scikit-learn would fit it, wrap it in "
            "sklearn.frozen.FrozenEstimator"
        )

    def get_params(self, deep: bool = True) -> Record:
        return {}

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags() if self.problem == "logistic" else None,
            regressor_tags=RegressorTags() if self.problem == "linear" else None,
            input_tags=InputTags(allow_nan=True, string=True, categorical=True),
        )
