"""A Ray cluster of several nodes on this machine, which only this machine can reach."""

import contextlib
import os
import secrets
import sys
import tempfile
from pathlib import Path

import psutil
from support.processes import Process, free_address

from byzmd.master.slices.cluster import private_environment

RAY = (sys.executable, "-m", "ray.scripts.scripts", "start", "--block")
QUICK_TO_NOTICE = {
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "300",
    "RAY_health_check_failure_threshold": "3",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    "RAY_memory_monitor_refresh_ms": "0",
}
LOOPBACK = "127.0.0.2"
"""Ray would replace 127.0.0.1 by the machine's outside address."""
TO_THE_LOG = ("sh", "-c", 'exec "$@" >&2', "sh")


class RayCluster:
    """The head offers no CPU, so slices go to the nodes that `add_node` starts."""

    def __init__(self, stack, host=LOOPBACK):
        self.env = stack.enter_context(private_environment()) | QUICK_TO_NOTICE
        self.env |= {"PYTHONPATH": os.pathsep.join(sys.path), "RAY_AUTH_MODE": "token"}
        self.env["RAY_AUTH_TOKEN"] = secrets.token_hex()
        self.env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
        self._folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir="/tmp"))
        )
        port = free_address().split(":")[1]
        self.address, self._host, self.nodes = f"{host}:{port}", host, []
        stack.callback(self._stop)
        options = f"--head --port={port} --num-cpus=0 --include-dashboard=false"
        self._start([*options.split(), f"--temp-dir={self._folder}"], host)

    def add_node(self, host=None, prefix=()):
        return self._start(
            [f"--address={self.address}", "--num-cpus=1"], host or self._host, prefix
        )

    def kill(self, node):
        """As if its machine had lost power."""
        self.nodes.remove(node)
        processes = node.children()
        node.kill()
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def slices_on(self, node):
        found = []
        for process in node.children():
            with contextlib.suppress(psutil.Error):
                found += [process] * " ".join(process.cmdline()).startswith("ray::Slice")
        return found

    def _start(self, options, host, prefix=()):
        ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"]
        small = [f"--node-ip-address={host}", "--object-store-memory=300000000"]
        command = [*prefix, *TO_THE_LOG, *RAY, *options, *ports, *small]
        self.nodes.append(
            node := Process(command, self._folder, self.env | {"PYTHONUNBUFFERED": "1"})
        )
        node.wait_for("Ray runtime started")
        return node

    def _stop(self):
        for node in self.nodes[::-1]:
            self.kill(node)
