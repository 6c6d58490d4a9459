"""A run's workers as its events tell of them: who had which seat, and who was excluded why."""

from bisect import bisect_left
from dataclasses import dataclass, field

from byzmd.common import Record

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
        self._seatings: list[tuple[int, int, int]] = []
        """After which round a seat went to which row: -1 for one that is left out."""

    def __len__(self) -> int:
        return len(self.by_name)

    def take(self, event: Record) -> None:
        member = self.by_name.get(event.get("worker", ""))
        match event["event"]:
            case "started" | "resumed":
                for seat, name in enumerate(event["workers"]):
                    self._seatings.append((event["round"], seat, self._row(name)))
            case "seated":
                self._seatings.append((event["round"], event["seat"], self._row(event["worker"])))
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

    def _row(self, name: str) -> int:
        if name not in self.by_name:
            if len(self) == self._most:
                self.overflowed = True
                return -1
            self.by_name[name] = Member(name, len(self))
        return self.by_name[name].row

    def era(self, number: int) -> int:
        """A number that stays the same over rounds in which no seat changes hands."""
        return bisect_left(self._seatings, (number,))

    def seats(self, number: int, count: int) -> dict[int, int]:
        """The row of each of the first `count` seats whose worker in this round is known."""
        rows = {seat: row for _, seat, row in self._seatings[: self.era(number)]}
        return {seat: row for seat, row in rows.items() if seat < count and row >= 0}
