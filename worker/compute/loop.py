"""A user's own loop as a site's problem. The loop has the main thread, and the worker another."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, SupportsFloat

import numpy as np

from byzmd.common.arrays import Array
from byzmd.common.errors import SiteDeclines
from byzmd.common.problems.layout import MEASURED, TRAINED, Layout, Loop
from byzmd.common.queries.gradient import Gradient
from byzmd.common.wire.chunks import checksum

Read = Callable[[], Mapping[str, Any]]
Write = Callable[[dict[str, Array]], object]


@dataclass
class Turn:
    """A site's part in one round."""

    number: int
    """From 1. A site that joins late starts at a higher one."""
    rounds: int
    metrics: dict[str, float] = field(repr=False)

    def report(self, **metrics: SupportsFloat) -> None:
        """Tell the master this site's own validation. A figure stands until it is replaced."""
        self.metrics |= {name: float(value) for name, value in metrics.items()}


class SiteLoop(Loop):
    """`read` and `write` reach the model's tensors by name. Only the main thread calls them."""

    def __init__(self, layout: Layout, read: Read, write: Write, rows: int) -> None:
        super().__init__(layout)
        self._read, self._write, self.rows, self.batch_size = read, write, rows, rows
        self.start, self._metrics = self.read(), dict[str, float]()
        self.turns: SimpleQueue[tuple[Turn, Array] | None] = SimpleQueue()
        self.trained: SimpleQueue[Array | None] = SimpleQueue()
        """The weights after each turn. In either queue, None says that no more will come."""
        self._last: tuple[object, Array, Array] = None, self.start, self.buffers

    def read(self) -> Array:
        """The model's weights. Its buffers are kept for the measurement that follows."""
        arrays = self._read()
        self.buffers = self.layout.flat(MEASURED, arrays)
        return self.layout.flat(TRAINED, arrays)

    def write(self, weights: Array) -> None:
        self._write(self.layout.named(weights, self.buffers))

    def next_turn(self) -> tuple[Turn, Array] | None:
        while True:
            with contextlib.suppress(Empty):  # Ctrl-C may not end a wait without a timeout.
                return self.turns.get(timeout=0.1)

    def update(self, order: Gradient, rounds: int) -> Array:
        """Wait for a turn. A round that is asked again takes none, so a scheduler keeps in step."""
        if (mark := (order.number, checksum(order.weights.tobytes()))) != self._last[0]:
            self.turns.put((Turn(order.number, rounds, self._metrics), order.weights))
            if (trained := self.trained.get()) is None:
                why = f"its loop raised an error in round {order.number:,}, or was left early"
                raise SiteDeclines(why, why)
            self._last = mark, order.weights - trained, self.buffers
        _, update, self.buffers = self._last
        return update

    def measure_buffers(self, weights: Array, rng: np.random.Generator) -> Array:
        return self.buffers

    def holdout_metrics(self, weights: Array) -> dict[str, float]:
        return self._metrics
