"""The master process: listen, gather the workers, train, hand out the model, and shut down."""

import asyncio
import contextlib
import logging
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from byzmd.common import ByzmdError, Constants, DivergedError, InputError, RunError, listed, log
from byzmd.common.defenses import refuse_oracle
from byzmd.common.job import Job
from byzmd.common.problems import Source
from byzmd.common.process import run_loop
from byzmd.common.tables.schema import Schema
from byzmd.master.core import Roster
from byzmd.master.holding import SliceLost, log_memory
from byzmd.master.protocol.deadline import LONGEST, MARGIN, Waits
from byzmd.master.protocol.machine import Machine
from byzmd.master.protocol.outputs import Ending, Status
from byzmd.master.protocol.stages import GRACE
from byzmd.master.record.events import EventLog
from byzmd.master.record.folder import RunFolder, new_run
from byzmd.master.record.result import stored_result
from byzmd.master.record.state import RunState
from byzmd.master.slices.slicing import UNSLICED, Slicing
from byzmd.master.status import status
from byzmd.master.studies.loop import LoopTraining, agree_on_layout
from byzmd.master.studies.start import Supplies, inherited_schema
from byzmd.master.studies.train import Training
from byzmd.master.transport.driver import Driver
from byzmd.master.transport.listener import Door, listen
from byzmd.master.transport.service import MasterService

SIGNAL_PERIOD = 0.1
"""Seconds between the main thread's looks at signals. Polars sets SA_RESTART on SIGINT, so a wait
without a timeout would never be interrupted."""
POST_PERIOD = 0.25
"""Seconds between two looks at who has joined, before the first round."""
MOST_LOSSES = 20
"""Times that a run goes back to the same checkpoint. Then the cause is taken to be its own."""


@dataclass(frozen=True)
class Local:
    """What a launcher on the master's own machine brings."""

    supplies: Supplies | None
    start_workers: Callable[[str, "Master"], None]
    """Called with the address, once the master listens."""
    waits: Waits
    test: bool = True
    """Whether the job's `byzantine` are the true attackers, so that the result can name them."""


@dataclass
class Master:
    """With `serve_for`, one that resumes a finished run hands out its model for so many seconds."""

    job: Job
    folder: RunFolder | None
    door: Door
    local: Local | None = None
    serve_for: float = 0.0
    slicing: Slicing = UNSLICED

    def __post_init__(self) -> None:
        refuse_oracle(self.job.defense_name)
        self.constants: Constants | None = None
        self._stops: list[BaseException] = []
        self._supplies = self.local.supplies if self.local and self.job.study == "train" else None
        self._launched = False

    def _start_over(self) -> None:
        """From what the folder holds."""
        job, folder, local = self.job, self.folder, self.local
        roster = Roster(folder.roster if folder else None)
        least = LONGEST * (job.is_loop and not job.deadline)  # Its turns may differ in length.
        waits = local.waits if local else Waits(job.deadline, least)
        self.machine = Machine(job, folder.run if folder else new_run(), roster, waits)
        self._journal = EventLog(folder)
        self._driver = Driver(self.machine, self._journal, self._holding, self._stops)
        self._training: Training | None = None

    def stop(self, failure: BaseException) -> None:
        """From any thread: save the run, and make `run` raise `failure`."""
        self._stops.append(failure)

    def run(self) -> dict[str, Any]:
        """Serve the whole run and return its result. KeyboardInterrupt saves it and stops.

        The event loop has a thread of its own, so an interrupt never lands inside a step, and a
        caller such as a notebook may have a loop too.
        """
        outcome: Future[dict[str, Any]] = Future()

        def serve() -> None:
            try:
                outcome.set_result(run_loop(self._serve()))
            except BaseException as error:
                outcome.set_exception(error)

        def await_outcome() -> None:
            while not wait([outcome], SIGNAL_PERIOD).done:
                pass

        holding = self.slicing.holding(self.job, self.door)
        # BLAS threads would spin against the workers, and their number changes the rounding.
        with threadpool_limits(1, "blas"), holding as self._holding:
            self._start_over()
            try:
                threading.Thread(target=serve, name="byzmd-master", daemon=True).start()
                await_outcome()
            except KeyboardInterrupt as interrupt:
                self.stop(interrupt)
                await_outcome()
            return outcome.result()

    async def _serve(self) -> dict[str, Any]:
        if (job := self.job).study == "train" and not self.local:
            _check_metrics(job)
            if (schema := inherited_schema(job, self.folder)) or not (job.is_table or job.is_loop):
                self._supplies = _own_supplies(job, schema)
        losses: Counter[int] = Counter()
        while True:
            try:
                return await self._attempt()
            except SliceLost:
                self._go_back(losses)

    def _go_back(self, losses: Counter[int]) -> None:
        """To the last checkpoint, as a resume would. `losses` counts them for each checkpoint."""
        folder = self.folder
        assert folder is not None
        folder.rewind()
        self._start_over()
        done = folder.checkpoint.done if folder.checkpoint else 0
        losses[done] += 1
        self._journal.round = done
        if losses[done] > MOST_LOSSES:
            error = RunError(
                f"slices were lost {losses[done]} times without a new checkpoint: do their nodes "
                f"have enough memory? Go on with --resume --out {folder.path}"
            )
            self._journal.end(error, done)
            raise error
        text = f"a slice was lost; going back to the checkpoint of round {done:,}"
        self._journal.tell("slice", text, logging.WARNING)
        folder.state.set(RunState("waiting", text))

    async def _attempt(self) -> dict[str, Any]:
        job, door, local = self.job, self.door, self.local
        self._holding.gather(self._driver.check)
        if self._supplies:
            self._prepare(self._supplies)
        service = MasterService(self._driver, door, job.seats, self._status)
        server = await listen(service, job.seats)
        ending = Ending(Status.UNAVAILABLE, "the master has stopped")
        try:
            self._keep_posting(None)
            if local and not self._launched:
                self._launched = True
                local.start_workers(door.address, self)
            if job.study == "train":
                return await self._train()
            from byzmd.master.studies.survey import survey

            result = await self._driver.conduct(survey(job, self._journal))
            ending = Ending(Status.OK)
            return result
        except (DivergedError, InputError) as error:
            # Nothing that a resume would mend. An InputError may quote the master's files.
            reason = str(error) if isinstance(error, DivergedError) else error.shareable
            reason = reason or "see the master's log"
            ending = Ending(Status.ABORTED, f"the run has failed: {reason}")
            raise
        finally:
            service.close(ending)
            await server.stop(grace=1)
            # gRPC prints a traceback for each handler that is still there when the loop closes.
            if handlers := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(handlers, timeout=1)

    async def _train(self) -> dict[str, Any]:
        decide, machine, local = self._driver.decide, self.machine, self.local
        training = self._training or await self._agree()
        core, folder, roster, serve_for = training.core, self.folder, machine.roster, 0.0
        outcome = stored_result(folder.path, self.job) if folder and core.finished else None
        if outcome is None:
            for seat in roster.seats:
                if self.door.is_revoked(seat.name):  # Since the checkpoint.
                    self._driver.feed(machine.dismiss, seat.name, "lost its invite")
            if not roster.seats:
                await decide(machine.gather)
            # After a resume, a worker may still be at a gradient that it began before.
            grace = GRACE + MARGIN * (training.history.round_ms or 0) / 1e3
            await decide(machine.fill_seats, self.job.wait if local else grace)
            if missing := self._status()["missing"]:
                self._journal.tell("missing", f"starting without {listed(missing)}", names=missing)
            study = training.study(roster, test=bool(local and local.test))
            outcome = await self._driver.conduct(study)
        elif serve_for := self.serve_for:
            fetch = "a worker that missed the model can fetch it"
            log.info("the run has finished; %s for the next %g s (--wait)", fetch, serve_for)
        self._holding.release()
        model, result = outcome
        with contextlib.suppress(KeyboardInterrupt, ByzmdError):  # The result is safe already.
            parting = np.concatenate([x for x in (model.weights, model.buffers) if x is not None])
            await decide(machine.finish, core.done, parting, training.standing, serve_for)
        return result

    async def _agree(self) -> Training:
        job, conduct = self.job, self._driver.conduct
        if job.is_loop:
            return self._prepare(await conduct(agree_on_layout(job, self.folder)))
        from byzmd.master.studies.agree import Agreement

        schema = await conduct((agreement := Agreement(job)).study())
        own, findings = _own_supplies(job, schema.to_json()), agreement.findings
        return self._prepare(replace(own, findings=findings, late_check=agreement.late_check))

    def _prepare(self, supplies: Supplies) -> Training:
        job, machine, self._supplies = self.job, self.machine, supplies
        kind = LoopTraining if job.is_loop else Training
        self._training = kind(job, supplies, self._journal, machine.accounts, self._holding)
        self.constants = self._training.guarantee.constants
        log_memory(job, self._training.core.weights)
        self._driver.feed(machine.prepare, self._training.terms)
        return self._training

    def _status(self) -> dict[str, Any]:
        return status(self.job, self.machine, self._training, self._journal, self.door.invited())

    def _keep_posting(self, before: object) -> None:
        if self.folder and not self.folder.begun:
            now = self._status()
            if (present := (now["joined"], now["missing"])) != before:
                self.folder.post(now)
            asyncio.get_running_loop().call_later(POST_PERIOD, self._keep_posting, present)


def _check_metrics(job: Job) -> None:
    if job.privacy and job.is_table and not job.test_data:
        if job.patience:
            raise InputError("under --epsilon sites report no loss: --patience needs --test-data")
        log.info("under --epsilon each site keeps its metrics; give --test-data to have some here")


def _own_supplies(job: Job, schema: str | None) -> Supplies:
    """What a lone master has for the metrics: the user's code, or a test table, or nothing."""
    if schema is None:
        return Supplies(job.brief(None), Source(job.code, job.test_data or job.data))
    from byzmd.master.studies.agree import job_rows

    held = job_rows(job, Schema.from_json(schema), job.test_data)
    return Supplies(job.brief(schema), Source(held=held))
