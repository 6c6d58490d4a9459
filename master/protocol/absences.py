"""Telling the operator who is missing or slow, and what that costs."""

import logging
from collections.abc import Callable

import numpy as np

from byzmd.common.names import listed
from byzmd.master.core.reports import Reports
from byzmd.master.core.seating import Seating
from byzmd.master.protocol.deadline import Deadline
from byzmd.master.protocol.exchange import Exchange
from byzmd.master.protocol.outputs import Outputs

WINDOW = 20
"""Lateness is averaged over about this many rounds."""
STARVED, FED = 0.75, 0.25
"""The share of late rounds above which the operator is warned, and below which that has passed."""


class Absences:
    """Each warning comes once, and again only after its cause has passed."""

    def __init__(self, seats: int, deadline: Deadline, outputs: Outputs) -> None:
        self._deadline, self._outputs = deadline, outputs
        self._lateness, self._starved = np.zeros(seats), np.zeros(seats, bool)
        self._thinnest: int | None = None
        self._last_missing = 0

    def note(
        self,
        exchange: Exchange,
        reports: Reports,
        seating: Seating,
        excluded: frozenset[int],
        tolerance: Callable[[int], int],
    ) -> None:
        """Look at a round that has just closed."""
        number = exchange.number
        if len(exchange.times) < seating.count:
            self._last_missing = number
            self._check_margin(exchange, seating, excluded, tolerance(seating.count))
        elif number - self._last_missing > WINDOW:
            self._thinnest = None
        if self._last_missing and number - self._last_missing < 5 * WINDOW:
            self._check_starved(exchange, reports, seating, excluded)
        if exchange.majority_time and not self._deadline.waits.least:
            self._check_slower(exchange, exchange.majority_time, seating, excluded)

    def note_waits(self, exchange: Exchange, seating: Seating) -> None:
        """Look at any exchange that has just closed."""
        usual, deadline = exchange.majority_time, exchange.deadline
        if not usual or self._deadline.waits.least:
            return
        for seat, seconds in deadline.newly_costly(exchange.times, usual):
            name = seating.names[seat]
            self._outputs.tell(
                "slower",
                f"{name} is slow, at least now and then: waiting for its {exchange.name}s has cost "
                f"{_duration(seconds)} so far, where a majority needs {_duration(usual)} for one",
                logging.WARNING,
                worker=name,
                seconds=exchange.times[seat],
            )

    def _check_margin(
        self, exchange: Exchange, seating: Seating, excluded: frozenset[int], tolerance: int
    ) -> None:
        taken = set(np.flatnonzero(seating.taken).tolist())
        missing, out = sorted(taken - exchange.times.keys() - excluded), len(taken & excluded)
        margin = tolerance - len(missing) - out
        if not missing or (self._thinnest is not None and margin >= self._thinnest):
            return
        self._thinnest = margin
        names = listed([seating.names[seat] for seat in missing])
        used = f"round {exchange.number}: no valid report from {names}, and {out} excluded"
        if margin > 0:
            text = f"{used}: the tolerance of {tolerance} leaves a margin of {margin} attackers"
            self._outputs.tell("margin", text, margin=margin)
        else:
            text = f"{used}: absences have eaten the margin that the tolerance of {tolerance} gave"
            self._outputs.warn("margin", text, margin=margin)

    def _check_starved(
        self, exchange: Exchange, reports: Reports, seating: Seating, excluded: frozenset[int]
    ) -> None:
        m = seating.taken.size
        lateness, starved = self._lateness[:m], self._starved[:m]
        lateness += (reports.late[:m] - lateness) / WINDOW
        starved &= lateness > FED
        for seat in set(np.flatnonzero((lateness > STARVED) & ~starved).tolist()) - excluded:
            starved[seat], name = True, seating.names[seat]
            self._outputs.warn(
                "slow",
                f"{name} is late for most rounds, so its data hardly counts. It is stuck, or needs "
                f"more than the {self._longest(exchange)} that a round waits; in that case set "
                "--deadline above the time that it needs",
                worker=name,
            )

    def _check_slower(
        self, exchange: Exchange, usual: float, seating: Seating, excluded: frozenset[int]
    ) -> None:
        for seat, seconds in self._deadline.newly_slower(exchange.times.keys() - excluded, usual):
            name = seating.names[seat]
            self._outputs.tell(
                "slower",
                f"{name} needs {_duration(seconds)} for a round, and a majority "
                f"{_duration(usual)}. Waiting for it costs {_duration(1000 * (seconds - usual))} "
                f"in 1,000 rounds. A round waits up to {self._longest(exchange)}; a --deadline "
                f"below {seconds:.2g} would go on without it, and without its data",
                worker=name,
                seconds=seconds,
            )

    def _longest(self, exchange: Exchange) -> str:
        deadline = self._deadline
        return _duration(deadline.waits.fixed or deadline.cap(exchange.majority_time))


def _duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1e3 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 600 else f"{seconds / 60:,.0f} min"
