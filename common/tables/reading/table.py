"""A table in memory: its columns as numbers or labels, and errors that say where."""

import copy
import difflib
import functools
import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from byzmd.common.arrays import Array
from byzmd.common.errors import InputError
from byzmd.common.tables.limits import MAX_NUMBER
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading import numerals
from byzmd.common.tables.reading.kinds import SAMPLE, Kind, kind_of, range_among_grades
from byzmd.common.tables.reading.layout import Layout

log = logging.getLogger("byzmd")

_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Labels:
    """A column read as text. Spellings with the same `key` are one label."""

    names: list[str]
    """Each label as it is most often spelled, the commonest label first."""
    counts: list[int]
    codes: Array
    """Each row's position in `names`, or -1 for an empty cell."""

    def positions(self, known: tuple[str, ...]) -> Array:
        """Each row's position in `known`, or -1."""
        index = {key(name): position for position, name in enumerate(known)}
        lookup = np.array([*(index.get(key(name), -1) for name in self.names), -1])
        return np.asarray(lookup[self.codes])


class Table:
    """Columns are found by name in any letter case. A text file loses its blank rows and totals."""

    def __init__(
        self, source: Path | str, columns: dict[str, pl.Series], layout: Layout | None
    ) -> None:
        self.source, self._layout = source, layout
        self._separator = layout.separator if layout else ""
        count = max(map(len, columns.values()), default=0)
        self._records = np.arange(count)
        self._columns = columns
        if layout:
            self._drop(_blank_rows(columns.values(), count))
            self._drop_totals()
        self._numbers: dict[str, Array] = {}
        self._labels: dict[str, Labels] = {}
        self._kinds: dict[str, Kind] = {}

    def __len__(self) -> int:
        return len(self._records)

    def __contains__(self, name: str) -> bool:
        return key(name) in self._columns

    @property
    def names(self) -> list[str]:
        return [cells.name for cells in self._columns.values()]

    def cells(self, name: str) -> pl.Series:
        if name not in self:
            near = difflib.get_close_matches(key(name), self._columns, n=1, cutoff=0.75)
            hint = f"it has {listing(self.names)}"
            if near:
                hint = f"did you mean {quote(self._columns[near[0]].name)}?"
            raise InputError(
                f"{self.source}: no column {quote(name)}; {hint}",
                f"its table has no column {quote(name)}",
            )
        return self._columns[key(name)]

    def only(self, allows: Callable[[str], bool]) -> "Table":
        """The columns whose names it `allows`."""
        part = copy.copy(self)
        part._columns = {name: one for name, one in self._columns.items() if allows(one.name)}
        return part

    def part(self, rows: Array) -> "Table":
        """Some of the rows, whose numbers are read as in the whole table."""
        part = copy.copy(self)
        part._keep(rows)
        part._numbers = {name: values[rows] for name, values in self._numbers.items()}
        part._labels = {}
        return part

    def kind(self, name: str) -> Kind:
        """A column is of numbers if most of its values are: then a word in it is a mistake."""
        if key(name) not in self._kinds:
            cells = self.cells(name).drop_nulls()
            kind = kind_of(cells)
            if kind == "number" and (grade := range_among_grades(cells)):
                log.info(
                    "%s, column %s: read as categories, because it holds %s",
                    self.source, quote(cells.name), quote(grade),
                )  # fmt: skip
                kind = "text"
            self._kinds[key(name)] = kind
        return self._kinds[key(name)]

    def numbers(self, name: str) -> Array:
        """The column in float64, with NaN for an empty cell."""
        if key(name) not in self._numbers:
            cells = self.cells(name)
            is_plain = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
            values = (cells.cast(pl.Float64) if is_plain else self._parse(name)).to_numpy()
            huge = np.flatnonzero(np.abs(values) > MAX_NUMBER)
            if len(huge):
                raise self.fault(name, huge[0], "is too large a number")
            self._numbers[key(name)] = values
        return self._numbers[key(name)]

    def labels(self, name: str) -> Labels:
        if key(name) not in self._labels:
            self._labels[key(name)] = _labels(self.text(name))
        return self._labels[key(name)]

    def text(self, name: str) -> pl.Series:
        cells = self.cells(name)
        try:
            return cells.cast(pl.String)
        except pl.exceptions.PolarsError:
            raise InputError(
                f"{self.source}: column {quote(name)} holds {cells.dtype}, neither numbers nor "
                "text; leave it out with --ignore"
            ) from None

    def fault(self, name: str, row: int, complaint: str) -> InputError:
        cell = quote(self.text(name)[int(row)] or "")
        where = f"{self.source}, {self.place(row)}, column {quote(self.cells(name).name)}"
        unfit = f"its column {quote(name)} has a value that does not fit"
        return InputError(f"{where}: {cell} {complaint}", unfit)

    def place(self, row: int) -> str:
        record = int(self._records[row])
        return self._layout.place(record) if self._layout else f"row {record + 1}"

    def _drop(self, rows: Array) -> None:
        if len(rows):
            self._keep(np.delete(np.arange(len(self)), rows))

    def _keep(self, rows: Array) -> None:
        self._records = self._records[rows]
        self._columns = {name: cells.gather(rows) for name, cells in self._columns.items()}

    def _drop_totals(self) -> None:
        """A spreadsheet's closing row of sums would pass for one huge sample."""
        if len(self) < 2:
            return
        cells = next(cells for cells in self._columns.values() if (cells[-1] or "").strip())
        if key(cells[-1]).rstrip(":") in _TOTALS and (cells == cells[-1]).sum() == 1:
            last = len(self) - 1
            log.warning("%s, %s: left out a row of totals", self.source, self.place(last))
            self._drop(np.array([last]))

    def _parse(self, name: str) -> pl.Series:
        cells = self.text(name)
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count() and self._point_is_sure:
            return plain
        tidied = numerals.tidy(cells)
        mark = numerals.decimal_mark(tidied) or self._mark
        if mark is None and self._separator != ",":
            has_whole = tidied.str.contains(r"^[+-]?[0-9]+%?$").any()
            doubt_point = not self._point_is_sure and (self._separator == ";" or has_whole)
            marks = ".," if doubt_point else ","
            unsure = tidied.str.contains(rf"^[+-]?[0-9]{{1,3}}[{marks}][0-9]{{3}}%?$")
            if unsure.any():
                complaint = "could have thousands or decimals; write 1250, or 1.2500"
                raise self.fault(name, unsure.arg_true()[0], complaint)
        values = numerals.parse(tidied, mark or ".")
        words = values.is_null() & tidied.is_not_null()
        if words.any():
            complaint = (
                "is not a number like the rest of its column; mend or empty the cell, "
                "or declare the column a category with --schema"
            )
            raise self.fault(name, words.arg_true()[0], complaint)
        self._check_one_unit(name, tidied, values)
        return values

    def _check_one_unit(self, name: str, tidied: pl.Series, values: pl.Series) -> None:
        """Refuse 45% beside 45, and $12 beside €12. Zero is the same in any unit."""
        percent = tidied.str.ends_with("%")
        currency = self.text(name).str.extract(numerals.CURRENCY, 0)
        for units, what in ((percent, "a % sign"), (currency, "one currency")):
            rows = (units.is_not_null() & (values != 0)).arg_true()
            used = units.gather(rows)
            if used.n_unique() > 1:
                usual = rows.filter(used == used.mode().min())[0]
                odd = rows.filter(used != units[usual])[0]
                other = f"{quote(self.text(name)[usual])} at {self.place(usual)}"
                raise self.fault(name, odd, f"stands beside {other}; give all cells {what} or none")

    @property
    def _point_is_sure(self) -> bool:
        """Semicolons and tabs also come from places where 1.250 is over a thousand."""
        if self._separator is None:
            return True  # A workbook stores numbers, however it shows them.
        return self._mark == "." or (self._mark is None and self._separator in ("", ","))

    @functools.cached_property
    def _mark(self) -> numerals.Mark | None:
        """The file's decimal mark, for a column such as 1,250 that could be read both ways."""
        texts = [cells for cells in self._columns.values() if cells.dtype == pl.String]
        sample = pl.concat([cells.head(SAMPLE // 10) for cells in texts] or [pl.Series([""])])
        return numerals.decimal_mark(numerals.tidy(sample.filter(sample.str.contains("[.,]"))))


def _blank_rows(columns: Iterable[pl.Series], count: int) -> Array:
    blank = np.arange(count)
    for cells in columns:
        if not len(blank):
            break
        blank = blank[(cells.gather(blank).str.strip_chars().fill_null("") == "").to_numpy()]
    return blank


def _labels(cells: pl.Series) -> Labels:
    spellings = cells.alias("cell").drop_nulls().value_counts(name="count")
    spellings = spellings.sort("count", "cell", descending=[True, False])
    keys = [key(cell) for cell in spellings["cell"]]
    counts: Counter[str] = Counter()
    names: dict[str, str] = {}
    for label, (cell, count) in zip(keys, spellings.iter_rows(), strict=True):
        if label not in numerals.MISSING:
            counts[label] += count
            names.setdefault(label, " ".join(cell.split()))
    order = sorted(counts, key=lambda label: (-counts[label], label))
    index = {label: position for position, label in enumerate(order)}
    positions = pl.Series([index.get(label, -1) for label in keys], dtype=pl.Int32)
    codes = cells.replace_strict(spellings["cell"], positions, default=-1, return_dtype=pl.Int32)
    return Labels(
        [names[label] for label in order], [counts[label] for label in order], codes.to_numpy()
    )
