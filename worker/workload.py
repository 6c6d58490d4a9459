"""What one worker knows and computes, apart from the connection."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import wire
from byzmd.common.arrays import Array
from byzmd.common.brief import Brief
from byzmd.common.errors import ByzmdError, InputError
from byzmd.common.problems import (
    Source,
    make_problem,
)
from byzmd.common.problems.base import ProblemSettings
from byzmd.common.wire.chunks import checksum
from byzmd.worker.trainer import Order, Reply, Trainer

if TYPE_CHECKING:
    from byzmd.common.tables.local import LocalTable

Conduct = Callable[[Trainer], Callable[[Order], Reply]]
"""Given the honest trainer, how to answer each round."""


def honest(trainer: Trainer) -> Callable[[Order], Reply]:
    return trainer.reply


class Workload:
    """Outlives each connection, so a worker that reconnects does not load its data again."""

    trainer: Trainer
    reply: Callable[[Order], Reply]

    def __init__(
        self,
        source: Source,
        conduct: Conduct = honest,
        out: Path | None = None,
        claimed_rows: int = 0,
    ) -> None:
        self.source, self.conduct, self.out = source, conduct, out
        self._claimed_rows = claimed_rows
        """An attacker's lie about its size; 0 for the truth."""
        self._reads_table = False
        """Errors may quote the table, and then must not leave this machine."""
        self._table: tuple[ProblemSettings, LocalTable] | None = None
        self._setup: pb.Setup | None = None
        self._ready = pb.Ready()

    def answer(self, question: pb.Question) -> str:
        table = self._open_table(wire.decode_problem(question.problem))
        return table.answer(question.text) if question.text else ""

    def set_up(self, setup: pb.Setup) -> pb.Ready:
        if setup == self._setup:
            return self._ready
        brief = wire.decode_brief(setup)
        source = self._source(brief, setup.seed)
        problem = make_problem(brief, source, setup.index)
        self.trainer = Trainer(brief, problem, setup.seed)
        self.reply = self.conduct(self.trainer)
        self._setup, fixed = setup, problem.fixed_state()
        self._ready = pb.Ready(
            index=setup.index,
            dim=problem.initial_weights().size,
            buffers=problem.buffer_count,
            constraints=len(problem.constraint_names),
            rows=self._claimed_rows or self.trainer.rows,
            rows_checksum=source.checksum,
            has_metrics=problem.has_holdout_metrics,
            fixed_size=len(fixed),
            fixed_checksum=checksum(fixed),
        )
        return self._ready

    def excuse(self, error: Exception) -> str:
        """What the master is told of an error that ends this worker."""
        if isinstance(error, ByzmdError) and error.shareable:
            return error.shareable
        if self._reads_table:
            return "its table does not fit the job; its own log says why"
        return f"{type(error).__name__}: {error}"

    def load_fixed_state(self, state: bytes) -> None:
        self.trainer.problem.load_fixed_state(state)
        self._ready.fixed_checksum = checksum(state)

    @property
    def largest_tensor(self) -> int:
        return max(self._ready.dim + self._ready.buffers, self._ready.fixed_size)

    def keep(self, final: Array) -> None:
        """Store the final weights, which its buffers follow."""
        if self.out is None:
            return
        from byzmd.common.model_folder import StoredModel, write_model

        brief, dim = self.trainer.brief, self._ready.dim
        buffers = final[dim:] if final.size > dim else None
        fixed = self.trainer.problem.fixed_state()
        write_model(self.out, StoredModel(brief.problem, final[:dim], buffers, brief.schema, fixed))

    def _source(self, brief: Brief, seed: int) -> Source:
        source, name = self.source, brief.problem.name
        if name and source.code:
            raise InputError(f"the master trains {name}, so --problem {source.code} is of no use")
        if name == "synthetic" and source.data:
            raise InputError("the master trains synthetic, which takes no --data")
        if brief.schema is None or source.train is not None:
            return source
        from byzmd.common.tables.schema import Schema

        train, held = self._open_table(brief.problem).split(Schema.from_json(brief.schema), seed)
        return replace(source, train=train, held=held)

    def _open_table(self, settings: ProblemSettings) -> "LocalTable":
        from byzmd.common.tables.local import LocalTable

        if self.source.data is None:
            raise InputError(f"the master trains {settings.name} on tables: give yours by --data")
        self._reads_table = True
        if self._table is None or self._table[0] != settings:
            self._table = settings, LocalTable(self.source.data, settings, self.source.encoding)
        return self._table[1]
