"""What each round leaves behind: its line of history, and now and then its evidence."""

import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from byzmd.common import Allowance, Array, InputError, Record, log
from byzmd.common.files import check_writable, restrict, writing
from byzmd.master.core import Core, Reports
from byzmd.master.metrics.evaluation import Evaluation
from byzmd.master.protocol.outputs import Accounts
from byzmd.master.record.events import EventLog
from byzmd.master.record.folder import EVIDENCE, HISTORY
from byzmd.master.record.standings import Standings, plain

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
TIMED_ROUNDS = 50_000
"""`round_ms` is the median over this many of the latest rounds."""


@dataclass
class History:
    core: Core
    evaluation: Evaluation
    standings: Standings
    journal: EventLog
    accounts: Accounts

    def __post_init__(self) -> None:
        self.last: Record = {}
        """The latest round's line."""
        self._is_stored = True
        self._began = self._round_began = time.monotonic()
        self._durations: deque[float] = deque(maxlen=TIMED_ROUNDS)
        self._sampled = self._shown = -np.inf
        self._sampled_changes, self._extra_samples = 0, Allowance(100, 1)

    @property
    def round_ms(self) -> float | None:
        return round(float(np.median(self._durations)), 4) if self._durations else None

    def notes(self) -> Record:
        """For the checkpoint."""
        return {"seconds": time.monotonic() - self._began, "round_ms": self.round_ms}

    def restore(self, notes: Record) -> None:
        self._began -= notes["seconds"]
        self._durations += [] if notes["round_ms"] is None else [notes["round_ms"]]

    def start_round(self) -> None:
        self._round_began = time.monotonic()

    def line(self, reports: Reports, size: float, times: tuple[float, ...]) -> Record:
        """Of the round just judged. `times` are when it was gathered, filtered and stepped."""
        (gathered, filtered, stepped), states = times, self.standings.states(reports)
        return {
            "round": self.core.done,
            "seconds": round(stepped - self._began, 4),
            "wait_ms": round(1e3 * (gathered - self._round_began), 3),
            "filter_ms": round(1e3 * (filtered - gathered), 3),
            "step_ms": round(1e3 * (stepped - filtered), 3),
            "step": size,
            "present": len(reports.facts),
            "excluded": states.count("X"),
            "states": states,
        }

    def end_round(self, line: Record, evaluated: bool) -> None:
        """The next round starts. `store` can wait until its weights are on their way."""
        if evaluated:
            metrics = self.evaluation.metrics.items()
            line |= {f"metric_{key}" if key in FIELDS else key: value for key, value in metrics}
        self.last, self._is_stored, began = line, False, self._round_began
        self.start_round()
        self._durations.append(1e3 * (self._round_began - began))

    def store(self) -> None:
        """Write the last round's line if that is still to do, and now and then its evidence."""
        if self._is_stored:
            return
        core, folder, now = self.core, self.journal.folder, time.monotonic()
        if core.dual.names:
            constraints = self._constraints()
            self.last["constraint_values"] = [one["value"] for one in constraints]
            self.last["multipliers"] = [one["multiplier"] for one in constraints]
        self._is_stored, last_round, changes = True, core.finished, self.standings.changes
        if folder:
            folder.append(HISTORY, self.last)
            regular = core.done % -(-core.job.rounds // EVIDENCE_SAMPLES) == 0 or last_round
            is_news = changes > self._sampled_changes and self._extra_samples.take(now)
            if regular or is_news or now > self._sampled + 5:
                self._sampled, self._sampled_changes = now, changes
                self.sample(core.weights)
        if now > self._shown + 0.1 or last_round:
            self._shown = now
            self.journal.flush()
            run = self.progress()
            log.debug("rounds", extra={"progress": run, "count": (core.done, run["rounds"])})

    def sample(self, weights: Array) -> None:
        """Store the evidence against each seat, with what else is too large for every round."""
        if not self.journal.folder:
            return
        verdict, seating = self.standings.verdict, self.standings.seating
        evaluation, stated = self.evaluation, self.accounts.stated()
        seats = range(len(seating.names) if seating else 0)
        reports = [evaluation.reported.get(seat, {}) for seat in seats]
        sample: Record = {
            "round": self.core.done,
            "evidence": {test: plain(ratios) for test, ratios in verdict.evidence.items()},
            "reasons": dict(verdict.reasons),
            "source": evaluation.source,
            "holdout": {key: [x.get(key) for x in reports] for key in evaluation.common_names()},
            "bytes": stated["bytes"],
        }
        if seating and seating.count <= MOST_SITES:
            sample |= {"metrics": evaluation.metrics, "measured_round": evaluation.round}
            sample |= evaluation.details(seating) | stated
        if self.core.geometry.simplex and weights.size:
            names = self.evaluation.problem.weight_names
            top = np.argpartition(-weights, min(HEAVIEST, weights.size) - 1)[:HEAVIEST]
            sample["heaviest"] = [
                [str(names[j]) if names else f"w[{j}]", float(f"{weights[j]:.4g}")]
                for j in top[np.argsort(-weights[top])]
            ]
        self.journal.folder.append(EVIDENCE, sample)

    def _constraints(self) -> list[Record]:
        """One that has had no value yet has None, which is not a zero."""
        dual = self.core.dual
        values = np.where(np.isnan(dual.values), np.array(None), plain(dual.values, 6))
        rows = zip(dual.names, values, plain(dual.multipliers, 6), strict=True)
        return [{"name": name, "value": value, "multiplier": price} for name, value, price in rows]

    def progress(self) -> Record:
        core = self.core
        return {
            "round": core.done,
            "rounds": core.done if core.is_exact and core.finished else core.job.rounds,
            "metrics": self.evaluation.metrics,
            "measured_round": self.evaluation.round,
            "constraints": self._constraints(),
            **self.standings.now(),
        }


def metric_name(key: str) -> str:
    """The metric that a line holds under `key`: one that is named like a field has a prefix."""
    name = key.removeprefix("metric_")
    return name if name in FIELDS else key


class Board:
    def __init__(self, folder: Path, first_round: int) -> None:
        failure = "--tensorboard needs the extra of that name: pip install '.[tensorboard]'"
        with InputError.guard(failure, ImportError):
            from tensorboardX import SummaryWriter
        check_writable(folder, "--tensorboard")
        self._folder = folder
        # A resumed run does its last rounds again, and TensorBoard then drops their first telling.
        self._writer = SummaryWriter(str(folder), purge_step=first_round, flush_secs=5)
        restrict(folder.glob("events.out.tfevents.*"))

    def add(self, number: int, values: Mapping[str, float | None]) -> None:
        with writing(self._folder):
            for name, value in values.items():
                if value is not None:
                    self._writer.add_scalar(name, value, number)

    def close(self) -> None:
        self._writer.close()
