"""Locks between processes, on a folder or an empty file. One ends with its holder's process.

portalocker's own `Lock` cannot lock a folder, and would leave a file in it.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import portalocker
from portalocker import AlreadyLocked, LockFlags
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from byzmd.common.files import FILE

STAND_IN = ".lock"
"""Windows cannot lock a folder, so there this file in it is locked."""
PROBE_SECONDS = 0.2
"""`is_locked` holds a lock for an instant, so a taker asks for at least this long."""
PAUSE = 0.02
"""Seconds between two tries."""


def retrying(seconds: float, may_pass: Callable[[BaseException], bool]) -> Retrying:
    """For what another process is about to let go of. After `seconds` it raises the last error."""
    retry, stop = retry_if_exception(may_pass), stop_after_delay(seconds)
    return Retrying(retry=retry, stop=stop, wait=wait_fixed(PAUSE), reraise=True)


@contextlib.contextmanager
def locking(path: Path, seconds: float = PROBE_SECONDS) -> Iterator[bool]:
    """False if another process still has the lock after so many seconds. It leaves no file."""
    is_folder = (target := _target(path)).is_dir()
    descriptor = os.open(target, os.O_RDONLY if is_folder else os.O_RDWR | os.O_CREAT, FILE)
    try:
        yield _take(descriptor, seconds, LockFlags.EXCLUSIVE)
    finally:
        os.close(descriptor)
        if not is_folder:
            with contextlib.suppress(OSError):  # Windows keeps one that another process has open.
                target.unlink()


def is_locked(path: Path) -> bool:
    """It needs no right to write. False also on a file system that has no locks."""
    with contextlib.suppress(OSError, portalocker.LockException):
        descriptor = os.open(_target(path), os.O_RDONLY)
        try:
            return not _take(descriptor, 0, LockFlags.SHARED)
        finally:
            os.close(descriptor)
    return False


def _take(descriptor: int, seconds: float, how: LockFlags) -> bool:
    patiently = retrying(seconds, lambda error: isinstance(error, AlreadyLocked))
    try:
        patiently(portalocker.lock, descriptor, how | LockFlags.NON_BLOCKING)
    except AlreadyLocked:
        return False
    return True


def _target(path: Path) -> Path:
    return path / STAND_IN if sys.platform == "win32" and path.is_dir() else path
