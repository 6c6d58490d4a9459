"""Who has which seat. A seat is a row of the round's matrix, and carries its worker's evidence."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from byzmd.common.brief import Brief
from byzmd.master.core.seating import Seating


@dataclass
class Seat:
    name: str
    rows: int
    """How many rows the worker claims to sample from; 0 for a stream."""
    taken: bool = True
    joined: bool = False
    """Its worker is new, and has not been through a round yet."""


class Roster:
    """A worker that leaves keeps its evidence, unless a newcomer needs that very seat."""

    def __init__(self, capacity: int, stored: list[dict[str, Any]] | None = None) -> None:
        self.capacity = capacity
        self.seats = [Seat(**seat) for seat in stored or []]
        self._numbers = {seat.name: number for number, seat in enumerate(self.seats)}
        self.taken = sum(seat.taken for seat in self.seats)
        self._seating: Seating | None = None

    def find(self, name: str) -> int | None:
        return self._numbers.get(name)

    def holds_seat(self, name: str) -> bool:
        number = self.find(name)
        return number is not None and self.seats[number].taken

    def seat(self, name: str, rows: int, late: bool = False) -> int:
        """Give `name` its old seat, or a new one, or a vacated one. One must be free."""
        number = self.find(name)
        if number is None and len(self.seats) < self.capacity:
            number = len(self.seats)
            self.seats.append(Seat(name, rows, taken=False, joined=late))
        elif number is None:
            number = next(n for n, seat in enumerate(self.seats) if not seat.taken)
            del self._numbers[self.seats[number].name]
            self.seats[number] = Seat(name, rows, taken=False, joined=late)
        self.taken += not self.seats[number].taken
        self.seats[number].taken, self._numbers[name], self._seating = True, number, None
        return number

    def vacate(self, name: str) -> None:
        self.seats[self._numbers[name]].taken, self._seating = False, None
        self.taken -= 1

    def seating(self, brief: Brief) -> Seating:
        """The seats as they are now. Later changes do not alter it."""
        if self._seating is None:
            self._seating = Seating(
                names=[seat.name for seat in self.seats],
                taken=np.array([seat.taken for seat in self.seats], bool),
                joined=np.array([seat.joined for seat in self.seats], bool),
                rows=np.array([seat.rows for seat in self.seats], float),
                overlap=np.array([brief.overlap(seat.rows) for seat in self.seats]),
            )
        return self._seating

    def introduce(self, seating: Seating) -> None:
        """The newcomers of `seating` are about to have their first round."""
        for number in np.flatnonzero(seating.joined):
            self.seats[number].joined, self._seating = False, None

    def stored(self) -> list[dict[str, Any]]:
        return [asdict(seat) for seat in self.seats]
