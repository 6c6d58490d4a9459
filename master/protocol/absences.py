"""Telling the operator who is missing or slow, and what that costs."""

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from byzmd.common import duration, listed
from byzmd.master.core import Seating
from byzmd.master.protocol.deadline import LONGEST
from byzmd.master.protocol.exchange import Exchange
from byzmd.master.protocol.outputs import Outputs

WINDOW = 20
"""Lateness is averaged over about this many rounds."""
STARVED, FED = 0.75, 0.25
"""The share of late rounds above which the operator is warned, and below which that has passed."""
SLOWER, NOTICEABLE = 3, 0.02
"""A reply is slow when it takes SLOWER times as long as the majority's, and NOTICEABLE s more."""
STEADY, COSTLY, COSTLY_SHARE = 5, 5.0, 0.1
"""A worker is named after STEADY slow replies in a row, or once they have cost COSTLY seconds,
however far apart, and that share of all the time spent waiting for replies."""


@dataclass
class _Slowness:
    streak: int = 0
    cost: float = 0.0
    told: float = 0.0
    """The reply time that the operator was last told of."""


class Absences:
    """Each warning comes once, and again only after its cause has passed."""

    def __init__(self, seats: int, outputs: Outputs) -> None:
        self._outputs = outputs
        self._lateness, self._starved = np.zeros(seats), np.zeros(seats, bool)
        self._last_missing, self._last_eaten, self._waited = 0, 0, 0.0
        self._slowness: dict[int, dict[str, _Slowness]] = defaultdict(dict)

    def forget(self, seat: int) -> None:
        self._slowness.pop(seat, None)

    def note(self, exchange: Exchange, seating: Seating, tolerance: int) -> None:
        """Look at an exchange that has just closed."""
        number = exchange.number
        if exchange.is_round:
            if len(exchange.times) < seating.count:
                self._last_missing = number
                self._check_margin(exchange, seating, tolerance)
            if self._last_eaten and number - self._last_eaten >= WINDOW:
                self._last_eaten = 0
                self._outputs.tell("margin_back", f"round {number}: there is a margin again")
            if self._last_missing and number - self._last_missing < 5 * WINDOW:
                self._check_starved(exchange, seating)
        if (usual := exchange.majority_time) and exchange.deadline.waits.least < LONGEST:
            self._check_slower(exchange, usual, seating)

    def _check_slower(self, exchange: Exchange, usual: float, seating: Seating) -> None:
        self._waited += max(exchange.times.values(), default=0.0)
        slow, what = max(SLOWER * usual, usual + NOTICEABLE), exchange.name
        for seat, seconds in exchange.times.items():
            if seconds <= slow or seat in exchange.excluded:
                if record := self._slowness[seat].get(what):
                    record.streak = 0
                continue
            record, name = self._slowness[seat].setdefault(what, _Slowness()), seating.names[seat]
            record.streak, record.cost = record.streak + 1, record.cost + seconds - usual
            is_costly = record.cost > max(COSTLY, COSTLY_SHARE * self._waited)
            if (is_costly or record.streak >= STEADY) and seconds > 2 * record.told:
                record.told = seconds
                text = (
                    f"{name} is slow: it needs up to {duration(seconds)} for a {what}, and a "
                    f"majority {duration(usual)}. Waiting for it has cost "
                    f"{duration(record.cost)} so far."
                ) + exchange.is_round * (
                    f" A round waits up to {_longest(exchange)}; a --deadline below {seconds:.2g} "
                    "would go on without it, and without its data"
                )
                level = logging.WARNING if is_costly else logging.INFO
                self._outputs.tell("slower", text, level, worker=name, seconds=seconds)

    def _check_margin(self, exchange: Exchange, seating: Seating, tolerance: int) -> None:
        taken, excluded = set(np.flatnonzero(seating.taken).tolist()), exchange.excluded
        missing, out = sorted(taken - exchange.times.keys() - excluded), len(taken & excluded)
        if missing and len(missing) + out >= tolerance:
            if not self._last_eaten:
                names = listed([seating.names[seat] for seat in missing])
                self._outputs.warn(
                    "margin",
                    f"round {exchange.number}: no valid report from {names}, and {out} excluded: "
                    f"absences have eaten the margin that the tolerance of {tolerance} gave, so "
                    "one more faulty worker may get past the defense",
                )
            self._last_eaten = exchange.number

    def _check_starved(self, exchange: Exchange, seating: Seating) -> None:
        m, excluded = seating.taken.size, exchange.excluded
        lateness, starved = self._lateness[:m], self._starved[:m]
        lateness += (exchange.reports.late[:m] - lateness) / WINDOW
        for seat in np.flatnonzero(starved & (lateness <= FED)).tolist():
            starved[seat], name = False, seating.names[seat]
            self._outputs.tell("punctual", f"{name} is no longer late", worker=name)
        for seat in set(np.flatnonzero((lateness > STARVED) & ~starved).tolist()) - excluded:
            starved[seat], name = True, seating.names[seat]
            text = (
                f"{name} is late for most rounds, so its data hardly counts. It is stuck, or needs "
                f"more than the {_longest(exchange)} that a round waits; in that case set "
                "--deadline above the time that it needs"
            )
            self._outputs.warn("slow", text, worker=name)


def _longest(exchange: Exchange) -> str:
    return duration(exchange.deadline.waits.fixed or exchange.deadline.cap(exchange.majority_time))
