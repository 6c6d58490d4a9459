"""Any number of rounds in a fixed amount of memory."""

import numpy as np
from numpy.typing import DTypeLike

from byzmd.common import Array

POINTS = 512
"""The most points of a curve, and the most columns of the map."""


class Buckets:
    """At most `count` buckets, each a vector that combines what `width` rounds in a row gave.

    When a round falls beyond the last bucket, neighbours merge and the width doubles.
    """

    def __init__(
        self, count: int, combine: np.ufunc = np.add, empty: float = 0, dtype: DTypeLike = float
    ) -> None:
        self.combine, self.empty, self.width = combine, empty, 1
        self._table = np.full((count + count % 2, 0), empty, dtype)

    def add(self, rounds: Array, values: Array, places: list[int] | None = None) -> None:
        """Take a row of `values` for each of the ascending `rounds`, into the vector's `places`."""
        places = list(range(values.shape[1])) if places is None else places
        self._fit(int(rounds[-1]), max(places, default=-1) + 1)
        buckets, starts = np.unique(np.maximum(rounds - 1, 0) // self.width, return_index=True)
        cells = np.ix_(buckets, np.array(places, int))
        with np.errstate(over="ignore", invalid="ignore"):
            combined = self.combine.reduceat(values, starts, axis=0, dtype=self._table.dtype)
            self._table[cells] = self.combine(self._table[cells], combined)

    def table(self, last_round: int, size: int) -> Array:
        """The buckets up to `last_round`, a row of `size` values for each."""
        self._fit(last_round, size)
        return self._table[: -(-last_round // self.width), :size]

    def _fit(self, last_round: int, size: int) -> None:
        count, held = self._table.shape
        if size > held:
            more = [(0, 0), (0, size - held)]
            self._table = np.pad(self._table, more, constant_values=self.empty)
        while last_round > count * self.width:
            with np.errstate(over="ignore", invalid="ignore"):
                self._table[: count // 2] = self.combine(self._table[::2], self._table[1::2])
            self._table[count // 2 :] = self.empty
            self.width *= 2


class Curve:
    """A number over the rounds, as the mean of each bucket."""

    def __init__(self) -> None:
        self.latest: float | None = None
        self._sums, self.last_round = Buckets(POINTS), 0

    def add(self, points: list[tuple[int, float | None]]) -> None:
        """Take (round, value) pairs, where None stands for a value that is not finite."""
        self.latest = points[-1][1]
        if finite := [(number, value, 1) for number, value in points if value is not None]:
            rows = np.array(finite, float)
            self._sums.add(rows[:, 0].astype(int), rows)
            self.last_round = finite[-1][0]

    def means(self) -> tuple[Array, Array]:
        """The mean round and the mean value of each bucket that holds any."""
        sums = self._sums.table(self.last_round, 3)
        rounds, values, counts = sums[sums[:, 2] > 0].T
        return rounds / counts, values / counts
