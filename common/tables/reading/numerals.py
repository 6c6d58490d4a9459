"""Numbers as people and spreadsheets write them."""

from typing import Literal

import polars as pl

Mark = Literal[".", ","]

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "\\n")
"""Cells that hold no value, in lower case."""
_MISSING_NUMBER = (*MISSING, "none", "-", "--", "–", "—", ".", "n.a.", "missing")
"""Among text these can be labels."""
CURRENCY = r"[$€£¥₹]"
RANGE = (
    r"(?i)^\s*(?:(?:[<>]=?|[≤≥]|over|under|more than|less than)\s*N|N\s*(?:\+|or \w+)"
    r"|N\s*(?:[-–]|to)\s*N)\s*$"
).replace("N", r"[0-9]+(?:[.,][0-9]+)?")
"""A cell such as 3+, <1, 2-4 or 5 or more."""
_GROUPED = r"^[+-]?[1-9][0-9]{0,2}(?:(?:G[0-9]{2})*G[0-9]{3})+(?:M[0-9]*)?$"
_PLAIN = r"^[+-]?[0-9]*M?[0-9]*(?:[eE][+-]?[0-9]+)?$"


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
    is_value = ~text.str.to_lowercase().is_in(_MISSING_NUMBER)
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


def decimal_mark(tidied: pl.Series) -> Mark | None:
    """The mark under which more of the cells are numbers, if there is one."""
    point, comma = (parse(tidied, mark).count() for mark in (".", ","))
    return None if point == comma else "." if point > comma else ","
