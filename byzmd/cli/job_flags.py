"""The job's flags, derived from its one description."""

import inspect
from collections.abc import Callable, Collection
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from byzmd.api import merged_settings
from byzmd.cli.options import argument, option
from byzmd.common.job import KEYS, flag

Command = Callable[..., None]
JobFile = Annotated[
    Path | None, argument("[JOB.toml]", "Settings; a flag overrides them.", show_default=False)
]


def job_command(
    function: Command,
    without: Collection[str] = (),
    hidden: Collection[str] = (),
    calls: Command | None = None,
) -> Command:
    """Give `function(settings, ...)` the job file and every job flag but those `without`.

    It also gets the options of the function that it `calls`, to pass them on.
    """
    keys = [key for key in KEYS if key not in without]

    def command(job_file: Path | None, **arguments: Any) -> None:
        flags = {key: arguments.pop(key) for key in keys}
        flags = {key: value for key, value in flags.items() if value not in (False, [])}
        function(merged_settings(job_file, flags), **arguments)

    added = {"job_file": JobFile} | {key: _option(key, key in hidden) for key in keys}
    parameters = [
        Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None, annotation=annotation)
        for name, annotation in added.items()
    ]
    for owner in filter(None, (function, calls)):
        own = inspect.signature(owner).parameters.values()
        parameters += [one for one in own if one.default is not one.empty]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command


def _option(key: str, hidden: bool) -> Any:
    """Values stay text here: the job validates them, alike from a flag, a file or Python."""
    field: Any = KEYS[key]
    extra, default = field.json_schema_extra, field.default
    worth_showing = key != "problem" and type(default) in (int, float, str) and default
    looks = {"hidden": hidden, "show_default": str(default) if worth_showing else False}
    kind = {bool: bool, tuple: list[str]}.get(type(default), str)
    declared = option(extra["metavar"], field.description, extra["panel"], flag(key), **looks)
    return Annotated[kind | None, declared]
