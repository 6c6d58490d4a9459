"""What byzmd writes tells of its users' rows or holds their keys, so only its owner can read it.

On Windows a file has the permissions of its folder instead.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

FILE, FOLDER = 0o600, 0o700


def make_folder(path: Path) -> None:
    """One that exists stays as it is, since it may hold other things too."""
    path.mkdir(FOLDER, parents=True, exist_ok=True)


def private_file(path: Path) -> Path:
    """Make the file if it is missing, and return it, for anything that writes in place."""
    if not path.exists():
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT, FILE))
    restrict([path])
    return path


def restrict(paths: Iterable[Path]) -> None:
    """For files that a library or an earlier release made. Some file systems have no modes."""
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_file():
                path.chmod(path.stat().st_mode & FILE)
