"""`byzmd master`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from byzmd.cli.console import JsonLogs
from byzmd.cli.credentials import ClusterFolder, Insecure, chosen_cluster
from byzmd.cli.options import Dashboard, Json, KeepDashboard, Ray, Slices, job_command
from byzmd.cli.train import train
from byzmd.common.errors import InputError
from byzmd.common.job import Job

if TYPE_CHECKING:
    from byzmd.master.transport.listener import Door

TEST_KEYS = ("byzantine", "attack", "attack_from")
SERVE_FOR = 20.0
"""Seconds for which a finished run hands out its model again, unless --wait says otherwise. A
worker that still dials is back within two."""


@partial(job_command, hidden=(*TEST_KEYS, "partition", "allow_changed_data"))
def master(
    settings: dict[str, Any],
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Where to listen; by default on the cluster's port, or on 127.0.0.1:50051.",
            rich_help_panel="Network",
        ),
    ] = None,
    cluster: ClusterFolder = None,
    insecure: Insecure = False,
    slices: Slices = None,
    ray: Ray = None,
    dashboard: Dashboard = None,
    keep_dashboard: KeepDashboard = False,
    json: Json = False,
    json_logs: JsonLogs = False,
) -> None:
    """Run the master alone. It starts training once --workers have joined."""
    from byzmd.master.record.folder import open_folder
    from byzmd.master.server import Master
    from byzmd.master.slices.slicing import Slicing

    if settings.get("attack") or str(settings.get("byzantine", 0)) != "0":
        raise InputError(
            "a master is never told who attacks, so it takes no --byzantine or --attack. "
            "Give --attack to a worker, or use byzmd inject"
        )
    door = _door(listen, cluster, insecure)

    def serve(job: Job) -> dict[str, Any]:
        if job.is_table and job.data:
            raise InputError("each worker brings its own --data; a master takes --test-data only")
        with open_folder(job) as folder:
            serve_for = job.wait if "wait" in settings else SERVE_FOR
            return Master(
                job, folder, door, serve_for=serve_for, slicing=Slicing(slices, ray)
            ).run()

    train(settings, serve, json, dashboard, keep_dashboard)


def _door(listen: str | None, folder: Path | None, insecure: bool) -> "Door":
    from byzmd.common.wire import DEFAULT_ADDRESS, is_loopback, split_address
    from byzmd.master.transport.listener import Door
    from byzmd.master.transport.tls import TlsAccess

    if cluster := chosen_cluster(folder, insecure):
        host, port = split_address(cluster.address)
        if not is_loopback(cluster.address):
            host = "[::]" if ":" in host else "0.0.0.0"
        return Door(listen or f"{host}:{port}", TlsAccess(cluster))
    listen = listen or DEFAULT_ADDRESS
    if not (insecure or is_loopback(listen)):
        raise InputError(
            f"{listen} is not loopback, and there are no credentials for TLS: make them with "
            "byzmd init, or on a trusted network give --insecure to the master and the workers"
        )
    return Door(listen)
