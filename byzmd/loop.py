"""`join`: a training loop of the user's own as a site; docs/reference/loop.md describes it."""

import asyncio
import atexit
import contextlib
import inspect
import json
import logging
import operator
import os
import threading
from collections.abc import Callable, Generator, Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, SupportsFloat, TypeAlias

import numpy as np

from byzmd.common import Array, InputError, Record, Rng, RunError, log, specs
from byzmd.common.errors import SiteDeclines
from byzmd.common.problems import Source
from byzmd.common.problems.layout import MEASURED, TRAINED, Entry, Layout, Loop
from byzmd.common.queries.gradient import Gradient
from byzmd.common.wire.chunks import checksum

Read = Callable[[], Mapping[str, Any]]
Write = Callable[[dict[str, Array]], object]
"""They reach the model's tensors by name."""

PATHS = ("invite", "out", "policy", "audit")
EXACT = 2**24
"""Whole numbers travel as float32, which rounds those from here on."""
PARTING = 5.0
"""Seconds that a loop which is left early gives the worker to say so."""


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


Turns: TypeAlias = Generator[Turn, None, None]


def join(arrays: MutableMapping[Any, Any], address: str | None = None, **settings: Any) -> Turns:
    """A turn for each round. It starts with the master's values in `arrays`, and sends the change.

    NumPy arrays are written in place, and others replaced. Whole numbers are buffers.
    `settings` are `rows` and the flags of `byzmd worker`.
    """

    def entry(key: Any) -> Entry:
        array = np.asarray(arrays[key])
        if not np.can_cast(array.dtype, np.float64):
            raise InputError(f"join takes a flat dict of arrays of numbers, and {key!r} is none")
        part = MEASURED if array.dtype.kind in "biu" else TRAINED
        if part == MEASURED and (abs(array.astype(float)) >= EXACT).any():
            raise InputError(f"{key!r} has whole numbers too large to travel: leave it out")
        return Entry((str(key),), array.shape, array.dtype.name, part)

    def read() -> Record:
        for key, joined in zip(keys, layout.tensors, strict=True):
            if np.shape(arrays[key]) != joined.shape:
                raise InputError(f"{joined} has changed its shape since the loop joined")
        return {str(key): arrays[key] for key in keys}

    def write(values: dict[str, Array]) -> None:
        for key in keys:
            if isinstance(old := arrays[key], np.ndarray) and old.flags.writeable:
                old[...] = values[str(key)]
            else:
                arrays[key] = values[str(key)].astype(np.asarray(old).dtype)

    if not isinstance(arrays, MutableMapping):
        raise InputError("byzmd.join takes a dict of arrays; byzmd.torch.join takes a module")
    keys = sorted(arrays, key=str)  # The sites may have filled their dicts in other orders.
    layout = Layout(tuple(map(entry, keys)))
    return take_turns(layout, read, write, address, **settings)


def take_turns(
    layout: Layout, read: Read, write: Write, address: str | None, rows: int = 0, **settings: Any
) -> Turns:
    """Run a worker in a thread, and lend it the caller's loop for each of its rounds."""
    # gRPC's handlers for a fork would disturb the stream whenever a DataLoader starts processes.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    from byzmd.worker.launch import LAUNCHED
    from byzmd.worker.settings import configure

    if not layout.size(TRAINED) or operator.index(rows) < 0:
        raise InputError("join needs some floating-point weights to train, and rows of 0 or more")
    known = inspect.signature(configure).parameters.keys() - {"source", "stay", "target", "ignore"}
    for key in settings.keys() - known:
        raise specs.unknown("setting", key, [*known, "rows"])
    settings = {k: Path(x) if k in PATHS else x for k, x in settings.items() if x is not None}
    if LAUNCHED in os.environ:
        address, settings = json.loads(os.environ[LAUNCHED])
    elif not logging.root.handlers and not log.level:
        log.setLevel(logging.INFO)
        log.addHandler(logging.StreamHandler())
    loop = SiteLoop(layout, read, int(rows))
    worker = configure(Source(loop=loop), address, **settings)
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    task = runner.get_loop().create_task(worker.run())

    def work() -> None:
        with runner, contextlib.suppress(BaseException):  # The main thread has the task's result.
            runner.get_loop().run_until_complete(task)
        loop.turns.put(None)

    def leave() -> None:
        loop.trained.put(None)
        thread.join(PARTING)

    atexit.register(leave)
    (thread := threading.Thread(target=work, daemon=True)).start()
    try:
        while asked := loop.next_turn():
            turn, weights = asked
            write(layout.named(weights, loop.buffers))
            yield turn
            loop.trained.put(loop.read())
        task.result()
    except (KeyboardInterrupt, SystemExit):  # Between two turns; one within a turn ends it.
        task.get_loop().call_soon_threadsafe(task.cancel)
        raise
    finally:
        atexit.unregister(leave)
        leave()
    if loop.final is None:
        raise RunError("the master has let this site go before the end, without the final weights")
    write(layout.named(loop.final, loop.buffers))


class SiteLoop(Loop):
    """The loop as the problem of a worker in another thread. Only the main thread calls `read`."""

    def __init__(self, layout: Layout, read: Read, rows: int) -> None:
        super().__init__(layout)
        self._read, self.rows, self.batch_size = read, rows, rows
        self.start = self.read()
        self.turns: SimpleQueue[tuple[Turn, Array] | None] = SimpleQueue()
        self.trained: SimpleQueue[Array | None] = SimpleQueue()
        """The weights after each turn. In either queue, None says that no more will come."""
        self._last: tuple[object, Array, Array] = None, self.start, self.buffers

    def read(self) -> Array:
        """The model's weights. Its buffers are kept for the measurement that follows."""
        arrays = self._read()
        self.buffers = self.layout.flat(MEASURED, arrays)
        return self.layout.flat(TRAINED, arrays)

    def next_turn(self) -> tuple[Turn, Array] | None:
        while True:
            with contextlib.suppress(Empty):  # Ctrl-C may not end a wait without a timeout.
                return self.turns.get(timeout=0.1)

    def update(self, order: Gradient, rounds: int) -> Array:
        """Wait for a turn. A round that is asked again takes none, so a scheduler keeps in step."""
        if (mark := (order.number, checksum(order.weights.tobytes()))) != self._last[0]:
            self.turns.put((Turn(order.number, rounds, self.metrics), order.weights))
            if (trained := self.trained.get()) is None:
                why = f"its loop raised an error in round {order.number:,}, or was left early"
                raise SiteDeclines(why, why)
            self._last = mark, order.weights - trained, self.buffers
        _, update, self.buffers = self._last
        return update

    def measure_buffers(self, weights: Array, rng: Rng) -> Array:
        return self.buffers

    def holdout_metrics(self, weights: Array) -> dict[str, float]:
        return self.metrics
