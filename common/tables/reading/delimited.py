"""Finding the separator, the header and the cells of a CSV or TSV file.

The sniffers of `csv` and DuckDB fail under a title, and DuckDB takes a file with one ragged row for
a single column. Polars is 18 times as fast as `csv`, but names no line and lets stray quotes
swallow rows. So Polars reads a file whose lines are all plain rows, and `csv` reads any other.
"""

import csv
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import polars as pl

from byzmd.common.errors import InputError
from byzmd.common.tables.reading.layout import HEAD_LINES, Layout, filled, find_header

_SEPARATORS = "\t;|,"
"""The comma comes last: it loses a tie, because it also writes decimals."""


def read_delimited(
    path: Path, text: str, expected: Collection[str]
) -> tuple[list[str], pl.DataFrame, Layout]:
    """The header's names, and the cells below it as text."""
    head = [f"{line}\n" for line in text.split("\n", HEAD_LINES)[:HEAD_LINES]]
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(head, candidate))
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    records = [(cells, reader.line_num) for cells in reader if filled(cells)]
    names, last = records[find_header(path, [cells for cells, _ in records], expected)]
    above = last - 1 - "".join(names).count("\n")
    _check_quotes(path, head[above:last], above + 1, separator, head[above].count(separator) + 1)
    body = text[sum(map(len, head[:last])) :].rstrip("\n")
    is_spaced = any(f'{separator} "' in line for line in head)
    frame = None if is_spaced else _plain_cells(body, separator, len(names))
    if frame is not None:
        return names, frame, Layout(separator, range(last + 1, last + 1 + len(frame)))
    return names, *_any_cells(path, body, separator, len(names), last + 1)


def _regularity(lines: list[str], separator: str) -> int:
    """How many lines the separator cuts into the same number of cells, each line by itself."""
    try:
        widths = Counter(len(next(csv.reader([line], delimiter=separator))) for line in lines)
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def _plain_cells(body: str, separator: str, width: int) -> pl.DataFrame | None:
    """The cells if each line is one row that fits the header."""
    # The spare column is for rows that end in a separator.
    header = separator.join(map(str, range(width + 1)))
    try:
        frame = pl.read_csv(f"{header}\n{body}\n".encode(), separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    overflows = (frame[:, -1].str.strip_chars().fill_null("") != "").any()
    return None if overflows or len(frame) != body.count("\n") + 1 else frame[:, :-1]


def _any_cells(
    path: Path, body: str, separator: str, width: int, first_line: int
) -> tuple[pl.DataFrame, Layout]:
    """Takes a space before a quote and a cell such as 5'10" too, and says where a fault is."""
    lines = [f"{line}\n" for line in body.split("\n")]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, starts, done = [], [], 0
    try:
        for cells in reader:
            line = first_line + done
            _check_quotes(path, lines[done : reader.line_num], line, separator, width)
            if filled(cells[width:]):
                raise InputError(
                    f"{path}, line {line}: more cells than the header's {width}; put a cell that "
                    f"holds {separator!r} in double quotes"
                )
            rows.append(cells[:width] + [""] * (width - len(cells)))
            starts.append(line)
            done = reader.line_num
    except csv.Error:
        where = f"{path}, line {first_line + done}"
        raise InputError(f"{where}: a double quote is not closed properly") from None
    columns = dict.fromkeys(map(str, range(width)), pl.String)
    return pl.DataFrame(rows, columns, orient="row"), Layout(separator, starts)


def _check_quotes(path: Path, lines: list[str], first: int, separator: str, width: int) -> None:
    """Refuse a record of several lines if most of them would be whole rows by themselves."""
    counts = [line.count(separator) for line in lines if line.strip()]
    whole = max(counts.count(width - 1), counts.count(width))  # A row may end in a separator.
    if len(lines) > 1 and width > 1 and 2 * whole > len(counts):
        raise InputError(
            f"{path}, line {first}: a double quote is not closed until line "
            f"{first + len(lines) - 1}, which makes one cell of the rows between; remove both"
        )
