"""How the coordinator and the slices share the columns out, and meet at each sum over them.

A slice works until it reaches a sum, and returns its term. The coordinator, at the same place in
the same code, adds the terms up and calls the slice again with the total.
"""

import asyncio
import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.columns import Columns
from byzmd.common.errors import InputError, RunError
from byzmd.common.wire.packing import BLOCK, INT8

END = "end"


class Turn(NamedTuple):
    """Where a slice has got to: a method of `Columns` with its term, or the end with its result."""

    place: str
    value: Any


class Leader(Columns):
    """The coordinator's side. `wait` gives the results of remote calls."""

    def __init__(self, slices: Sequence[Any], wait: Callable[[list[Any]], list[Any]]) -> None:
        self._slices, self._wait = slices, wait
        self._calls: list[Any] = []
        self.results: list[Any] = []
        """Of the last work, from each slice."""

    @contextmanager
    def leading(self, calls: list[Any]) -> Iterator[None]:
        """Around the coordinator's own share of the work that these calls have begun."""
        self._calls = calls
        yield
        self.results = self._meet(END)

    def meet(self, how: str, own: Array) -> Array:
        terms = self._meet(how)
        answer: Array = own if how == "agreed" else getattr(np, how)([own, *terms], axis=0)
        self._calls = [one.go_on.remote(answer) for one in self._slices]
        return answer

    def _meet(self, place: str) -> list[Any]:
        turns: list[Turn] = self._wait(self._calls)
        if any(turn.place != place for turn in turns):
            raise RunError("the slices are out of step: do all of Ray's nodes have the same byzmd?")
        return [turn.value for turn in turns]


class Abandoned(Exception):
    """The run has gone back to a checkpoint in the middle of this work."""


class Follower(Columns):
    """A slice's side. The work has a thread, so that the workers' streams are served meanwhile."""

    def __init__(self, thread: Executor) -> None:
        self._thread = thread
        self._turn: Future[Turn] = Future()
        self._answers: queue.SimpleQueue[Array | None] = queue.SimpleQueue()

    async def begin(self, work: Callable[[], Any]) -> Turn:
        turn = self._turn = Future()
        self._thread.submit(self._do, work)
        return await asyncio.wrap_future(turn)

    async def go_on(self, answer: Array) -> Turn:
        turn = self._turn = Future()
        self._answers.put(np.array(answer))  # Ray's own copy is read-only.
        return await asyncio.wrap_future(turn)

    def abandon(self) -> None:
        self._answers.put(None)

    def _do(self, work: Callable[[], Any]) -> None:
        try:
            result = work()
        except Abandoned:
            pass
        except Exception as error:
            self._turn.set_exception(error)
        else:
            self._turn.set_result(Turn(END, result))

    def meet(self, how: str, own: Array) -> Array:
        self._turn.set_result(Turn(how, None if how == "agreed" else own))
        if (answer := self._answers.get()) is None:
            raise Abandoned
        return answer


def spans(dim: int, count: int, codec: str) -> list[range]:
    """As equal as they can be. No block of int8 is cut, so it rounds as it would without slices."""
    unit = BLOCK if codec == INT8 else 1
    units = -(-dim // unit)
    if count > units:
        blocks = f", in blocks of {BLOCK} under int8," if unit > 1 else ""
        raise InputError(f"{dim:,} weights{blocks} are too few for --slices {count}")
    edges = [min(dim, unit * (units * index // count)) for index in range(count + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]
