"""From a CSV, TSV, Excel or Parquet file to named columns, whatever surrounds them."""

import csv
import logging
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from byzmd.common.errors import InputError
from byzmd.common.tables.limits import MAX_COLUMNS, MAX_TEXT
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading.contents import check_encoding, decode, read_bytes
from byzmd.common.tables.reading.delimited import read_delimited
from byzmd.common.tables.reading.layout import Layout
from byzmd.common.tables.reading.table import Table

log = logging.getLogger("byzmd")

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
"""The bytes with which such files start."""
_SNIFFED = 4096
"""Parquet has a zero byte among its first so many, and a header such as PAR1,PAR2 has none."""
_INDEX = "(index)"


def read_table(path: Path, expected: Collection[str] = (), encoding: str | None = None) -> Table:
    """Read a file. A row that holds one of the `expected` names is taken for its header."""
    check_encoding(encoding)
    try:
        table = _table(path, *_cells(path, expected, encoding))
    except OSError as error:
        raise InputError(f"{path}: {(error.strerror or str(error)).lower()}") from None
    except (pl.exceptions.PolarsError, csv.Error, UnicodeError) as error:
        raise InputError(f"{path}: cannot be read: {str(error).splitlines()[0]}") from None
    if not len(table):
        raise InputError(f"{path}: the file has a header but no rows", "its table has no rows")
    log.info("%s: read %s rows and %s columns", path, f"{len(table):,}", f"{len(table.names):,}")
    return table


def as_table(data: Any, expected: Collection[str], encoding: str | None = None) -> Table:
    """A file's path, a data frame, a dict of columns or a list of dicts, as a table.

    The columns of an array are the `expected` ones, in order.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, str | PathLike):
        return read_table(Path(data), expected, encoding)
    if isinstance(data, np.ndarray):
        if data.shape[1:] != (len(expected),):
            raise InputError(
                f"an array needs a row for each case and the {len(expected)} columns "
                f"{listing(expected)}; this one has the shape {data.shape}"
            )
        data = dict(zip(expected, data.T, strict=True))
    try:
        if isinstance(data, list):
            names = dict.fromkeys(name for row in data for name in row)
            data = {name: [row.get(name) for row in data] for name in names}
        if not isinstance(data, pl.DataFrame):
            data = pl.DataFrame({str(name): _series(cells) for name, cells in data.items()})
    except (AttributeError, TypeError, ValueError, pl.exceptions.PolarsError):
        raise InputError(
            "a table is a file's path, a data frame, a list of dicts, or a dict of columns of "
            "one length"
        ) from None
    if data.is_empty():
        raise InputError("the table has no rows")
    return _table("the table", data.columns, data)


def _series(cells: Any) -> pl.Series:
    values = np.atleast_1d(cells)
    if values.ndim == 1 and values.dtype.kind in "biuf":
        return pl.Series(values)
    return pl.Series([None if cell is None else str(cell) for cell in values], dtype=pl.String)


def _cells(
    path: Path, expected: Collection[str], encoding: str | None
) -> tuple[list[str], pl.DataFrame, Layout | None]:
    content = read_bytes(path)
    if content.startswith(_OLD_EXCEL):
        raise InputError(f"{path}: an .xls workbook, or one with a password; save it as .xlsx")
    if content.startswith(_ZIP):
        from byzmd.common.tables.reading.workbook import read_workbook

        return read_workbook(path, content, expected)
    if content.startswith(_PARQUET) and b"\0" in content[:_SNIFFED]:
        frame = pl.read_parquet(content)
        names = ["" if name.startswith("__index_level_") else name for name in frame.columns]
        return names, frame, None
    text = decode(path, content, encoding)
    del content
    return read_delimited(path, text, expected)


def _table(
    path: Path | str, names: list[str], frame: pl.DataFrame, layout: Layout | None = None
) -> Table:
    """Name the columns. One with no name is empty, or an index, kept only if it may be dates."""
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{path}: a table has at most {MAX_COLUMNS:,} columns")
    columns: dict[str, pl.Series] = {}
    for number, (name, cells) in enumerate(zip(names, frame.get_columns(), strict=True), 1):
        name = " ".join(name.split())
        if not name and _INDEX not in columns and _is_text(cells):
            name = _INDEX
        if len(name) > MAX_TEXT:
            raise InputError(f"{path}: the name {quote(name)} is over {MAX_TEXT} characters")
        if key(name) in columns:
            raise InputError(f"{path}: {_clash(columns[key(name)].name, name)}")
        if name:
            columns[key(name)] = cells.alias(name)
        elif layout and columns:
            _report_unnamed(path, number, cells, layout)
    return Table(path, columns, layout)


def _clash(first: str, second: str) -> str:
    if first == second:
        return f"two columns are named {quote(first)}; rename one, or add a header if there is none"
    return (
        f"the columns {quote(first)} and {quote(second)} count as one name, since letter case "
        "and the form of a number are ignored; rename one"
    )


def _report_unnamed(path: Path | str, number: int, cells: pl.Series, layout: Layout) -> None:
    used = (cells.str.strip_chars().fill_null("") != "").arg_true()
    if len(used):
        log.warning(
            "%s, %s: left out column %d, which holds %s but has no name",
            path, layout.place(used[0]), number, quote(cells[used[0]]),
        )  # fmt: skip


def _is_text(cells: pl.Series) -> bool:
    first = cells.head(1).cast(pl.String, strict=False).str.strip_chars().replace("", None)
    return first.count() > first.cast(pl.Float64, strict=False).count()
