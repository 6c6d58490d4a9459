"""A run's workers as its events tell of them: who had which seat, and who was excluded why."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from byzmd.common.arrays import Array
from byzmd.master.page.tail import Record

MOST_SPELLS = 10
"""Of a worker's exclusions, the first and the latest are kept, this many in all."""
LOOK_BACK = 8
"""The rounds before an exclusion that show whether a worker's reports were invalid or far off."""
INVALID_OR_FAR = re.compile(r"invalid,? or (far [^(]*[^( ])")
"""A reason of a test that counts both kinds of report alike."""


@dataclass
class Member:
    name: str
    row: int
    """Its place in every table. Seats change hands; rows do not."""
    exclusions: int = 0
    spells: list[Record] = field(default_factory=list)
    unusual: str | None = None
    """How it differed from the others, when it last did so without being accused."""

    def exclude(self, event: Record) -> Record:
        """A spell's `reason` is the stored one, and `plain` is what a site is told."""
        kept = ("round", "test", "ratio", "reason", "evidence")
        plain = event["reason"].replace(": 1 times the", ": just over the")  # The first release.
        spell = {key: event.get(key) for key in kept} | {"until": None, "plain": plain}
        self.exclusions += 1
        self.spells.append(spell)
        if len(self.spells) > MOST_SPELLS:
            del self.spells[1]
        return spell


class Members:
    def __init__(self, most: int) -> None:
        self.by_name: dict[str, Member] = {}
        self.overflowed = False
        """Whether more than `most` names came and went, and the rest were left out."""
        self._most = most
        self._since: list[int] = []
        self._rows: list[Array] = []
        """After round `_since[k]`, the row of each seat is `_rows[k]`: -1 where none is known."""
        self._vague: list[tuple[Member, Record]] = []
        """The spells whose reason waits for the history to say which kind of report it was."""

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
                spell = member.exclude(event)
                if INVALID_OR_FAR.search(spell["plain"]):
                    self._vague.append((member, spell))
            case "unusual" if member:
                member.unusual = event["reason"]
            case "readmitted" if member and member.spells:
                member.spells[-1]["until"] = event["round"]

    def take_rounds(self, lines: Sequence[Record]) -> None:
        """Settle each vague reason whose rounds are among these lines of the history."""
        vague, self._vague = self._vague, []
        for member, spell in vague:
            end = bisect_left(lines, spell["round"], key=lambda line: line["round"])
            if lines[-1]["round"] + 1 < spell["round"]:
                self._vague.append((member, spell))
                continue
            letters = self.letters_of(member, lines[max(0, end - LOOK_BACK) : end])
            both = r"invalid in some rounds, and in others \1"
            kind = r"\1" if "I" not in letters else both if "C" in letters else "invalid"
            spell["plain"] = INVALID_OR_FAR.sub(kind, spell["plain"])

    def letters_of(self, member: Member, lines: Sequence[Record]) -> str:
        """Its state in each of those lines of the history in which it had a seat."""
        letters = ""
        for line in lines:
            seats, rows = self.seats(line["round"], len(line["states"]))
            letters += "".join(line["states"][seat] for seat in seats[rows == member.row])
        return letters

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
