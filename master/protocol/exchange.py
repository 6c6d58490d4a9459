"""One broadcast and the reports that answer it."""

import time
from collections.abc import Callable

import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common.arrays import Array, Mask
from byzmd.common.wire import frames
from byzmd.master.core.reports import Reports
from byzmd.master.protocol.deadline import FIRST_WAIT, Patience


def broadcast(round: pb.Round | None, array: Array) -> list[bytes]:
    """The messages of a round, or else of the fixed state, encoded once for all the workers."""
    head = pb.MasterMessage(round=round, fixed_state=pb.Tensor() if round is None else None)
    return list(frames.encode(head, array))


class Exchange:
    """Open until it has its quorum, and nobody is left who is worth waiting for."""

    def __init__(
        self,
        round: pb.Round,
        weights: Array,
        reports: Reports,
        patience: Patience,
        excluded: Mask,
        wake: Callable[[], None],
    ) -> None:
        self.task, self.number = round.task, round.number
        self.messages = broadcast(round, weights)
        self.reports, self.patience, self.excluded, self.wake = reports, patience, excluded, wake
        self.open = True
        self.stalled = False
        """It has waited so long for its quorum that the operator was told."""
        self.metrics: dict[int, dict[str, float]] = {}
        self.started = time.monotonic()
        self._asked: dict[int, float] = {}
        """For each seat that owes a report, when it was asked."""
        self._replies = 0
        self._majority: float | None = None
        """How long most of the trusted workers needed."""
        self._quorum = self._most = 1

    def need(self, quorum: int, trusted: int) -> None:
        """Ask for `quorum` valid reports, and time the round by most of the `trusted` workers."""
        self._quorum, self._most = quorum, trusted // 2 + 1

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def valid(self) -> int:
        return int(np.count_nonzero(self.reports.present))

    @property
    def owed(self) -> int:
        return len(self._asked)

    def asked(self, seat: int) -> None:
        self._asked[seat] = self.elapsed

    def replied(self, seat: int) -> None:
        """A report came, valid or not."""
        self._replies += not self.excluded[seat]
        if self._majority is None and self._replies >= self._most:
            self._majority = self.elapsed
        self.gone(seat)

    def gone(self, seat: int) -> None:
        """The seat owes nothing any more."""
        if seat in self._asked:
            self._charge(seat)
            del self._asked[seat]
        if not self._asked or (self._majority is not None and self.complete):
            self.wake()

    @property
    def complete(self) -> bool:
        elapsed = self.elapsed
        if any(elapsed < self._limit(seat) for seat in self._asked):
            return False
        return self.valid >= self._quorum

    def close(self, workers: int) -> None:
        """Seal the reports: whatever still arrives is dropped."""
        self.open, self.messages = False, []
        for seat in self._asked:
            self._charge(seat)
        if self._majority is not None:
            self.patience.closed(self._majority, workers)

    def _limit(self, seat: int) -> float:
        """Until when to wait for a seat; 0 if its report cannot be expected by then."""
        patience = self.patience
        if self._majority is None and patience.fixed is None:
            if self._quorum >= self._most:
                return np.inf
            # A smaller quorum may be all attackers, so only earlier majorities time this wait.
            return FIRST_WAIT if patience.usual is None else patience.limit(seat, patience.usual)
        limit = patience.limit(seat, self._majority or 0.0)
        return limit if self._asked[seat] + patience.expected(seat) <= limit else 0.0

    def _charge(self, seat: int) -> None:
        if self._majority is not None and self.elapsed > self.patience.floor:
            self.patience.waited(seat, min(self.elapsed, self._limit(seat)), self._majority)
