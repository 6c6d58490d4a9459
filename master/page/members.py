"""A run's workers as its events tell of them: who had which seat, and who was excluded why."""

from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from byzmd.common.arrays import Array
from byzmd.master.page.tail import Record

SPELL = ("round", "test", "ratio", "reason", "evidence")
MOST_SPELLS = 10
"""Of a worker's exclusions, the first and the latest are kept, this many in all."""


@dataclass
class Member:
    name: str
    row: int
    """Its place in every table. Seats change hands; rows do not."""
    exclusions: int = 0
    spells: list[Record] = field(default_factory=list)
    unusual: str | None = None
    """How it differed from the others, when it last did so without being accused."""
    gone: int | None = None
    """The first round without it, if it has left or lost its connection, and is not back."""


class Members:
    def __init__(self, most: int) -> None:
        self.by_name: dict[str, Member] = {}
        self.overflowed = False
        """Whether more than `most` names came and went, and the rest were left out."""
        self._most = most
        self._since: list[int] = []
        self._rows: list[Array] = []
        """After round `_since[k]`, the row of each seat is `_rows[k]`: -1 where none is known."""

    def __len__(self) -> int:
        return len(self.by_name)

    def take(self, event: Record) -> None:
        member = self.by_name.get(event.get("worker", ""))
        match event["event"]:
            case "started" | "resumed":
                self._seat(event["round"], dict(enumerate(event["workers"])))
            case "seated":
                self._seat(event["round"], {event["seat"]: event["worker"]})
            case "excluded" if member:
                member.exclusions += 1
                member.spells.append({key: event.get(key) for key in SPELL} | {"until": None})
                if len(member.spells) > MOST_SPELLS:
                    del member.spells[1]
            case "unusual" if member:
                member.unusual = event["reason"]
            case "readmitted" if member and member.spells:
                member.spells[-1]["until"] = event["round"]
            case "disconnected" | "vacated" if member:
                member.gone = member.gone or event["round"] + 1
        if member and event["event"] in ("seated", "reconnected"):
            member.gone = None

    def _seat(self, after: int, names: dict[int, str]) -> None:
        before = self._rows[-1] if self._rows else np.zeros(0, np.int32)
        missing = max(0, max(names) + 1 - before.size)
        rows = np.pad(before, (0, missing), constant_values=-1)
        rows[list(names)] = [self._row(name) for name in names.values()]
        if self._since and self._since[-1] == after:
            self._rows[-1] = rows
        elif not np.array_equal(rows, before):
            self._since.append(after)
            self._rows.append(rows)

    def _row(self, name: str) -> int:
        if name not in self.by_name:
            if len(self) == self._most:
                self.overflowed = True
                return -1
            self.by_name[name] = Member(name, len(self))
        return self.by_name[name].row

    def era(self, number: int) -> int:
        """A number that stays the same over rounds in which no seat changes hands."""
        return bisect_left(self._since, number)

    def seats(self, number: int, count: int) -> tuple[Array, Array]:
        """Those of the first `count` seats whose worker in this round is known, and their rows."""
        era = self.era(number)
        rows = self._rows[era - 1][:count] if era else np.zeros(0, np.int32)
        known = np.flatnonzero(rows >= 0)
        return known, rows[known]
