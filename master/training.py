"""A run from its first round to its result: the core, with a clock and a run folder around it."""

import json
import time
from collections import deque
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.defenses import make_defense
from byzmd.common.errors import InputError
from byzmd.common.files.atomic import replace_text
from byzmd.common.files.model_folder import MODEL, StoredModel, model_hash, read_model, write_model
from byzmd.common.job import Job
from byzmd.common.order import Order
from byzmd.common.problems import make_problem
from byzmd.common.theory import Constants
from byzmd.master.blueprint import DefenseMaker
from byzmd.master.chore import Chore
from byzmd.master.constraints.feasibility import current_violation
from byzmd.master.core.reports import Reports
from byzmd.master.core.seating import Seating
from byzmd.master.evaluation import Evaluation, Measures
from byzmd.master.holding import HERE, Holding, SliceLost
from byzmd.master.protocol.accounts import Accounts
from byzmd.master.protocol.members import Terms
from byzmd.master.protocol.standing import Standing
from byzmd.master.record.checkpoint import PARTS, Checkpoint
from byzmd.master.record.events import Journal, log
from byzmd.master.record.folder import RESULT, is_final, read_result
from byzmd.master.record.history import History
from byzmd.master.record.parts import stored_dim
from byzmd.master.record.result import make_result
from byzmd.master.record.tensorboard import Board
from byzmd.master.start import Supplies, make_core
from byzmd.master.weighting_notes import weighting_warnings

TIMED_ROUNDS = 50_000
"""`round_ms` is the median over this many of the latest rounds."""


class Training:
    """`Loop` calls these in their order."""

    def __init__(
        self,
        job: Job,
        supplies: Supplies,
        journal: Journal,
        accounts: Accounts,
        defend: DefenseMaker = make_defense,
        holding: Holding = HERE,
    ) -> None:
        self._holding, self._accounts = holding, accounts
        self.job, self._journal, self._folder = job, journal, journal.folder
        self._brief, problem = supplies.brief, make_problem(supplies.brief, supplies.metrics, None)
        self.core, self._guarantee = make_core(job, problem, defend, holding)
        weights = self.core.weights
        self.reports = Reports(job.seats, weights.size, weights.dtype, len(self.core.dual.names))
        self._evaluation = Evaluation(problem, self.core, supplies.probe)
        self.buffers = self._evaluation.measured
        self._history = History(self.core, self._evaluation, journal, accounts)
        self._evaluating, self._saving = Chore(0.05), Chore(2.0, first=0.5)
        self._between_rounds = True
        """False from the start of a step until it is recorded: no time for a checkpoint."""
        self._durations: deque[float] = deque(maxlen=TIMED_ROUNDS)
        self._line: dict[str, Any] = {}
        self._evaluated = False
        self._began = self._round_began = time.monotonic()
        self._stored: StoredModel | None = None
        self.fixed = problem.fixed_state()
        if self._folder and self._folder.checkpoint:
            if self.fixed:  # First, as it can say which tensor has changed.
                self.fixed = self._folder.fixed_state()
                problem.load_fixed_state(self.fixed)
            self._restore(self._folder.path, self._folder.checkpoint)
        self._board = Board(job.tensorboard, self.done + 1) if job.tensorboard else None
        for finding in supplies.findings:
            journal.warn("column", finding.text, worker=finding.site, column=finding.column)

    def _restore(self, folder: Path, checkpoint: Checkpoint) -> None:
        dim, dtype, core = (
            stored_dim(checkpoint),
            checkpoint.arrays["point/weights"].dtype,
            self.core,
        )
        if (dim, dtype) != (core.dim, core.weights.dtype):
            raise InputError(
                f"the problem has changed: the checkpoint holds {dim:,} {dtype} "
                f"weights, and the problem now has {core.dim:,} {core.weights.dtype}"
            )
        with self._holding.restoring(folder, checkpoint) as state:
            core.restore(state)
        self._evaluation.load_buffers(checkpoint.arrays.get("buffers"))
        notes = checkpoint.notes
        self._history.restore(notes)
        self._journal.warnings, self._journal.round = notes["warnings"], self.core.done
        self._began -= notes["seconds"]
        if notes["round_ms"] is not None:
            self._durations.append(notes["round_ms"])

    @property
    def finished(self) -> bool:
        return self.core.finished

    @property
    def round_ms(self) -> float | None:
        return round(float(np.median(self._durations)), 4) if self._durations else None

    @property
    def done(self) -> int:
        return self.core.done

    @property
    def weights(self) -> Array:
        return self.core.weights

    @property
    def constants(self) -> Constants | None:
        return self._guarantee.constants

    @property
    def terms(self) -> Terms:
        sizes = self.core.dim, self.buffers.rows.shape[1], self.reports.values.shape[1]
        return Terms(self._brief.schema, *sizes, self.fixed, self.core.tolerance)

    @property
    def standing(self) -> Standing:
        excluded = frozenset(np.flatnonzero(self.core.excluded).tolist())
        return Standing(excluded, self._history.notices())

    def progress(self, taken: int) -> dict[str, Any]:
        more = {"round_ms": self.round_ms, "tolerance": self.core.tolerance(taken)}
        return self._history.progress() | more

    def seat_status(self, name: str, seat: int) -> tuple[str, Any, dict[str, float]]:
        """Its letter in the latest round, its exclusion, and its metrics on held-out rows."""
        letter = self._history.last.get("states", "")[seat : seat + 1]
        return letter, self._history.exclusions.get(name), self._evaluation.reported.get(seat, {})

    def stored_result(self) -> dict[str, Any] | None:
        """The result of a run that had finished before it was resumed."""
        if not (self.finished and self._folder and (self._folder.path / MODEL).exists()):
            return None
        self._stored = read_model(self._folder.path)
        self._evaluation.load_buffers(self._stored.buffers)
        try:
            result = read_result(self._folder.path)
        except ValueError:
            log.warning("%s is damaged, and is written again", self._folder.path / RESULT)
            return None
        return result if result and is_final(result, self.job) else None

    def begin(self, seating: Seating) -> None:
        job, core = self.job, self.core
        shortened = self._folder.begin(job, self._brief.schema, self.fixed) if self._folder else []
        self._journal.tell(
            "resumed" if core.done else "started",
            (f"going on from round {core.done:,}" if core.done else "training")
            + f": {seating.count} workers, {core.dim:,} weights, "
            f"{job.rounds:,} rounds, defense {job.defense} "
            f"tolerating {core.tolerance(seating.count)}",
            workers=seating.names,
            constraints=core.dual.names,
            bound=self._guarantee.bound(constrained=bool(core.dual.names))[0],
        )
        self._journal.begin(job.pace)
        if note := self._history.weighting_note(seating):
            self._journal.tell("weights", note)
        for warning in weighting_warnings(job.weighting, seating):
            self._journal.warn("warning", warning)
        for name in shortened:
            lost = f"{name} has lost its end, so it has a gap before round {core.done + 1:,}"
            self._journal.warn("warning", f"{lost}; the model is not affected")
        self._round_began = time.monotonic()

    def order(self) -> Order:
        return self.core.order()

    def order_to_measure(self, weights: Array) -> Order:
        return self.core.order_to_measure(weights)

    def advance(self, seating: Seating) -> None:
        """Filter this round's reports and take the step."""
        self._journal.round, self._between_rounds = self.core.done + 1, False
        gathered = time.monotonic()
        with self._holding.advancing(self.reports, seating):
            verdict = self.core.filter(self.reports, seating)
            filtered = time.monotonic()
            size = self.core.step(verdict.gradient)
        stepped = time.monotonic()
        self._holding.count_bytes(self._accounts)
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
            "states": self._history.states(self.reports, seating, verdict),
        }

    @property
    def evaluation_due(self) -> bool:
        """Early stopping goes by rounds, not by the clock, so that a run follows from its seed."""
        if self.core.stopping:
            return self.core.stopping.is_due(self.done)
        return bool(self._folder or self._board) and (self._evaluating.due or self.finished)

    @property
    def candidate(self) -> Array:
        """The weights that are measured during the run."""
        return self.core.stopping.candidate if self.core.stopping else self.weights

    def evaluating(self) -> AbstractContextManager[None]:
        return self._evaluating.doing()

    def take_measures(self, measures: dict[int, Measures]) -> None:
        self._evaluation.take(measures)

    def evaluate(self, seating: Seating) -> None:
        evaluation, self._evaluated = self._evaluation, True
        evaluation.update(self.candidate, seating, current_violation(self.core, evaluation.problem))
        if self.core.stopping:
            self.core.stopping.judge(self.done, evaluation.losses(seating))
        if self._board:
            rest = {f"run/{key}": self._line[key] for key in ("step", "present", "excluded")}
            self._board.add(self.done, evaluation.metrics | rest)

    def record(self, seating: Seating) -> None:
        """Write the round down. The next one starts when this returns."""
        self._history.judge(self._verdict, seating)
        self._history.write(self._line, self._evaluated)
        now = time.monotonic()
        self._durations.append(1e3 * (now - self._round_began))
        self._round_began, self._evaluated, self._between_rounds = now, False, True

    @property
    def saving_due(self) -> bool:
        return self._folder is not None and (self._saving.due or self.finished)

    def save(self, roster: list[dict[str, Any]]) -> None:
        if not self._folder:
            return
        notes = {
            "roster": roster,
            **self._history.notes(),
            "warnings": self._journal.warnings,
            "seconds": time.monotonic() - self._began,
            "round_ms": self.round_ms,
        }
        with self._saving.doing():
            buffers = {} if (held := self._evaluation.buffers) is None else {"buffers": held}
            notes[PARTS] = self._holding.save(self.done)
            self._folder.save(Checkpoint(self.core.snapshot() | buffers, notes))

    def leave(self, roster: list[dict[str, Any]], resumable: bool) -> None:
        """The run stops early. Keep its rounds, unless it broke in the middle of one."""
        if self._folder and self._between_rounds:
            if self._history.last:
                self._history.sample(self.weights)
            self.save(roster)
            advice = f"; go on with --resume --out {self._folder.path}" if resumable else ""
            log.info("saved after round %d%s", self.done, advice)

    def end(self, error: BaseException | None) -> None:
        if not isinstance(error, SliceLost):
            self._journal.end(error, self.done)
        if self._board:
            self._board.close()

    def model(self) -> Array:
        return self._holding.model(self.core.model())

    def parting_model(self) -> Array:
        """What the workers get at the end: the model, followed by its buffers."""
        stored = self._stored
        assert stored is not None
        parts = [stored.weights] if stored.buffers is None else [stored.weights, stored.buffers]
        return np.concatenate(parts)

    def finish(self, model: Array, seating: Seating, test: bool) -> dict[str, Any]:
        """Store the model and its result. A `test` run's result also names the true attackers."""
        self._evaluation.update(model, seating, {})
        if self._board:
            self._board.add(
                self.done, {f"model/{k}": v for k, v in self._evaluation.metrics.items()}
            )
        if self.core.stopping:
            best, early = self.core.stopping.best_round, self.done < self.job.rounds
            ending = f"stopped early, after round {self.done:,}; " if early else ""
            self._journal.tell("best", f"{ending}the model is that of round {best:,}, the best")
        result = make_result(self._history, self._guarantee, model, seating, self.round_ms, test)
        problem, buffers = self._brief.problem, self._evaluation.buffers
        self._stored = StoredModel(problem, model, buffers, self._brief.schema, self.fixed)
        if self._folder:
            self._history.sample(model)
            self._folder.flush()
            write_model(self._folder.path, self._stored)
            digest = model_hash(self._stored)
            self._journal.note("finished", f"the model's SHA-256 is {digest}", sha256=digest)
            self._folder.flush()
            replace_text(self._folder.path / RESULT, json.dumps(result, indent=2) + "\n")
        return result
