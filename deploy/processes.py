"""Injected attackers as processes on this machine. They outlive the command that starts them.

So each has a record in the user's state folder, by which a later command finds its process.
"""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO
from urllib.parse import quote

import psutil

from byzmd.common import RunError
from byzmd.common.files import check_writable, replace_text, state_folder
from byzmd.common.process import start_python
from byzmd.common.wire import split_address
from byzmd.deploy.operator import Operator

WAIT = 30
"""Seconds after which an attacker gives up on a master that has gone."""


class Processes:
    def __init__(self, operator: Operator, scratch: Path) -> None:
        """`scratch` holds the invites, which are needed only until all have joined."""
        self.operator, self.scratch = operator, scratch
        self._started: dict[str, tuple[subprocess.Popen[bytes], IO[bytes]]] = {}
        self.status = operator.status
        self._records = state_folder() / "injected"

    def start(self, names: Sequence[str], flags: Sequence[str]) -> None:
        check_writable(self._records, "the state folder")
        for record in self._records.glob("*.json"):
            if not _processes_of(record):
                record.unlink(missing_ok=True)
        cluster = self.operator.cluster
        for invite in cluster.invite(names) if cluster else ():
            replace_text(self.scratch / f"{invite.name}.invite", invite.text())
        command = ["-P", "-m", "byzmd", "worker", self.operator.link.address, f"--wait={WAIT}"]
        for name in names:
            proof = f"--invite={self.scratch / name}.invite" if cluster else "--insecure"
            words = [*command, f"--name={name}", proof, *flags]
            # Not in `scratch`, since Windows removes no folder with a file that is still open.
            log = tempfile.TemporaryFile()  # noqa: SIM115
            threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1")}
            process = start_python(words, threads, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            self._started[name] = process, log
            replace_text(self._record(name), json.dumps({"pid": process.pid, "words": words}))

    def last_words(self, name: str) -> str | None:
        process, log = self._started[name]
        if process.poll() is None:
            return None
        log.seek(0)
        return log.read().decode(errors="replace").strip().rpartition("\n")[2]

    def remove(self, names: Sequence[str]) -> None:
        for record in map(self._record, names):
            for process in _processes_of(record):
                with contextlib.suppress(psutil.Error):
                    process.kill()
            with contextlib.suppress(OSError):
                record.unlink()
        if cluster := self.operator.cluster:
            invited = set(cluster.register().invited.values())
            cluster.revoke([name for name in names if name in invited])
        with contextlib.suppress(RunError):  # The master has gone, and the seats with it.
            self.operator.dismiss(names)

    def _record(self, name: str) -> Path:
        """The master tells the names, so they are quoted. Its host has several spellings."""
        port = split_address(self.operator.link.address)[1]
        return self._records / f"{quote(name, safe='')}@{port}.json"


def _processes_of(record: Path) -> list[psutil.Process]:
    """The attacker and its children. None if it has ended, even if another has its id by now."""
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        noted = json.loads(record.read_bytes())
        process = psutil.Process(noted["pid"])
        if process.cmdline()[1:] == noted["words"]:
            return [process, *process.children(recursive=True)]
    return []
