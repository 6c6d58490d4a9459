"""Where a table's header and rows stand among the lines of a text file or a sheet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from byzmd.common import Array, InputError, log
from byzmd.common.tables.names import key
from byzmd.common.tables.reading import numerals
from byzmd.common.tables.reading.numerals import MISSING

HEAD_LINES = 200
"""The header and the separator are found from this many lines."""
_TITLE_LINES = 30
"""After so many lines, no better header is looked for."""
_JUDGED = 200
"""So many columns are enough to tell a header from a row."""
_STRONG, _WEAK = 3, 2
"""What a cell weighs as evidence among numbers, and among words, where a name can be a value."""
_FIGURE = re.compile(r"[-+−($€£¥₹ ]*[.,]?\d[\d.,' ]*(e[-+]?\d+)?[%)$€ ]*|\d+([-/.])\d+\2\d+.*")
"""A number or a date."""

_LABELS = ("total", "totals", "grand total", "sum", "average")
_CLOSING = 3
"""The sums are among so many last rows, with means or notes."""
_TRIED, _SAMPLED = 10, 100
"""So many columns from either end are added up, if a last cell is above so many first ones."""
_CHANCE = 8
"""A cell can be the sum of fewer than so many others by chance."""

Records = dict[int, list[str]]
"""Cells by the number of their line."""


@dataclass(frozen=True)
class Grid:
    """What a file holds, before its columns are looked at."""

    names: list[str]
    frame: pl.DataFrame
    lines: Sequence[int] = ()
    """Where each record starts, in a text file or a sheet. A cell can span lines."""
    separator: str | None = None
    """It hints at the decimal mark. None where numbers are stored as numbers."""
    unit: str = "row"
    """What the `lines` are called."""
    faults: Mapping[str, str] = field(default_factory=dict)
    """Why a column cannot be used."""
    meanings: Mapping[str, dict[object, str]] = field(default_factory=dict)
    """The labels of a column's codes."""


def find_header(path: Path, records: Records, row_wise: bool) -> int:
    """The line of the header, among the first `records` that are not blank, by their lines.

    A site sends its header to the master, so the file alone decides, and no row of data qualifies.
    A title has few cells or a blank line below, and looks less like names. Where the table is read
    `row_wise` the rows must not choose, so it is the first line of two cells or more.
    """
    if not records:
        raise InputError(f"{path}: the file is empty")
    rows = [[key(cell) for cell in cells[:_JUDGED]] for cells in records.values()]
    usual, width = (sorted(map(size, rows))[(len(rows) - 1) // 2] for size in (filled, len))
    usual = 2 if row_wise else usual
    ranks: dict[int, tuple[int, bool]] = {}
    for index, (line, cells) in enumerate(zip(records, rows, strict=True)):
        like, unlike = _evidence(cells, [row for row in rows[index + 1 :] if row != cells])
        # One odd cell must not let a row of data take the place of a header above it.
        needed = (_STRONG * (line - 1 in records) + 1) if ranks else 0
        if like and like >= unlike:
            if filled(cells) >= usual:
                break
        elif filled(cells) >= max(1, min(usual, 2) - (not cells[0])) and unlike - like >= needed:
            ranks[line] = (filled(cells[width:]) + like - unlike, line + 1 not in records)
            if row_wise or (line + 1 in records and width >= filled(cells) > width / 2):
                break
        if ranks and index > _TITLE_LINES:
            break
    if not ranks:
        raise InputError(
            f"{path}: the first row looks like data; add a header whose names are words",
            "its table has no header",
        )
    return min(ranks, key=ranks.__getitem__)


def filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def text_frame(rows: list[list[str]], width: int) -> pl.DataFrame:
    even = [cells if len(cells) == width else (cells + [""] * width)[:width] for cells in rows]
    return pl.DataFrame(even, dict.fromkeys(map(str, range(width)), pl.String), orient="row")


def _evidence(cells: list[str], below: list[list[str]]) -> tuple[int, int]:
    """The weight of the cells that are like the data `below` them, and of those unlike it."""
    like = unlike = 0
    is_series = _is_series(cells, below)
    for index, cell in enumerate(cells):
        column = [row[index] for row in below if index < len(row) and row[index] not in MISSING]
        if cell in MISSING:
            continue
        if _FIGURE.fullmatch(cell):
            like += _STRONG * (not is_series)
        elif column.count(cell) > 1:
            like += _WEAK
        elif 2 * sum(bool(_FIGURE.fullmatch(one)) for one in column) > len(column):
            unlike += _STRONG
        elif 2 * len(set(column)) < len(column):
            unlike += _WEAK
    return like, unlike


def _is_series(cells: list[str], below: list[list[str]]) -> bool:
    """Whether the numbers are names: years, wavelengths, or pandas' 0, 1, 2."""
    numbers = {at: cell for at, cell in enumerate(cells) if re.fullmatch(r"\d+(\.\d+)?", cell)}
    steps = np.diff([float(cell) for cell in numbers.values()])
    if not len(steps) or (len(steps) == 1 and steps[0] != 1):
        return False
    recur = (any(row[at : at + 1] == [cell] for row in below) for at, cell in numbers.items())
    return bool(np.ptp(steps) < abs(steps[0]) / 5 and not all(recur))


def data_rows(source: Path | str, grid: Grid) -> Array:
    """The records that are neither blank nor closing sums, which would pass for a huge sample."""
    rows = blank = np.arange(len(grid.frame))
    for cells in grid.frame:
        blank = blank[(cells.gather(blank).str.strip_chars().fill_null("") == "").to_numpy()]
        if not len(blank):
            break
    rows = np.delete(rows, blank)
    end = len(rows) - _closing_rows((grid.frame[rows] if len(blank) else grid.frame).get_columns())
    for row in rows[end:]:
        log.warning("%s, %s %d: left out a row of totals", source, grid.unit, grid.lines[row])
    return rows[:end]


def _closing_rows(columns: list[pl.Series]) -> int:
    """How many of the last rows sum up the others: by their label, or else by their numbers."""
    if len(columns[0]) < 2:
        return 0
    first = next(cells for cells in columns if (cells[-1] or "").strip(" "))
    is_labelled = key(first[-1]).rstrip(":") in _LABELS and (first == first[-1]).sum() == 1
    tried = columns[:_TRIED] + columns[_TRIED:][-_TRIED:]
    return max([is_labelled, *map(_summing_rows, tried)])


def _summing_rows(cells: pl.Series) -> int:
    if len(cells) <= _CHANCE:
        return 0
    ends = numerals.tidy(pl.concat([cells[:-_CLOSING].head(_SAMPLED), cells[-_CLOSING:]]))
    for mark in numerals.MARKS:
        sizes = np.abs(np.nan_to_num(numerals.parse(ends, mark).to_numpy()))
        if sizes[-_CLOSING:].max() <= sizes[:-_CLOSING].max():
            continue
        values = cells.cast(pl.Float64, strict=False)
        if mark == "," or values.null_count() > cells.null_count():
            values = numerals.parse(numerals.tidy(cells), mark)
        numbers = np.nan_to_num(values.to_numpy(), posinf=0, neginf=0)
        for count in range(1, _CLOSING + 1):
            above, last = numbers[:-count], numbers[-count:]
            is_sum = np.isclose(last, above.sum(), rtol=1e-3, atol=0).any()
            is_far = abs(above.sum()) > 2 * np.abs(above).max()
            if is_sum and is_far and np.count_nonzero(above) >= _CHANCE:
                return count
    return 0
