"""The job's flags, derived from its one description."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from byzmd.api import merged_settings
from byzmd.common.job import KEYS, flag

Json = Annotated[
    bool,
    typer.Option(
        "--json",
        help="Print the result, and nothing else, on standard output.",
        rich_help_panel="Output",
    ),
]
Dashboard = Annotated[
    str | None,
    typer.Option(
        metavar="[HOST:]PORT",
        help="Serve the live page and /metrics; on loopback unless a host is given.",
        rich_help_panel="Output",
    ),
]
KeepDashboard = Annotated[
    bool,
    typer.Option(
        "--keep-dashboard",
        help="Keep the page up after training, until Ctrl-C.",
        rich_help_panel="Output",
    ),
]
Slices = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="Split the model's coordinates over N Ray actors, for one too large for a machine.",
        rich_help_panel="Network",
    ),
]
Ray = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="The Ray cluster for --slices; by default one is started on this machine.",
        rich_help_panel="Network",
    ),
]
_JobFile = Annotated[
    Path | None,
    typer.Argument(
        metavar="[JOB.toml]", help="Settings; a flag overrides them.", show_default=False
    ),
]


def job_command(
    function: Callable[..., None], without: Collection[str] = (), hidden: Collection[str] = ()
) -> Callable[..., None]:
    """Give `function(settings, ...)` the job file and every job flag but those `without`."""
    keys = [key for key in KEYS if key not in without]

    def command(job_file: Path | None, **arguments: Any) -> None:
        flags = {key: arguments.pop(key) for key in keys}
        flags = {key: value for key, value in flags.items() if value not in (False, [])}
        function(merged_settings(job_file, flags), **arguments)

    own = list(inspect.signature(function, eval_str=True).parameters.values())[1:]
    parameters = [
        _parameter("job_file", _JobFile),
        *(_parameter(key, _option(key, KEYS[key], key in hidden)) for key in keys),
        *(parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own),
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__name__, command.__doc__ = function.__name__, function.__doc__
    return command


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=annotation)


def _option(key: str, field: FieldInfo, hidden: bool) -> Any:
    """Values stay text here: the job validates them, alike from a flag, a file or Python."""
    extra: Any = field.json_schema_extra
    default = field.default
    worth_showing = key != "problem" and type(default) in (int, float, str) and default
    option = typer.Option(
        flag(key),
        help=field.description,
        hidden=hidden,
        metavar=extra["metavar"] or None,
        rich_help_panel=extra["panel"],
        show_default=str(default) if worth_showing else False,
    )
    kind = {bool: bool, tuple: list[str]}.get(type(default), str)
    return Annotated[kind | None, option]
