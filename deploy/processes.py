"""Injected attackers as processes on this machine. They outlive the command that starts them."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import psutil

from byzmd.common.credentials.files import write_private
from byzmd.common.errors import RunError
from byzmd.deploy.injection import Attackers, State
from byzmd.deploy.operator import Operator

WAIT = 30
"""Seconds after which an attacker gives up on a master that has gone."""


class Processes:
    def __init__(self, operator: Operator, scratch: Path) -> None:
        """`scratch` holds the invites, which are needed only until all have joined."""
        self.operator, self.scratch = operator, scratch
        self._started: dict[str, tuple[subprocess.Popen[bytes], IO[bytes]]] = {}

    def status(self) -> State:
        return self.operator.status()

    def start(self, names: Sequence[str], attackers: Attackers) -> None:
        cluster = self.operator.cluster
        for invite in cluster.invite(names) if cluster else ():
            write_private(self.scratch / f"{invite.name}.invite", invite.text())
        command = [sys.executable, "-P", "-m", "byzmd", "worker", self.operator.link.address]
        for name in names:
            proof = f"--invite={self.scratch / name}.invite" if cluster else "--insecure"
            # Not in `scratch`, since Windows removes no folder with a file that is still open.
            log = tempfile.TemporaryFile()  # noqa: SIM115
            process = subprocess.Popen(
                [*command, f"--name={name}", proof, f"--wait={WAIT}", *attackers.flags()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"OMP_NUM_THREADS": "1"} | dict(os.environ),
                start_new_session=True,
            )
            self._started[name] = process, log

    def last_words(self, name: str) -> str | None:
        process, log = self._started[name]
        if process.poll() is None:
            return None
        log.seek(0)
        return log.read().decode(errors="replace").strip().rpartition("\n")[2]

    def remove(self, names: Sequence[str]) -> None:
        marks = {f"--name={name}" for name in names}
        for process in psutil.process_iter(["cmdline"]):
            words = process.info["cmdline"] or []
            if words[3:5] == ["byzmd", "worker"] and marks.intersection(words):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        if cluster := self.operator.cluster:
            invited = set(cluster.register().invited.values())
            cluster.revoke([name for name in names if name in invited])
        with contextlib.suppress(RunError):  # The master has gone, and the seats with it.
            self.operator.dismiss(names)
