"""The one way out of a site. Every reply passes its consent, policy, budget and audit here."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array, ByzmdError, InputError, PeerError, Refusal
from byzmd.common.brief import Brief
from byzmd.common.errors import SiteDeclines
from byzmd.common.exact import MOST_WEIGHTS
from byzmd.common.files import make_folder
from byzmd.common.files.model_folder import MODEL, StoredModel, model_hash, write_model
from byzmd.common.queries.base import Answer, Query
from byzmd.common.queries.gradient import Gradient
from byzmd.common.queries.measurement import Measurement
from byzmd.common.tables.schema import Schema
from byzmd.common.wire.chunks import Payload, checksum
from byzmd.common.wire.packing import Feedback
from byzmd.worker.compute.workload import Workload
from byzmd.worker.site.budget import Budget
from byzmd.worker.site.site import Consent, Site, check_soundness


class Gate:
    """Unless it `packs`, tensors leave whole whatever the job says."""

    def __init__(self, site: Site, workload: Workload, packs: bool = True) -> None:
        self.site, self._workload, self._packs = site, workload, packs
        workload.floors, workload.read_table = site.policy, site.read_table
        self._consent: Consent | None = None
        self._answered: Counter[str] = Counter()
        """How often each query was answered in this run."""
        self._is_secret = False
        """Errors may quote the data, and then must not leave this machine."""
        self._target = ""
        self._budget: Budget | None = None
        self._unload()

    def _unload(self) -> None:
        """Nothing is answered until the job that the site has last agreed to is loaded."""
        self._brief: Brief | None = None
        self._setup: pb.Setup | None = None
        self._ready = pb.Ready()
        if self._budget:
            self._budget.close()
        self._budget = None
        self._feedback: Feedback | None = None
        self._last: tuple[object, Answer] | None = None

    def take_job(self, job: pb.Setup) -> None:
        """Open the table, for the queries that come before the setup."""
        brief = self._agree(Brief.from_json(job.job), None, None, reads=True)
        self._unload()
        self._workload.open_table(brief)
        if brief.privacy:
            self._budget = self.site.budget(brief, self._workload.table.trained_rows)
            self._budget.admit()
        self._brief = brief

    def set_up(self, setup: pb.Setup) -> pb.Ready:
        asked = Brief.from_json(setup.job)
        schema = Schema.from_json(asked.schema) if asked.schema else None
        brief = self._agree(asked, setup.seed, schema, reads=schema is not None)
        if setup != self._setup:
            self._unload()
            self.site.audit.note_job(brief, schema)
            self._load(brief, schema, setup)
        if self._budget:
            self._budget.admit()
        return self._ready

    def answer(self, query: Query[Any]) -> tuple[pb.Report, Payload]:
        """The reply, and its tensor."""
        brief, budget = self._admit(query), self._budget
        if self.compresses and isinstance(query, Gradient | Measurement) and query.weights.size:
            query = replace(query, weights=self._workload.trainer.feasible(query.weights))
        answer = self._private_answer(query, budget) if budget else query.answer(self._workload)
        report = pb.Report(query=query.name, number=query.number)
        if answer.facts:
            report.facts = json.dumps(answer.facts, ensure_ascii=False)
            if len(report.facts.encode()) > query.most_facts:
                raise InputError("the table has too many columns; use --ignore or --schema")
        if budget and brief.privacy:
            report.spent.epsilon, report.spent.delta = budget.spent(), brief.privacy.delta
        if not (query.needs_setup and self._answered[query.name]):
            self.site.audit.note_answer(query, answer)
        self._answered[query.name] += 1
        packer = self._feedback if query.is_round and self._packs else None
        return report, packer.pack(answer.tensor) if packer else answer.tensor

    def _admit(self, query: Query[Any]) -> Brief:
        """Bind the site to this run, and hold it to the policy's count. Or a Refusal."""
        brief, consent = self._brief, self._consent
        fits = self._setup is not None and query.weights.size == query.tensor_size(self._ready.dim)
        fits |= self._setup is not None and bool(self._workload.source.loop) and not query.is_round
        if brief is None or consent is None or (query.needs_setup and not fits):
            raise PeerError(f"a query {query.name} that fits no job here")
        if query.is_once and self._answered[query.name]:
            raise PeerError(f"the query {query.name} a second time")
        consent.trained |= query.needs_setup or query.is_once
        self.site.policy.check_reports(self._answered[query.name] + 1)
        return brief

    def _private_answer(self, query: Query[Any], budget: Budget) -> Answer:
        """The same query again, as after a broken connection, gets the same answer for free."""
        mark = query.head(), checksum(query.weights.tobytes())
        if self._last is None or self._last[0] != mark:
            self._last = mark, query.answer_privately(self._workload, budget)
            if self._consent and not query.needs_setup:
                self._consent.charged = budget.spent() > 0
        return self._last[1]

    def _agree(self, asked: Brief, seed: int | None, schema: Schema | None, reads: bool) -> Brief:
        """The job under this site's own ceiling, or a Refusal."""
        site, old, source = self.site, self._consent, self._workload.source
        difference, ceiling = old and old.difference(asked, seed), site.policy.ceiling
        brief = replace(asked, privacy=asked.privacy.within(ceiling) if asked.privacy else ceiling)
        self._target = asked.problem.target
        if difference and not site.stay:
            raise Refusal(
                f"it has joined one run, and this is another: {difference}. Its owner can "
                "start it again, or with --stay"
            )
        self._workload.check_kind(brief)
        check_soundness(brief, schema, reads and not brief.is_loop)
        site.policy.check(asked, schema, reads)
        if old is None or difference:
            self._consent = Consent(asked, seed)
        elif not old.trained:
            self._consent = replace(old, brief=asked, seed=seed)
        if old and (difference or old.brief.run != asked.run):
            self._unload()
            self._answered.clear()
            if site.stay:  # The file may have changed since the last run.
                self._workload.close_table()
        self._is_secret |= bool(brief.privacy or (reads and source.data))
        return brief

    def _load(self, brief: Brief, schema: Schema | None, setup: pb.Setup) -> None:
        workload = self._workload
        workload.load(brief, schema, setup.index, setup.seed)
        problem, fixed = workload.problem, workload.problem.fixed_state()
        self._budget = self.site.budget(brief, problem.rows) if brief.privacy else None
        self._feedback = Feedback(brief.compress) if brief.compress else None
        # To keep, to record its hash, or to measure it on rows that the master never hears of.
        wants_model = self.site.out or self.site.audit.path or (brief.privacy and schema)
        self._ready = pb.Ready(
            index=setup.index,
            dim=problem.initial_weights().size,
            buffers=problem.buffer_count,
            constraints=len(problem.constraint_names),
            rows=workload.claimed_rows or problem.rows,
            rows_checksum=0 if brief.privacy else workload.checksum,
            has_metrics=problem.has_holdout_metrics and not brief.privacy,
            fixed_size=len(fixed),
            fixed_checksum=checksum(fixed),
            declines_model=not (wants_model or brief.is_loop),
        )
        workload.trainer.fixed_checksum = self._ready.fixed_checksum
        self.site.audit.note_ready(self._ready)
        self._brief, self._setup = brief, setup

    def excuse(self, error: Exception) -> str:
        """What the master is told of an error that ends this worker. A refusal is audited."""
        if isinstance(error, SiteDeclines):
            self.site.audit.tell("refused", str(error), target=self._target)
        if isinstance(error, ByzmdError) and error.shareable:
            return error.shareable
        if self._is_secret:
            return "its data does not fit the job; its own log says why"
        return f"{type(error).__name__}: {error}"

    def load_fixed_state(self, state: bytes) -> None:
        self._workload.problem.load_fixed_state(state)
        self._ready.fixed_checksum = self._workload.trainer.fixed_checksum = checksum(state)

    @property
    def largest_tensor(self) -> int:
        ready = self._ready
        hessian = ready.dim**2 * (ready.dim <= MOST_WEIGHTS)
        return max(ready.dim + ready.buffers + hessian, ready.fixed_size)

    @property
    def compresses(self) -> bool:
        return self._feedback is not None

    def finish(self, rounds: int, final: Array) -> None:
        """Take the final weights, which its buffers follow; none if the site has declined them."""
        if self._brief is None or self._setup is None:
            return
        brief, problem, dim = self._brief, self._workload.problem, self._ready.dim
        fields: dict[str, object] = {}
        folder = self.site.out / brief.run if self.site.out and self.site.stay else self.site.out
        if final.size:
            buffers = final[dim:] if final.size > dim else None
            fixed = problem.fixed_state()
            model = StoredModel(brief.problem, final[:dim], buffers, brief.schema, fixed)
            fields["sha256"] = model_hash(model)
            if loop := self._workload.source.loop:
                loop.final, loop.buffers = final[:dim], final[dim:]
            # With --stay the folder is this run's own, and a resume can have trained on.
            if folder and (self.site.stay or not (folder / MODEL).exists()):
                make_folder(folder)
                write_model(folder, model)
            if self._budget:  # The master never hears these, so this is their only place.
                fields["metrics"] = problem.holdout_metrics(model.weights)
        if self._budget:
            fields |= {"epsilon": self._budget.spent(), "epsilon_in_all": self._budget.spent(True)}
            self._budget.close()
        self.site.audit.note_finish(brief.run, rounds, folder, fields)
