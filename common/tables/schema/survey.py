"""What one table says about a column: its center and spread, or its common values."""

import logging
import math
import re
from contextlib import suppress

import numpy as np
import polars as pl

from byzmd.common.arrays import Array, Mask
from byzmd.common.brief import ProblemSettings
from byzmd.common.errors import InputError
from byzmd.common.tables.checks import symptoms
from byzmd.common.tables.limits import MAX_CATEGORIES, MAX_TEXT, MOST_GRADES, SPARSE_REACH
from byzmd.common.tables.names import ID_NAME, key, listing, quote
from byzmd.common.tables.reading import numerals
from byzmd.common.tables.reading.kinds import SAMPLE, Kind
from byzmd.common.tables.reading.returns import date_column
from byzmd.common.tables.reading.table import Table

log = logging.getLogger("byzmd")

RARE = 3
"""A text value in fewer rows than this is never written down or sent."""
_NAMELESS = re.compile(r"\(index\)|unnamed: \d+(\.\d+|_level_\d+)?|\.\.\.\d+")
"""What `Table`, pandas and R's readr call a column that had no name, most often a saved index."""
_RESET_INDEX = ("index", "level_0")
"""What pandas calls an index that it has made a column."""


def kinds(table: Table, settings: ProblemSettings) -> dict[str, Kind]:
    """The columns that could be features or assets."""
    if settings.name == "portfolio":
        names = features(table, [*settings.ignore, date_column(table) or ""])
        return {name: table.kind(name) for name in names}
    names = features(table, [*settings.ignore, settings.target])
    if settings.target and (fault := rows_apart(table, settings.target, names)):
        raise fault
    return {name: kind_of(table, name) for name in names}


def features(table: Table, others: list[str]) -> list[str]:
    """The columns apart from the `others` and a saved index."""
    left_out = set(map(key, others))
    names = [name for name in table.names if key(name) not in left_out]
    if indexes := [name for name in names if is_index(table, name)]:
        log.info(
            "%s: left out %s, as a saved index; to use such a column, rename it",
            table.source, listing(indexes),
        )  # fmt: skip
    return [name for name in names if name not in indexes]


def kind_of(table: Table, name: str) -> Kind:
    """As the table reads it, unless it is an id or a date."""
    kind, cells = table.kind(name), table.cells(name)
    if cells.dtype.is_temporal() and cells.dtype != pl.Duration:
        return "date"
    if kind == "number":
        with suppress(InputError):  # A fault in a cell shows if the column is used.
            values, counts = symptoms.tally(table.numbers(name))
            if symptoms.counts_days(name, values):
                return "date"
            return "id" if symptoms.looks_like_id(name, values, counts) else kind
    if kind == "empty" or cells.dtype == pl.Binary:
        return kind
    sample = cells.drop_nulls().gather_every(len(cells) // SAMPLE + 1).cast(pl.String).unique()
    if symptoms.spells_dates(sample.filter(~numerals.is_missing(sample))):
        return "date"
    return "id" if ID_NAME.search(name) and len(sample) > MOST_GRADES else kind


def rows_apart(table: Table, anchor: str, names: list[str]) -> InputError | None:
    """If columns are filled only where the `anchor`, such as the target, is empty."""
    is_anchored = ~numerals.is_missing(table.text(anchor))
    if is_anchored.all() or not is_anchored.any():
        return None
    filled = {name: ~numerals.is_missing(table.text(name)) for name in names}
    apart = listing(
        n for n, own in filled.items() if RARE <= own.sum() == (own & ~is_anchored).sum()
    )
    message = (
        f"{table.source}: {apart} have values only in rows with no {quote(anchor)}, as when a "
        "case's forms stand on rows of their own; give each case one row, or leave those columns "
        "out with --ignore"
    )
    shareable = f"its columns {apart} have values only in rows with no target"
    return InputError(message, shareable) if apart else None


def codes(table: Table, name: str) -> tuple[float, ...]:
    """What stands for "missing" in a column of numbers."""
    return symptoms.missing_codes(*symptoms.tally(table.numbers(name)))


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
    found = symptoms.missing_codes(*symptoms.tally(np.repeat(numbers, labels.counts)))
    gaps = {key(f"{code:f}") for code in found if code} | set(numerals.MISSING_NUMBER) - {"none"}
    return [text for text in values if key(text) not in gaps]


def is_index(table: Table, name: str) -> bool:
    if key(name) in _RESET_INDEX and not table.row_wise:
        numbers = table.text(name).str.strip_chars().cast(pl.UInt64, strict=False)
        return numbers.drop_nulls().n_unique() == len(table)
    return key(name) in _RESET_INDEX or bool(_NAMELESS.fullmatch(key(name)))


def center_and_spread(
    table: Table, name: str, codes: tuple[float, ...], least: int, rows: Mask | slice = np.s_[:]
) -> tuple[float, float] | None:
    """The mean and the standard deviation, of `least` values or more that differ from the rest.

    That of a nearly constant column is widened, or a pixel that is lit in one image of 5,000
    would stand 70 deviations out.
    """
    values, counts = symptoms.tally(measurements(table, name, codes)[rows])
    if counts.sum() < max(least, RARE):
        return None
    usual, others = values[counts.argmax()], counts.sum() - counts.max()
    if others < least <= counts.max():
        return float(usual), 0.0
    mean = np.average(values, weights=counts)
    deviation = math.sqrt(counts @ (values - mean) ** 2 / counts.sum())
    typical = math.sqrt(counts @ (values - usual) ** 2 / others) * (counts.max() > others)
    return float(mean), max(deviation, float(typical) / SPARSE_REACH)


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
