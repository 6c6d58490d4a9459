"""How the coordinator and the slices share the columns out, and meet at each sum over them.

A slice works until it reaches a sum, and returns its term. The coordinator, at the same place in
the same code, adds the terms up and calls the slice again with the total.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from byzmd.common import Array, Columns, InputError
from byzmd.common.wire.packing import BITS, BLOCK
from byzmd.master.holding import SliceLost

END = "end"


class Turn(NamedTuple):
    """Where a slice has got to: a method of `Columns` with its term, or the end with its result."""

    place: str
    value: Any


class Follower(Columns):
    """A slice's side. The work has a thread, so that the workers' streams are served meanwhile."""

    def __init__(self, thread: Executor) -> None:
        self._thread = thread
        self._turns: SimpleQueue[Turn | Future[Any]] = SimpleQueue()
        self._answers: SimpleQueue[Array | None] = SimpleQueue()

    async def begin(self, work: Callable[[], Any]) -> Turn:
        self._thread.submit(work).add_done_callback(self._turns.put)
        return await self._next_turn()

    async def go_on(self, answer: Array) -> Turn:
        self._answers.put(np.array(answer))  # Ray's own copy is read-only.
        return await self._next_turn()

    def abandon(self) -> None:
        """The run has gone back to a checkpoint, perhaps in the middle of some work."""
        self._answers.put(None)

    async def _next_turn(self) -> Turn:
        turn = await asyncio.to_thread(self._turns.get)
        return turn if isinstance(turn, Turn) else Turn(END, turn.result())

    def meet(self, how: str, own: Array) -> Array:
        self._turns.put(Turn(how, None if how == "agreed" else own))
        if (answer := self._answers.get()) is None:
            raise SliceLost
        return answer


def spans(dim: int, count: int, codec: str) -> list[range]:
    """As equal as they can be. No packed block is cut, so it rounds as it would without slices."""
    unit = BLOCK if codec in BITS else 1
    units = -(-dim // unit)
    if count > units:
        blocks = f", in blocks of {BLOCK} under {codec}," if unit > 1 else ""
        raise InputError(f"{dim:,} weights{blocks} are too few for --slices {count}")
    edges = [min(dim, unit * (units * index // count)) for index in range(count + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]
