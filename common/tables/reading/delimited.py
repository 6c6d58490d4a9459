"""Finding the separator, the header and the cells of a CSV or TSV file."""

import csv
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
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
    head = list(islice(_filled_lines(text), HEAD_LINES))
    lines = [line for _, line in head]
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(lines, candidate))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = [(cells, reader.line_num) for cells in reader if filled(cells)]
    names, last = records[find_header(path, [cells for cells, _ in records], expected)]
    start = head[last - 1][0]
    first_line = text.count("\n", 0, start) + 1
    if spanned := "".join(names).count("\n"):
        own = lines[last - 1 - spanned : last]
        number = text.count("\n", 0, head[last - 1 - spanned][0] - 1) + 1
        _check_quotes(path, own, number, separator, own[0].count(separator) + 1)
    body = text[start:].rstrip("\n")
    is_spaced = any(f'{separator} "' in line for line in lines)
    frame = None if is_spaced else _plain_cells(body, separator, len(names))
    if frame is not None:
        return names, frame, Layout(separator, range(first_line, first_line + len(frame)))
    return names, *_any_cells(path, body, separator, len(names), first_line)


def _filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, after the offset at which it ends."""
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        if text[start:end].strip():
            yield end, text[start:end]
        start = end


def _regularity(lines: list[str], separator: str) -> int:
    """How many lines the separator cuts into the same number of cells, each line by itself."""
    try:
        widths = Counter(len(next(csv.reader([line], delimiter=separator))) for line in lines)
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def _plain_cells(body: str, separator: str, width: int) -> pl.DataFrame | None:
    """The cells if each line is one row that fits the header. Polars is far faster than `csv`."""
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
            if reader.line_num > done + 1:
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
    if width > 1 and 2 * whole > len(counts):
        raise InputError(
            f"{path}, line {first}: a double quote is not closed until line "
            f"{first + len(lines) - 1}, which makes one cell of the rows between; remove both"
        )
