"""`byzmd worker`."""

from dataclasses import replace
from pathlib import Path

from byzmd.cli.options import JSON_LOGS, argument, option, switch
from byzmd.common import InputError, specs
from byzmd.common.brief import BUILT_IN_PROBLEMS
from byzmd.common.problems import Source

CONTROL = "This site's control"
NOT_SETTINGS = ("problem", "data", "encoding", "keep_seat", "json_logs")


def worker(
    address: str | None = argument("[HOST:PORT]", "The master's address; an invite has one."),
    invite: Path | None = option("FILE", "The file that byzmd invite wrote."),
    name: str | None = option("", "Without an invite: its name; by default HOST-PID."),
    data: Path | None = option("", "This worker's own table or data."),
    encoding: str | None = option("NAME", "Of the table, such as cp1252; by default UTF-8."),
    problem: str | None = option("FILE.py:NAME", "Your own problem, from this disk."),
    out: Path | None = option("DIR", "Keep the final model."),
    attack: str | None = option("NAME[:ARG]", "For tests: misbehave."),
    attack_from: int = option("ROUND", "Be honest before this round.", default=1, min=1),
    target: list[str] | None = option("COLUMN", "Allow only this target; repeatable.", CONTROL),
    ignore: list[str] | None = option("COLUMN", "Never disclose this column; repeatable.", CONTROL),
    policy: Path | None = option("FILE", "What this site allows, as TOML.", CONTROL),
    epsilon: float | None = option("E", "The most that all runs on this data may cost.", CONTROL),
    delta: float | None = option("D", "The δ of that ceiling; by default 1e-5.", CONTROL),
    ledger: Path | None = option("FILE", "Keep the ε spent here, not in DATA.ledger.", CONTROL),
    audit: Path | None = option("FILE", "Record here what was asked and disclosed.", CONTROL),
    stay: bool = switch("--stay", "Serve run after run.", CONTROL),
    keep_seat: bool = switch("--keep-seat", "On SIGTERM keep the seat, and exit with 143."),
    insecure: bool = switch("--insecure", "Plain text, for a trusted network."),
    proxy: str | None = option("URL", "An HTTP proxy; by default that of $HTTPS_PROXY."),
    wait: float = option("SECONDS", "How long to go on dialling the master.", default=3600, min=0),
    keepalive: float = option("SECONDS", "Between two pings.", default=20, min=0.1, max=3600),
    json_logs: bool = JSON_LOGS,
) -> None:
    """Run one worker. It exits when the run ends, unless told to --stay."""
    flags = {key: x for key, x in locals().items() if key not in NOT_SETTINGS and x is not None}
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
