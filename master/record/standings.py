"""Who is excluded, readmitted, unusual or gone, since when and why; and telling of it."""

from itertools import compress

import numpy as np

from byzmd.common import Array, Mask, Record, listed
from byzmd.common.defenses.base import Verdict, accusation, worst_test
from byzmd.common.weighting import ROWS, own_weights, size_cap
from byzmd.master.core import Core, Reports, Seating, Standing
from byzmd.master.record.events import EventLog

_NAMES = "trusted", "clipped", "unusual", "excluded", "late", "absent", "invalid", "left"
STATES = dict(zip("TCUXLAI-", _NAMES, strict=True))
"""The letter for each seat in a round's `states`."""
UNUSUAL = (
    "this worker is unusual: its gradients differ from the others'. It is not accused, and it "
    "still counts"
)
NOTABLE_CUT = 1.25
"""A cap is worth a note once a site claims this many times as many rows."""


class Standings:
    def __init__(self, journal: EventLog) -> None:
        self._journal = journal
        self.exclusions: dict[str, Record] = {}
        """For each worker that is excluded now: since when, by which test, and why."""
        self.lifted: dict[str, Record] = {}
        """For each worker that was readmitted: that exclusion, `until` when, how many `times`."""
        self.unusual: dict[str, str] = {}
        """For each worker that differs from the others without being accused: how."""
        self.left: dict[str, int] = {}
        """For each worker that has given up its seat: the first round without it."""
        self.verdict = Verdict(np.zeros(0))
        self.seating: Seating | None = None
        """The latest round's."""
        self.changes = 0
        """How often the seats or the exclusions have changed."""
        self._excluded: Mask = np.zeros(0, bool)

    def notes(self) -> Record:
        """For the checkpoint."""
        return {key: getattr(self, key) for key in ("exclusions", "lifted", "unusual", "left")}

    def restore(self, notes: Record) -> None:
        self.exclusions, self.lifted, self.unusual, self.left = (notes[key] for key in self.notes())

    def see(self, seating: Seating) -> None:
        gone = compress(seating.names, ~(seating.taken | seating.joined))
        self.left = {name: self.left.get(name, self._journal.round) for name in gone}

    def judge(self, verdict: Verdict, seating: Seating, excluded: Mask) -> None:
        """Announce each exclusion and readmission."""
        if verdict.warning and not self.verdict.warning:
            self._journal.warn("warning", verdict.warning)
        self.verdict, excluded = verdict, excluded[: seating.taken.size]
        if seating.joined.any():  # Whoever reads this round's line must find who took the seat.
            self._journal.flush()
        if seating is not self.seating or not np.array_equal(excluded, self._excluded):
            self.seating, self._excluded, self.changes = seating, excluded.copy(), self.changes + 1
            self.see(seating)
            for seat, name in enumerate(seating.names):
                if seating.taken[seat] and excluded[seat] != (name in self.exclusions):
                    (self._exclude if excluded[seat] else self._readmit)(seat, name)
        if verdict.unusual or self.unusual:
            seats = (seat for seat in verdict.unusual if seating.taken[seat] and not excluded[seat])
            self._note_unusual({seating.names[seat]: verdict.unusual[seat] for seat in seats})

    def _ratios(self, seat: int) -> dict[str, float]:
        return {test: plain(ratios[[seat]])[0] for test, ratios in self.verdict.evidence.items()}

    def _exclude(self, seat: int, name: str) -> None:
        number, ratios = self._journal.round, self._ratios(seat)
        why = accusation(ratios, self.verdict.reasons)
        self.exclusions[name] = {"round": number, **why}
        message = f"round {number}: {name} is excluded: {why['reason']}"
        self._journal.tell("excluded", message, worker=name, **why, evidence=ratios)

    def _readmit(self, seat: int, name: str) -> None:
        why, times = self.exclusions.pop(name), self.lifted.get(name, {}).get("times", 0)
        self.lifted[name] = why | {"until": self._journal.round, "times": times + 1}
        worst = worst_test(self._ratios(seat))
        level = ": its worst test, {test}, is at {ratio:.3g} of the threshold" * bool(worst["test"])
        message = f"round {self._journal.round}: {name} is readmitted{level.format(**worst)}"
        self._journal.tell("readmitted", message, worker=name, **worst)

    def _note_unusual(self, unusual: dict[str, str]) -> None:
        number = self._journal.round
        for name in sorted(unusual.keys() - self.unusual.keys()):
            message = f"round {number}: {name} is unusual, and not accused: {unusual[name]}"
            self._journal.tell("unusual", message, worker=name, reason=unusual[name])
        for name in sorted(self.unusual.keys() - unusual.keys() - self.exclusions.keys()):
            self._journal.tell("usual", f"round {number}: {name} is no longer unusual", worker=name)
        self.unusual = unusual

    def standing(self, excluded: Mask) -> Standing:
        """With what each excluded or unusual worker is told."""
        notices = dict.fromkeys(self.unusual, UNUSUAL) | {
            name: f"this worker is excluded since round {why['round']}: {why['reason']}. "
            "That shows disagreement with the others, not guilt: check its data"
            for name, why in self.exclusions.items()
        }
        return Standing(frozenset(excluded.nonzero()[0].tolist()), notices)

    def now(self) -> Record:
        return {
            "excluded": list(self.exclusions),
            "left": self.left,
            "readmitted": [name for name in list(self.lifted) if name not in self.exclusions],
            "unusual": dict(self.unusual),
        }

    def states(self, reports: Reports) -> str:
        """Each seat's letter in the round that was just judged."""
        verdict, seating = self.verdict, self.seating
        assert seating is not None
        m, clipped = reports.used, verdict.clipped
        letters = np.where(reports.present[:m], b"T", b"A")
        if clipped is not None:
            letters[clipped & reports.present[:m]] = b"C"
        if verdict.unusual:
            letters[[seat for seat in verdict.unusual if reports.present[seat]]] = b"U"
        letters[reports.late[:m]] = b"L"
        letters[reports.invalid[:m]] = b"I"
        letters[self._excluded] = b"X"
        letters[~seating.taken] = b"-"
        return letters.tobytes().decode()


def plain(values: Array, digits: int = 3) -> list[float]:
    """Short, finite numbers for JSON."""
    return [
        float(f"{min(max(x, -1e300), 1e300):.{digits}g}") if x and x == x else 0.0
        for x in values.tolist()
    ]


def weighting_note(core: Core, seating: Seating) -> str | None:
    weighting, weights = core.job.weighting, core.site_weights(seating)
    seats, tolerance = np.flatnonzero(seating.taken).tolist(), core.doubted(seating)
    if own_weights(weighting) and weights is not None:
        heaviest = max(seats, key=weights.__getitem__)
        return (
            f"your weights are not capped: {seating.names[heaviest]} has "
            f"{weights[heaviest] / weights[seats].sum():.0%} of each step. If it lies within the "
            "honest sites' differences, it moves the model by that share"
        )
    cap = size_cap(seating.rows[seating.taken], tolerance)
    over = [seat for seat in seats if seating.rows[seat] > NOTABLE_CUT * cap]
    if weighting != ROWS or not cap or not over:
        return None
    claims = listed([f"{seating.names[seat]} ({seating.rows[seat]:,.0f})" for seat in over], 4)
    own = ",".join(f"{seating.names[seat]}={seating.rows[seat]:.0f}" for seat in seats[:5])
    return (
        f"no site counts for more than {cap:,.0f} rows, since {tolerance} may lie about their "
        f"size; that caps {claims}. If you know the sizes to be true, give --weighting "
        f"{own}{',...' if len(seats) > 5 else ''}, or lower --tolerate"
    )


def weighting_warnings(weighting: str, seating: Seating) -> list[str]:
    """Names that the operator's weights have and the roster lacks, or the other way round."""
    own, seated = own_weights(weighting), [*np.array(seating.names)[seating.taken]]
    strangers = [name for name in own if name not in seated]
    unnamed = [str(name) for name in seated if name not in own] if own else []
    warnings = [f"--weighting names {listed(strangers)}, but no such worker has joined"]
    lightest = f"--weighting leaves out {listed(unnamed)}, so each counts as the lightest named"
    return warnings * bool(strangers) + [lightest] * bool(unnamed)
