"""How large a table may be."""

from pathlib import Path

import psutil

from byzmd.common import InputError

MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000
"""Rows times columns. A cell takes 16 bytes or more as text, and 8 as a number."""
MAX_CATEGORIES = 1_000
"""In one column; the most classes too."""
MAX_FEATURES = 100_000
MAX_TEXT = 200
"""Characters in a column's name, a class or a category."""
MAX_NUMBER = 1e100
"""Squares of such numbers still add up within float64."""
MOST_GRADES = 20
"""A column of up to this many different numbers can be grades, not measurements."""
SPARSE_REACH = 3.0
"""The typical size, at most, of a feature that is nearly always off, when it is on."""
MAX_BYTES = psutil.virtual_memory().total // 4
"""Reading and encoding a file take more than four times its size."""
_MOST_INFLATION = 200
"""Tables compress 3 to 100 times, and a file made to exhaust memory about 1,000 times."""
_HARMLESS_SIZE = 32 * 2**20
"""Any file may inflate to this many bytes."""
_CELL_BYTES = 4
"""What a cell counts as, in how far a file inflates."""


def check_size(
    source: Path | str, packed: int | None, rows: int, columns: int, text: int = 0
) -> None:
    """Refuse a table before its cells take up memory, by the bytes of its file and a row's text."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source}: {rows:,} rows of {columns:,} columns; a table has at most "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        )
    if packed is not None:
        check_inflation(source, packed, rows * max(_CELL_BYTES * columns, text))


def check_inflation(path: Path | str, packed: int, inflated: int) -> None:
    if inflated > (limit := inflation_limit(packed)):
        raise InputError(
            f"{path}: inflates to over {limit // 2**20:,} MiB, too much for its size or for this "
            "machine's memory; if it is a real table, save it as plain CSV"
        )


def inflation_limit(packed: int) -> int:
    return min(MAX_BYTES, max(_HARMLESS_SIZE, _MOST_INFLATION * packed))
