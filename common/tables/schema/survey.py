"""What one table says about a column: its center and spread, or its common values."""

import logging
import math
import re

import numpy as np
import polars as pl

from byzmd.common.arrays import Array
from byzmd.common.brief import ProblemSettings
from byzmd.common.errors import InputError
from byzmd.common.tables.limits import MAX_CATEGORIES, MAX_TEXT
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading.kinds import Kind
from byzmd.common.tables.reading.returns import date_column
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema import SPARSE_REACH

log = logging.getLogger("byzmd")

RARE = 3
"""A text value in fewer rows than this is never written down or sent."""
_NAMELESS = re.compile(r"\(index\)|unnamed: \d+(\.\d+|_level_\d+)?|\.\.\.\d+")
"""What `Table`, pandas and R's readr call a column that had no name, most often a saved index."""
_RESET_INDEX = ("index", "level_0")
"""What pandas calls an index that it has made a column."""


def kinds(table: Table, settings: ProblemSettings) -> dict[str, Kind]:
    """The columns that could be features or assets."""
    others = [*settings.ignore, settings.target]
    if settings.name == "portfolio":
        others = [*settings.ignore, date_column(table) or ""]
    return kinds_without(table, others)


def kinds_without(table: Table, others: list[str]) -> dict[str, Kind]:
    """The columns apart from the `others` and a saved index."""
    left_out = set(map(key, others))
    names = [name for name in table.names if key(name) not in left_out]
    if indexes := [name for name in names if _is_index(table, name)]:
        log.info(
            "%s: left out %s, as a saved index; to use such a column, rename it",
            table.source, listing(indexes),
        )  # fmt: skip
    return {name: table.kind(name) for name in names if name not in indexes}


def is_nameless(name: str) -> bool:
    return bool(_NAMELESS.fullmatch(key(name)))


def _is_index(table: Table, name: str) -> bool:
    if key(name) not in _RESET_INDEX:
        return is_nameless(name)
    numbers = table.text(name).str.strip_chars().cast(pl.UInt64, strict=False)
    return numbers.drop_nulls().n_unique() == len(table)


def center_and_spread(values: Array) -> tuple[float, float] | None:
    """The mean and the standard deviation, widened for a column that is nearly constant.

    A pixel that is lit in one image of 5,000 would otherwise stand 70 deviations out.
    """
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return None
    usual = np.median(values[:: len(values) // 10_000 + 1])
    offsets = values[values != usual] - usual
    if not len(offsets):
        return float(usual), 0.0
    typical = math.sqrt(np.mean(offsets**2))
    return float(values.mean()), max(float(values.std()), typical / SPARSE_REACH)


def is_identifier(table: Table, name: str) -> bool:
    """Whether most rows have a value of their own, as with names, dates and free text."""
    cells = table.text(name).drop_nulls()
    return cells.n_unique() > max(20, len(cells) // 2)


def common_values(table: Table, name: str, least: int = RARE) -> list[str]:
    """The values in at least `least` rows, the commonest first."""
    labels = table.labels(name)
    pairs = zip(labels.names, labels.counts, strict=True)
    return [text for text, count in pairs if count >= least and len(text) <= MAX_TEXT]


def check_classes(table: Table, name: str) -> None:
    """Refuse a target that is plainly no list of classes."""
    count = len(table.labels(name).names)
    if count > min(MAX_CATEGORIES, max(100, len(table) // 2)) or (
        count > 20 and table.kind(name) == "number" and np.nansum(table.numbers(name) % 1)
    ):
        raise InputError(
            f"{table.source}: column {quote(name)} has {count:,} different values, too many for "
            "classes; to predict a number use --problem linear"
        )
