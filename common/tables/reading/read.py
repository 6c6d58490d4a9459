"""From a file of any format, or a data frame, to a table."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from byzmd.common import InputError, log
from byzmd.common.tables import limits
from byzmd.common.tables.limits import MAX_CELLS, check_inflation, check_size, inflation_limit
from byzmd.common.tables.names import listing
from byzmd.common.tables.reading.delimited import decode, read_delimited
from byzmd.common.tables.reading.layout import Grid
from byzmd.common.tables.reading.table import Table

_GZIP, _ZIP, _OLD_EXCEL, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
"""The bytes with which such files start."""
_SNIFFED = 4096
"""Parquet has a zero byte among its first so many, and a header such as PAR1,PAR2 has none."""
_PACKAGES = re.compile(
    rb"(?P<dta><stata_dta>|[n-s][\x01\x02]\x01)|(?P<sav>\$FL[23])"
    rb"|(?P<sas7bdat>\0{12}\xc2\xea\x81\x60)|(?P<xport>HEADER RECORD\*{7}LIB)"
)
"""How the files of Stata, SPSS and SAS start, under pyreadstat's names for them."""


def read_table(
    path: Path, expected: Collection[str] = (), encoding: str | None = None, row_wise: bool = False
) -> Table:
    """Read a file. The `expected` names choose among a workbook's sheets, and nothing else.

    `row_wise` is for a site under differential privacy, and `Table` says what it promises.
    """
    try:
        table = Table(path, _grid(path, expected, encoding, row_wise), row_wise)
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
    forms = "a file's path, a data frame, a list of dicts, or a dict of columns of one length"
    with InputError.guard(f"a table is {forms}", Exception):
        if isinstance(data, list):
            names = dict.fromkeys(name for row in data for name in row)
            data = {name: [row.get(name) for row in data] for name in names}
        if not isinstance(data, pl.DataFrame):
            data = pl.DataFrame({str(name): _series(cells) for name, cells in data.items()})
    if data.is_empty():
        raise InputError("the table has no rows")
    check_size("the table", None, *data.shape)
    return Table("the table", Grid(data.columns, data))


def _series(cells: Any) -> pl.Series:
    values = np.atleast_1d(cells)
    if values.ndim == 1 and values.dtype.kind in "biuf":
        return pl.Series(values)
    return pl.Series([None if cell is None else str(cell) for cell in values], dtype=pl.String)


def _content(path: Path) -> bytes:
    """The file's content, inflated if it is gzip."""
    if path.stat().st_size > limits.MAX_BYTES:
        raise InputError(f"{path}: too large for this machine's memory; split it among workers")
    if not path.is_file():
        raise InputError(f"{path}: is a directory or a pipe; give a file")
    content = path.read_bytes()
    if not content.startswith(_GZIP):
        return content
    with InputError.guard(f"{path}: a damaged gzip file:", gzip.BadGzipFile, EOFError, zlib.error):
        with gzip.open(io.BytesIO(content)) as file:
            # Seeking measures the content without keeping it.
            check_inflation(path, len(content), file.seek(inflation_limit(len(content)) + 1))
        return gzip.decompress(content)


def _grid(path: Path, expected: Collection[str], encoding: str | None, row_wise: bool) -> Grid:
    content = _content(path)
    if content.startswith(_OLD_EXCEL):
        raise InputError(f"{path}: an .xls workbook, or one with a password; save it as .xlsx")
    if content.startswith(_ZIP):
        from byzmd.common.tables.reading.workbook import read_workbook

        return read_workbook(path, content, expected, row_wise)
    if content.startswith(_PARQUET) and b"\0" in content[:_SNIFFED]:
        return _parquet(path, content)
    if package := _PACKAGES.match(content):
        return _package(path, content, str(package.lastgroup), encoding)
    text = decode(path, content, encoding, row_wise)
    del content
    return read_delimited(path, text, row_wise)


def _parquet(path: Path, content: bytes) -> Grid:
    """A column of lists is not read, since nothing bounds the size of its cells."""
    scan = pl.scan_parquet(io.BytesIO(content))
    kinds = scan.collect_schema()
    check_size(path, len(content), scan.select(pl.len()).collect().item(), len(kinds))
    nested = [name for name in kinds if kinds[name].is_nested()]
    frame = scan.with_columns(pl.lit(None).alias(name) for name in nested).collect()
    sizes = frame.select(  # So far, a text that many rows hold is in memory only once.
        pl.col(pl.String).str.len_bytes(),
        pl.col(pl.Categorical, pl.Enum).cat.len_bytes(),
        pl.col(pl.Binary).bin.size(),
    )
    check_inflation(path, len(content), int(sizes.cast(pl.Int64).sum().to_numpy().sum()))
    names = ["" if name.startswith("__index_level_") else name for name in kinds]
    fault = "it holds lists or records, neither numbers nor text; leave it out with --ignore"
    return Grid(names, frame, faults=dict.fromkeys(nested, fault))


def _package(path: Path, content: bytes, form: str, encoding: str | None) -> Grid:
    """What the file declares missing is an empty cell. SAS keeps its labels in a catalog."""
    import pyreadstat

    read, options = getattr(pyreadstat, f"read_{form}"), {"output_format": "polars"}
    maker = {"dta": "Stata", "sav": "SPSS"}.get(form, "SAS")
    # A damaged file raises errors of many kinds.
    with InputError.guard(f"{path}: cannot be read as a {maker} file:", Exception):
        _, about = read(io.BytesIO(content), metadataonly=True, encoding=encoding, **options)
        size, width, text = len(content), about.number_columns, _text_bytes(content, about)
        check_size(path, size, about.number_rows or 0, width, text)
        # Not every file states its rows.
        most = min(MAX_CELLS // width, inflation_limit(size) // (text or 1)) + 1
        frame, about = read(io.BytesIO(content), row_limit=most, encoding=encoding, **options)
        check_size(path, size, len(frame), width, text)
        labels = about.value_labels
        catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if form == "sas7bdat" and (catalog := next(filter(Path.is_file, catalogs), None)):
            labels = pyreadstat.read_sas7bcat(catalog, encoding, "polars")[1].value_labels
    meanings = {name: labels.get(one, {}) for name, one in about.variable_to_label.items()}
    return Grid(frame.columns, frame, meanings=meanings)


def _text_bytes(content: bytes, about: Any) -> int:
    """The most in a row. Stata's long texts have no width, and many rows can share one."""
    shared = re.finditer(rb"[^\0]+", content.partition(b"<strls>")[2])
    longest, kinds = max((len(one[0]) for one in shared), default=0), about.readstat_variable_types
    return sum(about.variable_storage_width[x] or longest for x in kinds if kinds[x] == "string")
