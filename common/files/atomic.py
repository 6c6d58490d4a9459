"""Writing files so that a crash leaves the old content or the new, never a part."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from byzmd.common.errors import InputError, RunError
from byzmd.common.files import private

READER_SECONDS = 5.0
"""Windows replaces no file that is open elsewhere, as in a page's reader or a virus scanner."""


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Report a failure to write, such as a full disk, as a RunError that names `path`."""
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise RunError(f"cannot write {path}: {getattr(error, 'strerror', 0) or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a private draft to write, which takes the place of `path` once it is safely on disk."""
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        try:
            draft.unlink(missing_ok=True)
            draft.touch(private.FILE, exist_ok=False)
            yield draft
            _put_in_place(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def check_writable(folder: Path, flag: str) -> None:
    """Make `folder`, and find out now whether it takes files: not after hours of training."""
    try:
        private.make_folder(folder)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"?")
    except OSError as error:
        raise InputError(f"{flag} {folder} cannot be written to: {error.strerror}") from None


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
