"""How byzmd stores a file: for its owner alone, whole or not at all, and with its format's version.

What it writes tells of its users' rows or holds their keys. On Windows a file has the permissions
of its folder instead.
"""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path
from safetensors import SafetensorError

from byzmd.common import InputError, RunError

FILE, FOLDER = 0o600, 0o700
READER_SECONDS = 5.0
"""Windows replaces no file that is open elsewhere, as in a page's reader or a virus scanner."""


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
        with suppress(OSError):
            if path.is_file():
                path.chmod(path.stat().st_mode & FILE)


def writing(path: Path | str) -> AbstractContextManager[None]:
    """Report a failure to write, such as a full disk, as a RunError that names `path`."""
    return RunError.guard(f"cannot write {path}:", OSError, SafetensorError)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a private draft to write, which takes the place of `path` once it is safely on disk."""
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        try:
            draft.unlink(missing_ok=True)
            draft.touch(FILE, exist_ok=False)
            yield draft
            _put_in_place(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def check_writable(folder: Path, flag: str) -> None:
    """Make `folder`, and find out now whether it takes files: not after hours of training."""
    with InputError.guard(f"{flag} {folder} cannot be written to:", OSError):
        make_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"?")


def remove_drafts(folder: Path) -> None:
    """Those of a process that was killed. The second kind is safetensors' own."""
    for draft in (*folder.glob(".*.draft"), *folder.glob(".tmp??????")):
        draft.unlink()


def _put_in_place(draft: Path, path: Path) -> None:
    if sys.platform == "win32":
        from byzmd.common.files.locks import retrying

        _sync(draft, os.O_RDWR)
        retrying(READER_SECONDS, lambda error: type(error) is PermissionError)(draft.replace, path)
    else:
        _sync(draft, os.O_RDONLY)
        draft.replace(path)
        _sync(path.parent, os.O_RDONLY)


def _sync(path: Path, access: int) -> None:
    descriptor = os.open(path, access)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def state_folder() -> Path:
    """On Linux $XDG_STATE_HOME/byzmd, or else ~/.local/state/byzmd. It may not exist yet."""
    return user_state_path("byzmd", appauthor=False)


def stored_secret() -> bytes:
    """This user's own, made when it is first needed. With a read-only home it does not last."""
    path, secret = state_folder() / "secret", secrets.token_hex()
    with suppress(OSError):
        make_folder(path.parent)
        with private_file(path).open("a") as file:  # Of two that start at once, the first counts.
            file.write("" if file.tell() else secret)
        return path.read_bytes()[: len(secret)]
    return secret.encode()


def check_format(path: Path | str, found: object, known: int) -> None:
    if found not in range(1, known + 1):
        raise InputError(
            f"{path} has format {found!r}, and this byzmd reads format {known}: upgrade byzmd"
        )
