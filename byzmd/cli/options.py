"""How an option is declared, and the options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from byzmd.cli.console import start_logging

NETWORK, OUTPUT = "Network", "Output"


def option(metavar: str, text: str, panel: str | None = None, *names: str, **more: Any) -> Any:
    """An option that takes a value. Its `panel` is the heading over it in the help."""
    return typer.Option(*names, metavar=metavar or None, help=text, rich_help_panel=panel, **more)


def switch(name: str, text: str, panel: str | None = None, **more: Any) -> Any:
    return option("", text, panel, name, **more)


def argument(metavar: str, text: str, **more: Any) -> Any:
    return typer.Argument(metavar=metavar, help=text, **more)


Json = Annotated[
    bool, switch("--json", "Print the result, and nothing else, on standard output.", OUTPUT)
]
JsonLogs = Annotated[
    bool,
    switch(
        "--json-logs", "Write the log as one JSON object a line.", OUTPUT, callback=start_logging
    ),
]
ClusterFolder = Annotated[
    Path | None,
    option(
        "DIR",
        "The cluster folder, which holds the credentials; by default ./cluster.",
        NETWORK,
        envvar="BYZMD_CLUSTER",
    ),
]
Insecure = Annotated[
    bool,
    switch("--insecure", "Plain text and self-declared names, for a trusted network.", NETWORK),
]
Encoding = Annotated[
    str | None, option("NAME", "The encoding of FILE, such as cp1252 or utf-16; by default UTF-8.")
]
