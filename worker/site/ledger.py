"""Every private release that a site has made from its data, in a file that outlives the worker."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from byzmd.common.errors import InputError
from byzmd.common.files.formats import check_format
from byzmd.common.files.private import make_folder, private_file
from byzmd.common.privacy.settings import Release

FORMAT = 1
BUSY_SECONDS = 60.0
"""How long to wait for another worker on the same data."""
_TABLES = (
    "CREATE TABLE releases (run TEXT, rate REAL, noise REAL, count INTEGER, "
    "PRIMARY KEY (run, rate, noise))",
    "CREATE TABLE orders (scope TEXT PRIMARY KEY, value REAL)",
    f"PRAGMA user_version = {FORMAT}",
)


class Ledger:
    """SQLite makes each entry atomic and durable, also among processes. No `path` keeps nothing."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        with self._guarded():
            if path:
                make_folder(path.parent)
                private_file(path)  # SQLite gives its journal the same mode.
            self._db = sqlite3.connect(path or ":memory:", BUSY_SECONDS, isolation_level=None)
            self._db.execute("PRAGMA journal_mode = TRUNCATE")
        with self.transaction():
            if version := self._db.execute("PRAGMA user_version").fetchone()[0]:
                check_format(path or Path(), version, FORMAT)
            else:
                for statement in _TABLES:
                    self._db.execute(statement)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Nobody else reads or writes meanwhile, and what is added is on disk when this ends."""
        with self._guarded(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def releases(self, run: str | None) -> dict[Release, int]:
        """How many of each were made in `run`, or with None in all runs."""
        query = (
            "SELECT rate, noise, SUM(count) FROM releases "
            "WHERE run = COALESCE(?, run) GROUP BY rate, noise"
        )
        return {
            Release(rate, noise): count for rate, noise, count in self._db.execute(query, [run])
        }

    def add(self, run: str, release: Release, count: int) -> None:
        self._db.execute(
            "INSERT INTO releases VALUES (?, ?, ?, ?) "
            "ON CONFLICT (run, rate, noise) DO UPDATE SET count = count + excluded.count",
            [run, release.rate, release.noise, count],
        )

    def order(self, scope: str, proposed: float) -> float:
        """The Rényi order at which a budget is kept. The first one proposed stays."""
        self._db.execute("INSERT OR IGNORE INTO orders VALUES (?, ?)", [scope, proposed])
        query = "SELECT value FROM orders WHERE scope = ?"
        return float(self._db.execute(query, [scope]).fetchone()[0])

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"cannot use the privacy ledger {self.path}: {error}. Nothing leaves without it: "
                "restore it, or name its place with --ledger",
                shareable="it cannot use its privacy ledger",
            ) from None
