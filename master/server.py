"""The master process: listen, gather the workers, train, and shut down."""

import asyncio
import contextlib
import json
import resource
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2_grpc
from threadpoolctl import threadpool_limits

from byzmd._proto.byzmd_pb2_grpc import add_OperatorServicer_to_server
from byzmd.common import wire
from byzmd.common.brief import Brief
from byzmd.common.errors import ByzmdError, DivergedError, InputError, RunError
from byzmd.common.job import Job
from byzmd.common.problems import Source, make_problem
from byzmd.master.core.roster import Roster
from byzmd.master.loop import Rounds
from byzmd.master.memory import memory_need, size
from byzmd.master.protocol.deadline import FLOOR
from byzmd.master.protocol.hub import Hub
from byzmd.master.protocol.session import Refused
from byzmd.master.protocol.startup import GRACE, Lobby
from byzmd.master.record.events import Journal, log
from byzmd.master.record.folder import RESULT, RunFolder
from byzmd.master.record.status import status
from byzmd.master.start import inherited_schema
from byzmd.master.training import Training
from byzmd.master.transport.access import Access, OpenAccess
from byzmd.master.transport.scheduler import Scheduler
from byzmd.master.transport.service import OperatorService, TrainService


@dataclass(frozen=True)
class Door:
    """Where the master listens, and whom it lets in."""

    address: str = wire.DEFAULT_ADDRESS
    access: Access = field(default_factory=OpenAccess)


@dataclass(frozen=True)
class Local:
    """What a launcher on the master's own machine brings."""

    brief: Brief
    metrics: Source
    start_workers: Callable[[str, "Master"], None]
    """Called with the address, once the master listens."""
    least_wait: float = FLOOR
    test: bool = True
    """Whether the job's `byzantine` are the true attackers, so that the result can name them."""


class Master:
    def __init__(
        self, job: Job, folder: RunFolder | None, door: Door, local: Local | None = None
    ) -> None:
        self.job, self.folder, self.door, self.local = job, folder, door, local
        stored = folder.checkpoint.notes["roster"] if folder and folder.checkpoint else None
        self.hub = Hub(job, Journal(folder), Roster(job.seats, stored))
        self.scheduler = Scheduler()
        self.service = TrainService(self.hub, door.access, self.scheduler.stop)

    def run(self) -> dict[str, Any]:
        """Serve the whole run and return its result. KeyboardInterrupt saves it and stops.

        The event loop has a thread of its own, so an interrupt never lands inside a step, and a
        caller such as a notebook may have a loop too.
        """
        outcome: Future[dict[str, Any]] = Future()

        def serve() -> None:
            try:
                outcome.set_result(uvloop.run(self._serve()))
            except BaseException as error:
                outcome.set_exception(error)

        # BLAS threads would spin against the workers, and their number changes the rounding.
        with threadpool_limits(1, "blas"):
            threading.Thread(target=serve, name="byzmd-master", daemon=True).start()
            try:
                wait([outcome])
            except KeyboardInterrupt as interrupt:
                self.scheduler.stop(interrupt)
            return outcome.result()

    async def _serve(self) -> dict[str, Any]:
        schema = self.local.brief.schema if self.local else inherited_schema(self.job, self.folder)
        if schema or not self.job.is_table:
            self._prepare(schema)
        server, address = await self._listen()
        ending = Refused(grpc.StatusCode.UNAVAILABLE, "the master has stopped")
        try:
            if self.local:
                self.local.start_workers(address, self)
            return await self._train()
        except (DivergedError, InputError) as error:
            # Nothing that a resume would mend. An InputError may quote the master's files.
            reason = str(error) if isinstance(error, DivergedError) else "see the master's log"
            ending = Refused(grpc.StatusCode.ABORTED, f"the run has failed: {reason}")
            raise
        finally:
            self.service.close(ending)
            await server.stop(grace=1)
            # gRPC prints a traceback for each handler that is still there when the loop closes.
            if handlers := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(handlers, timeout=1)

    async def _train(self) -> dict[str, Any]:
        hub, lobby = self.hub, Lobby(self.hub, self.scheduler)
        training = hub.training or self._prepare((await lobby.agree_on_schema()).to_json())
        rounds = Rounds(
            hub, training, self.scheduler, self.local.least_wait if self.local else FLOOR
        )
        result = self._stored_result(training)
        if result is None:
            # After a resume, a worker may still be at a gradient that it began before.
            grace = GRACE + 4e-3 * (training.round_ms or 0)
            await lobby.fill_seats(self.job.wait if self.local else grace)
            try:
                await rounds.train()
            except (KeyboardInterrupt, RunError):
                await self._save_last(rounds)
                raise
            result = await rounds.conclude(test=bool(self.local and self.local.test))
        with contextlib.suppress(KeyboardInterrupt, ByzmdError):  # The result is safe already.
            await rounds.hand_out()
        return result

    async def _save_last(self, rounds: Rounds) -> None:
        """Keep the rounds since the last checkpoint, unless the run broke in the middle of one."""
        if self.folder and self.folder.begun and rounds.training.between_rounds:
            await rounds.save()
            done, path = rounds.core.done, self.folder.path
            log.info("saved after round %d; go on with --resume --out %s", done, path)

    def _stored_result(self, training: Training) -> dict[str, Any] | None:
        """The result of a run that had finished before it was resumed."""
        if not (training.finished and self.folder and (self.folder.path / RESULT).exists()):
            return None
        result: dict[str, Any] = json.loads((self.folder.path / RESULT).read_bytes())
        return result if result["rounds"] == self.job.rounds else None

    def _prepare(self, schema: str | None) -> Training:
        job = self.job
        source = self.local.metrics if self.local else _own_source(job, schema)
        problem = make_problem(job.brief(schema), source, None)
        training = Training(job, problem, schema, self.hub.journal)
        now, most = (memory_need(job, training.core.weights, n) for n in (job.workers, job.seats))
        spare = f", and {size(most)} with all {job.seats} seats taken" if most > now else ""
        log.info("the master needs about %s of memory%s", size(now), spare)
        self.hub.prepare(training)
        return training

    async def _listen(self) -> tuple[grpc.aio.Server, str]:
        connections = 2 * self.job.seats + 1024
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = (
            connections + 256 if hard == resource.RLIM_INFINITY else min(connections + 256, hard)
        )
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
        server = grpc.aio.server(
            options=[
                *wire.keepalive_options(),
                ("grpc.so_reuseport", 0),  # Or a second master would share the port in silence.
                ("grpc.max_receive_message_length", wire.MAX_MESSAGE),
                ("grpc.compression_enabled_algorithms_bitset", 1),  # None: nothing to inflate.
                ("grpc.max_allowed_incoming_connections", connections),
                ("grpc.max_concurrent_streams", self.job.seats + 64),
                ("grpc.server_handshake_timeout_ms", 10_000),
                ("grpc.max_connection_idle_ms", 30_000),
            ]
        )
        access, address = self.door.access, self.door.address
        server.add_generic_rpc_handlers([self.service.handler()])
        operator = OperatorService(self.hub, access, lambda: status(self.hub))
        add_OperatorServicer_to_server(operator, server)
        health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
        host, port = wire.split_address(address)
        try:
            if access.credentials is None:
                port = server.add_insecure_port(f"{host}:{port}")
            else:
                port = server.add_secure_port(f"{host}:{port}", access.credentials)
        except RuntimeError:
            raise RunError(
                f"cannot listen on {address}: the port is in use, or the address is not this "
                "machine's. Choose another with --listen"
            ) from None
        await server.start()
        log.info("listening on %s:%d%s", host, port, " (TLS)" if access.credentials else "")
        return server, f"{host}:{port}"


def _own_source(job: Job, schema: str | None) -> Source:
    """What a lone master has for the metrics: the user's code, or a test table, or nothing."""
    if schema is None:
        return Source(job.code, job.test_data or job.data)
    from byzmd.common.tables.agreement import test_rows
    from byzmd.common.tables.schema import Schema

    return Source(held=test_rows(job, Schema.from_json(schema)))
