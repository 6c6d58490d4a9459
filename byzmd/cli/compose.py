"""`byzmd compose-master`, which docker-compose.yml runs. It is no part of the public interface."""

import os
from functools import partial
from pathlib import Path

import typer

from byzmd.cli.job_flags import job_command
from byzmd.cli.options import JSON, JSON_LOGS
from byzmd.cli.train import train
from byzmd.common import Record, RunError, log
from byzmd.common.credentials.cluster import Cluster
from byzmd.common.files import replace_text
from byzmd.common.job import KEYS, Job
from byzmd.deploy.compose import CA, DESK_PORT, HOST
from byzmd.deploy.compose.enrolment import Desk, attacks
from byzmd.deploy.shards import deal_shards, supplies
from byzmd.master.protocol.deadline import Waits
from byzmd.master.record.folder import new_folder, open_folder
from byzmd.master.server import Local, Master
from byzmd.master.transport.tls import TlsDoor

RUNS, PORT = Path("/runs"), 50051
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
    settings: Record,
    keep: bool = typer.Option(False, envvar="BYZMD_KEEP_DASHBOARD"),
    json: bool = JSON,
    json_logs: bool = JSON_LOGS,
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
    cluster = Cluster.create(Path(_variable("cluster")), f"{HOST}:{PORT}")
    replace_text(CA, cluster.ca)
    desk = Desk(cluster, project, f"0.0.0.0:{DESK_PORT}")
    with RunError.guard("stopped before the first round", KeyboardInterrupt):
        settings["workers"] = desk.count(int(_variable("honest")) + int(_variable("attackers")))
    compose = "docker compose" if project == "byzmd" else f"docker compose -p {project}"
    log.info("%s", HINTS.format(compose=compose))
    train(settings, lambda job: _serve(job, desk), f"0.0.0.0:{_variable('port')}", keep, json)


def _serve(job: Job, desk: Desk) -> Record:
    """A master that deals out the table through the desk."""
    with open_folder(job) as folder:
        shards = deal_shards(job, folder)

        def start(_address: str, master: Master) -> None:
            desk.hand_out(shards.workers, partial(_miss, master))

        local = Local(supplies(job, shards), start, Waits(job.deadline), test=False)
        master = Master(job, folder, TlsDoor(f"0.0.0.0:{PORT}", desk.cluster), local)
        result = master.run()
        # As `run` does, add the true attackers once training is over.
        result["byzantine"] = [name for name in result["sites"] if attacks(name)]
        assert folder is not None
        folder.write_result(result)
    return result


def _miss(master: Master, name: str) -> None:
    """Training starts only with every container that was counted, and none is restarted."""
    if master.machine.phase == "starting":
        master.stop(RunError(f"{name} ended before the first round: see its log"))


def _variable(key: str) -> str:
    return os.environ.get(f"BYZMD_{key.upper()}", "").strip()
