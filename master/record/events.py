"""Events: each goes to the log for the operator, and to the run folder for the report."""

import logging
import time
from collections import defaultdict
from typing import Any

from byzmd.master.record.folder import EVENTS, RunFolder

log = logging.getLogger("byzmd")

ALWAYS_STORED = ("excluded", "readmitted", "seated", "vacated")


class Allowance:
    """`burst` uses at once, then `rate` a second."""

    def __init__(self, burst: float, rate: float) -> None:
        self.burst, self.rate = burst, rate
        self.left, self.since = burst, time.monotonic()

    def take(self, amount: float = 1) -> bool:
        now = time.monotonic()
        self.left, self.since = min(self.burst, self.left + (now - self.since) * self.rate), now
        enough = self.left >= amount
        self.left -= amount * enough
        return enough


class Journal:
    """Workers can cause events at will, so each kind has an allowance of lines."""

    def __init__(self, folder: RunFolder | None) -> None:
        self.folder = folder
        self.round = 0
        self.warnings: list[str] = []
        self._allowances: dict[str, Allowance] = defaultdict(lambda: Allowance(30, 0.2))
        self._unsaid: dict[str, int] = defaultdict(int)

    def tell(self, kind: str, message: str, level: int = logging.INFO, **fields: Any) -> None:
        event = {"round": self.round, "event": kind, "message": message, **fields}
        allowed = self._allowances[kind].take()
        if self.folder and self.folder.begun and (allowed or kind in ALWAYS_STORED):
            self.folder.append(EVENTS, event)
        if allowed:
            unsaid = self._unsaid.pop(kind, 0)
            more = f" ({unsaid} more like this were not shown)" if unsaid else ""
            log.log(level, "%s%s", message, more, extra={"fields": event})
        else:
            self._unsaid[kind] += 1

    def flush(self) -> None:
        if self.folder:
            self.folder.flush()

    def warn(self, kind: str, message: str, **fields: Any) -> None:
        """An event that the result repeats."""
        if len(self.warnings) < 20 and message not in self.warnings:
            self.warnings.append(message)
        self.tell(kind, message, logging.WARNING, **fields)
