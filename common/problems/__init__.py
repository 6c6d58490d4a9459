"""The registry of problems."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from byzmd.common import Array, InputError, specs
from byzmd.common.problems.base import Problem, Shard
from byzmd.common.problems.layout import Loop
from byzmd.common.problems.members import CompleteProblem
from byzmd.common.problems.synthetic import Synthetic

if TYPE_CHECKING:
    from byzmd.common.brief import Brief
    from byzmd.common.tables.rows import Rows

Probe = Callable[[CompleteProblem, Array], dict[str, float]]
"""Further metrics of a model, from whoever set up a test."""


@dataclass(frozen=True)
class Source:
    """What one side brings to a problem from its own disk."""

    code: str | None = None
    """FILE.py:NAME or MODULE:NAME of a user's problem."""
    data: Path | None = None
    """The path handed to that code."""
    train: "Rows | None" = None
    held: "Rows | None" = None
    encoding: str | None = None
    """Of the text table at `data`; None for UTF-8."""
    hand: list[int] | None = None
    """The rows of that table that were dealt to this side, for a study that trains nothing."""
    loop: Loop | None = None

    @property
    def checksum(self) -> int:
        """Tells whether the rows have changed; 0 where there are none."""
        if self.train is None:
            return 0
        return self.train.checksum ^ (self.held or self.train[:0]).checksum


def make_problem(brief: "Brief", source: Source, index: int | None) -> CompleteProblem:
    """The problem of worker `index`, or with None the copy for the metrics."""
    settings = brief.problem
    if brief.is_loop and source.loop:
        return CompleteProblem(source.loop)
    if settings.name == "synthetic":
        return CompleteProblem(Synthetic(settings.dim, settings.noise, settings.batch_size))
    if brief.schema is not None:
        from byzmd.common.problems.table import make_table_problem
        from byzmd.common.tables.schema import Schema

        schema = Schema.from_json(brief.schema)
        return CompleteProblem(make_table_problem(settings, schema, source.train, source.held))
    if source.code is None:
        raise InputError("the job has a problem of its own: give --problem FILE.py:NAME here too")
    if not callable(factory := specs.load(source.code)):
        raise InputError(f"{source.code} should be a function or a class that takes a shard")
    problem: Problem = factory(Shard(index, brief.workers, source.data, settings.batch_size))
    for method in ("initial_weights", "gradient"):
        if not callable(getattr(problem, method, None)):
            kind = type(problem).__name__
            raise InputError(f"{source.code} returned a {kind} with no {method} method")
    return CompleteProblem(problem)
