"""What each round leaves behind: its line of history, its evidence, and who was excluded."""

import logging
import time
from itertools import compress
from typing import Any

import numpy as np

from byzmd.common.allowance import Allowance
from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses.base import Verdict
from byzmd.common.verdicts import accusation, worst_test
from byzmd.master.core.core import Core
from byzmd.master.core.reports import Reports
from byzmd.master.core.seating import Seating
from byzmd.master.evaluation import Evaluation
from byzmd.master.protocol.accounts import Accounts
from byzmd.master.record.events import Journal, log
from byzmd.master.record.folder import EVIDENCE, HISTORY
from byzmd.master.weighting_notes import weighting_note

STATES = {
    "T": "trusted",
    "C": "clipped",
    "U": "unusual",
    "X": "excluded",
    "L": "late",
    "A": "absent",
    "I": "invalid",
    "-": "left",
}
"""The letter for each seat in a round's `states`."""
FIELDS = {
    *("round", "seconds", "wait_ms", "filter_ms", "step_ms", "step"),
    *("present", "excluded", "states", "constraint_values", "multipliers"),
}
"""The keys of a round's line. Every other key is a metric."""
EVIDENCE_SAMPLES = 400
"""A run stores its evidence this often, and also at each exclusion and every five seconds."""
HEAVIEST = 12
MOST_SITES = 100
"""With more workers, only the result has the table by site."""


class History:
    def __init__(
        self, core: Core, evaluation: Evaluation, journal: Journal, accounts: Accounts
    ) -> None:
        self.core, self.evaluation, self.journal = core, evaluation, journal
        self.accounts = accounts
        self.exclusions: dict[str, dict[str, Any]] = {}
        """For each worker that is excluded now: since when, by which test, and why."""
        self.lifted: dict[str, dict[str, Any]] = {}
        """For each worker that was readmitted: that exclusion, `until` when, how many `times`."""
        self.unusual: dict[str, str] = {}
        """For each worker that differs from the others without being accused: how."""
        self.last: dict[str, Any] = {}
        """The latest round's line."""
        self.evidence: dict[str, Array] = {}
        self.reasons: dict[str, str] = {}
        self._excluded: Mask = np.zeros(0, bool)
        self._seating: Seating | None = None
        self._sampled = self._shown = -np.inf
        self._changed = False
        self._warned: str | None = None
        self._extra_samples = Allowance(100, 1)

    def notes(self) -> dict[str, Any]:
        """For the checkpoint."""
        standings = {"exclusions": self.exclusions, "lifted": self.lifted, "unusual": self.unusual}
        return standings | {"accounts": self.accounts.stated()}

    def restore(self, notes: dict[str, Any]) -> None:
        """A checkpoint of the first release has only the exclusions."""
        self.exclusions, self.lifted = notes["exclusions"], notes.get("lifted", {})
        self.unusual = notes.get("unusual", {})
        if "accounts" in notes:
            self.accounts.go_on_from(notes["accounts"])

    def judge(self, verdict: Verdict, seating: Seating) -> None:
        """Announce each exclusion and readmission."""
        self.evidence, self.reasons = dict(verdict.evidence), dict(verdict.reasons)
        if verdict.warning and not self._warned:
            self.journal.warn("warning", verdict.warning)
        self._warned = verdict.warning
        if seating.joined.any():  # Whoever reads this round's line must find who took the seat.
            self.journal.flush()
        excluded = self.core.excluded[: seating.taken.size]
        if seating is not self._seating or not np.array_equal(excluded, self._excluded):
            self._seating, self._excluded, self._changed = seating, excluded.copy(), True
            for name in self.exclusions.keys() - seating.names:
                del self.exclusions[name]
            for seat, name in enumerate(seating.names):
                if seating.taken[seat] and excluded[seat] != (name in self.exclusions):
                    (self._exclude if excluded[seat] else self._readmit)(seat, name)
        if verdict.unusual or self.unusual:
            seats = (seat for seat in verdict.unusual if seating.taken[seat] and not excluded[seat])
            self._note_unusual({seating.names[seat]: verdict.unusual[seat] for seat in seats})

    def _ratios(self, seat: int) -> dict[str, float]:
        return {test: _plain(ratios[seat : seat + 1])[0] for test, ratios in self.evidence.items()}

    def _exclude(self, seat: int, name: str) -> None:
        number, ratios = self.journal.round, self._ratios(seat)
        why = accusation(ratios, self.reasons)
        self.exclusions[name] = {"round": number, **why}
        message = f"round {number}: {name} is excluded: {why['reason']}"
        self.journal.tell("excluded", message, worker=name, **why, evidence=ratios)

    def _readmit(self, seat: int, name: str) -> None:
        why, times = self.exclusions.pop(name), self.lifted.get(name, {}).get("times", 0)
        self.lifted[name] = why | {"until": self.journal.round, "times": times + 1}
        worst = worst_test(self._ratios(seat))
        message = f"round {self.journal.round}: {name} is readmitted"
        if worst["test"]:
            message += (
                f": its worst test, {worst['test']}, is at {worst['ratio']:.3g} of the threshold"
            )
        self.journal.tell("readmitted", message, worker=name, **worst)

    def _note_unusual(self, unusual: dict[str, str]) -> None:
        number = self.journal.round
        for name in sorted(unusual.keys() - self.unusual.keys()):
            message = f"round {number}: {name} is unusual, and not accused: {unusual[name]}"
            self.journal.tell("unusual", message, worker=name, reason=unusual[name])
        for name in sorted(self.unusual.keys() - unusual.keys() - self.exclusions.keys()):
            self.journal.tell("usual", f"round {number}: {name} is no longer unusual", worker=name)
        self.unusual = unusual

    def notices(self) -> dict[str, str]:
        """What each excluded or unusual worker is told."""
        unusual = dict.fromkeys(
            self.unusual,
            "this worker is unusual: its gradients differ from the others'. It is not "
            "accused, and it still counts",
        )
        return unusual | {
            name: f"this worker is excluded since round {why['round']}: {why['reason']}. "
            "That shows disagreement with the others, not guilt: check its data"
            for name, why in self.exclusions.items()
        }

    def weighting_note(self, seating: Seating) -> str | None:
        core = self.core
        weights = core.site_weights(seating)
        return weighting_note(core.job.weighting, seating, weights, core.doubted(seating))

    def states(self, reports: Reports, seating: Seating, verdict: Verdict) -> str:
        m, clipped = reports.used, verdict.clipped
        letters = np.where(reports.present[:m], b"T", b"A")
        if clipped is not None:
            letters[clipped & reports.present[:m]] = b"C"
        if verdict.unusual:
            letters[[seat for seat in verdict.unusual if reports.present[seat]]] = b"U"
        letters[reports.late[:m]] = b"L"
        letters[reports.invalid[:m]] = b"I"
        letters[self.core.excluded[:m]] = b"X"
        letters[~seating.taken] = b"-"
        return letters.tobytes().decode()

    def write(self, line: dict[str, Any], evaluated: bool) -> None:
        """Store a round's line, and now and then its evidence."""
        core, folder, now = self.core, self.journal.folder, time.monotonic()
        if core.dual.names:
            line["constraint_values"] = self._excesses()
            line["multipliers"] = _plain(core.dual.multipliers, 6)
        if evaluated:
            metrics = self.evaluation.metrics.items()
            line |= {f"metric_{key}" if key in FIELDS else key: value for key, value in metrics}
        self.last = line
        last_round = core.finished
        if folder:
            folder.append(HISTORY, line)
            regular = core.done % -(-core.job.rounds // EVIDENCE_SAMPLES) == 0 or last_round
            if (
                regular
                or now > self._sampled + 5
                or (self._changed and self._extra_samples.take(now))
            ):
                self._sampled, self._changed = now, False
                self.sample(core.weights)
        if now > self._shown + 0.1 or last_round:
            self._shown = now
            self.journal.flush()
            log.log(logging.DEBUG, "round %d", core.done, extra={"progress": self.progress()})

    def sample(self, weights: Array) -> None:
        """Store the evidence against each seat, with what else is too large for every round."""
        if not self.journal.folder:
            return
        reported, seats = self.evaluation.reported, range(self._excluded.size)
        sample: dict[str, Any] = {
            "round": self.core.done,
            "evidence": {test: _plain(ratios) for test, ratios in self.evidence.items()},
            "reasons": self.reasons,
            "source": self.evaluation.source,
            "holdout": {
                name: [reported.get(seat, {}).get(name) for seat in seats]
                for name in self.evaluation.common_names()
            },
        }
        stated = self.accounts.stated()
        sample["bytes"] = stated["bytes"]
        if self._seating and self._seating.count <= MOST_SITES:
            measured = {"metrics": self.evaluation.metrics, "measured_round": self.evaluation.round}
            sample |= measured | self.evaluation.details(self._seating) | stated
        if self.core.geometry.simplex and weights.size:
            names = self.evaluation.problem.weight_names
            top = np.argpartition(-weights, min(HEAVIEST, weights.size) - 1)[:HEAVIEST]
            sample["heaviest"] = [
                [str(names[j]) if names else f"w[{j}]", float(f"{weights[j]:.4g}")]
                for j in top[np.argsort(-weights[top])]
            ]
        self.journal.folder.append(EVIDENCE, sample)

    def _excesses(self) -> list[float | None]:
        """None, which is not a zero, for a constraint that has had no value yet."""
        values = self.core.dual.values
        return [None if np.isnan(x) else y for x, y in zip(values, _plain(values, 6), strict=True)]

    def progress(self) -> dict[str, Any]:
        dual, seating = self.core.dual, self._seating
        seated = set(compress(seating.names, seating.taken)) if seating else self.exclusions.keys()
        return {
            "round": self.core.done,
            "rounds": self.core.job.rounds,
            "metrics": self.evaluation.metrics,
            "measured_round": self.evaluation.round,
            "excluded": [name for name in self.exclusions if name in seated],
            "readmitted": [name for name in self.lifted if name not in self.exclusions],
            "unusual": dict(self.unusual),
            "constraints": [
                {"name": name, "value": value, "multiplier": multiplier}
                for name, value, multiplier in zip(
                    dual.names, self._excesses(), _plain(dual.multipliers, 6), strict=True
                )
            ],
        }


def metric_name(key: str) -> str:
    """The metric that a line holds under `key`: one that is named like a field has a prefix."""
    name = key.removeprefix("metric_")
    return name if name in FIELDS else key


def _plain(values: Array, digits: int = 3) -> list[float]:
    """Short, finite numbers for JSON."""
    numbers = np.nan_to_num(np.asarray(values, np.float64), posinf=1e300, neginf=-1e300)
    return [float(f"{number:.{digits}g}") for number in numbers.tolist()]
