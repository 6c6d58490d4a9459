"""How an option is declared, and the options that several commands share."""

from typing import Any

import typer

from byzmd.cli.console import start_logging

NETWORK, OUTPUT = "Network", "Output"


def option(metavar: str, text: str, panel: str | None = None, *names: str, **more: Any) -> Any:
    """The default of a parameter that takes a value. `panel` is its heading in the help."""
    looks: dict[str, Any] = {"metavar": metavar or None, "help": text, "rich_help_panel": panel}
    return typer.Option(more.pop("default", None), *names, **looks, **more)


def switch(name: str, text: str, panel: str | None = None, **more: Any) -> Any:
    return option("", text, panel, name, default=False, **more)


def argument(metavar: str, text: str) -> Any:
    """It may be left out if its `metavar` is in brackets."""
    default = None if metavar.startswith("[") else ...
    return typer.Argument(default, metavar=metavar, help=text, show_default=False)


JSON = switch("--json", "Print the result, and nothing else, on standard output.", OUTPUT)
JSON_LOGS = switch("--json-logs", "Log one JSON object a line.", OUTPUT, callback=start_logging)
CLUSTER = option("DIR", "The credentials; by default ./cluster.", NETWORK, envvar="BYZMD_CLUSTER")
INSECURE = switch("--insecure", "Plain text and unproved names, for a trusted network.", NETWORK)
ENCODING = option("NAME", "The table's encoding, such as cp1252 or utf-16; by default UTF-8.")
