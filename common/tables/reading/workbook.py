"""The header and the cells of an Excel workbook (.xlsx)."""

import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

import openpyxl
from openpyxl.utils import coordinate_to_tuple, range_boundaries

from byzmd.common import InputError, log
from byzmd.common.tables.limits import check_inflation, check_size
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading import layout
from byzmd.common.tables.reading.layout import HEAD_LINES, Grid, filled, find_header, text_frame
from byzmd.common.tables.reading.numerals import TWO_WAYS

_SHEET_ROWS = 2**20
"""The most that Excel allows."""
Values = Iterable[tuple[int, tuple[object, ...]]]
"""The cells of each row, with its number."""


def read_workbook(path: Path, content: bytes, expected: Collection[str], row_wise: bool) -> Grid:
    """The first visible sheet whose header has an `expected` name, else the first with cells."""
    size, unfit = len(content), f"{path}: a zip archive, but no readable .xlsx workbook"
    # openpyxl passes on whatever its zip and XML readers raise.
    with InputError.guard(f"{unfit}; unpack it, or save it as .xlsx or CSV. The fault:", Exception):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_inflation(path, size, sum(part.file_size for part in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # About styles that openpyxl drops.
            closing(openpyxl.load_workbook(io.BytesIO(content), True, data_only=True)) as book,
        ):
            visible = [one for one in book.worksheets if one.sheet_state == "visible"]
            chosen = max(visible, key=lambda one: _rank(path, size, one, expected, row_wise))
            if others := listing(sheet.title for sheet in visible if sheet is not chosen):
                log.info("%s: read the sheet %s, and not %s", path, quote(chosen.title), others)
            return _grid(path, size, chosen, row_wise)


def _rank(path: Path, size: int, sheet: Any, expected: Collection[str], row_wise: bool) -> int:
    """A sheet that has an `expected` name beats one with a header, which beats one with cells."""
    rows = (row for row in _rows(path, size, sheet, row_wise) if set(row[1]) - {None, ""})
    head = _texts(islice(rows, HEAD_LINES))
    with suppress(InputError):
        names = set(map(key, head[find_header(path, head, row_wise)]))
        return 3 if names & set(map(key, expected)) else 2
    return bool(head)


def _grid(path: Path, size: int, sheet: Any, row_wise: bool) -> Grid:
    values = dict(_rows(path, size, sheet, row_wise))
    rows, (hidden, merged, unsaved) = _texts(values.items()), _marks(sheet)
    check_size(path, size, sum(low - top + 1 for _, top, _, low in merged), 1)
    for left, top, _, low in merged:
        for number in range(top, low + 1):
            if top in rows and number in rows:
                rows[number][left - 1 : left] = rows[top][left - 1 : left]
    header = find_header(path, dict(islice(rows.items(), HEAD_LINES)), row_wise)
    header = max([header, *(low for _, top, _, low in merged if top == header and low in rows)])
    for left, top, right, low in merged:
        for row in (rows[n] for n in range(max(top, header + 1), low + 1) if n in rows):
            if filled(row) > 1:  # A note that spans the table stays one cell.
                row[left:right] = row[left - 1 : left] * len(row[left:right])
    names, lines = rows[header], [n for n in (values if row_wise else rows) if n > header]
    if shown := sorted(hidden.intersection(lines)):
        which = f"{len(shown)}, the first at row {shown[0]}; delete them to leave them out"
        log.warning("%s: hidden rows are read like the others: %s", path, which)
    frame = text_frame([rows.get(number, []) for number in lines], len(names))
    if row_wise:
        return Grid(names, frame, lines)
    faults = {
        names[column - 1]: f"the formula in row {row} has no saved value; open the workbook in "
        "Excel or LibreOffice, and save it"
        for row, column in reversed(unsaved)
        if row > header
    }
    # A cell such as 1.250 that is stored as text is as unsure as in a text file.
    typed = (cell for cells in values.values() for cell in cells if isinstance(cell, str))
    separator = "\t" if any(re.match(TWO_WAYS, cell) for cell in typed) else None
    return Grid(names, frame, lines, separator, faults=faults)


def _rows(path: Path, size: int, sheet: Any, row_wise: bool) -> Values:
    sheet.reset_dimensions()  # Some programs record a wrong extent.
    width = count = 0
    for number, values in enumerate(islice(sheet.values, _SHEET_ROWS), 1):
        width, count = max(width, len(values)), count + bool(values or row_wise)
        check_size(path, size, count, width)
        yield number, values


def _texts(rows: Values) -> layout.Records:
    """The rows that are not blank, all of one width."""
    texts = {number: [_text(value) for value in values] for number, values in rows}
    width = max(map(len, texts.values()), default=0)
    return {n: cells + [""] * (width - len(cells)) for n, cells in texts.items() if filled(cells)}


def _marks(sheet: Any) -> tuple[set[int], list[Any], list[tuple[int, int]]]:
    """Hidden rows, merged ranges and formulas with no value, which a streamed sheet omits."""
    hidden, merged, unsaved = set(), [], []
    with sheet._get_source() as source:
        for _, node in iterparse(source):
            if node.tag.endswith("}mergeCell"):
                merged.append(range_boundaries(node.get("ref")))
            elif node.tag.endswith("}row"):
                if node.get("hidden") in ("1", "true"):
                    hidden.add(int(node.get("r", 0)))
                formulas = node.iterfind("{*}c[@r]/{*}f/..")
                empty = (c for c in formulas if not c.findtext("{*}v") and c.get("t") != "str")
                unsaved += [coordinate_to_tuple(cell.get("r")) for cell in empty]
                node.clear()
    return hidden, merged, unsaved


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)
