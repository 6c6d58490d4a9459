"""Whether a column holds numbers or text."""

import re
from itertools import chain
from typing import Literal

import polars as pl

from byzmd.common.tables.limits import MOST_GRADES
from byzmd.common.tables.names import key, label_key
from byzmd.common.tables.reading import numerals

Kind = Literal["number", "text", "empty", "id", "date"]
"""The last two would spoil a model. `survey` tells them from other numbers and text."""
SAMPLE = 2_000
"""Cells that decide a column's kind."""


def kind_of(cells: pl.Series) -> Kind:
    if cells.dtype != pl.String:
        return "empty" if cells.is_empty() else "number" if cells.dtype.is_numeric() else "text"
    sample = cells.gather_every(len(cells) // SAMPLE + 1)
    if 2 * sample.cast(pl.Float64, strict=False).is_finite().sum() > len(sample):
        return "number"
    values = numerals.tidy(sample).drop_nulls()
    if values.is_empty():
        values = numerals.tidy(cells).drop_nulls()
    parsed = max(numerals.parse(values, mark).count() for mark in numerals.MARKS)
    return "empty" if values.is_empty() else "number" if 2 * parsed > len(values) else "text"


def text_among_grades(cells: pl.Series) -> str | None:
    """The 3+ of a column such as 0, 1, 2, 3+, or the code 250.10 beside 250.1.

    A <0.5 among measurements is no grade.
    """
    if cells.dtype != pl.String or any(c.n_unique() > MOST_GRADES for c in (cells[:SAMPLE], cells)):
        return None
    values = sorted(cells.unique().drop_nulls())
    codes = set(map(label_key, values))
    twins = (code for code in sorted(codes) if "." in key(code) and key(code) in codes - {code})
    ranges = [value for value in values if re.search(numerals.RANGE, value)]
    has_fractions = any(re.search(r"[0-9][.,][0-9]*[1-9]", one) for one in {*values} - {*ranges})
    return next(chain(twins, () if has_fractions else ranges), None)
