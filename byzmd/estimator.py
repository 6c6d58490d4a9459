"""What scikit-learn asks of a fitted estimator. It is imported only once it calls."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.brief import TABLE_PROBLEMS
from byzmd.common.errors import InputError
from byzmd.common.tables.names import listing
from byzmd.common.tables.reading.read import as_table
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema import Column, Schema


class FittedEstimator(ABC):
    """Lets a model be scored, inspected and calibrated, but not trained again."""

    problem: str

    @property
    @abstractmethod
    def classes(self) -> list[Any]: ...

    @abstractmethod
    def predict(self, table: Any) -> Array: ...

    @property
    @abstractmethod
    def _schema(self) -> Schema: ...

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
        if self._schema.target is None:
            raise InputError("a portfolio has no target to score against")
        predicted, answers = self.predict(X), as_table({"y": np.ravel(y)}, ["y"])
        weights = np.ones(len(answers)) if sample_weight is None else np.asarray(sample_weight)
        if not len(predicted) == len(answers) == len(weights):
            raise InputError(f"X has {len(predicted):,} rows, and y or sample_weight has not")
        return score_of(predicted, answers, replace(self._schema.target, name="y"), weights)[0]

    def fit(self, X: Any = None, y: Any = None, **_: Any) -> NoReturn:
        """scikit-learn knows an estimator by this method."""
        raise InputError(
            "this model is trained already; where scikit-learn would fit it, wrap it in "
            "sklearn.frozen.FrozenEstimator"
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {}

    def __sklearn_clone__(self) -> "FittedEstimator":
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

    @property
    def _estimator_type(self) -> str | None:
        """Before version 1.6, scikit-learn reads this in place of the tags."""
        return {"logistic": "classifier", "linear": "regressor"}.get(self.problem)


def score_of(
    predicted: Array, answers: Table, target: Column, weights: Array | float = 1.0
) -> tuple[float, int]:
    """The accuracy or the R², and the number of rows that have an answer."""
    if target.categories:
        labels = answers.labels(target.name)
        truth = labels.positions(target.categories)
        known = (labels.codes >= 0) | (truth >= 0)
    else:
        known = ~np.isnan(truth := answers.numbers(target.name, target.missing))
    if not (weights * known).any():
        raise InputError(f"{target.name} holds no answer to score against")
    predicted, truth, weights = predicted[known], truth[known], (weights * known)[known]
    if target.categories:
        right = (truth >= 0) & (np.array(target.categories)[truth] == predicted.astype(str))
        return float(np.average(right, weights=weights)), len(truth)
    error = np.average((truth - predicted) ** 2, weights=weights)
    variance = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
    return float(1 - error / variance) if variance else float(error == 0), len(truth)
