"""Where a table's header and rows stand among the lines of a text file or a sheet."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from byzmd.common.errors import InputError
from byzmd.common.tables.limits import MAX_COLUMNS
from byzmd.common.tables.names import key

HEAD_LINES = 200
"""The header and the separator are found from this many lines."""
_FRACTION = re.compile(r"-?\d*[.,]\d+")


@dataclass(frozen=True)
class Layout:
    separator: str | None
    """None in a workbook."""
    lines: Sequence[int]
    """The line at which each record starts. A cell can span lines."""

    def place(self, record: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.lines[record]}"


def find_header(path: Path, records: list[list[str]], expected: Collection[str]) -> int:
    """Which of the first records, none of them blank, it is. A title fills fewer cells."""
    if not records:
        raise InputError(f"{path}: the file is empty")
    if any(len(cells) > MAX_COLUMNS for cells in records):
        raise InputError(f"{path}: a table has at most {MAX_COLUMNS:,} columns")
    usual = sorted(map(filled, records))[len(records) // 2]
    wanted = set(map(key, expected))
    for index, names in enumerate(records):
        if filled(names) >= max(usual - 1, min(usual, 2)) and wanted & set(map(key, names)):
            return index
    # A header may leave its first cell empty, above an index.
    names = next(cells for cells in records if filled(cells) + (not cells[0].strip()) >= usual)
    if 2 * sum(bool(_FRACTION.fullmatch(name)) for name in names) > len(names):
        raise InputError(f"{path}: the first row holds numbers; add a header of names")
    return records.index(names)


def filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
