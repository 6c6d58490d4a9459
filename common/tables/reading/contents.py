"""A file's bytes and its text, within what this machine's memory can hold."""

import gzip
import io
import logging
import zlib
from pathlib import Path

import psutil

from byzmd.common.errors import InputError
from byzmd.common.tables.limits import MAX_CELLS, MAX_COLUMNS
from byzmd.common.tables.names import quote

_MEMORY_LIMIT = psutil.virtual_memory().total // 4
"""Reading and encoding a file take more than four times its size."""
_MOST_INFLATION = 200
"""Tables compress 3 to 100 times, and a file made to exhaust memory about 1,000 times."""
_HARMLESS_SIZE = 32 * 2**20
"""Any file may inflate to this many bytes."""
_CELL_BYTES = 4
"""What a cell counts as, in how far a file inflates."""
_GZIP = b"\x1f\x8b"
_ENCODING_HINT = (
    "name its encoding with --encoding, such as cp1252 for Excel's CSV or utf-16 for its "
    "Unicode text"
)


def read_bytes(path: Path) -> bytes:
    """The file's content, inflated if it is gzip."""
    if path.stat().st_size > _MEMORY_LIMIT:
        raise InputError(f"{path}: too large for this machine's memory; split it among workers")
    if not path.is_file():
        raise InputError(f"{path}: is a directory or a pipe; give a file")
    content = path.read_bytes()
    if not content.startswith(_GZIP):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as file:
            # Seeking measures the content without keeping it.
            check_inflation(path, len(content), file.seek(_inflation_limit(len(content)) + 1))
        return gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: a damaged gzip file: {error}") from None


def check_size(source: Path | str, packed: int | None, rows: int, columns: int) -> None:
    """Refuse a table before its cells take up memory. `packed` is the size of its file."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source}: {rows:,} rows of {columns:,} columns; a table has at most "
            f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
        )
    if packed is not None:
        check_inflation(source, packed, _CELL_BYTES * rows * columns)


def check_inflation(path: Path | str, packed: int, inflated: int) -> None:
    if inflated > (limit := _inflation_limit(packed)):
        raise InputError(
            f"{path}: inflates to over {limit // 2**20:,} MiB, too much for its size or for this "
            "machine's memory; if it is a real table, save it as plain CSV"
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
        logging.getLogger("byzmd").warning("%s", fault)
        text = content.decode(name, "replace")
    except (LookupError, ValueError):
        raise InputError(f"--encoding {quote(name)} is unknown; {_ENCODING_HINT}") from None
    if "\0" in text.partition("\n")[0]:
        raise InputError(f"{path}, line 1: not {name} text; {_ENCODING_HINT}")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _inflation_limit(packed: int) -> int:
    return min(_MEMORY_LIMIT, max(_HARMLESS_SIZE, _MOST_INFLATION * packed))
