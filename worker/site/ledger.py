"""Every private release that a site has made from its data, in files that outlive the worker.

A ledger is kept twice. One copy is beside the data, and goes where that goes. The other is in the
user's state folder, where any copy of the same rows finds it by their marks. Each mends the other.
"""

import contextlib
import hashlib
import os
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from byzmd.common import InputError
from byzmd.common.files import check_format, make_folder, private_file, state_folder
from byzmd.common.privacy.settings import Release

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


FORMAT = 1
BUSY_SECONDS = 60.0
"""How long to wait for another worker on the same data."""
_TABLES = (
    "releases (run TEXT, rate REAL, noise REAL, count INTEGER, PRIMARY KEY (run, rate, noise))",
    "orders (scope TEXT PRIMARY KEY, value REAL)",
    "plans (run TEXT PRIMARY KEY, rate REAL, noise REAL, count INTEGER, pid INTEGER, born REAL)",
    "marks (mark TEXT PRIMARY KEY)",
)


def find_copies(own: Path | None, marks: Sequence[str]) -> list[Path]:
    """The site's `own` file, and those in the state folder that have one of these marks."""
    folder, found = state_folder() / "ledgers", []
    if marks and is_writable(folder):
        for path in folder.glob("*.ledger"):
            with _guarded(path), contextlib.closing(sqlite3.connect(path, BUSY_SECONDS)) as db:
                if path.stat().st_size and set(db.execute("SELECT * FROM marks")) & {*zip(marks)}:
                    found.append(path)
        found = found or [folder / f"{marks[0]}.ledger"]
    return [own, *found] if own else found


def is_writable(folder: Path) -> bool:
    """Whether files can be made in it, once it is there."""
    return os.access(next(filter(os.path.exists, (folder, *folder.parents))), os.W_OK)


class Ledger:
    """SQLite makes each entry atomic and durable, also among processes. No `paths` keep nothing."""

    def __init__(self, paths: Sequence[Path], marks: Sequence[str] = ()) -> None:
        self.place = " and ".join(map(str, paths))
        with _guarded(self.place):
            sizes = [path.stat().st_size for path in paths if path.exists()]
            if sizes and not any(sizes):
                raise OSError("it has been emptied")
            # Two workers must lock the copies in the same order.
            self._copies = [*map(_open, sorted({path.resolve() for path in paths}))] or [_new()]
        with self.transaction():
            for entry, count in self._entries().items():
                self._write("releases", *entry, count)
            for mark in marks:
                self._write("marks", mark)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Nobody else reads or writes meanwhile, and what is added is on disk when this ends."""
        with _guarded(self.place), contextlib.ExitStack() as stack:
            for db in self._copies:
                stack.enter_context(db).execute("BEGIN IMMEDIATE")
            yield

    def releases(self, run: str | None) -> Counter[Release]:
        """How many of each were made in `run`, or with None in all runs."""
        total: Counter[Release] = Counter()
        for (own, rate, noise), count in self._entries().items():
            total += {Release(rate, noise): count * (run in (None, own))}
        return total

    def add(self, run: str, release: Release, count: int) -> None:
        entry = run, release.rate, release.noise
        self._write("releases", *entry, self._entries().get(entry, 0) + count)

    def reserve(self, run: str, release: Release, count: int) -> None:
        """Keep what a run still needs from other runs, for as long as this process lives."""
        pid = os.getpid()
        self._write("plans", run, release.rate, release.noise, count, pid, _birth(pid))

    def reserved(self, other_than: str) -> Counter[Release]:
        total: Counter[Release] = Counter()
        for run, rate, noise, count, pid, born in self._read("plans"):
            if run != other_than and count and born and _birth(pid) == born:
                total[Release(rate, noise)] += count
        return total

    def order(self, scope: str) -> float | None:
        """The Rényi order at which a budget has been kept."""
        return min((order for own, order in self._read("orders") if own == scope), default=None)

    def keep_order(self, scope: str, order: float) -> None:
        self._write("orders", scope, order)

    def _entries(self) -> dict[tuple[str, float, float], int]:
        """Each with the highest count that a copy has."""
        return {row[:3]: row[3] for row in sorted(self._read("releases"))}

    def _read(self, table: str) -> set[tuple[Any, ...]]:
        return {row for db in self._copies for row in db.execute(f"SELECT * FROM {table}")}

    def _write(self, table: str, *row: object) -> None:
        for db in self._copies:
            db.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)


def _new(path: Path | str = ":memory:") -> sqlite3.Connection:
    db = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None)
    db.execute("PRAGMA journal_mode = TRUNCATE")
    if version := db.execute("PRAGMA user_version").fetchone()[0]:
        check_format(Path(path), version, FORMAT)
    for table in _TABLES:
        db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    db.execute(f"PRAGMA user_version = {FORMAT}")
    return db


def _open(path: Path) -> sqlite3.Connection:
    """A new file is written in one piece, so that no other worker takes it for an emptied one."""
    make_folder(path.parent)
    blank = _new().serialize()
    with contextlib.suppress(FileExistsError), path.open("xb") as file:
        file.write(blank)
    return _new(private_file(path))  # SQLite gives its journal the same mode.


def _birth(pid: int) -> float | None:
    """A process's number may be used again, but not with the same time of birth."""
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).create_time()
    return None


def _guarded(place: Path | str) -> contextlib.AbstractContextManager[None]:
    failure, told = f"cannot use the privacy ledger {place}:", "it cannot use its privacy ledger"
    advice = ". Nothing leaves without it: restore it, or delete it if nothing was ever spent"
    return InputError.guard(failure, OSError, sqlite3.Error, advice=advice, shareable=told)
