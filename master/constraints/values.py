"""The constraint values that workers report: the evidence in them, and their robust mean.

Sampled losses are skewed, so a median or a trimmed mean of one round's values lies below their
expectation, and training would settle beyond the limit. Instead each worker's values are averaged
over the run, where honest ones agree, and the round's mean leaves out those who do not.
"""

import numpy as np

from byzmd.common import Array, Mask, State

REASONS = {
    "understates": "its constraint values stay below the others', which hides a violation",
    "overstates": "its constraint values stay above the others', which fakes a violation",
    "impossible": "its constraint values are lower than any rows can give, which hides a violation",
}
"""For each test of `Values.evidence`, what failing it means."""

CLIP = 12.0
"""A value enters the mean within this many honest deviations of the median."""
FAR = 100.0
"""It enters the evidence within this many times that distance, so that one spike can fade."""
ERRORS, SPREADS = 5.0, 6.0
"""A worker's mean may stray this many standard errors, or times as far as the majority's do."""
OWN_NOISE = {"understates": 2.0, "overstates": 20.0}
"""How many times the median noise a worker's own may count for. The few who hold the hardest rows
are honestly far noisier than the rest, and higher; to be low takes no such noise."""
LEAST_REPORTS = 3.0
ROUNDING = 1e-6
"""Honest machines may disagree by this share of a value."""


class Values:
    """A row for each seat and a column for each constraint. Round t counts t times in the sums."""

    def __init__(self, seats: int, floors: Array) -> None:
        self.floors = floors - ROUNDING * np.abs(floors)
        keys = ("last", "count", "sum", "squares")
        self.state: State = {key: np.zeros((seats, floors.size)) for key in keys}
        self.state |= {"impossible": np.zeros(seats), "accused": np.zeros(seats, bool)}

    def evidence(
        self, number: int, values: Array, trusted: Mask, joined: Mask, overlap: Array, faulty: int
    ) -> dict[str, Array]:
        """For each test, each seat's ratio to its threshold. `values` is NaN where none came."""
        s = {key: array[: len(values)] for key, array in self.state.items()}
        for array in s.values():
            array[joined] = 0
        for key in ("count", "sum", "squares", "impossible"):
            s[key] *= 1 - 1 / number
        given, known = ~np.isnan(values), s["count"] > 0
        s["impossible"] += (values < self.floors).any(axis=1)

        # Peers are compared by their latest values: liars could outnumber one round's reporters.
        latest = np.where(given, values, s["last"])
        peers = _Peers((given | known) & (trusted & ~s["accused"])[:, None], faulty)
        centre = peers.median(latest)
        own = np.sqrt(s["squares"] / np.maximum(s["count"], 1))
        noise = peers.median(own)
        rounding = ROUNDING * peers.median(np.abs(latest))
        radius = CLIP * np.maximum(noise, peers.reach(np.abs(latest - centre)))
        # A limit can hang on a few hard rows, and to cut their holders' values would hide them.
        above = np.maximum(radius, CLIP * np.minimum(own, OWN_NOISE["overstates"] * noise))
        self._clipped = np.clip(values, centre - radius, centre + above)
        level = _mean(np.clip(latest, centre - radius, centre + radius), peers.among)
        far = FAR * np.maximum(radius, rounding)
        latest = np.where(given & peers.any, np.clip(latest, centre - far, centre + far), latest)
        s["squares"] += np.where(given & known, (latest - s["last"]) ** 2 / 2, 0)
        s["sum"] += np.where(given & peers.any, latest - level, 0)
        s["count"] += given
        s["last"][:] = latest

        count = np.maximum(s["count"], 1)
        means, own = s["sum"] / count, np.sqrt(s["squares"] / count)
        gaps = np.where(s["count"] >= LEAST_REPORTS, means - peers.median(means), 0)
        # The rows that a worker holds differ from all rows by √overlap times its noise, for good.
        usual = np.median(overlap[trusted]) if trusted.any() else 0.0
        error = np.sqrt(1 / np.minimum(count, peers.median(count).clip(1)) + usual)
        least = np.maximum(SPREADS * peers.reach(np.abs(gaps)), rounding).clip(1e-150)
        evidence = {"impossible": 2 * s["impossible"]} if np.isfinite(self.floors).any() else {}
        for test, sign in ("understates", -1), ("overstates", 1):
            limit = np.maximum(ERRORS * error * own.clip(noise, OWN_NOISE[test] * noise), least)
            evidence[test] = np.max(sign * gaps / limit * peers.any, axis=1).clip(0)
        self._worst = np.max(list(evidence.values()), axis=0)
        return evidence

    def mean(self, values: Array, trusted: Mask, suspects: int) -> Array:
        """This round's estimate of each constraint, after `evidence`; NaN where no value counts.

        Up to `suspects` of the trusted are left out, for a defense that excludes nobody.
        """
        accused = self.state["accused"][: len(values)]
        worst = np.where(trusted, self._worst, 0)
        failing = np.flatnonzero(worst > np.where(accused, 0.5, 1))
        accused[:] = False
        accused[failing[np.argsort(-worst[failing], kind="stable")[:suspects]]] = True
        counted = ~np.isnan(values) & (trusted & ~accused)[:, None]
        return _mean(self._clipped if suspects else values, counted)


class _Peers:
    """Order statistics of each column, over the trusted workers that have a value in it."""

    def __init__(self, among: Mask, faulty: int) -> None:
        self.among, self.count = among, among.sum(axis=0)
        self.any = self.count > 0
        self.honest = self.count - np.minimum(faulty, (self.count - 1) // 2)

    def median(self, matrix: Array) -> Array:
        return self._ranked(matrix, (self.count - 1) // 2, self.count // 2)

    def reach(self, distances: Array) -> Array:
        """The least distance within which lie as many as must be honest."""
        return self._ranked(distances, self.honest - 1)

    def _ranked(self, matrix: Array, *ranks: Array) -> Array:
        ordered = np.sort(np.where(self.among, matrix, np.inf), 0)
        return np.where(self.any, np.take_along_axis(ordered, np.array(ranks), 0).mean(0), 0)


def _mean(matrix: Array, among: Mask) -> Array:
    counts = among.sum(axis=0)
    return np.asarray(np.where(among, matrix, 0).sum(axis=0) / np.where(counts, counts, np.nan))
