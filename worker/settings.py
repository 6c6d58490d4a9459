"""A worker from its owner's settings, which are the flags of `byzmd worker`."""

import math
import os
import re
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from byzmd.common import InputError, check_name
from byzmd.common.brief import LOOP_PRIVACY
from byzmd.common.files import check_writable
from byzmd.common.files.model_folder import MODEL, SCHEMA
from byzmd.common.problems import Source
from byzmd.common.wire import KEEPALIVE, is_loopback
from byzmd.worker.attacks import make_attack
from byzmd.worker.attacks.coalition import Plan
from byzmd.worker.attacks.impostor import Impostor
from byzmd.worker.compute.workload import Workload
from byzmd.worker.link.client import Worker
from byzmd.worker.link.connection import Link, check_proxy
from byzmd.worker.runner import make_worker
from byzmd.worker.site.audit import Audit
from byzmd.worker.site.policy import Policy
from byzmd.worker.site.site import Site

if TYPE_CHECKING:
    from byzmd.common.credentials.invite import Invite


def configure(
    source: Source,
    address: str | None = None,
    invite: Path | None = None,
    name: str | None = None,
    out: Path | None = None,
    attack: str | None = None,
    attack_from: int = 1,
    target: Sequence[str] = (),
    ignore: Sequence[str] = (),
    policy: Path | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    ledger: Path | None = None,
    audit: Path | None = None,
    stay: bool = False,
    insecure: bool = False,
    proxy: str | None = None,
    wait: float = Link.wait,
    keepalive: float = KEEPALIVE,
) -> Worker:
    unnamed = invite is None and name is None
    if invite is None:
        held, address = None, _plain_address(address, insecure)
        name = check_name(_default_name() if name is None else name)
    else:
        held = _read_invite(invite, name, insecure)
        address, name = address or held.address, held.name
    patience = math.inf if stay else wait
    link = Link(address.strip(), held, proxy and check_proxy(proxy), keepalive, patience)
    plan = Plan(make_attack(attack), attack_from) if attack else None
    data = source.data
    if out is not None:
        if any((out / file).exists() for file in (MODEL, SCHEMA)) and not stay:
            raise InputError(f"{out} already holds a model or a {SCHEMA}: choose another --out")
        check_writable(out, "--out")
    flags = Policy(target=(*target,), ignore=(*ignore,), epsilon=epsilon, delta=delta)
    allowed = (Policy.read(policy) if policy else Policy()).narrowed(flags)
    if source.loop and allowed.ceiling:
        raise InputError(LOOP_PRIVACY)
    site = Site(Audit(name, audit), allowed, ledger, out, stay, data, None if unnamed else name)
    site.check()
    # To be honest, an attacker needs real rows.
    kind = Impostor if plan and not (data or source.loop) and attack_from == 1 else Workload
    return make_worker(name, link, source, plan, site, kind=kind, unnamed=unnamed)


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
