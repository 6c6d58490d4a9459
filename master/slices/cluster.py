"""Reaching a Ray cluster, or starting one on this machine. Nothing else imports Ray first."""

import contextlib
import logging
import os
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import psutil

from byzmd.common import InputError, RunError

QUIET = {"RAY_IGNORE_UNHANDLED_ERRORS": "1", "GRPC_VERBOSITY": "NONE"}
"""When one slice fails, the calls to the others are dropped on purpose."""
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Keeps Ray's ports on loopback, on any system.
    "RAY_USAGE_STATS_ENABLED": "0",
    # A head would still report that its statistics are off. What is no URL opens no connection.
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",
}
REAPER = """
import contextlib, psutil, sys
processes = [one for one in psutil.process_iter() if str(one.pid) in sys.argv]
sys.stdin.read()
for process in processes:
    with contextlib.suppress(psutil.Error):
        process.kill()
"""
"""Kills those processes once its input closes, and no later one that has the same id. When the
master is killed, two of Ray's agents would stay, to tell the dead head that their node has died."""


@contextlib.contextmanager
def private_environment() -> Iterator[dict[str, str]]:
    """For starting a Ray that only this machine can reach, and that calls nobody.

    Even with its statistics off, Ray asks the clouds' metadata addresses where it runs, unless it
    finds a cluster's description in the home folder.
    """
    with tempfile.TemporaryDirectory(prefix="byzmd-ray-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n", encoding="utf-8")
        yield PRIVATE | {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """To the cluster at `address`, or else to a new one. A caller's own connection stays."""
    with contextlib.ExitStack() as stack:
        own = {} if address else stack.enter_context(private_environment())
        with patch.dict(os.environ, QUIET | own):
            _connect(address, stack)
        stack.enter_context(patch.dict(os.environ, QUIET))
        yield


def _connect(address: str | None, stack: contextlib.ExitStack) -> None:
    with InputError.guard("this needs Ray: install byzmd with the extra [ray]", ImportError):
        import ray
    if ray.is_initialized():
        return
    on_term = signal.getsignal(signal.SIGTERM)
    where = {"address": address} if address else {"address": "local", "include_dashboard": False}
    others = set(psutil.Process().children(recursive=True))
    unreached = f"cannot reach Ray at {address or 'this machine'}:"
    with RunError.guard(unreached, ConnectionError, ValueError, ray.exceptions.RayError):
        ray.init(**where, logging_level=logging.ERROR, log_to_driver=False)
    if not address:
        ids = [str(one.pid) for one in set(psutil.Process().children(recursive=True)) - others]
        reaper = [sys.executable, "-P", "-c", REAPER, *ids]
        stack.enter_context(subprocess.Popen(reaper, stdin=subprocess.PIPE, start_new_session=True))
    stack.callback(ray.shutdown)
    with contextlib.suppress(ValueError):  # Not the main thread, so Ray has not changed it either.
        signal.signal(signal.SIGTERM, on_term)  # Ray's would exit without saving.
