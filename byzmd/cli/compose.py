"""`byzmd compose-master`, which docker-compose.yml runs. It is no part of the public interface."""

import logging
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from byzmd.cli.console import JsonLogs
from byzmd.cli.options import Json, job_command
from byzmd.cli.train import train
from byzmd.common.errors import RunError
from byzmd.common.job import KEYS
from byzmd.deploy.compose.master_main import open_desk, serve
from byzmd.master.record.folder import new_folder

log = logging.getLogger("byzmd")

RUNS = Path("/runs")
DEMO_PACE = 0.25
CONTAINERS_DECIDE = ("workers", "byzantine", "attack", "attack_from")
HINTS = """\
in another terminal:
  show the status   {compose} exec master byzmd status
  inject attackers  {compose} up -d --scale injected=2 injected
  remove them       {compose} stop injected
  copy the results  {compose} cp master:/runs/. results"""


@job_command
def compose_master(
    settings: dict[str, Any],
    keep: Annotated[bool, typer.Option(envvar="BYZMD_KEEP_DASHBOARD")] = False,
    json: Json = False,
    json_logs: JsonLogs = False,
) -> None:
    """Run the master's container. BYZMD_ROUNDS and the like override the job."""
    variables = {key: _variable(key) for key in KEYS}
    settings = settings | {key: value for key, value in variables.items() if value}
    if str(settings.get("problem", "synthetic")).lower() == "synthetic":
        settings.setdefault("pace", DEMO_PACE)
    if unused := [key for key in CONTAINERS_DECIDE if settings.pop(key, None) is not None]:
        log.warning("BYZMD_HONEST, BYZMD_ATTACKERS and BYZMD_ATTACK replace %s", ", ".join(unused))
    if not settings.get("resume"):
        settings["out"] = new_folder(RUNS)

    project = _variable("project")
    desk = open_desk(Path(_variable("cluster")), project)
    try:
        settings["workers"] = desk.count(int(_variable("honest")) + int(_variable("attackers")))
    except KeyboardInterrupt:
        raise RunError("stopped before the first round") from None
    compose = "docker compose" if project == "byzmd" else f"docker compose -p {project}"
    log.info("%s", HINTS.format(compose=compose))
    train(settings, lambda job: serve(job, desk), json, f"0.0.0.0:{_variable('port')}", keep)


def _variable(key: str) -> str:
    return os.environ.get(f"BYZMD_{key.upper()}", "").strip()
