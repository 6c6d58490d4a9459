"""Reading the files that people type: jobs, policies and schemas."""

import re
import tomllib
import unicodedata
from pathlib import Path

from byzmd.common import InputError, Record


def read_typed(path: Path, most_mib: int | None = None, errors: str = "strict") -> str:
    most = most_mib * 2**20 if most_mib else None
    with (
        InputError.guard(f"{path}:", OSError),
        InputError.guard(f"{path} is not UTF-8 text; save it as UTF-8", UnicodeDecodeError),
        path.open(encoding="utf-8-sig", errors=errors) as file,
    ):
        text = file.read(most + 1 if most else -1)
    if most and len(text) > most:
        raise InputError(f"{path} is over {most_mib} MiB, too large for settings or credentials")
    return text


def parse_toml(path: Path, text: str) -> Record:
    """A file with no settings is refused, since a failed copy leaves one."""
    try:
        settings = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = _hint(text, str(error))
        raise InputError(f'{path} is not TOML (key = 1, key = "text"): {error}{hint}') from None
    if not settings:
        raise InputError(f"{path} holds no settings")
    return settings


def _hint(text: str, complaint: str) -> str:
    """For the faults that look right in an editor: a pasted space or quote, and a Windows path."""
    if not (place := re.search(r"line (\d+), column (\d+)\)$", complaint)):
        return ""
    line, column = text.split("\n")[int(place[1]) - 1], int(place[2]) - 1
    found = line[column : column + 1]
    if found.isalpha() and not found.isascii():
        return "; put text with such letters in quotes"
    if not found.isascii():
        return f"; a {unicodedata.name(found, ascii(found)).lower()} stands there, so retype it"
    if re.search(r'"[^"]*\\', line[: column + 1]):
        return "; put a path with backslashes in single quotes"
    return ""
