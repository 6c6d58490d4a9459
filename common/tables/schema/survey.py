"""What one table says about a column: its codes for "missing", its center, its common values."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from byzmd.common import Array, InputError, Mask
from byzmd.common.tables.limits import MAX_CATEGORIES, MAX_TEXT, MOST_GRADES, SPARSE_REACH
from byzmd.common.tables.names import key, quote
from byzmd.common.tables.reading import numerals
from byzmd.common.tables.reading.table import Table

RARE = 3
"""A text value in fewer rows than this is never written down or sent."""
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
_FLAGS = (-9, -8, -7, -1, 0)
CODES = (*(sign * code for code in _LONG_CODES + _SHORT_CODES for sign in (1, -1)), *_FLAGS)
"""What people write for "missing". A site never reports another value."""
_SPIKE = 5
"""A code among real values is in this many times as many cells as any value near it."""
_ZERO_SHARE, _ZERO_DISTANCE = 0.1, 4
"""Zero is a code if it has this share of the cells, so many deviations below all the rest."""


def tally(numbers: Array) -> tuple[Array, Array]:
    """The distinct values in rising order, and how many cells hold each."""
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    return values, counts


def variety(counts: Sequence[int] | Array) -> Variety:
    """One word for a column, from how many cells hold each of its values."""
    total = int(np.sum(counts))
    if total < FEW:
        return "few" if total else "empty"
    if len(counts) == 1:
        return "constant" if total >= _MANY else "constant-small"
    share = np.max(counts) / total
    return "lopsided" if share > _LOPSIDED else "mixed" if share > _MIXED else "varied"


def codes(table: Table, name: str) -> tuple[float, ...]:
    """What stands for "missing" in a column of numbers."""
    return missing_codes(*tally(table.numbers(name)))


def measurements(table: Table, name: str, codes: tuple[float, ...]) -> Array:
    """The numbers, with NaN for the `codes`. Zero stays, since many zeros are often real."""
    return table.numbers(name, missing=[code for code in codes if code])


def classes(table: Table, name: str, least: int) -> list[str]:
    """As `common_values`. Among classes that are numbers, a dash or a code means "missing"."""
    values = common_values(table, name, least)
    if table.kind(name) != "number":
        return values
    labels = table.labels(name)
    numbers = pl.Series(labels.names).cast(pl.Float64, strict=False).to_numpy()
    found = missing_codes(*tally(np.repeat(numbers, labels.counts)))
    gaps = {key(f"{code:f}") for code in found if code} | set(numerals.MISSING_NUMBER) - {"none"}
    return [text for text in values if key(text) not in gaps]


def center_and_spread(
    table: Table, name: str, codes: tuple[float, ...], least: int, rows: Mask | slice = np.s_[:]
) -> tuple[float, float] | None:
    """The mean and the standard deviation, of `least` values or more that differ from the rest.

    That of a nearly constant column is widened, or a pixel that is lit in one image of 5,000
    would stand 70 deviations out.
    """
    values, counts = tally(measurements(table, name, codes)[rows])
    if counts.sum() < max(least, RARE):
        return None
    usual, others = values[counts.argmax()], counts.sum() - counts.max()
    if others < least <= counts.max():
        return float(usual), 0.0
    mean = np.average(values, weights=counts)
    deviation = math.sqrt(counts @ (values - mean) ** 2 / counts.sum())
    typical = math.sqrt(counts @ (values - usual) ** 2 / others) * (counts.max() > others)
    return float(mean), max(deviation, float(typical) / SPARSE_REACH)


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
