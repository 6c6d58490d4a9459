"""Which of a table's columns can be features, and which would spoil a model."""

import re
from contextlib import suppress

import polars as pl

from byzmd.common import Array, InputError, log
from byzmd.common.tables.limits import MOST_GRADES
from byzmd.common.tables.names import ID_NAME, key, listing, quote
from byzmd.common.tables.reading import numerals
from byzmd.common.tables.reading.numerals import SAMPLE, Kind
from byzmd.common.tables.reading.table import Table
from byzmd.common.tables.schema.survey import FEW, RARE, tally

_NAMELESS = re.compile(r"\(index\)|unnamed: \d+(\.\d+|_level_\d+)?|\.\.\.\d+")
"""What `Table`, pandas and R's readr call a column that had no name, most often a saved index."""
_RESET_INDEX = ("index", "level_0")
"""What pandas calls an index that it has made a column."""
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
_DATED = 0.9
"""The share of a column's values that must spell a date."""


def candidates(table: Table, others: list[str]) -> list[str]:
    """The columns apart from the `others` and a saved index."""
    left_out = set(map(key, others))
    names = [name for name in table.names if key(name) not in left_out]
    if indexes := [name for name in names if is_index(table, name)]:
        advice = "to use such a column, rename it"
        log.info("%s: left out %s, as a saved index; %s", table.source, listing(indexes), advice)
    return [name for name in names if name not in indexes]


def kind_of(table: Table, name: str) -> Kind:
    """As the table reads it, unless it is an id or a date."""
    kind, cells = table.kind(name), table.cells(name)
    if cells.dtype.is_temporal() and cells.dtype != pl.Duration:
        return "date"
    if kind == "number":
        with suppress(InputError):  # A fault in a cell shows if the column is used.
            values, counts = tally(table.numbers(name))
            if _counts_days(name, values):
                return "date"
            return "id" if looks_like_id(name, values, counts) else kind
    if kind == "empty" or cells.dtype == pl.Binary:
        return kind
    sample = cells.drop_nulls().gather_every(len(cells) // SAMPLE + 1).cast(pl.String).unique()
    if _spells_dates(sample.filter(~numerals.is_missing(sample))):
        return "date"
    return "id" if ID_NAME.search(name) and len(sample) > MOST_GRADES else kind


def rows_apart(table: Table, anchor: str, names: list[str]) -> InputError | None:
    """If columns are filled only where the `anchor`, such as the target, is empty."""
    is_anchored = ~numerals.is_missing(table.text(anchor))
    if is_anchored.all() or not is_anchored.any():
        return None
    filled = {name: ~numerals.is_missing(table.text(name)) for name in names}
    apart = listing(n for n, x in filled.items() if RARE <= x.sum() == (x & ~is_anchored).sum())
    message = (
        f"{table.source}: {apart} have values only in rows with no {quote(anchor)}, as when a "
        "case's forms stand on rows of their own; give each case one row, or leave those columns "
        "out with --ignore"
    )
    shareable = f"its columns {apart} have values only in rows with no target"
    return InputError(message, shareable) if apart else None


def is_identifier(table: Table, name: str) -> bool:
    """Whether most rows have a value of their own, as with names, dates and free text."""
    cells = table.text(name).drop_nulls()
    return cells.n_unique() > max(20, len(cells) // 2)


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


def is_index(table: Table, name: str) -> bool:
    if key(name) in _RESET_INDEX and not table.row_wise:
        numbers = table.text(name).str.strip_chars().cast(pl.UInt64, strict=False)
        return numbers.drop_nulls().n_unique() == len(table)
    return key(name) in _RESET_INDEX or bool(_NAMELESS.fullmatch(key(name)))


def _counts_days(name: str, days: Array) -> bool:
    """Whether a column's rising values are dates: a count of days, or such as 20240131."""
    if not len(days) or days[0] <= _DAY_COUNT:
        return False
    if DATE_NAME.search(name) and days[0] > days[-1] / 3:
        return True
    first, last = _EXCEL_DAYS
    is_excel = len(days) >= FEW and first < days[0] and days[-1] < min(last, 1.1 * days[0])
    texts = pl.Series(days).cast(pl.Int64, strict=False).cast(pl.String)
    return not (days % 1).any() and bool(is_excel or _spells_dates(texts))


def _spells_dates(sample: pl.Series) -> bool:
    return bool(sample.str.contains(_DATE).sum() > _DATED * len(sample))
