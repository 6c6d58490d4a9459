"""A run from its first round to its result: the core, with a clock and a run folder around it.

The gRPC master and the simulator both drive this class. Each round they fill `reports`, then
call `advance`, `evaluate` when `evaluation_due`, `record`, and `save` when `saving.due`.
"""

import json
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from byzmd.common.arrays import Array, Mask
from byzmd.common.defenses import make_defense
from byzmd.common.errors import InputError
from byzmd.common.files import replace_text
from byzmd.common.job import Job
from byzmd.common.model_folder import StoredModel, write_model
from byzmd.common.problems import Probe
from byzmd.common.problems.members import CompleteProblem
from byzmd.master.constraints.feasibility import current_violation
from byzmd.master.core.reports import Reports
from byzmd.master.core.seating import Seating
from byzmd.master.evaluation import Evaluation
from byzmd.master.record.checkpoint import Checkpoint
from byzmd.master.record.events import Journal
from byzmd.master.record.folder import RESULT
from byzmd.master.record.history import History
from byzmd.master.record.result import make_result
from byzmd.master.start import DefenseMaker, make_core

TIMED_ROUNDS = 50_000
"""`round_ms` is the median over this many of the latest rounds."""


class Chore:
    """Work that comes up every `period` seconds, but may take only a twentieth of the time."""

    def __init__(self, period: float, first: float = 0.0) -> None:
        self.period, self.next = period, time.monotonic() + first

    @property
    def due(self) -> bool:
        return time.monotonic() >= self.next

    @contextmanager
    def doing(self) -> Iterator[None]:
        start = time.monotonic()
        yield
        end = time.monotonic()
        self.next = end + max(self.period, 20 * (end - start))


class Training:
    def __init__(
        self,
        job: Job,
        problem: CompleteProblem,
        schema: str | None,
        journal: Journal,
        defend: DefenseMaker = make_defense,
        probe: Probe | None = None,
    ) -> None:
        self.job, self.schema, self.journal, self.folder = job, schema, journal, journal.folder
        self.core, self.guarantee = make_core(job, problem, defend)
        weights = self.core.weights
        self.reports = Reports(job.seats, weights.size, weights.dtype, len(self.core.dual.names))
        self.evaluation = Evaluation(problem, job.seats, weights.dtype, probe)
        self.history = History(self.core, self.evaluation, journal)
        self.evaluating, self.saving = Chore(0.05), Chore(2.0, first=0.5)
        self.between_rounds = True
        """False from the start of a step until it is recorded: no time for a checkpoint."""
        self._durations: deque[float] = deque(maxlen=TIMED_ROUNDS)
        self._line: dict[str, Any] = {}
        self._evaluated = False
        self._began = self._round_began = time.monotonic()
        self.fixed = problem.fixed_state()
        if self.folder and self.folder.checkpoint:
            self._restore(self.folder.checkpoint)
            if self.fixed:
                self.fixed = self.folder.fixed_state()
                problem.load_fixed_state(self.fixed)

    def _restore(self, checkpoint: Checkpoint) -> None:
        stored, weights = checkpoint.arrays["point/weights"], self.core.weights
        if (stored.shape, stored.dtype) != (weights.shape, weights.dtype):
            raise InputError(
                f"the problem has changed: the checkpoint holds {stored.size:,} {stored.dtype} "
                f"weights, and the problem now has {weights.size:,} {weights.dtype}"
            )
        self.core.restore(checkpoint.arrays)
        notes = checkpoint.notes
        self.history.exclusions = notes["exclusions"]
        self.journal.warnings, self.journal.round = notes["warnings"], self.core.done
        self._began -= notes["seconds"]
        if notes["round_ms"] is not None:
            self._durations.append(notes["round_ms"])

    @property
    def finished(self) -> bool:
        return self.core.done >= self.job.rounds

    @property
    def round_ms(self) -> float | None:
        return round(float(np.median(self._durations)), 4) if self._durations else None

    def begin(self, seating: Seating) -> None:
        job, core = self.job, self.core
        if self.folder:
            self.folder.begin(job, self.schema, self.fixed)
        self.journal.tell(
            "resumed" if core.done else "started",
            (f"going on from round {core.done:,}" if core.done else "training")
            + f": {np.count_nonzero(seating.taken)} workers, {core.weights.size:,} weights, "
            f"{job.rounds:,} rounds, defense {job.defense} tolerating {core.tolerance(seating)}",
            workers=seating.names,
            constraints=core.dual.names,
            bound=self.guarantee.bound(constrained=bool(core.dual.names))[0],
        )
        self._round_began = time.monotonic()

    def advance(self, seating: Seating) -> None:
        """Filter this round's reports and take the step."""
        self.journal.round, self.between_rounds = self.core.done + 1, False
        gathered = time.monotonic()
        verdict = self.core.filter(self.reports, seating)
        filtered = time.monotonic()
        size = self.core.step(verdict.gradient)
        stepped = time.monotonic()
        self._verdict = verdict
        self._line = {
            "round": self.core.done,
            "seconds": round(stepped - self._began, 4),
            "wait_ms": round(1e3 * (gathered - self._round_began), 3),
            "filter_ms": round(1e3 * (filtered - gathered), 3),
            "step_ms": round(1e3 * (stepped - filtered), 3),
            "step": size,
            "present": int(np.count_nonzero(self.reports.present)),
            "excluded": int(
                np.count_nonzero(self.core.excluded[: self.reports.used] & seating.taken)
            ),
            "states": self.history.states(self.reports, seating, verdict.clipped),
        }

    def trusted(self, seating: Seating) -> Mask:
        return seating.taken & ~self.core.excluded[: seating.taken.size]

    @property
    def evaluation_due(self) -> bool:
        return self.folder is not None and (self.evaluating.due or self.finished)

    def evaluate(self, seating: Seating) -> None:
        self.evaluation.update(self.core.weights, self.trusted(seating))
        metrics = self.evaluation.metrics  # A problem's own `violation` stands.
        self.evaluation.metrics = current_violation(self.core, self.evaluation.problem) | metrics
        self._evaluated = True

    def record(self, seating: Seating) -> None:
        """Write the round down. The next one starts when this returns."""
        self.history.judge(self._verdict, seating)
        self.history.write(self._line, self._evaluated)
        now = time.monotonic()
        self._durations.append(1e3 * (now - self._round_began))
        self._round_began, self._evaluated, self.between_rounds = now, False, True

    def save(self, roster: list[dict[str, Any]]) -> None:
        if not self.folder:
            return
        notes = {
            "roster": roster,
            "exclusions": self.history.exclusions,
            "warnings": self.journal.warnings,
            "seconds": time.monotonic() - self._began,
            "round_ms": self.round_ms,
        }
        with self.saving.doing():
            self.folder.save(Checkpoint(self.core.snapshot(), notes))

    def finish(self, model: Array, seating: Seating, test: bool) -> dict[str, Any]:
        """Store the model and its result. A `test` run's result also names the true attackers."""
        self.evaluation.update(model, self.trusted(seating))
        result = make_result(self.history, self.guarantee, model, seating, self.round_ms, test)
        if self.folder:
            self.history.sample(model)
            self.folder.flush()
            problem, buffers = self.job.problem_settings(), self.evaluation.buffers
            stored = StoredModel(problem, model, buffers, self.schema, self.fixed)
            write_model(self.folder.path, stored)
            replace_text(self.folder.path / RESULT, json.dumps(result, indent=2) + "\n")
        return result
