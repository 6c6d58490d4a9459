"""`byzmd run`, `simulate` and `master`."""

import contextlib
import sys
from collections.abc import Callable
from functools import partial
from json import dumps
from pathlib import Path
from typing import Any

from byzmd.api import resolve_job
from byzmd.cli.job_flags import job_command
from byzmd.cli.options import CLUSTER, INSECURE, JSON, JSON_LOGS, NETWORK, OUTPUT, option, switch
from byzmd.cli.summary import closing_summary
from byzmd.common import InputError, Record, RunError
from byzmd.common.job import Job
from byzmd.common.process import interrupt_once
from byzmd.common.wire import is_loopback
from byzmd.master.page.dashboard import serving
from byzmd.master.record.folder import new_folder, open_folder

TEST_KEYS = ("byzantine", "attack", "attack_from")
SERVE_FOR = 20.0
"""Seconds for which a finished run hands out its model again, unless --wait says otherwise. A
worker that still dials is back within two."""

SLICES = option("N", "Split a model that is too large for a machine over N Ray actors.", NETWORK)
RAY = option("ADDRESS", "The Ray cluster for --slices; by default one is started here.", NETWORK)


def train(
    settings: Record,
    how: Callable[[Job], Record],
    dashboard: str | None = option("[HOST:]PORT", "Serve the live page and /metrics.", OUTPUT),
    keep_dashboard: bool = switch("--keep-dashboard", "Keep the page up until Ctrl-C.", OUTPUT),
    json: bool = JSON,
    json_logs: bool = JSON_LOGS,
) -> None:
    """Run the job in a run folder, with its page if one is wanted, and print its result."""
    if keep_dashboard and dashboard is None:
        raise InputError("--keep-dashboard needs --dashboard [HOST:]PORT")
    interrupt_once()
    fresh = {} if settings.get("resume") else {"out": new_folder(Path("runs"))}
    with contextlib.ExitStack() as page:
        stopping = RunError.guard("stopped before the last round", KeyboardInterrupt)
        with stopping, contextlib.redirect_stdout(sys.stderr):  # A user's prints are no result.
            job = resolve_job(fresh | settings)
            if dashboard is not None:
                if job.study != "train":
                    raise InputError(f"--study {job.study} has no rounds for a --dashboard to show")
                page.enter_context(serving(dashboard, job, keep_dashboard))
            result = how(job)
        with contextlib.suppress(KeyboardInterrupt):
            print(dumps(result) if json else closing_summary(result), flush=True)
    if result.get("infeasible"):
        raise RunError(result["infeasible"])


@partial(job_command, calls=train)
def run(
    settings: Record,
    listen: str = option("HOST:PORT", "On loopback, for inject.", NETWORK, default="127.0.0.1:0"),
    slices: int | None = SLICES,
    ray: str | None = RAY,
    **output: Any,
) -> None:
    """Train with a master and worker processes on this machine, over gRPC."""
    from byzmd.deploy.launcher import launch
    from byzmd.master.slices.slicing import Slicing
    from byzmd.master.transport.listener import Door

    if not is_loopback(listen):
        raise InputError("run listens on loopback only; for other machines use byzmd master")
    slicing = Slicing(slices, ray)
    train(settings, lambda job: launch(job, Door(listen), slicing), **output)


@partial(job_command, calls=train)
def simulate(settings: Record, **output: Any) -> None:
    """Train in this one process, with no network."""
    from byzmd import simulator

    train(settings, simulator.simulate, **output)


@partial(job_command, calls=train, hidden=(*TEST_KEYS, "script", "partition", "allow_changed_data"))
def master(
    settings: Record,
    listen: str | None = option("HOST:PORT", "The cluster's port, or 127.0.0.1:50051.", NETWORK),
    cluster: Path | None = CLUSTER,
    insecure: bool = INSECURE,
    slices: int | None = SLICES,
    ray: str | None = RAY,
    **output: Any,
) -> None:
    """Run the master alone. It starts training once --workers have joined."""
    from byzmd.cli.credentials import chosen_cluster
    from byzmd.master.server import Master
    from byzmd.master.slices.slicing import Slicing
    from byzmd.master.transport.tls import choose_door

    if settings.get("attack") or str(settings.get("byzantine", 0)) != "0":
        raise InputError(
            "a master is never told who attacks, so it takes no --byzantine or --attack. "
            "Give --attack to a worker, or use byzmd inject"
        )
    door = choose_door(listen, chosen_cluster(cluster, insecure), insecure)

    def serve(job: Job) -> Record:
        if job.is_table and job.data:
            raise InputError("each worker brings its own --data; a master takes --test-data only")
        with open_folder(job) as folder:
            wait = job.wait if "wait" in settings else SERVE_FOR
            return Master(job, folder, door, serve_for=wait, slicing=Slicing(slices, ray)).run()

    train(settings, serve, **output)
