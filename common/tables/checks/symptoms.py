"""What one site can tell about a column without the others."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from byzmd.common.arrays import Array
from byzmd.common.tables.limits import MOST_GRADES
from byzmd.common.tables.names import ID_NAME

Variety = Literal[
    "absent", "words", "id", "empty", "few", "constant-small", "constant", "lopsided", "mixed",
    "varied",
]  # fmt: skip
"""`words` is text where numbers were asked for. `variety` explains those from `empty` on."""

FEW = 10
"""Fewer values than this say nothing about a column."""
_MANY = 100
"""So many equal values are no accident where a tenth of them should differ."""
_LOPSIDED, _MIXED = 0.9, 1 / 3
"""The commonest value's share, above which a column has that variety."""

_LONG_CODES = (999, 999.9, 999.99, 9998, 9999, 9999.9, 99999, 999999, 9999999, 99999999, 7777, 8888)
_SHORT_CODES = (77, 88, 97, 98, 99, 99.9, 777, 888, 997, 998)
"""These are also ordinary values, so one cell is not enough."""
CODES = (
    *(sign * code for code in _LONG_CODES + _SHORT_CODES for sign in (1, -1)),
    -9,
    -8,
    -7,
    -1,
    0,
)
"""What people write for "missing". A site never reports another value."""
_SPIKE = 5
"""A code among real values is in this many times as many cells as any value near it."""
_ZERO_SHARE, _ZERO_DISTANCE = 0.1, 4
"""Zero is a code if it has this share of the cells, so many deviations below all the rest."""

DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|dob|dt|datetime|timestamp)($|[\W_]))|[a-z]Date")
_DAY, _YEAR = r"[0-3]?\d(?:st|nd|rd|th)?", r"(?:1[89]|20)\d\d"
_MONTH = (
    r"(?:jan(?:uary?|v|vier)?|ene(?:ro)?|feb(?:ruary?|rero)?|févr(?:ier)?|m[aä]r(?:ch|s|zo?)?"
    r"|a[pbv]r(?:il)?|ma[iy]o?|ju[nl](?:[eiy]|io)?|jui(?:n|l|llet)|aug(?:ust)?|ago(?:sto)?|août"
    r"|(?:sept?|nov|d[eéi][cz])(?:i?emb(?:er|re))?|o[ck]t(?:[ou]b(?:er|re))?)"
)
"""In English, German, French and Spanish."""
_DATE = (
    rf"(?i)^\s*(?:\pL{{2,9}}\.?,? )?"  # A weekday.
    rf"(?:{_YEAR}[-/. 年]+(?:{_DAY}|{_MONTH})[-/. 月]+{_DAY}[.日]?|{_YEAR}[-/]{_DAY}"
    rf"|{_DAY}[-/.] ?{_DAY}[-/.] ?(?:{_YEAR}|\d\d)|{_DAY}[-/]{_YEAR}|{_YEAR}[01]\d[0-3]\d"
    rf"|{_DAY}[-/. ]*(?:of |de )?{_MONTH}(?:[-/., ]*(?:de )?(?:{_YEAR}|\d\d))?"
    rf"|{_MONTH}[-/. ]*(?:{_DAY}[-/., ]+)?(?:{_YEAR}|\d\d))"
    r"(?:[T:, ]+(?:at )?\d\d?[:.]?\d\d.*)?\s*$"
)
_DAY_COUNT = 10_000
"""Excel, Stata and SAS count the days to a date of our time, or its seconds, in more than this."""
_EXCEL_DAYS = (36_526, 51_136)
"""The years 2000 to 2040. Hardly a measurement lies here and within a tenth of its size."""
_LEAST_IDS = 20
_MISSING_REPEATS = 10
"""Whole numbers are ids if none repeats, where chance would have repeated so many."""


def variety(counts: Sequence[int] | Array) -> Variety:
    """One word for a column, from how many cells hold each of its values."""
    total = int(np.sum(counts))
    if total < FEW:
        return "few" if total else "empty"
    if len(counts) == 1:
        return "constant" if total >= _MANY else "constant-small"
    share = np.max(counts) / total
    return "lopsided" if share > _LOPSIDED else "mixed" if share > _MIXED else "varied"


def tally(numbers: Array) -> tuple[Array, Array]:
    """The distinct values in rising order, and how many cells hold each."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    return values, counts


def missing_codes(values: Array, counts: Array) -> tuple[float, ...]:
    """The values of the `tally` that stand apart from the rest, and are codes for "missing"."""
    is_code = np.isin(values, CODES)
    if len(values) == 1 and is_code[0] and (values[0] < -9 or values[0] in _LONG_CODES):
        return (float(values[0]),)
    for code, count in zip(values[is_code], counts[is_code], strict=True):
        # A second code further out must not hide this one.
        rest = ~is_code | (np.abs(values) < abs(code)) if code else values != 0
        if counts[rest].sum() >= FEW and _stands_apart(code, count, values[rest], counts[rest]):
            return float(code), *missing_codes(values[values != code], counts[values != code])
    return ()


def spells_dates(sample: pl.Series) -> bool:
    return bool(sample.str.contains(_DATE).sum() > _LOPSIDED * len(sample))


def counts_days(name: str, days: Array) -> bool:
    """Whether a column's rising values are dates: a count of days, or such as 20240131."""
    if not len(days) or days[0] <= _DAY_COUNT:
        return False
    if DATE_NAME.search(name) and days[0] > days[-1] / 3:
        return True
    first, last = _EXCEL_DAYS
    is_excel = len(days) >= FEW and first < days[0] and days[-1] < min(last, 1.1 * days[0])
    texts = pl.Series(days).cast(pl.Int64, strict=False).cast(pl.String)
    return not (days % 1).any() and bool(is_excel or spells_dates(texts))


def looks_like_id(name: str, values: Array, counts: Array) -> bool:
    rows = counts.sum()
    if (values % 1).any() or len(values) < min(_LEAST_IDS, max(rows, FEW // 2)):
        return False
    if ID_NAME.search(name):
        return True
    width = 2 * (values[3 * len(values) // 4] - values[len(values) // 4])
    # Of n numbers drawn from so wide a range, about n² / 2·width would repeat.
    expected, repeats = min(rows**2 / (2 * width), rows / 2), rows - len(values)
    return bool(expected >= _MISSING_REPEATS * (1 + repeats))


def _stands_apart(code: float, count: int, values: Array, counts: Array) -> bool:
    low, high = values[0], values[-1]
    if code in (0, -1) and len(values) <= MOST_GRADES:
        return False  # It is one of the grades.
    if code == 0:
        mean = np.average(values, weights=counts)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=counts))
        is_far = low > deviation and mean > _ZERO_DISTANCE * deviation
        return bool(is_far and count >= _ZERO_SHARE * (count + counts.sum()))
    is_long = abs(code) in _LONG_CODES
    if count < 2 and not is_long and code >= -9:
        return False
    if code < 0 <= low:
        return bool(code < -1 or count > counts[values <= 1].sum())
    if max(code - high, low - code) > high - low:
        return len(values) > 1
    # A 999 among measurements that reach 1,000 shows only by how often it comes.
    tail = values >= min(code, values[np.cumsum(counts) >= _LOPSIDED * counts.sum()][0])
    is_high = counts[values > code].sum() < (1 - _LOPSIDED) * counts.sum()
    return bool(is_long and code > 0 and is_high and count >= _SPIKE * counts[tail].max())
