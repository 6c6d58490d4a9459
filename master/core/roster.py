"""Who has which seat. A seat is a row of the round's matrix, and carries its worker's evidence."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from byzmd.master.core.seating import Seating


class Claim(NamedTuple):
    """What a worker says of its data."""

    rows: int = 0
    """How many rows it samples from; 0 for a stream."""
    checksum: int = 0
    """Of those rows; 0 if it gives none."""

    def differs_from(self, other: "Claim") -> bool:
        both = self.checksum and other.checksum
        return self.checksum != other.checksum if both else self.rows != other.rows


@dataclass(frozen=True)
class Seat:
    name: str
    rows: int
    taken: bool = True
    joined: bool = False
    """Its worker is new, and has not been through a round yet."""
    checksum: int = 0
    unnamed: bool = False
    """Its worker has made its name up, and cannot come back as another process."""


class Roster:
    """A worker that leaves keeps its seat's evidence, until the seat is handed over."""

    def __init__(self, capacity: int, stored: list[dict[str, Any]] | None = None) -> None:
        self.capacity = capacity
        self.seats: list[Seat] = [Seat(**seat) for seat in stored or []]
        self.taken = sum(seat.taken for seat in self.seats)
        self._numbers = {seat.name: number for number, seat in enumerate(self.seats)}
        self._seating: Seating | None = None

    def find(self, name: str) -> int | None:
        return self._numbers.get(name)

    def holds_seat(self, name: str) -> bool:
        number = self.find(name)
        return number is not None and self.seats[number].taken

    def claim(self, name: str) -> Claim | None:
        seat = self.seats[self._numbers[name]] if name in self._numbers else None
        return Claim(seat.rows, seat.checksum) if seat else None

    def seat(self, name: str, claim: Claim, late: bool = False, unnamed: bool = False) -> int:
        """Give `name` its old seat, or else a new one. There must be one."""
        if (number := self.find(name)) is None:
            number = self._numbers[name] = len(self.seats)
            self.seats.append(Seat(name, 0, taken=False, joined=late))
        self._change(number, taken=True, rows=claim.rows, checksum=claim.checksum, unnamed=unnamed)
        return number

    def vacate(self, name: str) -> None:
        self._change(self._numbers[name], taken=False)

    def hand_over(self, number: int, name: str) -> None:
        """Keep a vacant seat for a newcomer. Its evidence starts afresh."""
        del self._numbers[self.seats[number].name]
        self._numbers[name] = number
        self._change(number, name=name, rows=0, checksum=0, joined=True)

    def introduce(self) -> None:
        """The newcomers are about to have their first round."""
        seating = self.seating()
        for number in np.flatnonzero(seating.joined & seating.taken).tolist():
            self._change(number, joined=False)

    def seating(self) -> Seating:
        """The seats as they are now. Later changes do not alter it."""
        if self._seating is None:
            self._seating = Seating(
                names=[seat.name for seat in self.seats],
                taken=np.array([seat.taken for seat in self.seats], bool),
                joined=np.array([seat.joined for seat in self.seats], bool),
                rows=np.array([seat.rows for seat in self.seats], float),
            )
        return self._seating

    def stored(self) -> list[dict[str, Any]]:
        return [asdict(seat) for seat in self.seats]

    def _change(self, number: int, **fields: Any) -> None:
        old = self.seats[number]
        if (new := replace(old, **fields)) != old:
            self.seats[number], self._seating = new, None
            self.taken += new.taken - old.taken
