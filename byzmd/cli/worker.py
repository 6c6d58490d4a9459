"""`byzmd worker`."""

import math
import os
import re
import socket
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from byzmd.cli.options import JsonLogs, argument, option, switch
from byzmd.common import specs
from byzmd.common.brief import BUILT_IN_PROBLEMS
from byzmd.common.errors import InputError
from byzmd.common.files.atomic import check_writable
from byzmd.common.files.model_folder import MODEL
from byzmd.common.names import check_name
from byzmd.common.problems import Source
from byzmd.common.wire import is_loopback

if TYPE_CHECKING:
    from byzmd.common.credentials.invite import Invite


CONTROL = "This site's control"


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
    from byzmd.worker.attacks import make_attack
    from byzmd.worker.attacks.coalition import Plan
    from byzmd.worker.compute.workload import Workload
    from byzmd.worker.link.connection import Link
    from byzmd.worker.link.proxies import check_proxy
    from byzmd.worker.runner import make_worker, run_workers
    from byzmd.worker.site.audit import Audit
    from byzmd.worker.site.policy import Policy
    from byzmd.worker.site.site import Site

    unnamed = invite is None and name is None
    if invite is None:
        held, address = None, _plain_address(address, insecure)
        name = check_name(_default_name() if name is None else name)
    else:
        held = _read_invite(invite, name, insecure)
        address, name = address or held.address, held.name
    link = Link(
        address.strip(), held, proxy and check_proxy(proxy), keepalive, math.inf if stay else wait
    )
    plan = Plan(make_attack(attack), attack_from) if attack else None
    source = replace(own_source(problem, data), encoding=encoding)
    if out is not None:
        if (out / MODEL).exists() and not stay:
            raise InputError(f"{out} already holds a model: choose another --out")
        check_writable(out, "--out")
    flags = Policy(
        target=tuple(target or ()), ignore=tuple(ignore or ()), epsilon=epsilon, delta=delta
    )
    allowed = (Policy.read(policy) if policy else Policy()).narrowed(flags)
    site = Site(Audit(name, audit), allowed, ledger, out, stay, data, None if unnamed else name)
    site.check()
    kind = Workload
    if plan and data is None and attack_from == 1:  # To be honest at first, it needs real rows.
        from byzmd.worker.attacks.impostor import Impostor

        kind = Impostor
    made = make_worker(name, link, source, plan, site, kind=kind, unnamed=unnamed)
    run_workers([made], keep_seat=keep_seat)


def _plain_address(address: str | None, insecure: bool) -> str:
    if address is None or address.endswith(".invite"):
        raise InputError("give --invite FILE, or the HOST:PORT of a master without credentials")
    if not (is_loopback(address) or insecure):
        raise InputError(
            f"{address} is not loopback, and this worker has no certificate: give --invite FILE, "
            "or on a trusted network --insecure, as the master must too"
        )
    return address


def _read_invite(path: Path, name: str | None, insecure: bool) -> "Invite":
    from byzmd.common.credentials.invite import Invite

    if insecure:
        raise InputError("--invite means TLS, and --insecure plain text: give one of them")
    invite = Invite.read(path)
    invite.check_dates()
    if name not in (None, invite.name):
        raise InputError(f"the certificate in {path} makes this worker {invite.name}: drop --name")
    return invite


def _default_name() -> str:
    host = re.sub(r"[^A-Za-z0-9-]", "", socket.gethostname().split(".")[0]).strip("-")
    return f"{host[:50] or 'worker'}-{os.getpid()}"


def own_source(problem: str | None, data: Path | None) -> Source:
    """Mistakes show now, and not when the master has at last come up."""
    if data is not None and not data.exists():
        raise InputError(f"--data {data}: no such file or folder")
    if problem is None or problem.lower() in BUILT_IN_PROBLEMS:  # The master names a built-in one.
        return Source(None, data)
    specs.load(problem)
    return Source(problem, data)
