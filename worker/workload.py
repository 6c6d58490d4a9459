"""What one worker knows and computes, apart from the connection."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import wire
from byzmd.common.arrays import Array
from byzmd.common.brief import Brief
from byzmd.common.errors import ByzmdError, InputError
from byzmd.common.files.model_folder import MODEL, StoredModel, model_hash, write_model
from byzmd.common.order import Order
from byzmd.common.problems import Source, make_problem
from byzmd.common.tables.schema import Schema
from byzmd.common.wire.chunks import Payload, PeerError, checksum
from byzmd.common.wire.packing import Feedback
from byzmd.worker.compute.trainer import Reply, Trainer
from byzmd.worker.site.policy import Policy
from byzmd.worker.site.site import Site

if TYPE_CHECKING:
    from byzmd.common.tables.local import LocalTable
    from byzmd.worker.site.budget import Budget

Conduct = Callable[[Trainer], Callable[[Order], Reply]]
"""Given the honest trainer, how to answer each round."""


def honest(trainer: Trainer) -> Callable[[Order], Reply]:
    return trainer.reply


class Workload:
    """Outlives each connection, so a worker that reconnects does not load its data again.

    `claimed_rows` is an attacker's lie about its size.
    """

    _trainer: Trainer
    _reply: Callable[[Order], Reply]

    def __init__(
        self, source: Source, site: Site, conduct: Conduct = honest, claimed_rows: int = 0
    ) -> None:
        self.source, self.site = source, site
        self._conduct, self._claimed_rows = conduct, claimed_rows
        self._private = False
        """Errors may quote the data, and then must not leave this machine."""
        self._table: tuple[object, LocalTable] | None = None
        self._setup: pb.Setup | None = None
        self._ready = pb.Ready()
        self._budget: Budget | None = None
        self._feedback: Feedback | None = None
        self._last: tuple[object, Reply] | None = None

    def answer(self, question: pb.Question) -> str:
        brief = self._agree(wire.question_brief(question), None, None, reads_table=True)
        table = self._open_table(brief)
        if not question.text:
            return ""
        answer = table.answer(question.text)
        self.site.note_answer(json.loads(answer), brief.privacy is not None)
        return answer

    def set_up(self, setup: pb.Setup) -> pb.Ready:
        asked = wire.decode_brief(setup)
        schema = Schema.from_json(asked.schema) if asked.schema else None
        brief = self._agree(asked, setup.seed, schema, reads_table=schema is not None)
        if setup != self._setup:
            self._unload()
            self.site.note_job(brief, schema)
            self._load(brief, setup, self._rows(brief, schema, setup.seed))
        if self._budget:
            self._budget.check()
        return self._ready

    def _agree(
        self, asked: Brief, seed: int | None, schema: Schema | None, reads_table: bool
    ) -> Brief:
        brief, is_new = self.site.agree(asked, seed, schema, reads_table)
        if is_new:
            self._unload()
        if is_new and self.site.stay:  # The file may have changed since the last run.
            self._table = None
        self._private |= brief.privacy is not None
        return brief

    def _unload(self) -> None:
        """No round is served until the job that the site has last agreed to is set up."""
        self._setup = self._budget = self._last = None
        self._ready = pb.Ready()

    def _load(self, brief: Brief, setup: pb.Setup, source: Source) -> None:
        problem = make_problem(brief, source, setup.index)
        self._trainer = Trainer(brief, problem, setup.seed)
        self._reply = self._conduct(self._trainer)
        self._budget = self.site.budget(brief, problem.rows) if brief.privacy else None
        self._feedback = Feedback(brief.compress) if brief.compress else None
        fixed = problem.fixed_state()
        self._ready = pb.Ready(
            index=setup.index,
            dim=problem.initial_weights().size,
            buffers=problem.buffer_count,
            constraints=len(problem.constraint_names),
            rows=self._claimed_rows or problem.rows,
            rows_checksum=0 if brief.privacy else source.checksum,
            has_metrics=problem.has_holdout_metrics and not brief.privacy,
            fixed_size=len(fixed),
            fixed_checksum=checksum(fixed),
            declines_model=not self.site.wants_model(brief),
        )
        self.site.note_ready(self._ready, brief.privacy is not None)
        self._setup = setup

    def report(self, task: int, order: Order, head: pb.Report, packed: bool) -> Payload:
        """Fill in `head`, and return its tensor: `packed` if the job says so, or else as it is."""
        if self._setup is None or order.weights.size != self._ready.dim:
            raise PeerError("weights that fit no problem here")
        self.site.begin_report(measures=task == pb.TASK_MEASURE)
        if task == pb.TASK_MEASURE:
            return self._measure(order, head)
        gradient, values = (
            self._private_reply(order, self._budget) if self._budget else self._reply(order)
        )
        head.values.extend(values.tolist())
        if self._budget and (privacy := self._trainer.brief.privacy):
            head.spent.epsilon, head.spent.delta = self._budget.spent(), privacy.delta
            head.added_noise = self._trainer.added_noise(self._budget.latest, gradient.size)
        return self._feedback.pack(gradient) if self._feedback and packed else gradient

    def _measure(self, order: Order, head: pb.Report) -> Array:
        if self._budget:
            return np.zeros(0, order.weights.dtype)
        buffers, metrics, tally = self._trainer.measure(order)
        head.metrics.update(metrics)
        head.tally = tally.astype("<f8").tobytes()
        return buffers

    def _private_reply(self, order: Order, budget: "Budget") -> Reply:
        """The same order again, as after a broken connection, gets the same reply for free."""
        mark = order.number, order.step, checksum(order.weights.data.cast("B"))
        if self._last is None or self._last[0] != mark:
            release = budget.charge_round(order.number)
            self._last = mark, self._reply(replace(order, multipliers=(), release=release))
        return self._last[1]

    def excuse(self, error: Exception) -> str:
        """What the master is told of an error that ends this worker."""
        if isinstance(error, ByzmdError) and error.shareable:
            return error.shareable
        if self._private:
            return "its data does not fit the job; its own log says why"
        return f"{type(error).__name__}: {error}"

    def load_fixed_state(self, state: bytes) -> None:
        self._trainer.problem.load_fixed_state(state)
        self._ready.fixed_checksum = checksum(state)

    @property
    def largest_tensor(self) -> int:
        return max(self._ready.dim + self._ready.buffers, self._ready.fixed_size)

    @property
    def compresses(self) -> bool:
        return self._feedback is not None

    @property
    def wants_model(self) -> bool:
        return self._setup is not None and not self._ready.declines_model

    def finish(self, rounds: int, final: Array | None) -> None:
        """Take the final weights, which its buffers follow."""
        fields: dict[str, object] = {}
        folder = self.site.model_folder()
        if final is not None:
            brief, problem, dim = self._trainer.brief, self._trainer.problem, self._ready.dim
            buffers = final[dim:] if final.size > dim else None
            model = StoredModel(
                brief.problem, final[:dim], buffers, brief.schema, problem.fixed_state()
            )
            fields["sha256"] = model_hash(model)
            if folder and not (folder / MODEL).exists():
                folder.mkdir(exist_ok=True)
                write_model(folder, model)
            if self._budget:  # The master never hears these, so this is their only place.
                fields["metrics"] = problem.holdout_metrics(model.weights)
        if self._budget:
            fields |= {"epsilon": self._budget.spent(), "epsilon_in_all": self._budget.spent(True)}
        self.site.note_finish(rounds, folder, fields)

    def _rows(self, brief: Brief, schema: Schema | None, seed: int) -> Source:
        source, name = self.source, brief.problem.name
        if name and source.code:
            raise InputError(f"the master trains {name}, so --problem {source.code} is of no use")
        if name == "synthetic" and source.data:
            raise InputError("the master trains synthetic, which takes no --data")
        if schema is None or source.train is not None:
            return source
        train, held = self._open_table(brief).split(schema, seed)
        return replace(source, train=train, held=held)

    def _open_table(self, brief: Brief) -> "LocalTable":
        from byzmd.common.tables.local import LocalTable

        settings, policy = brief.problem, self.site.policy
        if self.source.data is None:
            raise InputError(f"the master trains {settings.name} on tables: give yours by --data")
        self._private = True
        if self._table is None or self._table[0] != (settings, brief.privacy):
            is_guarded = brief.privacy is not None or policy != Policy()
            table = LocalTable(
                self.source.data,
                settings,
                self.source.encoding,
                lambda name: policy.allows_column(name, settings.target),
                (lambda rows: self.site.charge_summary(brief, rows)) if brief.privacy else None,
                policy.header_names if is_guarded else None,
            )
            policy.check_spelling(table.all_names)
            self._table = (settings, brief.privacy), table
        return self._table[1]
