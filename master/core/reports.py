"""One round's reports: a preallocated row for each seat, and what became of it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from byzmd.common import Array, DivergedError, PeerError, is_valid
from byzmd.common.queries.base import Query


class Reports:
    """A row is written in place, then `admit` decides whether it counts.

    Only the first `used` seats have ever been taken. The system gives no memory to the rows
    behind them until they are written.
    """

    def __init__(self, seats: int, dim: int, dtype: DTypeLike) -> None:
        self.rows: Array = np.zeros((seats, dim), dtype)
        self.facts: dict[int, Any] = {}
        """For each seat that is `present`, what its query has made of the rest of its reply."""
        self._masks = np.zeros((4, seats), bool)
        self.present, self.invalid, self.late, self._not_finite = self._masks
        """The last are the invalid reports that arrived whole, but with unusable numbers."""
        self.used = 0

    def open(self, used: int) -> None:
        self.used, self.facts = used, {}
        self._masks[:] = False

    def admit(self, seat: int, query: Query[Any], facts: str = "", finite: bool = True) -> None:
        """Count the row that was written for `seat`, or raise a PeerError that says why not.

        `finite` speaks for the columns that are held elsewhere.
        """
        self.invalid[seat], usable = True, finite and is_valid(self.rows[seat])
        self._not_finite[seat] = not usable
        if not usable:
            raise PeerError("numbers that are not finite, or beyond float32's range")
        self.facts[seat] = query.read(facts)
        self.present[seat], self.invalid[seat] = True, False

    def reject(self, seat: int) -> None:
        self.invalid[seat] = True

    def clear(self, seat: int) -> None:
        self._masks[:, seat] = False
        self.facts.pop(seat, None)

    def close(self, used: int, late: list[int]) -> None:
        self.used, self.late[late] = used, True

    def follow(self, other: "Reports") -> None:
        """Count what `other` counts, which has other columns of the same round."""
        self.used, self._masks[:], self.facts = other.used, other._masks, other.facts

    def check_divergence(self, taken: int, number: int) -> None:
        """A minority may send NaN on purpose. When most workers do, waiting will not help."""
        if np.count_nonzero(self._not_finite) > taken / 2:
            raise DivergedError(
                f"round {number}: most workers sent gradients that are not finite. Training has "
                "diverged (lower --step, or choose a stronger --defense), or the majority is faulty"
            )

    def seal(self) -> None:
        """Blank whatever did not count, so that no part of it can reach the defense."""
        if len(self.facts) < self.used:
            self.rows[np.flatnonzero(~self.present[: self.used])] = 0
