"""Numbers as people and spreadsheets write them, and whether a column holds numbers."""

import re
from itertools import chain
from string import ascii_lowercase
from typing import Literal

import numpy as np
import polars as pl

from byzmd.common.tables.limits import MOST_GRADES
from byzmd.common.tables.names import key, label_key

Mark = Literal[".", ","]
MARKS: tuple[Mark, Mark] = (".", ",")

MISSING = {
    *("", "na", "n/a", "nan", "null", "?", "<na>", "\\n"),
    *(".", "._", *(f".{letter}" for letter in ascii_lowercase)),  # As Stata and SAS write it.
    *("#n/a", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"),
}
"""Cells that hold no value, in lower case."""
MISSING_NUMBER = (*MISSING, "none", "-", "--", "–", "—", "n.a.", "missing")
"""Among text these can be labels."""
CURRENCY = r"[$€£¥₹]"
RANGE = (
    r"(?i)^\s*(?:(?:[<>]=?|[≤≥]|over|under|more than|less than)\s*N|N\s*(?:\+|or \w+)"
    r"|N\s*(?:[-–]|to)\s*N)\s*$"
).replace("N", r"[0-9]+(?:[.,][0-9]+)?")
"""A cell such as 3+, <1, 2-4 or 5 or more."""
_GROUPED = r"^[+-]?[1-9][0-9]{0,2}(?:(?:G[0-9]{2})*G[0-9]{3})+(?:M[0-9]*)?$"
_PLAIN = r"^[+-]?[0-9]*M?[0-9]*(?:[eE][+-]?[0-9]+)?$"
TWO_WAYS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}%?$"
"""A cell such as 1.250, which has either decimals or thousands."""
Kind = Literal["number", "text", "empty", "id", "date"]
"""The last two would spoil a model. `schema.features` tells them from other numbers and text."""
SAMPLE = 2_000
"""Cells that decide a column's kind."""


def is_missing(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().fill_null("").is_in(MISSING)


def tidy(cells: pl.Series) -> pl.Series:
    """Cells without their currency signs and spacing; null where there is no value."""
    text = pl.first().str.strip_chars()
    bare = (
        text.str.replace_all(CURRENCY, "")
        .str.strip_chars()
        .str.replace_all(r"([0-9])[\s'’]([0-9]{3})", "${1}${2}")
        .str.replace_all(r"([0-9])[\s'’]([0-9]{3})", "${1}${2}")  # Matches cannot overlap.
        .str.replace(r"^[−–]", "-")
        .str.replace(r"^\((.+)\)$", "-${1}")
        .str.replace(r"^([0-9.,]+)-$", "-${1}")
        .str.replace(r"\s+%$", "%")
    )
    is_value = ~text.str.to_lowercase().is_in(MISSING_NUMBER)
    return cells.to_frame().select(pl.when(is_value).then(bare)).to_series()


def parse(tidied: pl.Series, mark: Mark) -> pl.Series:
    """The numbers, where `mark` starts the decimals and the other mark groups thousands."""
    other = "," if mark == "." else "."
    text = pl.first().str.strip_suffix("%")
    pattern = f"{_PLAIN}|{_GROUPED}".replace("G", f"[{other}]").replace("M", f"[{mark}]")
    digits = text.str.replace_all(other, "", literal=True).str.replace(",", ".", literal=True)
    value = pl.when(text.str.contains(pattern)).then(digits.cast(pl.Float64, strict=False))
    percent = pl.when(pl.first().str.ends_with("%")).then(100.0).otherwise(1.0)
    return tidied.to_frame().select(value / percent).to_series()


def shown_mark(tidied: pl.Series) -> Mark | None:
    """The mark under which more of the cells are numbers, if there is one."""
    point, comma = (parse(tidied, mark).count() for mark in MARKS)
    return None if point == comma else "." if point > comma else ","


def decimal_mark(tidied: pl.Series, separator: str | None, others: Mark | None) -> Mark | None:
    """A column's mark, or None if cells such as 1.250 could be read both ways.

    Enough cells of the column itself settle those. Failing that the file's `separator` does, unless
    its `others`, the mark that all its columns show, casts doubt on that.
    """
    is_open = tidied.str.contains(TWO_WAYS)
    unsure, sure = tidied.filter(is_open), tidied.filter(~is_open)
    if unsure.is_empty():
        return shown_mark(sure) or "."
    mark, other = MARKS if 2 * unsure.str.contains(r"\.").sum() >= len(unsure) else MARKS[::-1]
    decimals = sure.str.contains(f"^[^{mark}]*[{mark}][^.,]*$").sum()
    if sure.str.contains(f"[{mark}].*[.,]").sum() > decimals:
        return other
    # Of numbers with three decimals, a tenth lose a last zero. A stray cell or two prove nothing.
    if decimals >= min(len(unsure), 2 + len(unsure) // 50):
        return mark
    usual: Mark = "," if separator == ";" else "."
    if separator is None:
        return "." if mark == "." or not decimals else None
    if others not in (None, usual):
        return None
    has_wholes = sure.str.contains(r"^[+-]?[1-9][0-9]*%?$").any()
    if separator == ",":
        return usual if mark == usual or has_wholes or not shown_mark(sure) else None
    return usual if mark == usual and not has_wholes else None


def nearest_mark(tidied: pl.Series, typical: float) -> Mark | None:
    """The mark under which cells such as 1.250 are within a factor of 10 of a `typical` value."""
    unsure = tidied.filter(tidied.str.contains(TWO_WAYS))
    sizes = {mark: np.median(np.abs(parse(unsure, mark).to_numpy())) for mark in MARKS}
    return next((mark for mark in MARKS if 0.1 < abs(typical) / sizes[mark] < 10), None)


def parse_alone(tidied: pl.Series, separator: str | None) -> pl.Series:
    """Each cell by itself. 1.250 has no value unless the `separator` makes its reading plain."""
    usual, other = MARKS[::-1] if separator == ";" else MARKS
    values = parse(tidied, usual).fill_null(parse(tidied, other))
    if separator in (",", None):
        return values
    is_unsure = tidied.str.contains(TWO_WAYS) & tidied.str.contains(other, literal=True)
    return values.set(is_unsure.fill_null(False), None)


def kind_of(cells: pl.Series) -> Kind:
    if cells.dtype != pl.String:
        return "empty" if cells.is_empty() else "number" if cells.dtype.is_numeric() else "text"
    sample = cells.gather_every(len(cells) // SAMPLE + 1)
    if 2 * sample.cast(pl.Float64, strict=False).is_finite().sum() > len(sample):
        return "number"
    values = tidy(sample).drop_nulls()
    if values.is_empty():
        values = tidy(cells).drop_nulls()
    parsed = max(parse(values, mark).count() for mark in MARKS)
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
    ranges = [value for value in values if re.search(RANGE, value)]
    has_fractions = any(re.search(r"[0-9][.,][0-9]*[1-9]", one) for one in {*values} - {*ranges})
    return next(chain(twins, () if has_fractions else ranges), None)
