"""Telling the operator who is missing, and what that costs."""

import numpy as np

from byzmd.common.names import listed
from byzmd.master.core.seating import Seating
from byzmd.master.training import Training

WINDOW = 20
"""A worker counts as slow or away once it has missed three quarters of about this many rounds."""


class Absences:
    """Each warning comes once, and again only after its cause has passed."""

    def __init__(self, training: Training) -> None:
        self.training = training
        self._lateness = np.zeros(training.job.seats)
        self._slow = np.zeros(training.job.seats, bool)
        self._thinnest: int | None = None
        self._last_missing = 0

    def note(self, seating: Seating) -> None:
        reports, done = self.training.reports, self.training.core.done
        if np.count_nonzero(reports.present) < np.count_nonzero(seating.taken):
            self._last_missing = done
            self._check_margin(seating)
        elif done - self._last_missing > WINDOW:
            self._thinnest = None
        if self._last_missing and done - self._last_missing < 5 * WINDOW:
            self._check_starved(seating)

    def _check_margin(self, seating: Seating) -> None:
        core, m = self.training.core, seating.taken.size
        excluded = seating.taken & core.excluded[:m]
        missing = seating.taken & ~self.training.reports.present[:m] & ~excluded
        tolerance = core.tolerance(seating)
        margin = tolerance - int(np.count_nonzero(missing | excluded))
        if not missing.any() or (self._thinnest is not None and margin >= self._thinnest):
            return
        self._thinnest = margin
        names = listed([seating.names[seat] for seat in np.flatnonzero(missing)])
        used = f"no valid report from {names}, and {np.count_nonzero(excluded)} excluded"
        if margin > 0:
            text = f"{used}: the tolerance of {tolerance} leaves a margin of {margin} attackers"
            self.training.journal.tell("margin", f"round {core.done}: {text}", margin=margin)
        else:
            text = f"{used}: absences have eaten the margin that the tolerance of {tolerance} gave"
            self.training.journal.warn("margin", f"round {core.done}: {text}", margin=margin)

    def _check_starved(self, seating: Seating) -> None:
        m = seating.taken.size
        lateness, slow = self._lateness[:m], self._slow[:m]
        lateness += (self.training.reports.late[:m] - lateness) / WINDOW
        slow &= lateness > 0.25
        for seat in np.flatnonzero((lateness > 0.75) & ~slow):
            slow[seat], name = True, seating.names[seat]
            self.training.journal.warn(
                "slow",
                f"{name} is late for most rounds, so its data hardly counts. If it is slower than "
                "the rest, and not stuck, set --deadline above the time that it needs",
                worker=name,
            )
