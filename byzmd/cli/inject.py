"""`byzmd inject`."""

import contextlib
import logging
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from byzmd.cli.credentials import ClusterFolder, Insecure, find_operator
from byzmd.cli.worker import own_source
from byzmd.common.errors import InputError
from byzmd.common.names import listed
from byzmd.deploy import injection
from byzmd.deploy.injection import Attackers, Host, withdraw
from byzmd.deploy.processes import Processes
from byzmd.worker.attacks import make_attack

log = logging.getLogger("byzmd")

MOST = 1000


def inject(
    address: Annotated[
        str | None,
        typer.Argument(
            metavar="[HOST:PORT]", help="The master; by default the cluster's, or 127.0.0.1:50051."
        ),
    ] = None,
    attack: Annotated[
        str | None, typer.Option(metavar="NAME[:ARG]", help="What they do, such as gaussian:10.")
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=MOST, help="By default one; with --remove, all."),
    ] = None,
    attack_from: Annotated[
        int, typer.Option(metavar="ROUND", min=1, help="Be honest before this round.")
    ] = 1,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Their table; without one, made-up rows.")
    ] = None,
    problem: Annotated[
        str | None, typer.Option(metavar="FILE.py:NAME", help="The job's problem, if your own.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take injected workers away.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Warn of too many, but do not ask.")] = False,
    docker: Annotated[
        bool, typer.Option("--docker", help="As containers in the running compose cluster.")
    ] = False,
    project: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", envvar="COMPOSE_PROJECT_NAME", help="With --docker: which cluster."
        ),
    ] = None,
    cluster: ClusterFolder = None,
    insecure: Insecure = False,
) -> None:
    """Add malicious workers to a running cluster, or take them away again."""
    if docker and address:
        raise InputError("--docker finds its master itself: leave out the address")
    place = _containers(project) if docker else _processes(address, cluster, insecure)
    if remove:
        with place as host:
            names = withdraw(host, count)
        print(f"Removed {listed(names)}." if names else "No injected worker is there.")
        return
    if attack is None:
        raise InputError("give --attack NAME, such as --attack gaussian:10, or else --remove")
    if not (docker and ".py" in attack):  # A container finds that file in its own /job.
        make_attack(attack)
    own_source(problem, data)
    with place as host:
        names = _add(host, Attackers(attack, attack_from, data, problem), count or 1, yes)
    print(f"Injected {listed(names)}, with attack {attack}.")


def _add(host: Host, attackers: Attackers, count: int, yes: bool) -> list[str]:
    state = host.status()
    if warning := injection.danger(state, count):
        log.warning("%s", warning)
    injection.check_room(state, count)
    if warning and not yes and sys.stdin.isatty() and sys.stderr.isatty():
        typer.confirm("Inject them all the same?", abort=True, err=True)
    return injection.inject(host, attackers, count)


def _containers(project: str | None) -> contextlib.AbstractContextManager[Host]:
    from byzmd.deploy.containers import compose_cluster

    return compose_cluster(project)


@contextlib.contextmanager
def _processes(address: str | None, cluster: Path | None, insecure: bool) -> Iterator[Host]:
    with tempfile.TemporaryDirectory(prefix="byzmd-") as scratch:
        yield Processes(find_operator(address, cluster, insecure), Path(scratch))
