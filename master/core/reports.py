"""One round's reports: a preallocated row for each seat, and what became of it."""

import numpy as np
from numpy.typing import DTypeLike

from byzmd.common.arrays import LARGEST, Array, Mask, is_valid


class Reports:
    """A row is written in place, then `admit` decides whether it counts.

    Only the first `used` seats have ever been taken. The system gives no memory to the rows
    behind them until they are written.
    """

    def __init__(self, seats: int, dim: int, dtype: DTypeLike, constraints: int = 0) -> None:
        self.rows: Array = np.zeros((seats, dim), dtype)
        self.values: Array = np.full((seats, constraints), np.nan)
        """Sampled constraint values; NaN where a batch gave none."""
        self.present: Mask = np.zeros(seats, bool)
        self.invalid: Mask = np.zeros(seats, bool)
        self.not_finite: Mask = np.zeros(seats, bool)
        """The invalid reports that arrived whole, but with unusable numbers."""
        self.late: Mask = np.zeros(seats, bool)
        self.used = 0

    def open(self, used: int) -> None:
        self.used = used
        for mask in (self.present, self.invalid, self.not_finite, self.late):
            mask[:] = False

    def admit(self, seat: int) -> None:
        """Count the row that was written for `seat`, if its numbers are usable."""
        valid = is_valid(self.rows[seat])
        if self.values.size and (np.abs(self.values[seat]) > LARGEST).any():
            valid = False
        self.present[seat] = valid
        self.invalid[seat] = self.not_finite[seat] = not valid

    def seal(self) -> None:
        """Blank whatever did not count, so that no part of it can reach the defense."""
        blank = np.flatnonzero(~self.present[: self.used])
        if blank.size:
            self.rows[blank], self.values[blank] = 0, np.nan
