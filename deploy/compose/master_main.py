"""The master's container: fresh credentials, the desk, and a master that deals out the table."""

import functools
import json
from pathlib import Path
from typing import Any

from byzmd.common.credentials.cluster import Cluster
from byzmd.common.errors import RunError
from byzmd.common.files.atomic import replace_text
from byzmd.common.job import Job
from byzmd.deploy.compose import CA, DESK_PORT, HOST
from byzmd.deploy.compose.enrolment import Desk, attacks
from byzmd.deploy.shards import deal_shards, supplies
from byzmd.master.protocol.deadline import Waits
from byzmd.master.record.folder import RESULT, open_folder
from byzmd.master.server import Local, Master
from byzmd.master.transport.listener import Door
from byzmd.master.transport.tls import TlsAccess

PORT = 50051


def open_desk(folder: Path, project: str) -> Desk:
    cluster = Cluster.create(folder, f"{HOST}:{PORT}")
    replace_text(CA, cluster.ca)
    return Desk(cluster, project, f"0.0.0.0:{DESK_PORT}")


def serve(job: Job, desk: Desk) -> dict[str, Any]:
    with open_folder(job) as folder:
        shards = deal_shards(job, folder)

        def start(_address: str, master: Master) -> None:
            desk.hand_out(shards.workers, functools.partial(_miss, master))

        local = Local(supplies(job, shards), start, Waits(job.deadline), test=False)
        master = Master(job, folder, Door(f"0.0.0.0:{PORT}", TlsAccess(desk.cluster)), local)
        result = master.run()
        # As `run` does, add the true attackers once training is over.
        result["byzantine"] = [name for name in master.seated if attacks(name)]
        assert folder is not None
        replace_text(folder.path / RESULT, json.dumps(result, indent=2) + "\n")
    return result


def _miss(master: Master, name: str) -> None:
    """Training starts only with every container that was counted, and none is restarted."""
    if not master.started:
        master.stop(RunError(f"{name} ended before the first round: see its log"))
