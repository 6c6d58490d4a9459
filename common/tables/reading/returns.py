"""From a table of prices or returns to each period's returns, in order of date."""

import numpy as np
import polars as pl

from byzmd.common import Array, InputError, log
from byzmd.common.tables.names import key
from byzmd.common.tables.reading.table import Table

_DATE_NAMES = ("date", "dates", "datetime", "timestamp", "time", "day", "month", "year", "period")
_DAYS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %B %Y", "%d %B %y", "%B %d %Y", "%Y %m", "%m %Y", "%B %Y", "%B %y"),
)
_CLOCK = r"(?i)[T\s]\s*(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m)?.*$"


def date_column(table: Table) -> str | None:
    """The column that is named like a date, or else the first one that reads as dates."""
    for name in (name for name in table.names if key(name) in _DATE_NAMES):
        # The prices of a ticker such as DAY have fractions, and a count of days has none.
        is_ticker = table.kind(name) == "number" and np.nansum(table.numbers(name) % 1)
        if key(name) == "date" or not is_ticker:
            return name
    texts = (name for name in table.names if table.kind(name) == "text")
    return next((n for n in texts if np.isfinite(_days(table.text(n).head(20))).all(1).any()), None)


def returns(table: Table, assets: list[str], quotes: str | None) -> tuple[Array, Array]:
    """Returns as fractions, a row a period, and the row of the table at which each one ends."""
    order = periods(table)
    cells = np.column_stack([table.numbers(name)[order] for name in assets])
    quotes = quotes or _guess_quotes(table, cells)
    floor = {"prices": 0, "ratios": 0, "returns": -1, "percent": -100}[quotes]
    for row, asset in np.argwhere(cells <= floor)[:1]:
        complaint = f"is not above {floor}, as {quotes} are; see quotes in --schema"
        raise table.fault(assets[asset], order[row], complaint)
    if quotes == "prices":
        if len(cells) < 2:
            raise InputError(f"{table.source}: a return needs two rows of prices")
        prices = pl.DataFrame(cells, orient="row").fill_nan(None).fill_null(strategy="forward")
        cells, order = prices.to_numpy()[1:] / prices.to_numpy()[:-1], order[1:]
    fractions = cells / 100 if quotes == "percent" else cells - (floor == 0)
    start = np.isnan(fractions).all(1).argmin()  # Returns worked out from prices begin blank.
    return np.nan_to_num(fractions[start:]), order[start:]


def _guess_quotes(table: Table, cells: Array) -> str:
    known = [column[~np.isnan(column)] for column in cells.T]
    known = [column for column in known if len(column) > 1]
    if np.mean(cells < 0) > 0.02:
        if np.nanmean(np.abs(cells)) > 0.25:
            raise InputError(
                f"{table.source}: these returns look like percentages; write 0.012 or 1.2%, or "
                'declare quotes = "percent" (or "returns") with --schema'
            )
        quotes = "returns"
    else:
        # A price stays near the one before it; a ratio near 1 has no memory.
        jumpy = [np.std(np.diff(column)) > np.std(column) for column in known]
        near_one = all(0.8 < np.median(column) < 1.25 for column in known)
        quotes = "ratios" if near_one and 2 * sum(jumpy) > len(jumpy) else "prices"
    log.info("%s: read as %s", table.source, quotes)
    return quotes


def periods(table: Table) -> Array:
    """The rows in order of date, or as they stand if there are no dates."""
    name = date_column(table)
    if name is None:
        return np.arange(len(table))
    tried = table.numbers(name)[None] if table.kind(name) == "number" else _days(table.text(name))
    gaps = np.isnan(tried)
    if not (readings := list(tried[~gaps.any(1)])):
        raise table.fault(name, min(gaps, key=np.sum).argmax(), "is not a date such as 2024-01-31")
    # 01/02/2024 has two readings. One under which the file is already sorted is the right one.
    ordered = [days for days in readings if len(set(np.sign(np.diff(days))) - {0}) <= 1]
    orders = [np.argsort(days, kind="stable") for days in ordered or readings]
    if any((order != orders[0]).any() for order in orders):
        raise table.fault(name, 0, "could start with the day or the month; write 2024-01-31")
    repeats = np.flatnonzero(np.diff((ordered or readings)[0][orders[0]]) == 0)
    if len(repeats):
        complaint = "comes twice; give one row a date, and a column to each asset"
        raise table.fault(name, orders[0][repeats[0] + 1], complaint)
    return orders[0]


def _days(cells: pl.Series) -> Array:
    """The cells in days, a line for each spelling of a date; NaN where one does not fit."""
    hour, minute, second, half = cells.str.extract_groups(_CLOCK).struct.unnest()
    hours, minutes, seconds = (x.cast(pl.Float64).fill_null(0) for x in (hour, minute, second))
    is_late = (half.str.to_lowercase() == "pm").cast(pl.Int8)
    hours = hours.zip_with(half.is_null(), hours % 12 + 12 * is_late)
    time = ((hours + minutes / 60 + seconds / 3600) / 24).to_numpy()
    words = (
        cells.str.replace(_CLOCK, "")
        .str.replace(r"(?i)^\s*(mon|tue|wed|thu|fri|sat|sun)\w*|(\d)(st|nd|rd|th)\b", "${2}")
        .str.replace_all(r"[\s,./-]+", " ")
        .str.strip_chars()
    )
    has_century = words.str.contains(r"\d{4}").any()
    forms = (form for form in _DAYS if ("%Y" in form) == has_century)
    days = [words.str.to_date(form, strict=False).cast(pl.Float64) for form in forms]
    return np.array([one.to_numpy() + time for one in days])
