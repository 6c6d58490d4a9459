"""The command line. Only the module of the command that runs is imported."""

import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Collection

import typer

from byzmd.cli.console import start_logging
from byzmd.cli.options import switch
from byzmd.common import VERSION, ByzmdError, InputError, log
from byzmd.common.process import keep_freed_memory

COMMANDS = {
    **dict.fromkeys(("run", "simulate", "master"), "cli.train"),
    "worker": "cli.worker",
    **dict.fromkeys(("init", "invite", "revoke"), "cli.credentials"),
    **{name: f"cli.{name}" for name in ("inject", "status", "gauntlet", "summary")},
    **dict.fromkeys(("check", "predict", "export", "report"), "cli.files"),
    "compose-master": "cli.compose",
    "compose-worker": "deploy.compose.worker_main",
}
"""Each is the function of its name in that module."""
OMISSIBLE = ("docker", "joblib", "matplotlib", "openpyxl", "polars")
"""The dependencies that an image may be built without; see deploy/Dockerfile."""


def _root(version: bool = switch("--version", "Print the version.")) -> None:
    """Federated training that still works when workers crash, corrupt messages or lie."""
    if version:
        print(f"byzmd {VERSION}")
        raise typer.Exit


def make_app(asked: Collection[str] = ()) -> typer.Typer:
    """With only the command that is `asked` for, if any, so that a worker loads no master."""
    app = typer.Typer(
        callback=_root,
        invoke_without_command=True,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in [name for name in COMMANDS if name in asked] or COMMANDS:
        module = importlib.import_module(f"byzmd.{COMMANDS[name]}")
        app.command(hidden="compose" in name)(getattr(module, name.replace("-", "_")))
    return app


def _allow_any_text() -> None:
    """Paths, names and labels may hold letters that the locale or the console lacks."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        # Python has decoded the arguments already, and only a new start changes how.
        command = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def main() -> None:
    _allow_any_text()
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its failures are reported in plain words.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep_freed_memory()
    start_logging()
    try:
        gc.disable()  # Searching the libraries for garbage takes a fifth of a short command's time.
        app = make_app(sys.argv[1:2])
        gc.freeze()
        gc.enable()
        app(prog_name="byzmd", windows_expand_args=False)  # A * or $ may be in a name.
    except ByzmdError as error:
        failure = error
    except PermissionError as error:  # A run folder can be read by its owner alone.
        failure = InputError(f"{error.filename or 'this command'}: {error.strerror}")
    except ModuleNotFoundError as error:
        if error.name not in OMISSIBLE:
            raise
        failure = InputError(f"this needs {error.name}, which is not installed here")
    log.error("%s", failure)  # Or else `app` has ended the process.
    sys.exit(failure.exit_status)
