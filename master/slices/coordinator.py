"""The master's side of --slices: each step of the run, as calls to the actors."""

import itertools
import secrets
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import ray

from byzmd._proto import byzmd_pb2 as pb
from byzmd.common import Array, ByzmdError, Columns, InputError, RunError, log, wire
from byzmd.common.files import make_folder, writing
from byzmd.common.job import Job
from byzmd.common.queries.base import Query
from byzmd.common.wire.chunks import dtype_code
from byzmd.master.core import Core, Reports, Seating
from byzmd.master.holding import Blueprint, Holding, SliceLost
from byzmd.master.protocol.broadcast import Seal, Tickets
from byzmd.master.protocol.outputs import Accounts
from byzmd.master.record.checkpoint import FOLDER, Checkpoint, Part, read_columns
from byzmd.master.slices.actor import Slice
from byzmd.master.slices.meeting import END, Turn, spans
from byzmd.master.transport.listener import Door
from byzmd.master.transport.tls import TlsDoor

CPUS = 0.01
"""What a slice reserves: next to nothing, so that it always finds a place after a node has died,
but enough to keep it off a head node that offers no CPU."""
ANYWHERE = {"scheduling_strategy": "SPREAD", "max_restarts": -1}
ONE_HEAP = {"env_vars": {"MALLOC_ARENA_MAX": "1"}}
"""Ray's threads have made heaps of their own before a slice can call `keep_freed_memory`."""
LOOK_PERIOD, REMINDER = 0.25, 15.0
"""Seconds between looks at Ctrl-C, and between lines in the log, while slices have no place."""


class SlicedHolding(Holding, Columns):
    """Its own core has no columns, and takes each step beside the slices' cores."""

    def __init__(self, job: Job, count: int, door: Door) -> None:
        assert job.out is not None
        self._job, self._folder = job, job.out.resolve()
        host = wire.split_address(door.address)[0]
        cluster = door.cluster.folder.resolve() if isinstance(door, TlsDoor) else None
        local = (host, socket.gethostname()) if wire.is_loopback(door.address) else None
        actor = ray.remote(num_cpus=CPUS, runtime_env=ONE_HEAP, **ANYWHERE)(Slice)
        post = job.seats, self._folder, cluster, local
        self._slices: list[Any] = [actor.remote(index, *post) for index in range(count)]
        self._watches: list[Future[None]] = []
        self._serials = itertools.count(1)

    def close(self) -> None:
        for one in self._slices:
            ray.kill(one)

    def gather(self, stopped: Callable[[], None]) -> None:
        self._watches, self._seal = [], Seal(secrets.token_bytes(32))
        with writing(self._folder), tempfile.NamedTemporaryFile(dir=self._folder) as probe:
            place = (one.place.options(max_task_retries=-1) for one in self._slices)
            calls = [call.remote(Path(probe.name), self._seal) for call in place]
            began = reminded = time.monotonic()
            while missing := len(ray.wait(calls, num_returns=len(calls), timeout=LOOK_PERIOD)[1]):
                stopped()
                waiting, now = f"Ray has no place for {missing} of the slices", time.monotonic()
                if now > began + self._job.wait:
                    raise RunError(f"gave up after {self._job.wait:g} s (--wait): {waiting}")
                if now > reminded + REMINDER:
                    reminded = now
                    log.warning("%s yet", waiting)
            self._addresses: list[str] = _results(calls)

    def make_core(self, blueprint: Blueprint, weights: Array) -> Core:
        if blueprint.constraints:
            raise InputError("--slices does not work with constraints")
        self._spans = spans(weights.size, len(self._slices), self._job.codec)
        self._tensor = pb.Tensor(dtype=dtype_code(weights), size=weights.size)
        self._calls = [
            one.start.remote(blueprint, span, weights[span.start : span.stop])
            for one, span in zip(self._slices, self._spans, strict=True)
        ]
        core = blueprint.core(weights[:0].copy(), self)
        self._reach(END)
        self._watches = [one.watch.remote().future() for one in self._slices]
        for index, (span, address) in enumerate(zip(self._spans, self._addresses, strict=True)):
            log.info("slice %d holds %s weights at %s", index, f"{len(span):,}", address)
        return core

    def restore(self, core: Core, folder: Path, checkpoint: Checkpoint) -> None:
        self._calls = [one.restore.remote(checkpoint.done) for one in self._slices]
        core.restore(read_columns(folder, checkpoint, range(0)))
        self._reach(END)

    def request(self, query: Query[Any]) -> Tickets:
        final = query.weights.size > 0  # Only the final model is ever whole here.
        _results([one.open.remote(query.is_round, final) for one in self._slices])
        listing = query.head()
        listing.weights.CopyFrom(self._tensor)
        for span, address in zip(self._spans, self._addresses, strict=True):
            listing.slices.add(address=address, start=span.start, stop=span.stop)
        return Tickets(query, listing, self._seal, self._serials)

    @contextmanager
    def advancing(self, reports: Reports, seating: Seating, accounts: Accounts) -> Iterator[None]:
        self._calls = [one.advance.remote(reports, seating) for one in self._slices]
        yield
        for theirs in self._reach(END):
            accounts.count(theirs.up, theirs.down)

    def meet(self, how: str, own: Array) -> Array:
        terms = self._reach(how)
        answer: Array = own if how == "agreed" else getattr(np, how)([own, *terms], axis=0)
        self._calls = [one.go_on.remote(answer) for one in self._slices]
        return answer

    def _reach(self, place: str) -> list[Any]:
        """What each slice brings to that place in the work that the last calls have begun."""
        turns: list[Turn] = _results(self._calls)
        if any(turn.place != place for turn in turns):
            raise RunError("the slices are out of step: do all of Ray's nodes have the same byzmd?")
        return [turn.value for turn in turns]

    def save(self, number: int) -> list[Part]:
        # Names are never used again, so a node that Ray took for dead cannot overwrite a part.
        name = f"{number}-{secrets.token_hex(4)}"
        parts = [Part(f"{name}-{k}", span.start, span.stop) for k, span in enumerate(self._spans)]
        with writing(self._folder / FOLDER):
            make_folder(self._folder / FOLDER)
        _results([one.save.remote(part) for one, part in zip(self._slices, parts, strict=True)])
        return parts

    def model(self, own: Array) -> Array:
        turns = _results([one.model.remote() for one in self._slices])
        return np.concatenate([turn.value for turn in turns])

    def check(self) -> None:
        if any(watch.done() for watch in self._watches):
            raise SliceLost

    def release(self) -> None:
        self._watches = []


def _results(calls: list[Any]) -> list[Any]:
    try:
        return list(ray.get(calls))
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, ByzmdError | SliceLost):
            raise error.cause from None
        raise
    except ray.exceptions.RayError:  # The actor has died, or the node that held its answer.
        raise SliceLost from None
