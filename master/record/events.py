"""Events: each goes to the log for the operator, and to the run folder for the report."""

import contextlib
import logging
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime
from operator import countOf
from typing import Any

from byzmd.common import Allowance, Record, RunError, log
from byzmd.common.job import MAX_WORKERS
from byzmd.master.protocol.outputs import Event
from byzmd.master.record.folder import EVENTS, RunFolder
from byzmd.master.record.state import RunState

MENDS = {"joined": "unfit", "seated": "unfit", "reconnected": "unfit", "table": "column"}
"""An event that makes its worker's warnings of that kind void. The result then lacks them."""
ENDS = MENDS | {"punctual": "slow", "margin_back": "margin"}
"""Also those after which a warning no longer holds, though it was true."""
ALWAYS_STORED = ("excluded", "readmitted", "seated", "vacated", "table", "punctual", "margin_back")
MOST_EARLY = 2 * MAX_WORKERS
"""Events that are kept from before the first round, when the folder has no logs yet."""
SITE_WARNINGS, MOST_WARNINGS = 25, 2_000
"""Warnings of one kind about one site, and in all, that are listed. The rest are counted."""


class EventLog:
    """Workers can cause events at will, so each kind has an allowance of lines."""

    def __init__(self, folder: RunFolder | None) -> None:
        self.folder = folder
        self.round = 0
        self._warnings: dict[str, list[str]] = {}
        """For each one's text, its kind and its site."""
        self._warned: dict[object, Allowance] = defaultdict(lambda: Allowance(100, 0.01))
        """Or a site could fill the log by mending a fault again and again."""
        self._unlisted: Counter[str] = Counter()
        self._allowances: dict[str, Allowance] = defaultdict(lambda: Allowance(30, 0.2))
        self._early: list[Record] = []
        self._unsaid: dict[str, int] = defaultdict(int)

    def tell(self, kind: str, message: str, level: int = logging.INFO, **fields: Any) -> None:
        event = self._event(kind, message, fields)
        allowed = self._allowances[kind].take(time.monotonic())
        # Under TLS the invites bound how often workers can join, so every join can be kept.
        if allowed or kind in ALWAYS_STORED or fields.get("fingerprint"):
            self._store(event)
        if allowed:
            unsaid = self._unsaid.pop(kind, 0)
            more = f" ({unsaid} more like this were not shown)" if unsaid else ""
            log.log(level, "%s%s", message, more, extra={"fields": event})
        else:
            self._unsaid[kind] += 1

    def note(self, kind: str, message: str, **fields: Any) -> None:
        """For the run folder alone."""
        self._store(self._event(kind, message, fields))

    def take(self, event: Event) -> None:
        """One of the protocol's events."""
        if event.lasting:
            self.warn(event.kind, event.message, **event.fields)
        else:
            self.tell(event.kind, event.message, event.level, **event.fields)
        if event.kind in MENDS:
            void = [MENDS[event.kind], event.fields["worker"]]
            self._warnings = {text: one for text, one in self._warnings.items() if one != void}
        elif event.kind == "waiting":  # No round will flush it.
            self.flush()
            self._enter(RunState("waiting", event.message))
        elif event.kind == "continued":
            self._enter(RunState("training"))

    def begin(self, pace: float) -> None:
        """The folder has opened its logs: store the events from before, and the state."""
        if self.folder:
            for event in (*self.folder.undone_joins, *self._early):
                self._store(event)
            self.flush()
            self.folder.state.begin(lambda: self.round, pace)

    def end(self, error: BaseException | None, done: int) -> None:
        """Store how the run has ended. Whoever catches `error` tells the operator."""
        state = RunState.after(error, done)
        with contextlib.suppress(RunError):  # A full disk must not hide the cause.
            if error:
                message = f"{state.headline(done, None)} The cause: {state.cause}"
                self.note(state.name, message, diverged_in=state.diverged_in)
            self.flush()
        self._enter(state)

    def _enter(self, state: RunState) -> None:
        if self.folder:
            self.folder.state.set(state)

    def _store(self, event: Record) -> None:
        if self.folder and self.folder.begun:
            self.folder.append(EVENTS, event)
        elif self.folder and event["event"] != "waiting" and len(self._early) < MOST_EARLY:
            self._early.append(event)

    def flush(self) -> None:
        if self.folder:
            self.folder.flush()

    def warn(self, kind: str, message: str, **fields: Any) -> None:
        """An event that the result repeats. Each site has its share, which no other can take."""
        site, is_new = fields.get("worker") or "", message not in self._warnings
        alike = countOf(self._warnings.values(), [kind, site])
        has_room = alike < SITE_WARNINGS and len(self._warnings) < MOST_WARNINGS
        if is_new and has_room and self._warned[kind, site].take(time.monotonic()):
            self._warnings[message] = [kind, site]
            self._store(event := self._event(kind, message, fields))
            log.warning("%s", message, extra={"fields": event})
        else:
            if is_new:
                self._unlisted[site if alike else ""] += 1
            self.tell(kind, message, logging.WARNING, **fields)

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings) + [
            f"{count:,} more warnings{f' about {site}' if site else ''} are not listed"
            for site, count in list(self._unlisted.items())
        ]

    def notes(self) -> Record:
        """For the checkpoint."""
        return {"warnings": dict(self._warnings), "unlisted": dict(self._unlisted)}

    def restore(self, notes: Record) -> None:
        self._warnings, self._unlisted = dict(notes["warnings"]), Counter(notes["unlisted"])

    def _event(self, kind: str, message: str, fields: Record) -> Record:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        return {"round": self.round, "time": now, "event": kind, "message": message, **fields}
