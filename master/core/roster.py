"""Who has which seat. A seat is a row of the round's matrix, and carries its worker's evidence."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from byzmd.common import Array, Mask, Record
from byzmd.common.weighting import site_weights


@dataclass(frozen=True)
class Seating:
    """An entry for each seat that has ever been taken."""

    names: list[Any]
    taken: Mask
    joined: Mask
    """A new worker took the seat since the last round."""
    rows: Array
    """How many rows each worker claims; 0 for a stream."""

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.taken))

    def overlap(self, samples: int) -> Array:
        """The share of its rows that each worker draws in a round; 0 for a stream."""
        return np.asarray(samples / np.where(self.rows > 0, self.rows, np.inf))

    def weights(self, weighting: str, tolerance: int) -> Array | None:
        """How much each seat counts; None if all count alike. A vacant seat sets no cap."""
        weights = site_weights(weighting, self.names, self.rows * self.taken, tolerance)
        return weights if np.ptp(weights[self.taken]) else None


@dataclass(frozen=True)
class Standing:
    """What the defense holds against whom, as a round opens."""

    excluded: frozenset[int] = frozenset()
    notices: dict[str, str] = field(default_factory=dict)
    """By name, the words in which a worker is told."""


@dataclass(frozen=True)
class Seat:
    name: str
    rows: int = 0
    """How many it says that it samples from; 0 for a stream."""
    taken: bool = True
    joined: bool = False
    """Its worker is new, and has not been through a round yet."""
    checksum: int = 0
    """Of those rows; 0 if it gives none."""
    unnamed: bool = False
    """Its worker has made its name up, and cannot come back as another process."""

    def has_other_rows(self, other: "Seat") -> bool:
        both = self.checksum and other.checksum
        return self.checksum != other.checksum if both else self.rows != other.rows


class Roster:
    """A worker that leaves keeps its seat's evidence, until the seat is handed over."""

    def __init__(self, stored: list[Record] | None = None) -> None:
        self.seats: list[Seat] = [Seat(**seat) for seat in stored or []]
        self.taken = sum(seat.taken for seat in self.seats)
        self._numbers = {seat.name: number for number, seat in enumerate(self.seats)}
        self._seating: Seating | None = None

    def find(self, name: str) -> int | None:
        return self._numbers.get(name)

    def known(self, name: str) -> Seat | None:
        return self.seats[self._numbers[name]] if name in self._numbers else None

    def holds_seat(self, name: str) -> bool:
        return (seat := self.known(name)) is not None and seat.taken

    def seat(self, worker: Seat, late: bool = False) -> int:
        """Give it its old seat, or else a new one."""
        number = self._numbers.setdefault(worker.name, len(self.seats))
        if number == len(self.seats):
            self.seats.append(Seat(worker.name, taken=False, joined=late))
        self._put(number, replace(worker, joined=self.seats[number].joined))
        return number

    def vacate(self, number: int) -> None:
        self._put(number, replace(self.seats[number], taken=False))

    def hand_over(self, number: int, name: str) -> None:
        """Keep a vacant seat for a newcomer. Its evidence starts afresh."""
        self._numbers[name] = self._numbers.pop(self.seats[number].name)
        self._put(number, Seat(name, taken=False, joined=True))

    def introduce(self) -> None:
        """The newcomers are about to have their first round."""
        for number, seat in enumerate(self.seats):
            if seat.joined and seat.taken:
                self._put(number, replace(seat, joined=False))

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

    def stored(self) -> list[Record]:
        return [asdict(seat) for seat in self.seats]

    def _put(self, number: int, seat: Seat) -> None:
        if seat != self.seats[number]:
            self.taken += seat.taken - self.seats[number].taken
            self.seats[number], self._seating = seat, None
