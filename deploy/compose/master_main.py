"""The master's container: fresh credentials, the desk, and a master that deals out the table."""

import functools
import json
import threading
from pathlib import Path
from typing import Any

from byzmd.common.credentials.cluster import Cluster
from byzmd.common.errors import RunError
from byzmd.common.files import replace_text
from byzmd.common.job import Job
from byzmd.common.problems import Source
from byzmd.deploy.compose import CA, HOST
from byzmd.deploy.compose.enrolment import Desk, Parcel, attacks
from byzmd.deploy.shards import deal_shards
from byzmd.master.record.folder import RESULT, open_folder
from byzmd.master.server import Door, Local, Master
from byzmd.master.transport.tls import TlsAccess

PORT = 50051


def open_desk(folder: Path, project: str) -> Desk:
    """It stays open until the process ends, which is the workers' sign to end too."""
    cluster = Cluster.create(folder, f"{HOST}:{PORT}")
    replace_text(CA, cluster.ca)
    desk = Desk(cluster, project)
    threading.Thread(target=desk.serve_forever, name="byzmd-desk", daemon=True).start()
    return desk


def serve(job: Job, desk: Desk, scratch: Path) -> dict[str, Any]:
    with open_folder(job) as folder:
        shards = deal_shards(job, folder)
        saved: dict[int, Path] = {}
        parcels = [_parcel(source, scratch, saved) for source in shards.workers]

        def start(_address: str, master: Master) -> None:
            desk.hand_out(parcels, functools.partial(_miss, master))

        local = Local(shards.brief, shards.metrics, start, test=False)
        del shards
        master = Master(job, folder, Door(f"0.0.0.0:{PORT}", TlsAccess(desk.cluster)), local)
        result = master.run()
        # As `run` does, add the true attackers once training is over.
        seated = [seat.name for seat in master.hub.roster.seats if seat.taken]
        result["byzantine"] = [name for name in seated if attacks(name)]
        assert folder is not None
        replace_text(folder.path / RESULT, json.dumps(result, indent=2) + "\n")
    return result


def _miss(master: Master, name: str) -> None:
    """Training starts only with every container that was counted, and none is restarted."""
    if master.hub.exchange is None:
        master.scheduler.stop(RunError(f"{name} ended before the first round: see its log"))


def _parcel(source: Source, scratch: Path, saved: dict[int, Path]) -> Parcel:
    tables = [rows for rows in (source.train, source.held) if rows is not None]
    for rows in tables:
        if id(rows) not in saved:  # Under `shared`, all have the same rows.
            saved[id(rows)] = scratch / f"rows-{len(saved)}"
            rows.save(saved[id(rows)])
    files = tuple(saved[id(rows)] for rows in tables)
    return Parcel(source.code, str(source.data) if source.data else None, files)
