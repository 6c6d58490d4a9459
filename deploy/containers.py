"""Injected attackers as containers beside a compose cluster's own.

The master's desk hands each its invite and its rows. Whoever may start containers on that network
is the operator, so nothing else is asked for.
"""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import docker
from docker.errors import DockerException, NotFound
from docker.models.containers import Container

from byzmd.common import InputError, Record, RunError
from byzmd.deploy.compose import HOST

ROLE, PROJECT = "byzmd.role", "com.docker.compose.project"
ADOPTION = {
    "com.docker.compose.service": "attacker",
    "com.docker.compose.oneoff": "False",
    "com.docker.compose.container-number": "0",
    "com.docker.compose.config-hash": "injected",
}
"""The labels by which `docker compose stop` and `down` take a container for one of their own."""


@contextlib.contextmanager
def compose_cluster(project: str | None) -> Iterator["Containers"]:
    reaching = RunError.guard("the Docker engine failed or cannot be reached:", DockerException)
    with reaching, contextlib.closing(docker.from_env()) as engine:
        labels = [f"{ROLE}=master", *([f"{PROJECT}={project}"] if project else [])]
        masters = engine.containers.list(filters={"label": labels})
        if not masters:
            raise InputError("--docker found no running compose cluster: docker compose up")
        if len(masters) > 1:
            projects = ", ".join(sorted(master.labels[PROJECT] for master in masters))
            raise InputError(f"several clusters run ({projects}): choose one by --project")
        yield Containers(engine, masters[0])


class Containers:
    def __init__(self, engine: docker.DockerClient, master: Container) -> None:
        self.engine, self.master, self.project = engine, master, master.labels[PROJECT]
        self._logs: dict[str, Iterator[bytes]] = {}

    def status(self) -> Record:
        return dict(json.loads(self._on_master("status", "--json")))

    def start(self, names: Sequence[str], flags: Sequence[str]) -> None:
        settings: Record = self.master.attrs
        shared = {
            mount.get("Name", mount["Source"]): {"bind": mount["Destination"], "mode": "ro"}
            for mount in settings["Mounts"]
            if mount["Destination"] in ("/ca", "/job")
        }
        for name in names:
            container = self.engine.containers.create(
                settings["Image"],
                ["byzmd", "compose-worker", *flags],
                name=f"{self.project}-{name}",
                network=next(iter(settings["NetworkSettings"]["Networks"])),
                labels=ADOPTION | {PROJECT: self.project},
                environment={"OMP_NUM_THREADS": "1", "no_grpc_proxy": HOST},
                volumes=shared,
                working_dir="/job",
                tmpfs={"/tmp": ""},
                read_only=True,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                auto_remove=True,
            )
            # Attached before it starts, since one that fails is removed along with its log.
            self._logs[name] = container.attach(stream=True)
            container.start()

    def last_words(self, name: str) -> str | None:
        with contextlib.suppress(NotFound):
            if self._container(name).status == "running":
                return None
        return b"".join(self._logs[name]).decode(errors="replace").strip().rpartition("\n")[2]

    def remove(self, names: Sequence[str]) -> None:
        with contextlib.suppress(RunError):  # One that never came for its invite has none.
            self._on_master("revoke", *names)
        for name in names:
            with contextlib.suppress(docker.errors.APIError):  # It is removing itself already.
                self._container(name).remove(force=True)

    def _container(self, name: str) -> Container:
        return self.engine.containers.get(f"{self.project}-{name}")

    def _on_master(self, *arguments: str) -> bytes:
        answer: Any = self.master.exec_run(["byzmd", *arguments], demux=True)
        printed, logged = (part or b"" for part in answer.output)
        if answer.exit_code:
            raise RunError(logged.decode(errors="replace").strip().removeprefix("error: "))
        return printed
