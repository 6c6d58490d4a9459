"""Job files: the job's settings as TOML."""

import contextlib
import re
from collections.abc import Collection
from pathlib import Path

import tomli_w

from byzmd.common import InputError, Record, specs
from byzmd.common.files import check_format
from byzmd.common.files.typed import parse_toml, read_typed
from byzmd.common.job import KEYS, Job
from byzmd.common.weighting import EQUAL

FORMAT = 2
FORMAT_1_DEFAULTS = {"weighting": EQUAL}
"""What a file of format 1 meant by leaving these out."""
MAX_MIB = 1
PATH_KEYS = ("data", "schema", "test_data", "trusted_data", "init", "out", "tensorboard")
NOT_STORED = ("out", "resume", "allow_changed_data")
CODE_KEYS = ("problem", "defense", "attack")
_UNDECODED = "[\ud800-\udfff]"
"""What Python makes of the bytes of a path or an argument that are not UTF-8."""


def read_job_file(path: Path) -> Record:
    """The settings in a job file. Its paths start from the file's own folder."""
    settings, version = read_settings(path, KEYS, FORMAT)
    return anchored(FORMAT_1_DEFAULTS | settings if version == 1 else settings, path.parent)


def read_settings(path: Path, known: Collection[str], newest: int) -> tuple[Record, int]:
    """The `known` keys of a flat TOML file, however they are spelled, and the file's format."""
    settings: Record = {}
    for typed, value in parse_toml(path, read_typed(path, MAX_MIB)).items():
        key = typed.strip().lower().replace("-", "_").replace(" ", "_")
        if isinstance(value, dict):
            raise InputError(f"{path}: settings stand at the top level; remove [{typed}]")
        if key in settings:
            raise InputError(f"{path}: {key} is set twice")
        if key not in known and key != "format":
            raise InputError(f"{path}: {specs.unknown('setting', typed, known)}")
        settings[key] = value
    version = settings.pop("format", newest)
    check_format(path, version, newest)
    return settings, version


def read_stored_job(path: Path) -> Record:
    """The job of a run folder. It ends with its seed, so one that was cut short is known."""
    with contextlib.suppress(OSError):  # `read_job_file` has the words for that.
        if not re.search(rb"(?m)^seed = \d+\s*\n", path.read_bytes()):
            raise InputError(
                f"{path} is cut short: it lacks its last line, the seed. Nothing was changed; "
                "restore the file from a backup"
            )
    return read_job_file(path)


def anchored(settings: Record, folder: Path) -> Record:
    """`settings` with every file that they name as an absolute path, starting from `folder`."""

    def absolute(name: str) -> str:
        return str((folder / Path(name.strip()).expanduser()).resolve())

    def absolute_code(name: str) -> str:
        """Each FILE.py of FILE.py:NAME+FILE.py:NAME."""
        return re.sub(r"(?<![^+])[^+]*?\.py(?=:)", lambda file: absolute(file[0]), name)

    ways = dict.fromkeys(PATH_KEYS, absolute) | dict.fromkeys(CODE_KEYS, absolute_code)
    texts = {key: text for key, text in settings.items() if isinstance(text, str)}
    return settings | {key: ways[key](texts[key]) for key in texts.keys() & ways}


def stored_settings(job: Job) -> Record:
    """What a run folder keeps of its job: enough to run it again from anywhere."""
    settings = anchored(job.settings(), Path.cwd())
    return {key: value for key, value in settings.items() if key not in NOT_STORED}


def job_text(job: Job) -> str:
    text = tomli_w.dumps({"format": FORMAT} | stored_settings(job))
    if line := re.search(f"(?m)^.*{_UNDECODED}.*$", text):
        raise InputError(
            f"job.toml cannot hold {line[0].strip()!a}, which is not UTF-8; rename that file, "
            "folder or column"
        )
    return text
