"""What the master tells every worker about a job."""

import json
import math
import re
from dataclasses import asdict, dataclass
from typing import Self

from byzmd.common import InputError, typed
from byzmd.common.privacy.accounting import plan
from byzmd.common.privacy.settings import Privacy, Release

TABLE_PROBLEMS = ("linear", "logistic", "cox", "portfolio")
DESCRIBE = "describe"
"""Stands for the problem under --study describe, which has none."""
CODECS = "bf16", "int8", "int4"
LOOP = "loop"
LEAST_RATE, MOST_ADDED = 0.005, 4096
"""A private batch of a table, whose rows are cheap, is raised to that share, up to so many rows.
Below it the Rényi accountant asks for far more noise than a tight one."""
BUILT_IN_PROBLEMS = ("synthetic", *TABLE_PROBLEMS, LOOP)
LOOP_PRIVACY = (
    "ε is not possible with a loop of your own: byzmd cannot see how it uses a row, and so cannot "
    "clip its part. Use a TorchProblem"
)


@dataclass(frozen=True)
class ProblemSettings:
    """All that a worker takes from the master about a problem: no code and no path."""

    name: str
    """A built-in problem, or "" for one that each side loads from its own disk."""
    batch_size: int
    dim: int = 0
    noise: float = 0.0
    ridge: float = 0.0
    target: str = ""
    ignore: tuple[str, ...] = ()
    holdout: float = 0.0
    constraints: tuple[str, ...] = ()
    balanced: bool = False
    """Each class counts alike."""
    time: str = ""


@dataclass(frozen=True)
class LocalTraining:
    """How a worker moves between two reports, beyond plain steps."""

    adamw: bool = False
    epochs: float = 0.0
    """If above 0, it sets the number of steps."""
    proximal: float = 0.0
    weight_decay: float = 0.0


PLAIN_STEPS = LocalTraining()


@dataclass(frozen=True)
class Brief:
    problem: ProblemSettings
    schema: str | None
    """The table's schema, as JSON."""
    workers: int
    rounds: int
    geometry: str
    local_steps: int
    local: LocalTraining = PLAIN_STEPS
    privacy: Privacy | None = None
    compress: str = ""
    run: str = "0" * 16
    """Tells this run from any other, and stays when it is resumed."""

    @property
    def is_loop(self) -> bool:
        return self.problem.name == LOOP

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        with InputError.guard("the master's job is malformed, or of a later byzmd"):
            brief: Self = typed(json.loads(text), cls)
        sizes = brief.workers, brief.rounds, brief.local_steps, brief.problem.batch_size
        if not (all(sizes) and 0 <= brief.local.epochs < 1e9):
            raise InputError("the master's job has no rounds, steps or batches")
        if brief.compress not in ("", *CODECS) or not re.fullmatch("[0-9a-f]{16}", brief.run):
            raise InputError("the master's job has an unknown compression, or a malformed id")
        return brief

    def steps(self, rows: int, batch_size: int | None = None) -> int:
        """The local steps in a round of a worker with so many rows."""
        if not self.local.epochs:
            return self.local_steps
        if not rows:
            raise InputError("--local-epochs needs a problem that has `rows`; use --local-steps")
        return math.ceil(self.local.epochs * rows / (batch_size or self.problem.batch_size))

    def rate(self, rows: int) -> float:
        """The chance of each row to be in a private batch."""
        least = min(LEAST_RATE * rows, MOST_ADDED) * (self.problem.name in TABLE_PROBLEMS)
        return min(1.0, max(self.problem.batch_size, least) / rows)

    def planned_release(self, rows: int) -> Release:
        """The release with which a whole run, with no round repeated, spends exactly its ε."""
        privacy, rate, count = self.privacy, self.rate(rows), self.rounds * self.steps(rows)
        assert privacy is not None
        if not math.isfinite(noise := plan(rate, count, privacy.epsilon, privacy.delta)[0]):
            raise InputError(f"no noise gives {privacy} over {count:,} steps: raise --epsilon")
        return Release(rate, noise)

    def overlap(self, rows: int) -> float:
        """The share of its `rows` that a worker samples in a round; 0 for a stream."""
        return self.problem.batch_size * self.steps(rows) / rows if rows else 0.0
