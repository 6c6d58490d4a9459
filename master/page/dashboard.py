"""Starting and stopping the live page.

It has a process of its own, so its readers never hold the master's interpreter lock.
"""

import contextlib
import errno
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict

from byzmd.common import InputError, RunError, log
from byzmd.common.files.locks import retrying
from byzmd.common.job import Job
from byzmd.common.process import helper_environment, start_python
from byzmd.common.wire import split_address
from byzmd.master.record.state import RunState

SERVER = ["-P", "-m", "byzmd.master.page.server"]
FAREWELL = 3.0
"""Seconds that the page's process gets to show an open page how the run ended."""


@contextlib.contextmanager
def serving(address: str, job: Job, keep: bool) -> Iterator[None]:
    """Serve the page of `job` at [HOST:]PORT. To `keep` it is to wait for Ctrl-C at the end."""
    if sys.platform == "win32":  # The page's process inherits its socket.
        raise InputError("--dashboard does not work on Windows: byzmd report writes the same page")
    assert job.out is not None
    host, listener = _listen(address)
    with listener:
        reachable = "localhost" if host in ("0.0.0.0", "[::]") else host
        url = f"http://{reachable}:{listener.getsockname()[1]}/"
        folder = str(job.out.resolve())
        orders = {"listener": listener.fileno(), "folder": folder, "job": job.settings()}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "bufsize": 0}
        process = start_python(SERVER, helper_environment(), pass_fds=[listener.fileno()], **pipes)
    os.setpriority(os.PRIO_PROCESS, process.pid, min(19, os.getpriority(os.PRIO_PROCESS, 0) + 5))
    assert process.stdin is not None
    try:
        process.stdin.write(json.dumps(orders).encode() + b"\n")
        log.info("the live page is at %s", url, extra={"fields": {"event": "page", "url": url}})
        yield
    finally:
        ending = RunState.after(sys.exception(), 0)
        with contextlib.suppress(OSError, KeyboardInterrupt):
            process.stdin.write(json.dumps(asdict(ending)).encode() + b"\n")
            # A wrong setting, or a stop that was asked for, leaves nothing to look at.
            if keep and ending.name != "stopped" and not isinstance(sys.exception(), InputError):
                cause = f"the run has failed: {ending.cause}; " if ending.cause else ""
                log.info("%sthe page stays up at %s until Ctrl-C", cause, url)
                while True:  # A signal that lands on another thread would not end one long sleep.
                    time.sleep(0.2)
        process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(FAREWELL)
        process.kill()
        process.wait()


def _listen(address: str) -> tuple[str, socket.socket]:
    """The page of a master that was just killed may still hold the port, for its farewell."""
    text = address.strip().removeprefix(":")
    patiently = retrying(FAREWELL, lambda error: getattr(error, "errno", 0) == errno.EADDRINUSE)
    try:
        host, port = split_address(f"127.0.0.1:{text}" if text.isdigit() else text)
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        return host, patiently(socket.create_server, (host.strip("[]"), port), family=family)
    except InputError:
        raise InputError(f"--dashboard {address!r}: write PORT or HOST:PORT, as in 8080") from None
    except OSError as error:
        code = error.errno or 0
        cause = os.strerror(code).lower() if code > 0 else "unknown host"
        raise RunError(
            f"cannot serve the page on {host}:{port}: {cause}. "
            "Choose another with --dashboard; port 0 takes any free one"
        ) from None
