"""How long a round waits for whom.

A trusted seat's allowance comes from its own earlier replies. The majority's reply time can make
it longer. Other seats cannot take away the first CAP seconds of it, but a minority that answers at
once can keep the cap as low as the quickest honest seat makes it. See docs/reference/faults.md.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

HICCUP = 1.0
"""Seconds that even the quickest worker gets: a lost packet, or a pause of its machine."""
MARGIN = 4
"""A worker gets this many times its own recent longest reply, or the majority's time."""
FADING = 0.9
"""What is left, after each later reply, of a long one."""
CAP, CAP_FACTOR, LONGEST = 10.0, 10, 600.0
"""The cap is CAP seconds, or CAP_FACTOR times the majority's time, but at most LONGEST seconds
beyond that time. It is also how far one slow attacker can stretch a round."""
UNTIMED_CAP = 60.0
"""The cap until a majority has replied once. It matters only with a quorum below the majority."""
CREDIT_SHARE = 0.1
"""The share of the run's time that the excluded earn together, to spend on being waited for."""


@dataclass
class _Record:
    last: float | None = None
    steady: float = 0.0
    """The shorter of its last two reply times, so that one long pause is forgiven."""
    peak: float = 0.0
    lapsed: bool = False
    """A round closed without its report, and no whole report has come since."""
    wasted: int = 0
    """Long waits in a row that ended in junk or a dropped connection."""
    credit: float = HICCUP
    """For an excluded seat: the seconds that it may still hold rounds open."""


@dataclass(frozen=True)
class Waits:
    """What the job and the launcher say about waiting."""

    fixed: float | None = None
    """--deadline"""
    least: float = 0.0
    """Seconds that every worker gets, whatever the cap."""
    for_excluded: bool = False
    """The excluded are waited for like the rest, so that a test run follows from its seed."""
    longest: float = LONGEST
    """A user's own loop may take hours, so its cap is only in proportion to the majority's time."""


class Deadline:
    def __init__(self, waits: Waits) -> None:
        self.waits = waits
        self._records: dict[int, _Record] = defaultdict(_Record)
        self._highest_usual = 0.0
        """The cap never falls, or attackers could push slow sites beyond it by speeding up."""

    def forget(self, seat: int) -> None:
        """Another worker takes the seat."""
        self._records.pop(seat, None)

    def replied(self, seat: int, seconds: float) -> None:
        """A whole report came, in time or not."""
        record = self._records[seat]
        record.steady = seconds if record.last is None else min(record.last, seconds)
        record.last, record.peak = seconds, max(seconds, FADING * record.peak)
        record.lapsed, record.wasted = False, 0

    def missed(self, seat: int) -> None:
        self._records[seat].lapsed = True

    def gave_nothing(self, seat: int, seconds: float) -> None:
        """Once is an accident. Twice in a row is a way to hold rounds open without ever lapsing."""
        record = self._records[seat]
        record.wasted += seconds > HICCUP
        record.lapsed |= record.wasted > 1

    def usual(self, majority: int) -> float | None:
        """How long the quickest `majority` of the seats have lately needed, if that is known."""
        times = [record.steady for record in self._records.values() if record.last is not None]
        if len(times) < majority:
            return None
        usual = sorted(times)[majority - 1]
        self._highest_usual = max(self._highest_usual, usual)
        return usual

    @property
    def slowest(self) -> float:
        """The longest steady reply time among the seats that keep up."""
        cap = self.cap(0.0)
        return max((r.steady for r in self._records.values() if r.steady <= cap), default=0.0)

    def cap(self, majority_time: float | None) -> float:
        if majority_time is None:
            return max(self.waits.least, UNTIMED_CAP)
        majority_time = max(majority_time, self._highest_usual)
        cap = min(max(CAP, CAP_FACTOR * majority_time), majority_time + self.waits.longest)
        return max(self.waits.least, cap)

    def allowance(self, seat: int, majority_time: float | None) -> float:
        """Seconds that a trusted seat gets for its reply. One that never replied gets the cap."""
        record = self._records[seat]
        if record.last is None:
            return self.cap(majority_time)
        wanted = max(self.waits.least, HICCUP, MARGIN * record.peak, MARGIN * (majority_time or 0))
        return wanted if wanted <= CAP else min(wanted, self.cap(majority_time))

    def can_make_it(self, seat: int, seconds: float) -> bool:
        """Whether a reply within `seconds` is to be expected. If not, nobody waits for it."""
        record = self._records[seat]
        return not record.lapsed and record.steady <= seconds

    def steady(self, seat: int) -> float:
        return self._records[seat].steady

    def credit(self, seat: int) -> float:
        return self._records[seat].credit

    def spend(self, seat: int, seconds: float) -> None:
        record = self._records[seat]
        record.credit = max(0.0, record.credit - seconds)

    def earn(self, excluded: Collection[int], seconds: float) -> None:
        """After a round of `seconds`. A slow one can save up for a reply, and so be readmitted."""
        for seat in excluded:
            record = self._records[seat]
            most = max(HICCUP, 2 * record.steady)
            record.credit = min(most, record.credit + CREDIT_SHARE * seconds / len(excluded))
