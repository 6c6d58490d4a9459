"""What every party must agree on to turn a table into the same numbers."""

import json
import math
from dataclasses import asdict, astuple, dataclass
from typing import Self

from byzmd.common import InputError, typed
from byzmd.common.brief import TABLE_PROBLEMS
from byzmd.common.tables.limits import (
    MAX_CATEGORIES,
    MAX_COLUMNS,
    MAX_FEATURES,
    MAX_NUMBER,
    MAX_TEXT,
    SPARSE_REACH,
)
from byzmd.common.tables.names import key, label_key, quote

VERSION = 2
"""Version 1 had no `missing` or `reference` in a column, and is read as it stands."""
QUOTES = ("prices", "returns", "percent", "ratios")
"""What the cells of a portfolio's table can be."""


@dataclass(frozen=True)
class Column:
    """Text if it has `categories`; else a number x, encoded as (x - center) / scale.

    A scale of 0 marks a number that tells nothing: it is encoded as 0. A number among `missing`
    is a code for "no value", and counts as an empty cell.
    """

    name: str
    categories: tuple[str, ...] | None = None
    center: float = 0.0
    scale: float = 1.0
    missing: tuple[float, ...] = ()
    reference: str | None = None
    """The category or class that the coefficients of the others are against; else the first."""

    def __post_init__(self) -> None:
        _require(_is_text(self.name), f"a column's name is text of 1 to {MAX_TEXT} characters")
        where = f"column {quote(self.name)}"
        numbers = (self.center, self.scale, *self.missing)
        _require(all(abs(x) <= MAX_NUMBER for x in numbers), f"{where} needs finite numbers")
        _require(self.scale >= 0, f"{where} needs a scale of 0 or more")
        _require(len(self.missing) <= MAX_CATEGORIES, f"{where} has too many codes for missing")
        if self.categories is not None:
            _require(
                0 < len(self.categories) <= MAX_CATEGORIES and all(map(_is_text, self.categories)),
                f"{where} needs 1 to {MAX_CATEGORIES} values of up to {MAX_TEXT} characters",
            )
            labels = set(map(label_key, self.categories))
            _require(len(labels) == len(self.categories), f"{where} lists a value twice")
        is_known = self.reference in (None, *(self.categories or ()))
        _require(is_known, f"{where} has a reference that is none of its categories")

    @property
    def height(self) -> float:
        """A category's indicator. One of many is seldom on, and at 1 would learn too slowly."""
        return min(max(1.0, math.sqrt(len(self.categories or ())) / 2), SPARSE_REACH)


@dataclass(frozen=True)
class Extent:
    """The extremes of all encoded training rows, from which the theorem's constants follow."""

    l2: float
    """The longest row of features in the 2-norm."""
    max: float
    """And in the max norm."""
    outcome: float
    """The largest magnitude of a scaled target, or a portfolio's worst loss in one period."""

    def __post_init__(self) -> None:
        _require(all(0 <= x <= MAX_NUMBER for x in astuple(self)), "its extent is invalid")


@dataclass(frozen=True)
class Schema:
    """A row's features are its numbers, then one indicator for each category, then a 1."""

    problem: str
    columns: tuple[Column, ...]
    target: Column | None = None
    quotes: str | None = None
    """One of QUOTES where the user declared it; else each file's own cells decide."""
    extent: Extent | None = None
    """Known only where one process has seen every row."""

    def __post_init__(self) -> None:
        _require(self.problem in TABLE_PROBLEMS, "its problem is unknown")
        _require(self.quotes in (None, *QUOTES), f"quotes is one of {', '.join(QUOTES)}")
        _require(0 < len(self.columns) <= MAX_COLUMNS, f"it needs 1 to {MAX_COLUMNS:,} columns")
        _require(self.width <= MAX_FEATURES, f"it has over {MAX_FEATURES:,} features")
        names = [key(column.name) for column in (*self.columns, self.target) if column]
        _require(len(set(names)) == len(names), "it lists a column twice")
        if self.problem == "portfolio":
            _require(not self.target and not self.texts, "a portfolio has only numbers")
        elif self.problem == "cox":
            _require(len(self.classes) == 2, "cox needs two classes: censored, then the event")
        elif self.problem == "logistic":
            _require(len(self.classes) >= 2, "logistic needs two classes or more")
        else:
            varies = self.target is not None and self.target.scale > 0
            _require(varies and not self.classes, "linear needs a target that is a varying number")

    @property
    def numbers(self) -> list[Column]:
        return [column for column in self.columns if column.categories is None]

    @property
    def texts(self) -> list[Column]:
        return [column for column in self.columns if column.categories is not None]

    @property
    def classes(self) -> tuple[str, ...]:
        return (self.target and self.target.categories) or ()

    @property
    def width(self) -> int:
        """How many features a row has."""
        intercept = self.problem != "portfolio"
        return sum(len(column.categories or (0,)) for column in self.columns) + intercept

    @property
    def outputs(self) -> int:
        """How many weights a feature has. Two classes need one score between them."""
        return len(self.classes) if len(self.classes) > 2 else 1

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)}, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        with InputError.guard("invalid schema: it is not the JSON that a run writes"):
            fields = dict(json.loads(text))
            is_known = fields.pop("version") in range(1, VERSION + 1)
            _require(is_known, f"this byzmd reads only versions up to {VERSION}")
            schema: Self = typed(fields, cls)
        return schema


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise InputError(f"invalid schema: {fault}")


def _is_text(text: str) -> bool:
    return bool(text.strip()) and len(text) <= MAX_TEXT
