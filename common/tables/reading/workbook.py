"""The header and the cells of an Excel workbook (.xlsx)."""

import io
import logging
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

import openpyxl
from openpyxl.utils import coordinate_to_tuple, range_boundaries

from byzmd.common.errors import InputError
from byzmd.common.tables.names import key, listing, quote
from byzmd.common.tables.reading.contents import check_inflation, check_size
from byzmd.common.tables.reading.layout import HEAD_LINES, Grid, filled, find_header, text_frame
from byzmd.common.tables.reading.numerals import TWO_WAYS

log = logging.getLogger("byzmd")

_SHEET_ROWS = 2**20
"""The most that Excel allows."""


def read_workbook(path: Path, content: bytes, expected: Collection[str], row_wise: bool) -> Grid:
    """The first visible sheet whose header has an `expected` name, else the first with cells."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_inflation(path, len(content), sum(part.file_size for part in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # About styles that openpyxl drops.
            closing(openpyxl.load_workbook(io.BytesIO(content), True, data_only=True)) as book,
        ):
            visible = [one for one in book.worksheets if one.sheet_state == "visible"]
            sheets = [_Sheet(path, len(content), one, row_wise) for one in visible]
            chosen = max(sheets, key=lambda sheet: sheet.rank(set(map(key, expected))))
            if others := [sheet.title for sheet in sheets if sheet is not chosen]:
                title = quote(chosen.title)
                log.info("%s: read the sheet %s, and not %s", path, title, listing(others))
            return chosen.grid()
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise InputError(
            f"{path}: a zip archive, but no readable .xlsx workbook ({quote(str(error))}); "
            "unpack it, or save it as .xlsx or CSV"
        ) from None


class _Sheet:
    def __init__(self, path: Path, size: int, sheet: Any, row_wise: bool) -> None:
        self._path, self._size, self._sheet, self._row_wise = path, size, sheet, row_wise
        self._has_typed_marks = False
        """Whether a cell such as 1.250 is stored as text, which could mean either."""
        self.title: str = sheet.title
        sheet.reset_dimensions()  # Some programs record a wrong extent.

    def rank(self, wanted: set[str]) -> tuple[bool, bool]:
        head = dict(islice((row for row in self._rows() if filled(row[1])), HEAD_LINES))
        with suppress(InputError):
            return bool(wanted & set(map(key, head[self._header(head)]))), True
        return False, bool(head)

    def grid(self) -> Grid:
        rows = dict(self._rows())
        width = max(map(len, rows.values()), default=0)
        used = {n: row + [""] * (width - len(row)) for n, row in rows.items() if filled(row)}
        hidden, merged, unsaved = self._marks()
        check_size(self._path, self._size, sum(low - top + 1 for _, top, _, low in merged), 1)
        for left, top, _, low in merged:
            for number in range(top, low + 1):
                if top in used and number in used and left <= width:
                    used[number][left - 1] = used[top][left - 1]
        header = self._header(dict(islice(used.items(), HEAD_LINES)))
        header = max([header, *(low for _, top, _, low in merged if top == header and low in used)])
        for left, top, right, low in merged:
            for row in (used[n] for n in range(max(top, header + 1), low + 1) if n in used):
                if filled(row) > 1:  # A note that spans the table stays one cell.
                    row[left:right] = row[left - 1 : left] * len(row[left:right])
        lines = [number for number in (rows if self._row_wise else used) if number > header]
        if shown := sorted(hidden.intersection(lines)):
            log.warning(
                "%s: hidden rows are read like the others: %d, the first at row %d; delete them "
                "to leave them out", self._path, len(shown), shown[0],
            )  # fmt: skip
        faults = {
            column - 1: f"the formula in row {row} has no saved value; open the workbook in "
            "Excel or LibreOffice, and save it"
            for row, column in reversed(unsaved)
            if row > header and not self._row_wise
        }
        frame = text_frame([used.get(number, []) for number in lines], width)
        separator = "\t" if self._has_typed_marks and not self._row_wise else None
        return Grid(used[header], frame, lines, separator, faults=faults)

    def _header(self, head: dict[int, list[str]]) -> int:
        width = max(map(len, head.values()), default=0)
        even = {number: row + [""] * (width - len(row)) for number, row in head.items()}
        return find_header(self._path, even, self._row_wise)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        width = count = 0
        for number, values in enumerate(islice(self._sheet.values, _SHEET_ROWS), 1):
            width, count = max(width, len(values)), count + bool(values or self._row_wise)
            check_size(self._path, self._size, count, width)
            texts = (value for value in values if isinstance(value, str))
            self._has_typed_marks |= any(re.match(TWO_WAYS, text) for text in texts)
            yield number, [_text(value) for value in values]

    def _marks(self) -> tuple[set[int], list[tuple[int, int, int, int]], list[tuple[int, int]]]:
        """Hidden rows, merged ranges and formulas with no value, which a streamed sheet omits."""
        hidden, merged, unsaved = set(), [], []
        with self._sheet._get_source() as source:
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
