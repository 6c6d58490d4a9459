"""`byzmd run`: a master in this process, and its workers in processes of their own."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Collection
from dataclasses import asdict, replace
from pathlib import Path
from subprocess import PIPE
from typing import IO

import psutil

from byzmd.common import InputError, Record, RunError, listed, sub_seed
from byzmd.common.files import writing
from byzmd.common.job import Job
from byzmd.common.process import helper_environment, start_python
from byzmd.deploy.shards import attack_plan, deal_shards, supplies, write_orders
from byzmd.master.protocol.deadline import LONGEST, Waits
from byzmd.master.record.folder import LEDGERS, RunFolder, open_folder
from byzmd.master.server import Local, Master
from byzmd.master.slices.slicing import UNSLICED, Slicing
from byzmd.master.studies.start import Supplies
from byzmd.master.transport.listener import Door
from byzmd.worker.launch import LAUNCHED, Orders

MOST_PROCESSES = 32
"""Beyond this many workers, several share a process, each on a stream of its own."""
WATCH_PERIOD = 0.1
"""Seconds between two looks for processes that have died."""
ORPHANED = 10.0
"""Seconds after which a script gives up on a master that has gone."""


def launch(job: Job, door: Door | None = None, slicing: Slicing = UNSLICED) -> Record:
    if sys.platform == "win32":
        raise InputError("run does not work on Windows: use simulate, or master and worker")
    slicing.check(job)
    attack = plan.attack if (plan := attack_plan(job, None)) and job.byzantine else None
    colluding = bool(attack and attack.colludes and not job.is_loop)
    punctual = not (attack and attack.fault)
    # Colluders redo everyone's work. That stands for knowledge, and should not make them late.
    least = LONGEST * (punctual and (colluding or job.is_loop))
    waits, door = Waits(job.deadline, least, for_excluded=punctual), door or Door("127.0.0.1:0")
    with open_folder(job) as folder, contextlib.ExitStack() as stack:
        fleet = Fleet(job, colluding, stack)
        local = Local(None if job.script else fleet.deal(folder), fleet.start, waits)
        result = Master(job, folder, door, local, slicing=slicing).run()
        fleet.outlast()
        return result


class Fleet:
    """The worker processes, or copies of the job's script, until the `stack` is closed.

    Each leads a process group, so stopping it leaves nothing behind.
    """

    def __init__(self, job: Job, colluding: bool, stack: contextlib.ExitStack) -> None:
        self._job, self._stack, self._honest = job, stack, job.workers - job.byzantine
        self._rows: IO[bytes] | None = None
        share = 1 if job.script else -(-job.workers // MOST_PROCESSES)
        if share > 1:  # More processes than cores would only take turns.
            share = -(-job.workers // min(MOST_PROCESSES, 2 * (os.cpu_count() or 1)))
        attackers = range(self._honest, job.workers)
        self._groups = _groups(range(self._honest), share)
        self._groups += _groups(attackers, job.byzantine if colluding else share)
        self._running: dict[subprocess.Popen[bytes], range] = {}
        self._dead: list[str] = []
        self._stopping = threading.Event()

    def deal(self, folder: RunFolder | None) -> Supplies:
        """Write down the workers' orders, and return what the master gets."""
        job, shards = self._job, deal_shards(self._job, folder)
        with writing("the workers' rows to the temporary folder (TMPDIR)"):
            if shards.brief.schema:  # With no name, the file is gone however the processes end.
                self._rows = tempfile.TemporaryFile()  # noqa: SIM115
                self._stack.callback(_close, self._rows)
            orders = write_orders(job.worker_names, shards.workers, self._rows)
        ledgers = str(folder.path.resolve() / LEDGERS) if folder and job.privacy else None
        self._orders = replace(orders, ledgers=ledgers)
        return supplies(job, shards)

    def start(self, address: str, master: Master) -> None:
        threads = str(max(1, (os.cpu_count() or 1) // len(self._groups)))
        environment = {"OMP_NUM_THREADS": threads} | dict(os.environ) | helper_environment()
        shared = [self._rows.fileno()] if self._rows else []
        self._stack.callback(_end, self._running)
        for group in self._groups:
            words = ["-P", "-m", "byzmd.worker", *map(str, shared)]
            if script := self._job.script:
                words = _words(script.replace("{index}", str(group[0])))
                environment |= self._script_environment(group[0], address)
            process = start_python(words, environment, stdin=PIPE, stdout=2, pass_fds=shared)
            self._running[process] = group
        watcher = threading.Thread(target=self._watch, args=(address, master), daemon=True)
        watcher.start()
        self._stack.callback(watcher.join)
        self._stack.callback(self._stopping.set)

    def _script_environment(self, index: int, address: str) -> dict[str, str]:
        job = self._job
        settings: Record = {"name": job.worker_names[index], "wait": ORPHANED}
        if index >= self._honest:
            settings |= {"attack": job.attack, "attack_from": job.attack_from}
        place = {"BYZMD_INDEX": str(index), "BYZMD_WORKERS": str(job.workers)}
        return place | {LAUNCHED: json.dumps([address, settings])}

    def outlast(self) -> None:
        """Let the honest scripts do what follows their loops, such as saving the model."""
        while self._job.script and any(x[0] < self._honest for x in list(self._running.values())):
            time.sleep(WATCH_PERIOD)

    def _watch(self, address: str, master: Master) -> None:
        for process, group in self._running.items() if not self._job.script else ():
            assert process.stdin is not None
            with contextlib.suppress(OSError):
                process.stdin.write(self._orders_of(group, address, master).line())
                process.stdin.flush()
        while not self._stopping.wait(WATCH_PERIOD):
            for process in list(self._running):
                if psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE:
                    _end([process])
                    self._miss(self._running.pop(process), process.returncode, master)

    def _orders_of(self, group: range, address: str, master: Master) -> Orders:
        job, orders = self._job, replace(self._orders, address=address, indices=list(group))
        if group[0] < self._honest or not (plan := attack_plan(job, master.constants)):
            return orders
        fields = asdict(replace(plan, attack=job.attack))  # type: ignore[arg-type]
        return replace(orders, plan=fields, seeds=[sub_seed(job.seed, n) for n in orders.names])

    def _miss(self, group: range, status: int, master: Master) -> None:
        """Fail the run if it cannot do without a process that has ended."""
        job, phase = self._job, master.machine.phase
        self._dead += job.worker_names[group.start : group.stop]
        too_few = job.workers - len(self._dead) < job.quorum_of(job.workers)
        broken_attack = group[0] >= self._honest and status > 0
        if phase != "finished" and (too_few or broken_attack or phase == "starting"):
            cause = master.machine.last_failure or f"exit status {status}"
            kind = InputError if status == InputError.exit_status else RunError
            master.stop(kind(f"cannot go on without {listed(self._dead)}: {cause}"))


def _words(script: str) -> list[str]:
    with InputError.guard(f"cannot read --script {script!r}:", OSError, ValueError):
        return [script] if Path(script).is_file() else shlex.split(script)


def _end(processes: Collection["subprocess.Popen[bytes]"]) -> None:
    """Kill each one's group, and only then reap it: until it is reaped, its number is its own."""
    for process in processes:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    for process in processes:
        process.wait()
        _close(process.stdin)


def _close(file: IO[bytes] | None) -> None:
    with contextlib.suppress(OSError):  # What could not be written has been reported already.
        if file:
            file.close()


def _groups(indices: range, size: int) -> list[range]:
    return [indices[start : start + size] for start in range(0, len(indices), size or 1)]
