"""The protocol that every problem follows, a user's own included."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.scores.base import Scorer

TABLE_PROBLEMS = ("linear", "logistic", "portfolio")
BUILT_IN_PROBLEMS = ("synthetic", *TABLE_PROBLEMS)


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

    @classmethod
    def from_plain(cls, fields: dict[str, Any]) -> Self:
        """From JSON or protobuf values, which have lists in place of tuples."""
        lists: dict[str, Any] = {name: tuple(fields[name]) for name in ("ignore", "constraints")}
        return cls(**fields | lists)


@dataclass(frozen=True)
class Shard:
    """What the function that makes a user's problem is called with."""

    index: int | None
    """This worker's number, from 0; None for the copy that computes the metrics."""
    count: int
    data: Path | None
    batch_size: int


class Problem(Protocol):
    """A loss that one worker can sample. `CompleteProblem` lists the optional members."""

    def initial_weights(self) -> Array:
        """Flat; its dtype, float32 or float64, is the run's."""
        ...

    def gradient(self, weights: Array, rng: np.random.Generator) -> Array: ...


class Scored(ABC):
    """A built-in problem whose metrics can be pooled over sites."""

    scorer: Scorer

    @abstractmethod
    def tally(self, weights: Array) -> Array:
        """Empty if there are no held-out rows."""
