"""The small files that hold credentials."""

from pathlib import Path

from byzmd.common.errors import InputError
from byzmd.common.files.atomic import replacing

MAX_BYTES = 2**20


def read_text(path: Path) -> str:
    """Bytes that are not text pass, for the parser to say what the file should have been."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path} is over 1 MiB, too large for credentials")
    return text


def write_private(path: Path, text: str) -> None:
    """Write a file that nobody but its owner can read, at any moment.

    On Windows it has the permissions of its folder.
    """
    with replacing(path) as draft:
        draft.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
        draft.write_text(text, encoding="utf-8", newline="\n")
