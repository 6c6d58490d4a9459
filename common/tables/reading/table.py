"""A table in memory: its columns as numbers or labels, and errors that say where."""

import copy
import difflib
import functools
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from byzmd.common import Array, InputError, log
from byzmd.common.tables.limits import MAX_NUMBER, MAX_TEXT
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading import numerals
from byzmd.common.tables.reading.labels import Labels
from byzmd.common.tables.reading.layout import Grid, data_rows
from byzmd.common.tables.reading.numerals import Kind

INDEX = "(index)"
"""Stands for the name of the first column that has none, if that holds text, as dates do."""
_MARKED = 200
"""So many cells of each column show a file's decimal mark."""


class Table:
    """Columns are found by name in any letter case. A text file loses its blank rows and totals.

    A table that is read `row_wise`, with `read_table(..., row_wise=True)`, is for a site under
    differential privacy. Each line below the header is a row, blank or not, so its length is that
    of the file. A row's `numbers` and `labels(...).positions(...)` depend on that row and on the
    header alone, and no cell raises an error: what cannot be read is an empty cell, with a warning
    for the site's own log. What sums up a column (`kind`, a `Labels`' names and counts) still
    depends on every row, so must not leave the site without noise.
    """

    def __init__(self, source: Path | str, grid: Grid, row_wise: bool = False) -> None:
        self.source, self.row_wise = source, row_wise
        self._separator, self._unit = grid.separator, grid.unit
        self._lines = np.array(grid.lines or range(1, len(grid.frame) + 1))
        self._faults = {key(n): f"column {quote(n)}: {why}" for n, why in grid.faults.items()}
        """Raised only if the column is used, so that --ignore is a way out."""
        self._meanings = {key(name): labels for name, labels in grid.meanings.items()}
        self._columns: dict[str, pl.Series] = {}
        self._numbers: dict[str, Array] = {}
        self._labels: dict[str, Labels] = {}
        self._kinds: dict[str, Kind] = {}
        for index, (name, cells) in enumerate(zip(grid.names, grid.frame, strict=True)):
            self._add(index, " ".join(name.split()), cells)
        if grid.lines and not row_wise and len(rows := data_rows(source, grid)) < len(self):
            self._keep(rows)

    def __len__(self) -> int:
        return len(self._lines)

    def __contains__(self, name: str) -> bool:
        return key(name) in self._columns

    @property
    def names(self) -> list[str]:
        return [cells.name for cells in self._columns.values()]

    def cells(self, name: str) -> pl.Series:
        if name not in self:
            near = difflib.get_close_matches(key(name), self._columns, n=1, cutoff=0.75)
            hints = (f"did you mean {quote(self._columns[one].name)}?" for one in near)
            hint = next(hints, f"it has {listing(self.names)}")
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

    def part(self, rows: Array | list[int]) -> "Table":
        """Some of the rows, whose numbers are read as in the whole table."""
        for name in self.names:
            with suppress(InputError):  # A fault shows if the column is used.
                if self.kind(name) == "number":
                    self.numbers(name)
        part = copy.copy(self)
        part._keep(np.asarray(rows))
        return part

    def kind(self, name: str) -> Kind:
        """A column is of numbers if most of its values are: then a word in it is a mistake."""
        if key(name) not in self._kinds:
            cells = self.usable(name).drop_nulls()
            kind = numerals.kind_of(cells)
            if meanings := self._meanings.get(key(name)):
                # An age with a label for 99 alone is still a number.
                values = cells.unique().to_list()
                kind = "text" if 2 * len(meanings.keys() & values) > len(values) else kind
            if kind == "number" and (grade := numerals.text_among_grades(cells)):
                where = f"{self.source}, column {quote(cells.name)}"
                log.info("%s: read as categories, because it holds %s", where, quote(grade))
                kind = "text"
            self._kinds[key(name)] = kind
        return self._kinds[key(name)]

    def numbers(self, name: str, missing: Collection[float] = (), typical: float = 0) -> Array:
        """The column in float64, with NaN for an empty cell and for the codes of `missing`.

        A model's `typical` value settles whether 1.250 has thousands, if the file does not.
        """
        if key(name) not in self._numbers:
            cells = self.usable(name)
            if not cells.dtype.is_numeric() and cells.dtype != pl.Boolean:
                cells = self._parse_alone(name) if self.row_wise else self._parse(name, typical)
            values = cells.cast(pl.Float64).to_numpy()
            if (is_huge := np.abs(values) > MAX_NUMBER).any():
                if not self.row_wise:
                    raise self.fault(name, int(is_huge.argmax()), "is too large a number")
                values = np.where(is_huge, np.nan, values)
            self._numbers[key(name)] = values
        values = self._numbers[key(name)]
        return np.where(np.isin(values, list(missing)), np.nan, values) if missing else values

    def labels(self, name: str) -> Labels:
        if key(name) not in self._labels:
            self._labels[key(name)] = Labels.of(self.text(name))
        return self._labels[key(name)]

    def text(self, name: str) -> pl.Series:
        """The cells as text. A code that the file has a label for is that label."""
        cells = self.usable(name)
        if meanings := self._meanings.get(key(name)):
            codes = cells.unique().drop_nulls()
            texts = [meanings.get(code) or key(str(code)) for code in codes]
            return cells.replace_strict(codes, texts, default=None, return_dtype=pl.String)
        holds = f"{self.source}: column {quote(name)} holds {cells.dtype}, neither numbers nor text"
        with InputError.guard(f"{holds}; leave it out with --ignore", pl.exceptions.PolarsError):
            return cells.cast(pl.String)

    def fault(self, name: str, row: int, complaint: str) -> InputError:
        cell = quote(self.text(name)[int(row)] or "")
        where = f"{self.source}, {self.place(row)}, column {quote(self.cells(name).name)}"
        unfit = f"its column {quote(name)} has a value that does not fit"
        return InputError(f"{where}: {cell} {complaint}", unfit)

    def place(self, row: int) -> str:
        return f"{self._unit} {self._lines[row]}"

    def _add(self, index: int, name: str, cells: pl.Series) -> None:
        if not name and INDEX not in self._columns and not self.row_wise and _is_text(cells):
            name = INDEX
        if len(name) > MAX_TEXT:
            raise InputError(f"{self.source}: the name {quote(name)} is over {MAX_TEXT} characters")
        if name in self:
            self._faults[key(name)] = (
                f"two columns are named {quote(name)}, in any letter case; rename one, or leave "
                "both out with --ignore"
            )
        elif name:
            self._columns[key(name)] = cells.alias(name)
        elif self._columns and cells.dtype == pl.String:
            for row in (cells.str.strip_chars().fill_null("") != "").arg_true()[:1]:
                what = f"column {index + 1}, which holds {quote(cells[row])} but has no name"
                log.warning("%s, %s: left out %s", self.source, self.place(row), what)

    def usable(self, name: str) -> pl.Series:
        if fault := self._faults.get(key(name)):
            raise InputError(f"{self.source}: {fault}", f"its column {quote(name)} cannot be read")
        return self.cells(name)

    def _keep(self, rows: Array) -> None:
        self._lines = self._lines[rows]
        frame = pl.DataFrame(list(self._columns.values()))[rows]
        self._columns = dict(zip(self._columns, frame, strict=True))
        self._numbers, self._labels = {name: x[rows] for name, x in self._numbers.items()}, {}

    def _parse_alone(self, name: str) -> pl.Series:
        tidied = numerals.tidy(self.text(name))
        values = numerals.parse_alone(tidied, self._separator)
        if len(lost := (values.is_null() & tidied.is_not_null()).arg_true()):
            fault = self.fault(name, lost[0], "is not plainly a number, so counts as empty")
            log.warning("%s; cells affected: %d", fault, len(lost))
        return values

    def _parse(self, name: str, typical: float) -> pl.Series:
        cells, separator = self.text(name), self._separator
        plain = cells.cast(pl.Float64, strict=False)
        is_plain = plain.null_count() == cells.null_count()
        is_sure = not separator or (separator == "," and self._mark != ",")
        if is_plain and (is_sure or not cells.str.contains(numerals.TWO_WAYS).any()):
            return plain
        tidied = cells if is_plain else numerals.tidy(cells)
        mark = numerals.decimal_mark(tidied, separator, self._mark)
        mark = mark or numerals.nearest_mark(tidied, typical)
        if mark is None:
            raise self._two_ways(name, tidied)
        values = plain if is_plain and mark == "." else numerals.parse(tidied, mark)
        if len(words := (values.is_null() & tidied.is_not_null()).arg_true()):
            advice = "mend or empty the cell, or declare the column a category with --schema"
            raise self.fault(name, words[0], f"is not a number like the rest; {advice}")
        self._check_one_unit(name, tidied, values)
        return values

    def _two_ways(self, name: str, tidied: pl.Series) -> InputError:
        row = tidied.str.contains(numerals.TWO_WAYS).arg_true()[0]
        other = "," if "." in tidied[row] else "."
        doubt = "could have thousands or decimals"
        for odd in tidied.str.contains(other, literal=True).arg_true()[:1]:
            usual = f"{quote(tidied[row])} at {self.place(row)}"
            return self.fault(name, odd, f"stands beside {usual}, which {doubt}; use one mark")
        return self.fault(name, row, f"{doubt}; write 1250 or 1.2500, or save it as .xlsx")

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

    @functools.cached_property
    def _mark(self) -> numerals.Mark | None:
        """The decimal mark that the file's columns show. It can cast doubt, but proves nothing."""
        texts = [cells for cells in self._columns.values() if cells.dtype == pl.String]
        sample = pl.concat([cells.head(_MARKED) for cells in texts] or [pl.Series([""])])
        return numerals.shown_mark(numerals.tidy(sample.filter(sample.str.contains("[.,]"))))


def _is_text(cells: pl.Series) -> bool:
    first = cells.head(1).cast(pl.String, strict=False).str.strip_chars().replace("", None)
    return first.count() > first.cast(pl.Float64, strict=False).count()
