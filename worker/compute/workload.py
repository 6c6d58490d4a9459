"""What one worker holds and computes. It reaches the master only through the gate."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from byzmd.common import InputError, PeerError, Rng
from byzmd.common.brief import Brief
from byzmd.common.files import stored_secret
from byzmd.common.privacy.randomness import derive
from byzmd.common.privacy.settings import Floors
from byzmd.common.problems import Source, make_problem
from byzmd.common.problems.blur import Blur
from byzmd.common.problems.layout import Loop
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.queries.base import Query
from byzmd.common.queries.gradient import Gradient, Reply
from byzmd.common.tables.schema import Schema
from byzmd.worker.compute.trainer import Trainer

if TYPE_CHECKING:
    from byzmd.common.tables.local import LocalTable

Conduct = Callable[[Trainer], Callable[[Gradient], Reply]]
"""Given the honest trainer, how to answer each round."""


class Workload:
    """The `Data` of the queries. It outlives each connection, so nothing is loaded twice.

    `claimed_rows` is an attacker's lie about its size, and a `table` one that was dealt to it.
    """

    floors: Floors
    read_table: Callable[[Source, Brief], "LocalTable"]
    brief: Brief
    index: int
    problem: CompleteProblem
    trainer: Trainer
    rng: Callable[[Query[Any], int], Rng]
    train: Callable[[Gradient], Reply]

    def __init__(
        self,
        source: Source,
        conduct: Conduct | None = None,
        claimed_rows: int = 0,
        seeded_noise: bool = False,
        table: "LocalTable | None" = None,
    ) -> None:
        self.source, self.claimed_rows = source, claimed_rows
        self._conduct, self._seeded_noise = conduct, seeded_noise
        self._table, self._is_dealt = table, table is not None
        self._opened_for: object = None
        self.checksum = 0

    @property
    def table(self) -> "LocalTable":
        if self._table is None:
            raise PeerError("a query about a table, in a job that has none")
        return self._table

    @property
    def loop(self) -> Loop:
        if self.source.loop is None:
            raise PeerError("a query about a loop, in a job that has none")
        return self.source.loop

    def check_kind(self, brief: Brief) -> None:
        if brief.is_loop and not self.source.loop:
            raise InputError("the problem loop needs a script that calls join")
        if self.source.loop and not brief.is_loop:
            raise InputError("a script that calls join needs a master with --problem loop")

    def close_table(self) -> None:
        self._table = self._opened_for = None

    def open_table(self, brief: Brief) -> None:
        self.brief, purpose = brief, (brief.problem, brief.privacy)
        if self._is_dealt or brief.is_loop or self._opened_for == purpose:
            return
        self.close_table()
        if self.source.data is None:
            name = brief.problem.name
            raise InputError(f"the master trains {name} on tables: give yours by --data")
        self._table, self._opened_for = self.read_table(self.source, brief), purpose

    def load(self, brief: Brief, schema: Schema | None, index: int, seed: int) -> None:
        source, name = self._rows(brief, schema, seed), brief.problem.name
        if name and source.code:
            raise InputError(f"the master trains {name}, so --problem {source.code} is of no use")
        if name == "synthetic" and source.data:
            raise InputError("the master trains synthetic, which takes no --data")
        problem, self.checksum = make_problem(brief, source, index), source.checksum
        self.trainer = trainer = Trainer(brief, problem, seed, self._seeded_noise)
        if self.floors.apply and (problem.rows or source.data):
            self.floors.check_rows(problem.rows, trainer.drawn)
            if not brief.privacy:
                self._hide(trainer, source, schema)
        self.brief, self.index, self.problem = brief, index, problem
        self.rng = trainer.rng
        self.train = self._conduct(trainer) if self._conduct else trainer.reply

    def _hide(self, trainer: Trainer, source: Source, schema: Schema | None) -> None:
        """Make the draws secret, and blur a table's means."""
        brief, table = trainer.brief, self._table
        # The secret follows from the data where that is one file, so a run follows from its seed.
        if source.train:
            secret = derive(table.secret if table else b"", self.checksum)
        elif source.data and source.data.is_file():
            with source.data.open("rb") as file:
                secret = hashlib.file_digest(file, "sha256").digest()
        else:
            secret = stored_secret()
        self.checksum = self.checksum and int.from_bytes(derive(secret, "checksum")[:8])
        trainer.key = derive(secret, trainer.seed, replace(brief, rounds=0, workers=0, run=""))
        if schema and source.train:
            size, least = brief.problem.batch_size, self.floors.least_rows
            means = Blur(source.train, schema, size, trainer.steps, least, trainer.key)
            means.described = int(table.usable.sum()) if table else 0
            trainer.problem.own.means = means

    def _rows(self, brief: Brief, schema: Schema | None, seed: int) -> Source:
        if schema is None or self.source.train is not None:
            return self.source
        self.open_table(brief)
        train, held = self.table.split(schema, seed, self.floors.apply)
        return replace(self.source, train=train, held=held)
