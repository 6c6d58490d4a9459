"""Reading a JSON-lines log while it is being written."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from byzmd.common import Record

BATCH_BYTES = 2**21


class Tail:
    """Each `read` goes on where the last one stopped. A line counts once it has its newline."""

    def __init__(self, path: Path, *keys: str) -> None:
        self.path, self.keys = path, {"round", *keys}
        self.damaged = 0
        """How many lines were skipped, since they are no record with the `keys`."""
        self._offset, self._last = 0, b""

    @property
    def rewritten(self) -> bool:
        """Whether the last line read has gone: a resume cuts a log back, and it may regrow."""
        try:
            with self.path.open("rb") as file:
                file.seek(self._offset - len(self._last))
                return file.read(len(self._last)) != self._last
        except FileNotFoundError:
            return self._offset > 0

    def read(self) -> Iterator[list[Record]]:
        """The new records, in batches, up to the size that the log has at this call."""
        return self._batches(self.path.stat().st_size if self.path.exists() else 0)

    def _batches(self, end: int) -> Iterator[list[Record]]:
        while self._offset < end:
            with self.path.open("rb") as file:
                file.seek(self._offset)
                chunk = file.read(min(BATCH_BYTES, end - self._offset))
                chunk += file.readline(end - file.tell())
            *whole, begun = chunk.split(b"\n")
            if not whole:
                return
            self._offset, self._last = self._offset + len(chunk) - len(begun), whole[-1] + b"\n"
            records = [record for line in whole if (record := self._parse(line))]
            self.damaged += sum(bool(line.strip()) for line in whole) - len(records)
            if records:
                yield records

    def _parse(self, line: bytes) -> Record | None:
        with suppress(ValueError):
            if isinstance(record := json.loads(line.decode()), dict) and self.keys <= record.keys():
                return record
        return None
