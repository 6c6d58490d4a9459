"""Training, from the first round to the result. `study` is the round sequence."""

import time
from functools import partial

from byzmd.common import Array, Chore, DivergedError, Record, RunError, log
from byzmd.common.files.model_folder import StoredModel
from byzmd.common.job import Job
from byzmd.common.problems import make_problem
from byzmd.common.queries.measurement import Measurement
from byzmd.common.tables.schema import Schema
from byzmd.master.core import Reports, Roster, Seating, Standing
from byzmd.master.holding import HERE, Holding, SliceLost
from byzmd.master.metrics.evaluation import Evaluation
from byzmd.master.metrics.feasibility import current_violation
from byzmd.master.protocol.members import Terms
from byzmd.master.protocol.outputs import Accounts
from byzmd.master.record.events import EventLog
from byzmd.master.record.history import Board, History
from byzmd.master.record.result import make_result, store_result
from byzmd.master.record.standings import Standings, weighting_note, weighting_warnings
from byzmd.master.studies.base import Poll, Study
from byzmd.master.studies.checkpoints import Checkpoints
from byzmd.master.studies.fit import ExactFit, choose_fit
from byzmd.master.studies.start import Supplies, make_core, trusted_gradient

MEASURE_PERIOD = 0.05
"""The fewest seconds between two measurements for the page and the record."""


class Training:
    """Its parts are there to be read. Only `study` changes them."""

    def __init__(
        self, job: Job, supplies: Supplies, journal: EventLog, accounts: Accounts, holding: Holding
    ) -> None:
        self._job, self._brief, self._holding = job, supplies.brief, holding
        self._dealt = supplies.held
        self._fit: ExactFit | None = None
        self._journal, self._accounts, folder = journal, accounts, journal.folder
        problem = make_problem(supplies.brief, supplies.metrics, None)
        self.core, self.guarantee = make_core(job, problem, holding)
        core, fixed = self.core, problem.fixed_state()
        self.evaluation = Evaluation(problem, core, supplies.probe)
        self.standings = Standings(journal)
        self._trusted = trusted_gradient(core, supplies.brief, problem, journal)
        self.history = History(core, self.evaluation, self.standings, journal, accounts)
        self._reports = Reports(job.roster_size, core.weights.size, core.weights.dtype)
        noted = self.standings, self.history, journal, accounts
        self._checkpoints = Checkpoints(folder, holding, core, self.evaluation, noted)
        if fixed and folder and folder.checkpoint:  # First, as it can say which tensor has changed.
            problem.load_fixed_state(fixed := folder.fixed_state())
        self._checkpoints.restore()
        journal.round, self._measuring = core.done, Chore(MEASURE_PERIOD)
        self._board = Board(job.tensorboard, core.done + 1) if job.tensorboard else None
        sizes = core.dim, problem.buffer_count, len(core.dual.names)
        advice = supplies.findings, supplies.late_check
        self.terms = Terms(self._brief.schema, *sizes, fixed, core, *advice)
        for finding in supplies.findings:
            journal.warn("column", finding.text, worker=finding.site, column=finding.column)

    @property
    def standing(self) -> Standing:
        return self.standings.standing(self.core.excluded)

    def study(self, roster: Roster, test: bool) -> Study[tuple[StoredModel, Record]]:
        """The model and the result. That of a `test` names the true attackers."""
        seating = roster.seating()
        self._choose_fit(roster, seating)
        self._begin(seating)
        try:
            yield from self._rounds(roster)
            model = scored = self._holding.model(self.core.model())
            query = self.core.measurement(model)
            if self._fit:
                query, scored = self._fit.held_out(self.evaluation.problem.own, self._dealt)
            seating = yield from self._measure(query)
            outcome = yield from self._finish(model, scored, seating, test)
        except BaseException as error:
            if not isinstance(error, SliceLost):
                self._journal.end(error, self.core.done)
            raise
        finally:
            if self._board:
                self._board.close()
        self._journal.end(None, self.core.done)
        return outcome

    def _choose_fit(self, roster: Roster, seating: Seating) -> None:
        job, core, text = self._job, self.core, self._brief.schema
        if text is None or job.problem == "portfolio":
            return
        is_exact, why = core.is_exact, "the run began so; an exact fit starts from zero again"
        if not core.done:
            is_sliced = self._holding is not HERE
            # Only a site under its own --epsilon withholds the checksum of its table.
            private = [seat.name for seat in roster.seats if seat.taken and not seat.checksum]
            is_exact, why = choose_fit(job, Schema.from_json(text), seating, is_sliced, private)
        if is_exact:
            self._fit = ExactFit(core, Schema.from_json(text), self._journal)
        if is_exact or not core.done:
            self._journal.tell("fit", f"the fit is {'exact' if is_exact else 'stochastic'}: {why}")

    def _rounds(self, roster: Roster) -> Study[None]:
        core, save, due = self.core, partial(self._checkpoints.save, roster), 0.0
        if not core.done and (core.stopping or (self._journal.folder and not self._fit)):
            yield from self._evaluate(roster.seating())
            self._journal.note("measured", "measured the start", metrics=self.evaluation.metrics)
        while not core.finished:
            if fit := self._fit:
                due = max(due, time.monotonic() + fit.pause)
            query, reports = (fit.query(), fit.reports) if fit else (core.query(), self._reports)
            poll = Poll(query, reports, self.standing, due, save, self._catch_up)
            due = max(due, time.monotonic()) + self._job.pace
            try:
                seating = yield poll
            except (KeyboardInterrupt, RunError) as error:
                self._leave(roster, resumable=not isinstance(error, DivergedError))
                raise
            line = self._advance_exactly(fit, seating) if fit else self._advance(seating)
            if measured := not fit and self._is_measurement_due():
                try:
                    with self._measuring.doing():
                        yield from self._evaluate(seating)
                except (KeyboardInterrupt, RunError):
                    if not core.stopping:  # Which cannot go on without this measurement.
                        self.history.end_round(line, False)
                        self._leave(roster, resumable=True)
                    raise
                if self._board:
                    rest = {f"run/{key}": line[key] for key in ("step", "present", "excluded")}
                    self._board.add(core.done, self.evaluation.metrics | rest)
            self.history.end_round(line, measured)
            if self._checkpoints.due:
                self.history.store()
                save()

    def _catch_up(self) -> None:
        """What the last round has left for the time in which the workers compute."""
        self.core.settle()
        self.history.store()

    def _advance(self, seating: Seating) -> Record:
        """Filter the round's reports and take the step. Returns the round's line."""
        core, reports, gathered = self.core, self._reports, time.monotonic()
        self._journal.round = core.done + 1
        with self._holding.advancing(reports, seating, self._accounts):
            verdict = core.filter(reports, seating, self._trusted)
            if core.dual.names:
                core.step_multipliers(reports, seating, verdict)
            filtered = time.monotonic()
            size = core.step(verdict.gradient)
        times = gathered, filtered, time.monotonic()
        self.standings.judge(verdict, seating, core.excluded)
        return self.history.line(reports, size, times)

    def _advance_exactly(self, fit: ExactFit, seating: Seating) -> Record:
        self._journal.round, gathered = self.core.done + 1, time.monotonic()
        self.standings.judge(fit.advance(seating), seating, self.core.excluded)
        judged = time.monotonic()
        return self.history.line(fit.reports, 1.0, (gathered, judged, judged)) | fit.training_loss()

    def _is_measurement_due(self) -> bool:
        """Early stopping goes by rounds, not by the clock, so that a run follows from its seed."""
        core = self.core
        if core.stopping:
            return core.stopping.is_due(core.done)
        return bool(self._journal.folder or self._board) and (self._measuring.due or core.finished)

    def _measure(self, query: Measurement) -> Study[Seating]:
        seating: Seating = yield Poll(query, self.evaluation.measured, self.standing)
        return seating

    def _evaluate(self, seating: Seating) -> Study[None]:
        core, evaluation = self.core, self.evaluation
        latest = core.model() if evaluation.problem.buffer_count else core.weights
        weights = core.stopping.candidate if core.stopping else latest
        yield from self._measure(core.measurement(weights))
        evaluation.update(weights, seating, current_violation(core, evaluation.problem))
        if core.stopping:
            core.stopping.judge(core.done, evaluation.losses(seating))
        if not core.stopping or core.stopping.best_round == core.done:
            evaluation.keep(weights)

    def _begin(self, seating: Seating) -> None:
        job, core, journal, folder = self._job, self.core, self._journal, self._journal.folder
        shortened = folder.begin(job, self._brief.schema, self.terms.fixed) if folder else []
        journal.tell(
            "resumed" if core.done else "started",
            (f"going on from round {core.done:,}" if core.done else "training")
            + f": {seating.count} workers, {core.dim:,} weights, "
            f"{'up to ' * core.is_exact}{job.rounds:,} rounds, defense {job.defense} "
            f"tolerating {core.tolerance(seating.count)}",
            workers=seating.names,
            constraints=core.dual.names,
            bound=self.guarantee.bound(constrained=bool(core.dual.names))[0],
        )
        journal.begin(job.pace)
        if note := weighting_note(core, seating):
            journal.tell("weights", note)
        for warning in weighting_warnings(job.weighting, seating):
            journal.warn("warning", warning)
        for name in shortened:
            lost = f"{name} has lost its end, so it has a gap before round {core.done + 1:,}"
            journal.warn("warning", f"{lost}; the model is not affected")
        self.history.start_round()

    def _leave(self, roster: Roster, resumable: bool) -> None:
        """The run stops between two rounds, so all of them can be kept."""
        if folder := self._journal.folder:
            self.history.store()
            if self.history.last:
                self.history.sample(self.core.weights)
            self._checkpoints.save(roster)
            advice = f"; go on with --resume --out {folder.path}" if resumable else ""
            log.info("saved after round %d%s", self.core.done, advice)

    def _finish(
        self, model: Array, scored: Array, seating: Seating, test: bool
    ) -> Study[tuple[StoredModel, Record]]:
        core, evaluation, journal, brief = self.core, self.evaluation, self._journal, self._brief
        fitted = {"fit": "stochastic"}
        if self._fit:
            fitted = yield from self._fit.result(seating, evaluation.measured, self.standing)
        evaluation.update(scored, seating, {})
        for site, is_odd, text in evaluation.remarks:
            (journal.warn if is_odd else journal.tell)("metrics", text, worker=site)
        if self._board:
            self._board.add(core.done, {f"model/{k}": x for k, x in evaluation.metrics.items()})
        if core.stopping:
            best, early = core.stopping.best_round, core.done < self._job.rounds
            ending = f"stopped early, after round {core.done:,}; " if early else ""
            journal.tell("best", f"{ending}the model is that of round {best:,}, the best")
        result = make_result(self.history, self.guarantee, model, seating, test) | fitted
        buffers, fixed = evaluation.buffers, self.terms.fixed
        stored = StoredModel(brief.problem, model, buffers, brief.schema, fixed)
        self.history.sample(model)
        store_result(journal, stored, result)
        return stored, result
