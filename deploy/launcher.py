"""`byzmd run`: a master in this process, and its workers in processes of their own."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from byzmd.common.errors import InputError, RunError
from byzmd.common.job import Job
from byzmd.common.names import listed
from byzmd.common.seeds import sub_seed
from byzmd.deploy.shards import Shards, attack_plan, deal_shards
from byzmd.master.protocol.deadline import CAP, FLOOR
from byzmd.master.record.folder import open_folder
from byzmd.master.server import Door, Local, Master

MOST_PROCESSES = 32
"""Beyond this many workers, several share a process, each on a stream of its own."""


def launch(job: Job, door: Door | None = None) -> dict[str, Any]:
    plan = attack_plan(job, None)
    with open_folder(job) as folder, tempfile.TemporaryDirectory(prefix="byzmd-") as scratch:
        shards = deal_shards(job, folder)
        colluding = bool(plan and plan.attack.colludes and job.byzantine)
        fleet = Fleet(job, _orders(job, shards, Path(scratch)), colluding)
        # Colluders redo everyone's work. That stands for knowledge, and should not make them late.
        patient = colluding and plan is not None and plan.attack.fault is None
        local = Local(shards.brief, shards.metrics, fleet.start, CAP if patient else FLOOR)
        del shards
        try:
            return Master(job, folder, door or Door("127.0.0.1:0"), local).run()
        finally:
            fleet.stop()


def _orders(job: Job, shards: Shards, scratch: Path) -> dict[str, Any]:
    """What every worker process is told. A table is encoded once, and each maps its own rows."""
    files: dict[int, str] = {}
    pairs = [(source.train, source.held) for source in shards.workers]
    for rows in (rows for pair in pairs for rows in pair):
        if rows is not None and id(rows) not in files:  # Under `shared`, all have the same rows.
            files[id(rows)] = str(scratch / f"rows-{len(files)}")
            rows.save(Path(files[id(rows)]))
    return {
        "names": job.worker_names,
        "code": job.code,
        "data": job.data and str(job.data),
        "rows": [[files[id(rows)] for rows in pair] for pair in pairs] if files else None,
        "plan": None,
    }


class Fleet:
    """The worker processes. Each leads a process group, so stopping it leaves nothing behind."""

    def __init__(self, job: Job, orders: dict[str, Any], colluding: bool) -> None:
        self.job, self.orders = job, orders
        self.honest = job.workers - job.byzantine
        share = -(-job.workers // MOST_PROCESSES)
        if share > 1:  # More processes than cores would only take turns.
            share = -(-job.workers // min(MOST_PROCESSES, 2 * (os.cpu_count() or 1)))
        self.groups = _groups(range(self.honest), share)
        self.groups += _groups(
            range(self.honest, job.workers), job.byzantine if colluding else share
        )
        self.processes: list[subprocess.Popen[bytes]] = []
        self._dead: list[str] = []
        self._stopping = False

    def start(self, address: str, master: Master) -> None:
        job, training = self.job, master.hub.training
        threads = str(max(1, (os.cpu_count() or 1) // len(self.groups)))
        environment = (
            {"OMP_NUM_THREADS": threads}
            | dict(os.environ)
            | {
                "OPENBLAS_NUM_THREADS": "1",
                "PYTHONPATH": os.pathsep.join(sys.path),  # A user's module is found as it is here.
            }
        )
        command = [sys.executable, "-P", "-m", "byzmd.worker"]
        self.processes += (
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=2, env=environment, start_new_session=True
            )
            for _ in self.groups
        )
        attacking: dict[str, Any] = {}
        if training and (plan := attack_plan(job, training.guarantee.constants)):
            attacking["plan"] = asdict(replace(plan, attack=job.attack))  # type: ignore[arg-type]
            attacking["seeds"] = [sub_seed(job.seed, name) for name in job.worker_names]
        for process, group in zip(self.processes, self.groups, strict=True):
            orders = self.orders | {"address": address, "indices": list(group)}
            orders |= attacking if group[0] >= self.honest else {}
            arguments = (process, group, json.dumps(orders).encode() + b"\n", master)
            threading.Thread(target=self._watch, args=arguments, daemon=True).start()

    def _watch(
        self, process: "subprocess.Popen[bytes]", group: range, orders: bytes, master: Master
    ) -> None:
        """Hand a process its orders, and fail the run if it cannot do without that process."""
        assert process.stdin is not None
        with contextlib.suppress(OSError, ValueError):
            process.stdin.write(orders)
            process.stdin.flush()
        status = process.wait()
        if self._stopping or status == 0:
            return
        names = self.job.worker_names[group.start : group.stop]
        self._dead += names
        too_few = self.job.workers - len(self._dead) < self.job.quorum_of(self.job.workers)
        broken_attack = group[0] >= self.honest and status > 0
        if too_few or broken_attack or master.hub.exchange is None:
            cause = master.hub.last_failure or f"exit status {status}"
            kind = InputError if status == InputError.exit_status else RunError
            master.scheduler.stop(kind(f"cannot go on without {listed(self._dead)}: {cause}"))

    def stop(self) -> None:
        self._stopping = True
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        for process in self.processes:
            process.wait()
            assert process.stdin is not None
            with contextlib.suppress(OSError):
                process.stdin.close()


def _groups(indices: range, size: int) -> list[range]:
    return [indices[start : start + size] for start in range(0, len(indices), size or 1)]
