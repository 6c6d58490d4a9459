"""`byzmd worker`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from byzmd.cli.options import JsonLogs, argument, option, switch
from byzmd.common import specs
from byzmd.common.brief import BUILT_IN_PROBLEMS
from byzmd.common.errors import InputError
from byzmd.common.problems import Source

CONTROL = "This site's control"
NOT_SETTINGS = ("problem", "data", "encoding", "keep_seat", "json_logs")


def worker(
    address: Annotated[
        str | None, argument("[HOST:PORT]", "The master's address; an invite has one.")
    ] = None,
    invite: Annotated[Path | None, option("FILE", "The file that byzmd invite wrote.")] = None,
    name: Annotated[
        str | None, option("", "Without an invite: its name; by default HOST-PID.")
    ] = None,
    data: Annotated[Path | None, option("", "This worker's own table or data.")] = None,
    encoding: Annotated[
        str | None, option("NAME", "Of the table, such as cp1252; by default UTF-8.")
    ] = None,
    problem: Annotated[
        str | None, option("FILE.py:NAME", "Your own problem, from this disk.")
    ] = None,
    out: Annotated[Path | None, option("DIR", "Keep the final model.")] = None,
    attack: Annotated[str | None, option("NAME[:ARG]", "For tests: misbehave.")] = None,
    attack_from: Annotated[int, option("ROUND", "Be honest before this round.", min=1)] = 1,
    target: Annotated[
        list[str] | None,
        option("COLUMN", "Allow only this column as the target; repeatable.", CONTROL),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        option("COLUMN", "Never describe or use this column; repeatable.", CONTROL),
    ] = None,
    policy: Annotated[
        Path | None, option("FILE", "What this site allows, as TOML.", CONTROL)
    ] = None,
    epsilon: Annotated[
        float | None,
        option("E", "The most privacy that all runs on this data may cost together.", CONTROL),
    ] = None,
    delta: Annotated[
        float | None, option("D", "The δ of that ceiling; by default 1e-5.", CONTROL)
    ] = None,
    ledger: Annotated[
        Path | None,
        option("FILE", "Where the privacy spent is kept; by default DATA.ledger.", CONTROL),
    ] = None,
    audit: Annotated[
        Path | None,
        option("FILE", "Add to this file what was asked, and what was disclosed.", CONTROL),
    ] = None,
    stay: Annotated[bool, switch("--stay", "Serve run after run.", CONTROL)] = False,
    keep_seat: Annotated[
        bool,
        switch("--keep-seat", "On SIGTERM keep the seat and exit with 143, to be started again."),
    ] = False,
    insecure: Annotated[bool, switch("--insecure", "Plain text, for a trusted network.")] = False,
    proxy: Annotated[
        str | None, option("URL", "An HTTP proxy; by default that of $HTTPS_PROXY.")
    ] = None,
    wait: Annotated[
        float, option("SECONDS", "How long to go on dialling the master.", min=0)
    ] = 3600,
    keepalive: Annotated[
        float, option("SECONDS", "Ping a quiet connection this often.", min=0.1, max=3600)
    ] = 20,
    json_logs: JsonLogs = False,
) -> None:
    """Run one worker. It exits when the run ends, unless told to --stay."""
    flags = {key: x for key, x in locals().items() if key not in NOT_SETTINGS}
    from byzmd.worker.runner import run_workers
    from byzmd.worker.settings import configure

    source = replace(own_source(problem, data), encoding=encoding)
    run_workers([configure(source, **flags)], keep_seat=keep_seat)


def own_source(problem: str | None, data: Path | None) -> Source:
    """Mistakes show now, and not when the master has at last come up."""
    if data is not None and not data.exists():
        raise InputError(f"--data {data}: no such file or folder")
    if problem is None or problem.lower() in BUILT_IN_PROBLEMS:  # The master names a built-in one.
        return Source(None, data)
    specs.load(problem)
    return Source(problem, data)
