"""The version that every stored format carries."""

from pathlib import Path

from byzmd.common.errors import InputError


def check_format(path: Path | str, found: object, known: int) -> None:
    if found not in range(1, known + 1):
        raise InputError(
            f"{path} has format {found!r}, and this byzmd reads format {known}: upgrade byzmd"
        )
