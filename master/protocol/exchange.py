"""One broadcast, the reports that answer it, and when to stop waiting for them."""

import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import PeerError
from byzmd.common.wire.chunks import Assembler
from byzmd.master.core import Reports
from byzmd.master.protocol.broadcast import Broadcast
from byzmd.master.protocol.deadline import Deadline


class Exchange:
    """A seat counts once, and only with a valid report, however often it is asked or answers."""

    def __init__(
        self,
        now: float,
        request: Broadcast,
        reports: Reports,
        deadline: Deadline,
        excluded: frozenset[int],
        majority: int,
    ) -> None:
        query = request.query
        self.name, self.number, self.is_round = query.name, query.number, query.is_round
        self.concerns, self.started = type(query).concerns, now
        self._request: Broadcast | None = request
        self.open = True
        self.times: dict[int, float] = {}
        """For each seat with a valid report, the seconds that it took."""
        self.owed: dict[int, float] = {}
        """For each seat that owes a report, when it was asked."""
        self.reports, self.deadline, self._majority = reports, deadline, majority
        self.excluded = excluded
        self._on_credit = frozenset() if deadline.waits.for_excluded else excluded
        self._usual = deadline.usual(majority)
        self._majority_time: float | None = None
        self._quorum_at: float | None = None
        self._trusted_at: float | None = None
        """Since when the round has been open for the excluded alone."""

    @property
    def majority_time(self) -> float | None:
        """How long a majority of the seats needs, now or lately: within the honest seats' times."""
        if self._majority_time is not None:
            return max(self._majority_time, self._usual or 0)
        unreachable = len(self.times) + len(self.owed) < self._majority
        return 0.0 if self._usual is None and unreachable else self._usual

    def is_too_late_to_ask(self, now: float, seat: int) -> bool:
        """A worker that starts what it cannot finish would be busy, and late, in every round."""
        if now == self.started:
            return False
        deadline, fixed = self.deadline, self.deadline.waits.fixed
        if fixed is not None and now <= self.started + fixed:
            return now + deadline.steady(seat) > self.started + fixed
        if self._quorum_at is None:
            return False
        end = self._quorum_at + deadline.allowance(seat, self.majority_time)
        return now + deadline.steady(seat) > end

    def ask(self, now: float, name: str, seat: int, holds: int) -> list[bytes]:
        """The messages to send to a stream that `holds` the weights of that round."""
        assert self._request is not None
        self.owed[seat] = now
        return self._request.ask(name, seat, holds)

    def begin_report(self, seat: int, report: pb.Report) -> Assembler:
        """What takes the report's tensor. A PeerError says what is wrong with its head."""
        if report.query != self.name:
            raise PeerError(f"a reply to another query than {self.name}")
        if report.number != self.number:
            raise PeerError(f"a report for round {report.number} in round {self.number}")
        row = self.reports.rows[seat]
        if not (self.open or report.tensor.size):  # A slice has told it that the round has closed.
            row = row[:0]
        return Assembler(report.tensor, row, self.is_round)

    def end_report(self, now: float, seat: int, report: pb.Report, seconds: float) -> None:
        """The tensor is whole. A PeerError says that its numbers are unusable."""
        self.deadline.replied(seat, seconds)
        if self._request is None:
            return
        self._release(now, seat)
        self.reports.reject(seat)  # Until it is admitted.
        finite = self._request.is_finite_elsewhere(seat, report)
        self.reports.admit(seat, self._request.query, report.facts, finite)
        self.times[seat] = seconds
        if self._majority_time is None and len(self.times) >= self._majority:
            self._majority_time = max(self.times.values())

    def reject(self, now: float, seat: int) -> None:
        """The seat's report is invalid."""
        if self.open:
            self.reports.reject(seat)
            self.abandon(now, seat)

    def abandon(self, now: float, seat: int) -> None:
        """The report that the seat owes will never come."""
        if seat in self.owed:
            self.deadline.gave_nothing(seat, self._release(now, seat))

    def _release(self, now: float, seat: int) -> float:
        """The seconds for which it has owed a report. An excluded seat pays for holding on."""
        if seat in self._on_credit and self._trusted_at is not None:
            self.deadline.spend(seat, max(0.0, min(now, self._limit(seat)) - self._free_until()))
        return now - self.owed.pop(seat)

    def withdraw(self, now: float, seat: int) -> None:
        """The seat's worker has left, and what it sent does not count."""
        if self.open:
            self.abandon(now, seat)
            self.times.pop(seat, None)
            self.reports.clear(seat)

    def complete(self, now: float, quorum: int) -> bool:
        """Whether it has `quorum` valid reports, and nobody is left who is worth waiting for."""
        if len(self.times) < quorum:
            self._quorum_at = self._trusted_at = None
            return False
        if self._quorum_at is None:
            self._quorum_at = now
        if any(seat not in self._on_credit and now < self._limit(seat) for seat in self.owed):
            return False
        if self._trusted_at is None:
            self._trusted_at = now
        return all(now >= self._limit(seat) for seat in self.owed)

    def close(self, now: float, seats: int, late: list[int]) -> None:
        """Seal the reports of the first `seats` seats."""
        for seat in list(self.owed):
            self._release(now, seat)
            self.deadline.missed(seat)
        if self._trusted_at is not None:
            self.deadline.earn(self._on_credit, self._trusted_at - self.started)
        self.reports.close(seats, late)
        self.open, self._request = False, None

    def _limit(self, seat: int) -> float:
        """Until when a round that has its quorum waits for a seat."""
        assert self._quorum_at is not None
        deadline, asked, fixed = self.deadline, self.owed[seat], self.deadline.waits.fixed
        # A fixed deadline that the quorum itself has missed would let in just the quickest.
        if fixed is not None and self._quorum_at <= self.started + fixed:
            limit = self.started + fixed
        else:
            # To be asked after the quorum gains no time, or seats could prolong a round in turns.
            limit = min(asked, self._quorum_at) + deadline.allowance(seat, self.majority_time)
        if seat in self._on_credit:
            limit = min(limit, self._free_until() + deadline.credit(seat))
        return limit if deadline.can_make_it(seat, limit - asked) else -np.inf

    def _free_until(self) -> float:
        """The excluded may take twice as long as the trusted did; more comes off their credit."""
        assert self._trusted_at is not None
        return 2 * self._trusted_at - self.started
