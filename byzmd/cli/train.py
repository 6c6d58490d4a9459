"""`byzmd run` and `byzmd simulate`."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from byzmd.api import resolve_job
from byzmd.cli.console import JsonLogs
from byzmd.cli.options import Dashboard, Json, KeepDashboard, Ray, Slices, job_command
from byzmd.cli.summary import print_result
from byzmd.common.errors import InputError, RunError
from byzmd.common.job import Job
from byzmd.common.signals import interrupt_once
from byzmd.master.record.folder import new_folder

log = logging.getLogger("byzmd")

Listen = Annotated[
    str,
    typer.Option(
        metavar="HOST:PORT",
        help="A loopback address for the master, to inject workers or ask for the status.",
        rich_help_panel="Network",
    ),
]


@job_command
def run(
    settings: dict[str, Any],
    listen: Listen = "127.0.0.1:0",
    slices: Slices = None,
    ray: Ray = None,
    dashboard: Dashboard = None,
    keep_dashboard: KeepDashboard = False,
    json: Json = False,
    json_logs: JsonLogs = False,
) -> None:
    """Train with a master and worker processes on this machine, over gRPC."""
    from byzmd.common.wire import is_loopback
    from byzmd.deploy.launcher import launch
    from byzmd.master.slices.slicing import Slicing
    from byzmd.master.transport.listener import Door

    if not is_loopback(listen):
        raise InputError("run listens on loopback only; for other machines use byzmd master")
    slicing = Slicing(slices, ray)
    train(settings, lambda job: launch(job, Door(listen), slicing), json, dashboard, keep_dashboard)


@job_command
def simulate(
    settings: dict[str, Any],
    dashboard: Dashboard = None,
    keep_dashboard: KeepDashboard = False,
    json: Json = False,
    json_logs: JsonLogs = False,
) -> None:
    """Train in this one process, with no network."""
    from byzmd import simulator

    train(settings, simulator.simulate, json, dashboard, keep_dashboard)


def train(
    settings: dict[str, Any],
    how: Callable[[Job], dict[str, Any]],
    as_json: bool,
    dashboard: str | None,
    keep_dashboard: bool,
) -> None:
    """Run the job in a run folder, with its page if one is wanted, and print its result."""
    if keep_dashboard and dashboard is None:
        raise InputError("--keep-dashboard needs --dashboard [HOST:]PORT")
    interrupt_once()
    fresh = {} if settings.get("resume") else {"out": new_folder(Path("runs"))}
    with contextlib.ExitStack() as page:
        with contextlib.redirect_stdout(sys.stderr):  # What a user's code prints is no result.
            try:
                job = resolve_job(fresh | settings)
                url = None if dashboard is None else _open_page(page, dashboard, job)
                result = how(job)
            except KeyboardInterrupt:
                raise RunError("stopped before the last round") from None
        with contextlib.suppress(KeyboardInterrupt):
            print_result(result, as_json)
            if keep_dashboard:
                log.info("the page stays up at %s until Ctrl-C", url)
                while True:  # A signal that lands on another thread would not end one long sleep.
                    time.sleep(0.2)
    if result.get("infeasible"):
        raise RunError(result["infeasible"])


def _open_page(page: contextlib.ExitStack, address: str, job: Job) -> str:
    from byzmd.master.page.dashboard import serving

    url = page.enter_context(serving(address, job))
    log.info("the live page is at %s", url, extra={"fields": {"event": "page", "url": url}})
    return url
