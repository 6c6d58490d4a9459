"""Locks between processes, on a folder or an empty file. One ends with its holder's process.

portalocker's own `Lock` cannot lock a folder, and would leave a file in it.
"""

import contextlib
import os
import sys
from pathlib import Path

import portalocker
from portalocker import AlreadyLocked, LockFlags

from byzmd.common.files import private
from byzmd.common.retries import retrying

STAND_IN = ".lock"
"""Windows cannot lock a folder, so there this file in it is locked."""
PROBE_SECONDS = 0.2
"""`is_locked` holds a lock for an instant, so a taker asks for at least this long."""


def open_lock(path: Path) -> int:
    """A descriptor for `take_lock` and `close_lock`."""
    target = _target(path)
    return os.open(target, os.O_RDONLY if target.is_dir() else os.O_RDWR | os.O_CREAT, private.FILE)


def take_lock(descriptor: int, seconds: float = PROBE_SECONDS, shared: bool = False) -> bool:
    """False if another process still has the lock after so many seconds."""
    flags = (LockFlags.SHARED if shared else LockFlags.EXCLUSIVE) | LockFlags.NON_BLOCKING
    patiently = retrying(seconds, lambda error: isinstance(error, AlreadyLocked))
    try:
        patiently(portalocker.lock, descriptor, flags)
    except AlreadyLocked:
        return False
    return True


def close_lock(descriptor: int, path: Path) -> None:
    """Let go, and leave no file behind. Windows keeps one that another process has open."""
    os.close(descriptor)
    if not (target := _target(path)).is_dir():
        with contextlib.suppress(OSError):
            target.unlink()


def is_locked(path: Path) -> bool:
    """It needs no right to write. False also on a file system that has no locks."""
    with contextlib.suppress(OSError, portalocker.LockException):
        descriptor = os.open(_target(path), os.O_RDONLY)
        try:
            return not take_lock(descriptor, 0, shared=True)
        finally:
            os.close(descriptor)
    return False


def _target(path: Path) -> Path:
    return path / STAND_IN if sys.platform == "win32" and path.is_dir() else path
