"""The header and the cells of an Excel workbook (.xlsx)."""

import io
import logging
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path

import openpyxl
import polars as pl

from byzmd.common.errors import InputError
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading.contents import check_inflation
from byzmd.common.tables.reading.layout import HEAD_LINES, Layout, filled, find_header

log = logging.getLogger("byzmd")

_SHEET_ROWS = 2**20
"""The most that Excel allows."""
_CELL_BYTES = 8
"""What even an empty cell takes in memory."""

Sheet = dict[int, list[str]]
"""The rows that are not blank, by their number."""


def read_workbook(
    path: Path, content: bytes, expected: Collection[str]
) -> tuple[list[str], pl.DataFrame, Layout]:
    """The first visible sheet that has one of the `expected` names, else the first with cells."""
    try:
        with warnings.catch_warnings(action="ignore"):  # About styles that openpyxl drops.
            sheet = _choose_sheet(path, content, set(map(key, expected)))
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise InputError(
            f"{path}: a zip archive, but no readable .xlsx workbook ({quote(str(error))}); "
            "unpack it, or save it as .xlsx or CSV"
        ) from None
    width = max(map(len, sheet.values()), default=0)
    check_inflation(path, len(content), _CELL_BYTES * width * len(sheet))
    rows = [cells + [""] * (width - len(cells)) for cells in sheet.values()]
    header = find_header(path, rows[:HEAD_LINES], expected)
    columns = dict.fromkeys(map(str, range(width)), pl.String)
    frame = pl.DataFrame(rows[header + 1 :], columns, orient="row")
    return rows[header], frame, Layout(None, list(sheet)[header + 1 :])


def _choose_sheet(path: Path, content: bytes, wanted: set[str]) -> Sheet:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_inflation(path, len(content), sum(part.file_size for part in archive.infolist()))
    with closing(
        openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    ) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]

        def rows(title: str) -> Iterator[tuple[int, list[str]]]:
            sheet, size = book[title], 0
            sheet.reset_dimensions()  # Some programs record a wrong extent.
            for number, values in enumerate(islice(sheet.values, _SHEET_ROWS), 1):
                size += _CELL_BYTES * len(values)
                check_inflation(path, len(content), size)
                if filled(cells := [_text(value) for value in values]):
                    yield number, cells

        def rank(title: str) -> tuple[bool, bool]:
            head = {key(cell) for _, cells in islice(rows(title), HEAD_LINES) for cell in cells}
            return bool(head & wanted), bool(head)

        titles = [sheet.title for sheet in visible]
        chosen = max(titles, key=rank)
        if others := [title for title in titles if title != chosen]:
            log.info("%s: read the sheet %s, and not %s", path, quote(chosen), listing(others))
        return dict(rows(chosen))


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
