"""The job's flags, derived from its one description."""

import inspect
from collections.abc import Callable, Collection
from inspect import Parameter
from pathlib import Path
from typing import Any

from byzmd.api import merged_settings
from byzmd.cli.options import argument, option
from byzmd.common.job import KEYS, flag

Command = Callable[..., None]
Keys = Collection[str]
JOB_FILE = argument("[JOB.toml]", "Settings; a flag overrides them.")


def job_command(
    function: Command, without: Keys = (), hidden: Keys = (), calls: Command | None = None
) -> Command:
    """Give `function(settings, ...)` the job file and every job flag but those `without`.

    It also gets the options of the function that it `calls`, to pass them on.
    """
    keys = [key for key in KEYS if key not in without]

    def command(job_file: Path | None, **arguments: Any) -> None:
        flags = {key: arguments.pop(key) for key in keys}
        flags = {key: value for key, value in flags.items() if value not in (False, [])}
        function(merged_settings(job_file, flags), **arguments)

    parameters = [
        _parameter("job_file", Path, JOB_FILE),
        *(_flag(key, key in hidden) for key in keys),
    ]
    for owner in filter(None, (function, calls)):
        own = inspect.signature(owner).parameters.values()
        parameters += [one for one in own if one.default is not one.empty]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command


def _flag(key: str, hidden: bool) -> Parameter:
    """Values stay text here: the job validates them, alike from a flag, a file or Python."""
    field: Any = KEYS[key]
    extra, default = field.json_schema_extra, field.default
    worth_showing = key != "problem" and type(default) in (int, float, str) and default
    looks = {"hidden": hidden, "show_default": str(default) if worth_showing else False}
    kind = {bool: bool, tuple: list[str]}.get(type(default), str)
    declared = option(extra["metavar"], field.description, extra["panel"], flag(key), **looks)
    return _parameter(key, kind, declared)


def _parameter(name: str, kind: Any, declared: Any) -> Parameter:
    place = Parameter.POSITIONAL_OR_KEYWORD
    return Parameter(name, place, default=declared, annotation=kind | None)
