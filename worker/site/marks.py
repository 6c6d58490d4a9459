"""Marks by which a site knows the same data again, under any name. They never leave it."""

import contextlib
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from byzmd.common import InputError

if TYPE_CHECKING:
    from byzmd.common.tables.reading.table import Table

RUN = 8
"""Rows in one mark. Two tables of few columns share single rows by chance, but not so many."""
MOST_MARKS, MOST_FILES = 2048, 100


def mark(content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()[:24]


def file_marks(data: Path) -> tuple[str, ...]:
    """Its content, or that of a folder's first files, and its path."""
    hashes = []
    for path in sorted(filter(Path.is_file, (data, *data.rglob("*"))))[:MOST_FILES]:
        with contextlib.suppress(OSError), path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").digest())
    return mark(hashes or data.resolve()), mark(data.resolve())


def row_marks(table: "Table") -> tuple[str, ...]:
    """Some stay the same in another format or order, and with up to half the rows added or cut."""
    import polars as pl

    lines = pl.repeat("", len(table), eager=True)
    for name in sorted(table.names, key=str.casefold):
        with contextlib.suppress(InputError):  # Only a column that is used must be readable.
            text = table.text(name).str.strip_chars().str.to_lowercase()
            number = text.cast(pl.Float64, strict=False).cast(pl.Float32).cast(pl.String)
            lines += "\n" + number.fill_null(text).fill_null("")
    rows = [*zip(*np.unique([*map(mark, lines)], return_counts=True), strict=True)]
    rows = [(str(row), int(count)) for row, count in rows[: MOST_MARKS + RUN]]
    return tuple(mark(rows[at : at + RUN]) for at in range(max(1, len(rows) - RUN + 1)))
