"""One round's reports: a preallocated row for each seat, and what became of it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from byzmd.common.arrays import LARGEST, Array, Mask, is_valid
from byzmd.common.errors import DivergedError


class Reports:
    """A row is written in place, then `admit` decides whether it counts.

    Only the first `used` seats have ever been taken. The system gives no memory to the rows
    behind them until they are written.
    """

    def __init__(self, seats: int, dim: int, dtype: DTypeLike, constraints: int = 0) -> None:
        self.rows: Array = np.zeros((seats, dim), dtype)
        self.values: Array = np.full((seats, constraints), np.nan)
        """Sampled constraint values; NaN where a batch gave none."""
        self.added_noise: Array = np.zeros(seats)
        """The squared length that each worker says its noise for privacy has."""
        self._masks = np.zeros((4, seats), bool)
        self.present: Mask = self._masks[0]
        self.invalid: Mask = self._masks[1]
        self.late: Mask = self._masks[2]
        self._not_finite: Mask = self._masks[3]
        """The invalid reports that arrived whole, but with unusable numbers."""
        self.used = 0

    def open(self, used: int) -> None:
        self.used = used
        self._masks[:] = False

    def admit(
        self,
        seat: int,
        values: Sequence[float] | Array = (),
        noise: float = 0.0,
        finite: bool = True,
    ) -> bool:
        """Count the row that was written for `seat`, if its numbers and the others are usable.

        `finite` speaks for the columns that are held elsewhere.
        """
        valid = finite and 0 <= noise <= LARGEST and is_valid(self.rows[seat])
        self.added_noise[seat] = noise if valid else 0
        if self.values.size:
            self.values[seat] = values
            valid = valid and not (np.abs(self.values[seat]) > LARGEST).any()
        self.present[seat] = valid
        self.invalid[seat] = self._not_finite[seat] = not valid
        return valid

    def reject(self, seat: int) -> None:
        self.invalid[seat] = True

    def clear(self, seat: int) -> None:
        self._masks[:, seat] = False

    def close(self, used: int, late: Sequence[int]) -> None:
        self.used = used
        for seat in late:
            self.late[seat] = True

    def follow(self, other: "Reports") -> None:
        """Count what `other` counts, which has other columns of the same round."""
        self.used, self._masks[:], self.added_noise[:] = other.used, other._masks, other.added_noise

    def check_divergence(self, taken: int, number: int) -> None:
        """A minority may send NaN on purpose. When most workers do, waiting will not help."""
        if np.count_nonzero(self._not_finite) > taken / 2:
            raise DivergedError(
                f"round {number}: most workers sent gradients that are not finite. Training has "
                "diverged (lower --step, or choose a stronger --defense), or the majority is faulty"
            )

    def seal(self) -> None:
        """Blank whatever did not count, so that no part of it can reach the defense."""
        blank = np.flatnonzero(~self.present[: self.used])
        if blank.size:
            self.rows[blank], self.values[blank] = 0, np.nan
