"""How long a round waits for whom. Time is an input: nothing here reads a clock.

The clock that counts is the majority's: a round waits four times as long as most trusted workers
needed. A minority can make that neither shorter than an honest worker's time nor longer. Beyond
it each seat has a small credit, earned as the run proceeds, which absorbs a hiccup and now and
then lets a slow worker in, while all such waits together take at most about half of the run.
"""

from collections import defaultdict
from dataclasses import dataclass

FACTOR = 4
FLOOR = 0.025
"""Seconds that a round waits at least."""
CAP = 600.0
"""Seconds that a round waits at most, after the majority has replied."""
FIRST_WAIT = 60.0
"""Seconds that a round with a quorum below the majority waits, until a majority has replied."""
CREDIT = 1.0
"""Seconds of credit that a seat starts with. A slower worker can save up for one reply."""


@dataclass
class _Account:
    credit: float = CREDIT
    updated: float = 0.0
    """The value of `Patience.earned` when `credit` was last brought up to date."""
    last: float = 0.0
    expected: float = 0.0
    """The shorter of its last two reply times, so that one hiccup is forgiven."""


class Patience:
    def __init__(self, fixed: float | None = None, floor: float = FLOOR) -> None:
        self.fixed, self.floor = fixed, floor
        self.usual: float | None = None
        """A running mean of the majority's reply time."""
        self.earned = 0.0
        self._accounts: dict[int, _Account] = defaultdict(_Account)

    def expected(self, seat: int) -> float:
        return self._accounts[seat].expected

    def soft(self, majority: float) -> float:
        """The wait that every worker gets, once the majority has replied after `majority`."""
        if self.fixed is not None:
            return self.fixed
        return min(max(self.floor, FACTOR * max(majority, self.usual or 0)), majority + CAP)

    def limit(self, seat: int, majority: float) -> float:
        """How long after its start the round waits for `seat`."""
        if self.fixed is not None:
            return self.fixed
        return max(self.soft(majority), majority + self._account(seat).credit)

    def replied(self, seat: int, seconds: float) -> None:
        account = self._accounts[seat]
        account.expected, account.last = min(account.last or seconds, seconds), seconds

    def waited(self, seat: int, seconds: float, majority: float) -> None:
        """The round was held open for `seat` until `seconds` after its start."""
        if seconds > self.soft(majority):
            account = self._account(seat)
            account.credit = max(0.0, account.credit - (seconds - majority))

    def closed(self, majority: float, workers: int) -> None:
        """A round is over. One that stalled for want of workers counts as little as a slow one."""
        usual = majority if self.usual is None else self.usual
        majority = min(majority, FACTOR * usual + FLOOR)
        self.usual = usual + 0.2 * (majority - usual)
        self.earned += majority * min(0.25, 2 / workers)

    def _account(self, seat: int) -> _Account:
        account = self._accounts[seat]
        most = min(max(CREDIT, 1.5 * account.expected), CAP)
        account.credit = min(most, account.credit + self.earned - account.updated)
        account.updated = self.earned
        return account
