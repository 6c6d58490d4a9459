"""`byzmd inject`."""

import contextlib
import sys
import tempfile
from pathlib import Path

import typer

from byzmd.cli.credentials import find_operator
from byzmd.cli.options import CLUSTER, INSECURE, argument, option, switch
from byzmd.cli.worker import own_source
from byzmd.common import InputError, listed, log
from byzmd.deploy import injection
from byzmd.deploy.processes import Processes
from byzmd.worker.attacks import make_attack

MOST = 1000


def inject(
    address: str | None = argument("[HOST:PORT]", "By default the cluster's, or this machine's."),
    attack: str | None = option("NAME[:ARG]", "What they do, such as gaussian:10."),
    count: int | None = option("N", "By default one; with --remove, all.", min=1, max=MOST),
    attack_from: int = option("ROUND", "Be honest before this round.", default=1, min=1),
    data: Path | None = option("FILE", "Their table; without one, made-up rows."),
    problem: str | None = option("FILE.py:NAME", "The job's problem, if your own."),
    remove: bool = switch("--remove", "Take injected workers away."),
    yes: bool = switch("--yes", "Warn of too many, but do not ask."),
    docker: bool = switch("--docker", "As containers in the running compose cluster."),
    project: str | None = option("NAME", "For --docker: which one.", envvar="COMPOSE_PROJECT_NAME"),
    cluster: Path | None = CLUSTER,
    insecure: bool = INSECURE,
) -> None:
    """Add malicious workers to a running cluster, or take them away again."""
    if docker and address:
        raise InputError("--docker finds its master itself: leave out the address")
    if docker and (data or problem):
        raise InputError("a container gets the cluster's own rows: drop --data and --problem")
    if not remove:
        if not attack:
            raise InputError("give --attack NAME, such as --attack gaussian:10, or else --remove")
        if not (docker and ".py" in attack):  # A container finds that file in its own /job.
            make_attack(attack)
        own_source(problem, data)
    with contextlib.ExitStack() as held:
        if docker:
            from byzmd.deploy.containers import compose_cluster

            host: injection.Host = held.enter_context(compose_cluster(project))
        else:
            scratch = held.enter_context(tempfile.TemporaryDirectory(prefix="byzmd-"))
            host = Processes(find_operator(address, cluster, insecure), Path(scratch))
        if remove:
            names = injection.withdraw(host, count)
            print(f"Removed {listed(names)}." if names else "No injected worker is there.")
        else:
            if warning := injection.danger(state := host.status(), count or 1):
                log.warning("%s", warning)
            injection.check_room(state, count or 1)
            if warning and not yes and sys.stdin.isatty() and sys.stderr.isatty():
                typer.confirm("Inject them all the same?", abort=True, err=True)
            given = {"attack": attack, "attack-from": attack_from, "data": data, "problem": problem}
            flags = [f"--{key}={value}" for key, value in given.items() if value]
            names = injection.inject(host, flags, count or 1)
            print(f"Injected {listed(names)}, with attack {attack}.")
