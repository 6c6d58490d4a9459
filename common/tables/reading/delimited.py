"""Finding the separator, the header and the cells of a CSV or TSV file.

The sniffers of `csv` and DuckDB fail under a title, and DuckDB takes a file with one ragged row for
a single column. Polars is 18 times as fast as `csv`, but names no line and lets stray quotes
swallow rows. So Polars reads a file whose lines are all plain rows, and `csv` reads any other.
"""

import csv
import re
from collections import Counter
from pathlib import Path

import polars as pl

from byzmd.common import InputError, log
from byzmd.common.tables.limits import check_size
from byzmd.common.tables.names import ID_NAME, quote
from byzmd.common.tables.reading import layout
from byzmd.common.tables.reading.layout import HEAD_LINES, Grid, Records, filled, text_frame

_SEPARATORS = "\t;|,"
"""The comma comes last: it loses a tie, because it also writes decimals."""
_END = "$"
"""Added to each line as a last cell, since Polars fills a short row up without a word."""
_ENCODING_HINT = (
    "name its encoding with --encoding, such as cp1252 for Excel's CSV or utf-16 for its "
    "Unicode text"
)


def decode(path: Path, content: bytes, encoding: str | None, row_wise: bool) -> str:
    """The text, without a byte-order mark, and with one kind of line end."""
    name = encoding or "UTF-8"
    try:
        text = content.decode(name)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(name, "replace").count("\n") + 1
        fault = f"{path}, line {line}: not {name} text; {_ENCODING_HINT}"
        if line == 1 or not row_wise:
            raise InputError(fault) from None
        log.warning("%s", fault)
        text = content.decode(name, "replace")
    except (LookupError, ValueError):
        raise InputError(f"--encoding {quote(name)} is unknown; {_ENCODING_HINT}") from None
    if "\0" in text.partition("\n")[0]:
        raise InputError(f"{path}, line 1: not {name} text; {_ENCODING_HINT}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_delimited(path: Path, text: str, row_wise: bool) -> Grid:
    head = [f"{line}\n" for line in text.split("\n", HEAD_LINES)[:HEAD_LINES]]
    separator = _separator(head, row_wise)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    found = ((reader.line_num, cells) for cells in reader)
    if row_wise:
        found = ((number, _cells(line, separator)) for number, line in enumerate(head, 1))
    records = {number: cells for number, cells in found if filled(cells)}
    last = layout.find_header(path, records, row_wise)
    names, body = records[last], text[sum(map(len, head[:last])) :].removesuffix("\n")
    check_size(path, len(text), body.count("\n") + 1, len(names))
    first = last + 1
    if row_wise:
        lines = enumerate(body.split("\n"), first)
        rows = {number: _alone(line, separator, len(names)) for number, line in lines}
    else:
        above = last - 1 - "".join(names).count("\n")
        width = head[above].count(separator) + 1
        _check_quotes(path, head[above:last], above + 1, separator, width)
        rows = {line: cells for line, cells in records.items() if line > last}
        if _has_row_names(names, list(rows.values()), all(head[at - 1][0] == '"' for at in rows)):
            log.info("%s: the header is one cell short, so the first column names the rows", path)
            names = ["", *names]
        is_spaced = any(f'{separator} "' in line for line in head)
        frame = None if is_spaced else _plain_cells(body.rstrip("\n"), separator, len(names))
        if frame is not None:
            return Grid(names, frame, range(first, first + len(frame)), separator, "line")
        rows = _any_cells(path, body, separator, len(names), first)
    _check_widths(path, rows, names, row_wise)
    return Grid(names, text_frame(list(rows.values()), len(names)), list(rows), separator, "line")


def _separator(head: list[str], row_wise: bool) -> str:
    """The one that cuts most lines alike; `row_wise`, the first line of several cells the most."""
    is_from_r = re.fullmatch(r'("[^"]*" )+"[^"]*"\n', head[0])
    separators = " " if is_from_r else _SEPARATORS
    if row_wise:
        cuts = (max((filled(_cells(line, one)), one) for one in separators) for line in head)
        return next((separator for count, separator in cuts if count > 1), ",")

    def regularity(separator: str) -> int:
        widths = Counter(len(_cells(line, separator)) for line in head)
        return max((count for width, count in widths.items() if width > 1), default=0)

    return max(separators, key=regularity)


def _cells(line: str, separator: str) -> list[str]:
    """Those of one line by itself."""
    try:
        return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _alone(line: str, separator: str, width: int) -> list[str]:
    """Those of one row by itself, without the name that R gives it."""
    cells = _cells(line, separator)
    return cells[1:] if line.startswith('"') and len(cells) == width + 1 and cells[-1] else cells


def _has_row_names(names: list[str], rows: list[list[str]], are_quoted: bool) -> bool:
    """R's write.table puts no name above them. An id there means that the last name is lacking."""
    firsts = [cells[0] for cells in rows if len(cells) == len(names) + 1]
    return (
        len(set(firsts)) == len(rows) > 1
        and any(cells[-1].strip() for cells in rows)
        and (are_quoted or firsts == [str(number + 1) for number in range(len(rows))])
        and not ID_NAME.search(names[0])
    )


def _plain_cells(body: str, separator: str, width: int) -> pl.DataFrame | None:
    """The cells if each line is one row that fits the header."""
    count = body.count("\n") + 1
    if body.count(separator) < count * (width - 1):
        return None
    header = separator.join(map(str, range(width + 1))).encode()
    lines = f"{body}\n".encode().replace(b"\n", f"{separator}{_END}\n".encode())
    try:
        frame = pl.read_csv(b"\n".join((header, lines)), separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        return None
    return frame[:, :-1] if (frame[:, -1] == _END).sum() == count else None


def _any_cells(path: Path, body: str, separator: str, width: int, first: int) -> Records:
    """Takes a space before a quote and a cell such as 5'10" too, and says where a fault is."""
    lines = [f"{line}\n" for line in body.split("\n")]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows, done = {}, 0
    try:
        for cells in reader:
            _check_quotes(path, lines[done : reader.line_num], first + done, separator, width)
            if filled(cells):
                rows[first + done] = cells
            done = reader.line_num
    except csv.Error:
        raise InputError(f"{path}, line {first + done}: a double quote is not closed") from None
    for line, cells in reversed(list(rows.items())):
        if len(cells) >= width or not all(re.search(r"[^\W\d]|^\W*$", cell) for cell in cells):
            break
        log.warning("%s, line %d: left out a note below the rows", path, line)
        del rows[line]
    return rows


def _check_widths(path: Path, rows: Records, names: list[str], row_wise: bool) -> None:
    """Refuse a row whose cells may stand under the wrong names; `row_wise`, make it blank."""
    named = max(index for index, name in enumerate(names, 1) if name.strip())
    for line, cells in rows.items():
        if filled(cells[len(names) :]):
            fault = f"more cells than the header's {len(names)}; put a cell that holds the "
            fault += "separator in double quotes, and name every column"
        elif len(cells) < named and filled(cells):
            fault = f"fewer cells than the header's {named}; an empty cell needs a separator too"
        else:
            continue
        if not row_wise:
            raise InputError(f"{path}, line {line}: {fault}")
        log.warning("%s, line %d counts as blank: %s", path, line, fault)
        rows[line] = []


def _check_quotes(path: Path, lines: list[str], first: int, separator: str, width: int) -> None:
    """Refuse a record of several lines if most of them would be whole rows by themselves."""
    if len(lines) == 1:
        return
    counts = [line.count(separator) for line in lines if line.strip()]
    whole = max(counts.count(width - 1), counts.count(width))  # A row may end in a separator.
    if width > 1 and 2 * whole > len(counts):
        raise InputError(
            f"{path}, line {first}: a double quote is not closed until line "
            f"{first + len(lines) - 1}, which makes one cell of the rows between; remove both"
        )
